"""The same few writes on an Iceberg table and on a Delta table, for tests that hold for both."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.cli import Lakeward
from harness.delta.table import Delta
from harness.delta.writer import Writer
from harness.metadata import Record
from harness.samples import EVENTS
from harness.warehouse import Warehouse, append


class IcebergLake:
    """PyIceberg writes it."""

    def __init__(self, lakeward: Lakeward, warehouse: Warehouse, rows: Iterable[Record], by: Sequence[str]) -> None:
        self.writer = warehouse.create(EVENTS, [("identity", column, column) for column in by])
        append(self.writer, rows)
        self.table = warehouse.table(lakeward)
        self.address = self.table.address

    def head(self) -> int:
        return self.writer.refresh().refs()["main"].snapshot_id

    def delete(self, where: str) -> int:
        self.writer.refresh().delete(where)
        return self.head()

    def append(self, rows: Iterable[Record]) -> int:
        return append(self.writer, rows)

    def go_back(self, commit: int) -> None:
        self.writer.refresh().manage_snapshots().set_current_snapshot(commit).commit()

    def date(self, times_ms: Sequence[int]) -> None:
        """Gives each commit another time, oldest first."""
        metadata = json.loads(self.table.pointer().read_text())
        for key in ("snapshots", "snapshot-log"):
            for entry, at_ms in zip(metadata[key], times_ms, strict=True):
                entry["timestamp-ms"] = at_ms
        self.table.pointer().write_text(json.dumps(metadata))


class DeltaLake:
    """deltalake writes it."""

    def __init__(self, lakeward: Lakeward, folder: Path, rows: Iterable[Record], by: Sequence[str]) -> None:
        self.writer = Writer(folder).create(rows, by=by)
        self.table = Delta(lakeward, folder)
        self.address = [folder]

    def head(self) -> int:
        return self.writer.log.head

    def delete(self, where: str) -> int:
        return self.writer.delete(where)

    def append(self, rows: Iterable[Record]) -> int:
        return self.writer.append(rows)

    def go_back(self, commit: int | str) -> None:
        self.writer.open().restore(commit)

    def date(self, times_ms: Sequence[int]) -> None:
        for version, at_ms in enumerate(times_ms):
            os.utime(self.writer.log.file(version), ns=(at_ms * 1_000_000, at_ms * 1_000_000))
