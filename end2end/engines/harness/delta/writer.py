"""Writes Delta tables with deltalake, and by hand where it cannot."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

from harness.delta.log import Log, now_ms, removal
from harness.delta.vectors import PROTOCOL, write_vector
from harness.metadata import Record

#: The columns of `samples.events`.
EVENTS = pa.schema({"id": pa.int64(), "region": pa.string(), "note": pa.string()})


class Writer:
    def __init__(self, location: Path | str, storage: Mapping[str, str] | None = None) -> None:
        self.location, self.storage = location, dict(storage or {})

    @property
    def log(self) -> Log:
        return Log(Path(self.location))

    def open(self) -> DeltaTable:
        return DeltaTable(self.location, storage_options=self.storage)

    def create(
        self,
        *commits: Iterable[Record],
        schema: Any = EVENTS,
        by: Sequence[str] = (),
        properties: Mapping[str, str] | None = None,
    ) -> Self:
        """Version 0 holds the first rows."""
        first, *others = commits
        write_deltalake(
            self.location,
            pa.Table.from_pylist(list(first), schema),
            partition_by=list(by) or None,
            configuration=properties,
            storage_options=self.storage,
        )
        for rows in others:
            self.append(rows, schema)
        return self

    def append(self, rows: Iterable[Record], schema: Any = None, **options: Any) -> int:
        table = self.open()
        data = pa.Table.from_pylist(list(rows), schema or pa.schema(table.schema().to_arrow()))
        write_deltalake(table, data, **{"mode": "append", **options})
        return table.version()

    def delete(self, where: str) -> int:
        table = self.open()
        assert table.delete(where)["num_removed_files"]
        return table.version()

    def set_properties(self, properties: Mapping[str, str]) -> int:
        state = self.log.state()
        return self.log.commit({"metaData": state.metadata | {"configuration": state.properties | dict(properties)}})

    def add_file(self, name: str, rows: Sequence[Record], logged: str | None = None, **partition: str | None) -> Record:
        """Writes a data file, and returns the action that would add it."""
        file = self.log.table / name
        file.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows).drop_columns(list(partition)), file)
        return {
            "path": logged or quote(name, safe="/="),
            "partitionValues": partition,
            "size": file.stat().st_size,
            "modificationTime": now_ms(),
            "dataChange": True,
            "stats": json.dumps({"numRecords": len(rows)}),
        }

    def delete_by_vector(self, path: str, positions: Iterable[int], prefix: str = "") -> int:
        """The positions replace any that the file's last vector had."""
        state = self.log.state()
        [add] = (add for add in state.live.values() if add["path"] == path)
        stats = json.dumps(json.loads(add["stats"]) | {"tightBounds": False})
        marked = add | {"stats": stats, "deletionVector": write_vector(self.log.table, positions, prefix)}
        upgrade = []
        if "deletionVectors" not in state.protocol.get("writerFeatures", []):
            properties = state.properties | {"delta.enableDeletionVectors": "true"}
            upgrade = [{"protocol": PROTOCOL}, {"metaData": state.metadata | {"configuration": properties}}]
        return self.log.commit(*upgrade, {"add": marked | {"dataChange": True}}, removal(add))

    def define(
        self,
        columns: Mapping[str, Any],
        by: Sequence[str] = (),
        properties: Mapping[str, str] | None = None,
        features: Sequence[str] = (),
        reader_features: Sequence[str] = (),
    ) -> int:
        """Commits a protocol and metadata as they are given, with Delta's names for the types."""
        protocol: Record = {"minReaderVersion": 1, "minWriterVersion": 2}
        if features or reader_features:
            protocol |= {"minWriterVersion": 7, "writerFeatures": [*features, *reader_features]}
        if reader_features:
            protocol |= {"minReaderVersion": 3, "readerFeatures": list(reader_features)}
        metadata = {
            "id": "5e1f0a52-1c0d-4b7e-9a43-7d2f6c8b1e90",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(struct(columns)),
            "partitionColumns": list(by),
            "configuration": dict(properties or {}),
        }
        return self.log.commit({"protocol": protocol}, {"metaData": metadata})

    def add_table(self, rows: pa.Table, stats: Record | None = None, **options: Any) -> Record:
        """Like `add_file`, with the rows' own types and footer entries, and options for Parquet."""
        file = self.log.table / f"{uuid4()}.parquet"
        pq.write_table(rows, file, **options)
        return {
            "path": file.name,
            "partitionValues": {},
            "size": file.stat().st_size,
            "modificationTime": now_ms(),
            "dataChange": True,
            "stats": json.dumps({"numRecords": len(rows), **(stats or {})}),
        }


def struct(columns: Mapping[str, Any]) -> Record:
    fields = [{"name": name, "type": kind, "nullable": True, "metadata": {}} for name, kind in columns.items()]
    return {"type": "struct", "fields": fields}
