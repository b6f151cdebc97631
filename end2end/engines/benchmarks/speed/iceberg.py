"""Writes a table's whole history at once, in the form that Java gives it. Real commits would take hours."""

import io
import json
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import fastavro
from pyiceberg.manifest import (
    MANIFEST_LIST_FILE_SCHEMAS,
    data_file_with_partition,
    manifest_entry_schema_with_data_file,
)
from pyiceberg.schema import Schema
from pyiceberg.utils.schema_conversion import AvroSchemaConversion

from harness.metadata import local_path
from harness.warehouse import Warehouse

DATA, POSITIONS, KEYS = 0, 1, 2
ADDED_AND_INHERITING = b"\2\0\0\0"
#: About 64 KB, as Java's blocks are.
RECORDS_PER_BLOCK = 100
HOUR_MS = 3_600_000


def number(value: int) -> bytes:
    """Avro's encoding of one that is not negative."""
    rest, encoded = value << 1, bytearray()
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def sized(content: bytes) -> bytes:
    return number(len(content)) + content


def write_avro(path: Path, schema: object, header: Mapping[str, str], records: Iterable[bytes]) -> int:
    pairs = {**header, "avro.schema": json.dumps(schema), "avro.codec": "deflate"}
    texts, sync, rest = (sized(text.encode()) for pair in pairs.items() for text in pair), uuid4().bytes, iter(records)
    with path.open("wb") as file:
        file.write(b"Obj\x01" + number(len(pairs)) + b"".join(texts) + b"\0" + sync)
        while block := list(islice(rest, RECORDS_PER_BLOCK)):
            file.write(number(len(block)) + sized(zlib.compress(b"".join(block), wbits=-15)) + sync)
        return file.tell()


def encode(schema: Any, record: Mapping[str, object]) -> bytes:
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, schema, record)
    return encoded.getvalue()


@dataclass(frozen=True)
class File:
    path: str
    part: int
    rows: int
    size: int
    #: From `History.metrics`.
    metrics: bytes
    content: int = DATA

    def entry(self, status: bytes) -> bytes:
        """`status` has the entry's fields before the file."""
        place = number(self.content) + sized(self.path.encode()) + sized(b"PARQUET") + b"\2" + number(self.part)
        return status + place + number(self.rows) + number(self.size) + self.metrics


@dataclass(frozen=True)
class Manifest:
    #: Its entry in a manifest list.
    listed: bytes
    holds_deletes: bool
    files: int
    rows: int


class History:
    """Of a version 2 table that is partitioned by its int column `part`. Commits count from 1."""

    def __init__(self, warehouse: Warehouse, name: str, schema: Schema) -> None:
        properties = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": 3}
        self.table = warehouse.create(schema, [("identity", "part", "part")], properties, name=name)
        self.warehouse, self.name, self.folder = warehouse, name, local_path(self.table.location())
        self.document = json.loads(local_path(self.table.metadata_location).read_text())
        self.began_ms = int(time.time() * 1000) - 48 * HOUR_MS
        file = data_file_with_partition(self.table.spec().partition_type(self.table.schema()), 2)
        convert: Any = AvroSchemaConversion().iceberg_to_avro
        self.entry_schema = convert(manifest_entry_schema_with_data_file(2, file), "manifest_entry")
        self.list_schema = convert(MANIFEST_LIST_FILE_SCHEMAS[2], "manifest_file")
        fields = self.entry_schema["fields"][-1]["type"]["fields"]
        assert [field["field-id"] for field in fields[:6]] == [134, 100, 101, 102, 103, 104]
        # PyIceberg declares these as longs, on which Trino fails.
        next(field for field in fields if field["name"] == "equality_ids")["type"][1]["items"] = "int"
        self.metrics_schema = fastavro.parse_schema({"type": "record", "name": "rest", "fields": fields[6:]})

    def metrics(self, **fields: object) -> bytes:
        """An entry's fields after the file's size. Maps are by field id."""
        pairs = {
            name: [{"key": key, "value": each} for key, each in value.items()]
            for name, value in fields.items()
            if isinstance(value, dict)
        }
        return encode(self.metrics_schema, fields | pairs)

    def manifest(self, commit: int, files: Sequence[File], added_by: int | None = None) -> Manifest:
        """It adds the files or, given the commit that added them, removes them."""
        status, counted = ADDED_AND_INHERITING, "added"
        if added_by:
            status, counted = (
                number(2) + b"".join(b"\2" + number(each) for each in (commit, added_by, added_by)),
                "deleted",
            )
        path, holds_deletes = self.folder / f"metadata/{uuid4()}-m0.avro", files[0].content != DATA
        header = {
            "schema": json.dumps(self.document["schemas"][0]),
            "partition-spec": json.dumps(self.document["partition-specs"][0]["fields"]),
            "partition-spec-id": "0",
            "format-version": "2",
            "content": "deletes" if holds_deletes else "data",
        }
        rows = sum(file.rows for file in files)
        lower, upper = (end(file.part for file in files).to_bytes(4, "little") for end in (min, max))
        listed = {
            "manifest_path": f"file://{path}",
            "manifest_length": write_avro(path, self.entry_schema, header, (file.entry(status) for file in files)),
            "partition_spec_id": 0,
            "content": int(holds_deletes),
            **dict.fromkeys(("sequence_number", "min_sequence_number", "added_snapshot_id"), commit),
            **{f"{kind}_{unit}_count": 0 for kind in ("added", "existing", "deleted") for unit in ("files", "rows")},
            f"{counted}_files_count": len(files),
            f"{counted}_rows_count": rows,
            "partitions": [{"contains_null": False, "contains_nan": False, "lower_bound": lower, "upper_bound": upper}],
        }
        return Manifest(encode(self.list_schema, listed), holds_deletes, len(files), rows)

    def commit(self, manifests: Sequence[Manifest], operation: str = "append") -> None:
        """`manifests` are all that the snapshot has, its own last."""
        commit, own = len(self.document["snapshots"]) + 1, manifests[-1]
        path, at_ms = self.folder / f"metadata/snap-{commit}-1-{uuid4()}.avro", self.began_ms + commit * 1000
        write_avro(path, self.list_schema, {"format-version": "2"}, (each.listed for each in reversed(manifests)))
        data = [each for each in manifests if not each.holds_deletes]
        counts = {
            "added-delete-files" if own.holds_deletes else "added-data-files": own.files,
            "added-records": 0 if own.holds_deletes else own.rows,
            "total-records": sum(each.rows for each in data),
            "total-data-files": sum(each.files for each in data),
            "total-delete-files": sum(each.files for each in manifests if each.holds_deletes),
        }
        snapshot = {
            "snapshot-id": commit,
            **({"parent-snapshot-id": commit - 1} if commit > 1 else {}),
            "sequence-number": commit,
            "timestamp-ms": at_ms,
            "manifest-list": f"file://{path}",
            "summary": {"operation": operation} | {key: str(count) for key, count in counts.items()},
            "schema-id": 0,
        }
        self.document["snapshots"].append(snapshot)
        self.document["snapshot-log"].append({"snapshot-id": commit, "timestamp-ms": at_ms})
        self.document |= {"current-snapshot-id": commit, "last-sequence-number": commit, "last-updated-ms": at_ms}
        self.document["refs"] = {"main": {"snapshot-id": commit, "type": "branch"}}

    def publish(self) -> None:
        """As the table's only metadata file."""
        local_path(self.table.metadata_location).write_text(json.dumps(self.document))
