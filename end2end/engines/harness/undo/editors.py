"""Loads, updates and deletes of customers, by PyIceberg and by deltalake. Each write returns its commit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import Field
from pyiceberg.types import LongType

from harness.cli import APPLY, REFUSED, Lakeward
from harness.delta.readers import read_deltalake
from harness.delta.table import Delta
from harness.delta.writer import Writer
from harness.metadata import Record
from harness.readers import duckdb_connection, read_duckdb, read_pyiceberg
from harness.samples import schema_of
from harness.values import assert_same_rows, multiset, records
from harness.warehouse import Warehouse, append

CUSTOMERS = schema_of(id="long", region="string", email="string", visits="long", score="double")
FORMATS = ("v1", "v2", "delta")


def customers(ids: Iterable[int], **cells: object) -> list[Record]:
    return [
        {"id": each, "region": ["eu", "us"][each % 2], "email": f"c{each}", "visits": each * 10, "score": 0.5} | cells
        for each in ids
    ]


class Editor(ABC):
    lakeward: Lakeward
    address: Sequence[object]
    #: Whether a delete's commit says what it was asked to delete.
    records_conditions: bool

    @abstractmethod
    def head(self) -> int: ...

    @abstractmethod
    def append(self, rows: list[Record]) -> int: ...

    @abstractmethod
    def delete(self, where: str) -> int: ...

    @abstractmethod
    def merge(self, rows: list[Record]) -> int:
        """Replaces the rows of these ids."""

    @abstractmethod
    def compact(self) -> None: ...

    @abstractmethod
    def add_column(self, name: str) -> None: ...

    @abstractmethod
    def read(self) -> list[Record]:
        """The rows on which the writer and DuckDB agree."""

    def plan(self, command: str, *options: object) -> Any:
        return self.lakeward.json(command, *self.address, *options)

    def change(self, command: str, *options: object) -> int:
        """Plans, and applies the command that the plan prints."""
        plan = self.plan(command, *options)
        assert not plan["nothing_to_do"], plan["summary"]
        self.lakeward.apply(plan)
        return self.head()

    def refusal(self, command: str, *options: object) -> str:
        head = self.head()
        answer = self.lakeward.json(command, *self.address, *options, *APPLY, exit_code=REFUSED)
        assert self.head() == head
        return str(answer["error"]["message"])

    def assert_rows(self, expected: Iterable[Record]) -> None:
        assert_same_rows(multiset(self.read()), multiset(expected), "the table")


class IcebergEditor(Editor):
    records_conditions = False

    def __init__(self, lakeward: Lakeward, folder: Path, version: int, rows: list[Record]) -> None:
        self.lakeward, self.warehouse = lakeward, Warehouse(folder)
        self.writer = self.warehouse.create(CUSTOMERS, [("identity", "region", "region")], version=version)
        self.append(rows)
        self.table = self.warehouse.table(lakeward)
        self.address = self.table.address

    def head(self) -> int:
        return self.writer.refresh().refs()["main"].snapshot_id

    def append(self, rows: list[Record]) -> int:
        return append(self.writer, rows)

    def delete(self, where: str) -> int:
        self.writer.refresh().delete(where)
        return self.head()

    def merge(self, rows: list[Record]) -> int:
        """As its `upsert` does, which cannot compare NaN."""
        data = pa.Table.from_pylist(rows, self.writer.refresh().schema().as_arrow())
        self.writer.overwrite(data, f"id IN ({', '.join(str(row['id']) for row in rows)})")
        return self.head()

    def compact(self) -> None:
        """PyIceberg has no compaction."""
        self.table.json("compact", "--rewrite-all", *APPLY)

    def add_column(self, name: str) -> None:
        self.writer.refresh().update_schema().add_column(name, LongType()).commit()

    def expire_all_but(self, *snapshots: int) -> None:
        """Tags keep these, and the files of all others are deleted."""
        for each in snapshots:
            self.writer.refresh().manage_snapshots().create_tag(each, f"kept-{each}").commit()
        self.lakeward.acknowledge_all(*self.address)
        self.table.json("expire", "--older-than", "0s", "--retain-last", 1, *APPLY)
        assert self.table.metadata().snapshots.keys() == {*snapshots, self.head()}

    def read(self) -> list[Record]:
        metadata = self.table.metadata()
        rows = read_pyiceberg(metadata, None, None)
        assert_same_rows(multiset(read_duckdb(metadata, None, None)), multiset(rows), "DuckDB against PyIceberg")
        return rows


class DeltaEditor(Editor):
    records_conditions = True

    def __init__(self, lakeward: Lakeward, folder: Path, rows: list[Record]) -> None:
        self.lakeward, self.address, self.table = lakeward, [folder], Delta(lakeward, folder)
        settings = {"delta.enableChangeDataFeed": "true"}
        self.writer = Writer(folder).create(rows, schema=CUSTOMERS.as_arrow(), by=["region"], properties=settings)

    def head(self) -> int:
        return self.writer.log.head

    def append(self, rows: list[Record]) -> int:
        return self.writer.append(rows)

    def delete(self, where: str) -> int:
        return self.writer.delete(where)

    def merge(self, rows: list[Record]) -> int:
        table = self.writer.open()
        data = pa.Table.from_pylist(rows, pa.schema(table.schema().to_arrow()))
        table.merge(data, "s.id = t.id", "s", "t").when_matched_update_all().execute()
        return table.version()

    def compact(self) -> None:
        self.writer.open().optimize.z_order(["id"])

    def add_column(self, name: str) -> None:
        self.writer.open().alter.add_columns(Field.from_arrow(pa.field(name, pa.int64())))

    def read(self) -> list[Record]:
        rows, log = read_deltalake(self.table.folder), self.writer.log
        in_files: list[Record] = []
        for add in log.state().live.values():
            query = "SELECT * FROM read_parquet(?, hive_partitioning = false)"
            content = records(duckdb_connection().execute(query, [str(log.path(add))]).to_arrow_table())
            in_files += [dict.fromkeys(rows[0]) | row | add["partitionValues"] for row in content]
        assert_same_rows(multiset(in_files), multiset(rows), "DuckDB against deltalake")
        return rows


def create(kind: str, lakeward: Lakeward, folder: Path, rows: list[Record]) -> Editor:
    """`kind` is one of `FORMATS`."""
    if kind == "delta":
        return DeltaEditor(lakeward, folder, rows)
    return IcebergEditor(lakeward, folder, int(kind[1]), rows)
