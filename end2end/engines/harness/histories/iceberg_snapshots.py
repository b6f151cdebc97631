"""The snapshots that PyIceberg has no call for, made of its parts: compactions, and those with delete files."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.conversions import to_bytes
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, SnapshotSummaryCollector, Summary, update_snapshot_summaries
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.types import LongType

from harness.metadata import local_path

PATH_FIELD, POSITION_FIELD = 2147483546, 2147483545
#: Data files, each with the `id` and the `position` of its rows that go.
Marked = Sequence[tuple[DataFile, pa.Table]]


class DeleteManifestWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return super()._meta | {"content": "deletes"}


class Producer:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.cache: dict[str, list[ManifestEntry]] = {}

    def live_files(self) -> list[DataFile]:
        manifests = self._manifests(self.table.current_snapshot())
        return [entry.data_file for manifest in manifests for entry in self._entries(manifest)]

    def added_by(self, snapshot: int) -> list[DataFile]:
        manifests = self._manifests(self.table.snapshot_by_id(snapshot))
        return [entry.data_file for each in manifests for entry in self._entries(each) if entry.snapshot_id == snapshot]

    def commit(self, operation: Operation, added: list[DataFile], removed: list[DataFile]) -> None:
        table, parent = self.table, self.table.current_snapshot()
        snapshot_id, sequence_number = table.metadata.new_snapshot_id(), table.metadata.next_sequence_number()
        parent_id, manifest_list = parent.snapshot_id if parent else None, self._new_location(f"snap-{snapshot_id}")
        output = table.io.new_output(manifest_list)
        with write_manifest_list(2, output, snapshot_id, parent_id, sequence_number, "deflate") as writer:
            writer.add_manifests(self._write_manifests(snapshot_id, added, {file.file_path for file in removed}))

        collector = SnapshotSummaryCollector()
        for file in added:
            collector.add_file(file, table.schema(), table.spec())
        for file in removed:
            collector.remove_file(file, table.schema(), table.spec())
        # PyIceberg adds up no totals for a `replace`.
        totals = update_snapshot_summaries(
            Summary(Operation.OVERWRITE, **collector.build()), parent.summary if parent else None
        )
        fields: dict[str, Any] = {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent_id,
            "sequence-number": sequence_number,
            "manifest-list": manifest_list,
            "summary": Summary(operation, **totals.additional_properties),
            "schema-id": table.metadata.current_schema_id,
        }
        ref: dict[str, Any] = {"ref-name": "main", "type": SnapshotRefType.BRANCH, "snapshot-id": snapshot_id}
        table._do_commit((AddSnapshotUpdate(snapshot=Snapshot(**fields)), SetSnapshotRefUpdate(**ref)), ())

    def _write_manifests(self, snapshot_id: int, added: list[DataFile], removed: set[str]) -> list[ManifestFile]:
        table, manifests = self.table, []
        carried: list[ManifestEntry] = []
        for manifest in self._manifests(table.current_snapshot()):
            entries = self._entries(manifest)
            if any(entry.data_file.file_path in removed for entry in entries):
                carried += entries
            elif entries:
                manifests.append(manifest)
        for kind in (ManifestWriterV2, DeleteManifestWriter):
            of_data = kind is ManifestWriterV2
            new = [file for file in added if (file.content == DataFileContent.DATA) == of_data]
            old = [entry for entry in carried if (entry.data_file.content == DataFileContent.DATA) == of_data]
            if not new and not old:
                continue
            output = table.io.new_output(self._new_location("manifest"))
            with kind(table.spec(), table.schema(), output, snapshot_id, "deflate") as writer:
                for file in new:
                    writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
                for entry in old:
                    if entry.data_file.file_path in removed:
                        writer.delete(entry)
                    else:
                        writer.existing(entry)
            manifests.insert(0, writer.to_manifest_file())
        return manifests

    def _manifests(self, snapshot: Snapshot | None) -> list[ManifestFile]:
        return snapshot.manifests(self.table.io) if snapshot else []

    def _entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        if manifest.manifest_path not in self.cache:
            self.cache[manifest.manifest_path] = manifest.fetch_manifest_entry(self.table.io)
        return self.cache[manifest.manifest_path]

    def _new_location(self, prefix: str) -> str:
        return f"{self.table.location()}/metadata/{prefix}-{uuid4()}.avro"


def position_deletes(table: Table, marked: Marked) -> list[DataFile]:
    """One for each data file, which its bounds name."""
    schema = pa.schema([_field("file_path", pa.string(), PATH_FIELD), _field("pos", pa.int64(), POSITION_FIELD)])
    files = []
    for file, rows in {file.file_path: (file, rows) for file, rows in marked}.values():
        deletes = pa.table([[file.file_path] * len(rows), rows["position"]], schema=schema)
        bounds = {PATH_FIELD: file.file_path.encode()}
        content = DataFileContent.POSITION_DELETES
        files.append(_delete_file(table, file, deletes, content=content, lower_bounds=bounds, upper_bounds=bounds))
    return files


def equality_deletes(table: Table, marked: Marked) -> list[DataFile]:
    """One for each partition."""
    key = table.schema().find_field("id").field_id
    ids_by_partition: dict[str, list[int]] = defaultdict(list)
    neighbours = {}
    for file, rows in marked:
        ids_by_partition[repr(file.partition)] += rows["id"].to_pylist()
        neighbours[repr(file.partition)] = file
    return [
        _delete_file(
            table,
            neighbours[partition],
            pa.table([ids], schema=pa.schema([_field("id", pa.int64(), key)])),
            content=DataFileContent.EQUALITY_DELETES,
            equality_ids=[key],
            lower_bounds={key: to_bytes(LongType(), min(ids))},
            upper_bounds={key: to_bytes(LongType(), max(ids))},
        )
        for partition, ids in ids_by_partition.items()
    ]


def _field(name: str, kind: pa.DataType, field_id: int) -> pa.Field:
    return pa.field(name, kind, nullable=False, metadata={"PARQUET:field_id": str(field_id)})


def _delete_file(table: Table, beside: DataFile, rows: pa.Table, **fields: Any) -> DataFile:
    location = f"{table.location()}/data/{uuid4()}-deletes.parquet"
    pq.write_table(rows, local_path(location))
    file = DataFile.from_args(
        file_path=location,
        file_format=FileFormat.PARQUET,
        partition=beside.partition,
        record_count=len(rows),
        file_size_in_bytes=local_path(location).stat().st_size,
        **fields,
    )
    file.spec_id = beside.spec_id
    return file
