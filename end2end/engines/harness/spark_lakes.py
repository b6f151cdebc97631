"""The same statements on an Iceberg table and on a Delta table in Spark, for tests that hold for both."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness.cli import APPLY, REFUSED, Lakeward
from harness.delta.spark import SparkDelta
from harness.delta.table import Delta
from harness.metadata import Record
from harness.spark import SparkTable
from harness.values import assert_same_rows, multiset


@dataclass
class SparkLake:
    lakeward: Lakeward
    address: list[object]
    #: Selects `row_id` and `row_version`, if the table tracks its rows.
    lineage: str | None

    def read(self, columns: str = "*") -> list[Record]:
        raise NotImplementedError

    def change(self, command: str, *options: object) -> Any:
        """Plans, applies the printed command, and returns the plan."""
        plan = self.lakeward.json(command, *self.address, *options)
        assert not plan["nothing_to_do"], plan["summary"]
        self.lakeward.apply(plan)
        return plan

    def refusal(self, command: str, *options: object) -> str:
        return str(self.lakeward.json(command, *self.address, *options, *APPLY, exit_code=REFUSED)["error"]["message"])

    def assert_rows(self, expected: Iterable[Record]) -> None:
        assert_same_rows(multiset(self.read()), multiset(expected), "Spark's rows")

    def tracked(self) -> dict[int, tuple[int, int]]:
        """By `id`, the row id and the commit that last changed the row. Both ids must be unique."""
        if not self.lineage:
            return {}
        rows = self.read(f"id, {self.lineage}")
        assert len({row["row_id"] for row in rows} - {None}) == len({row["id"] for row in rows}) == len(rows), rows
        return {row["id"]: (row["row_id"], row["row_version"]) for row in rows}


class SparkIcebergLake(SparkLake):
    def __init__(self, lakeward: Lakeward, writer: SparkTable, version: int) -> None:
        self.writer, self.table = writer, writer.under_test(lakeward, [])
        lineage = "_row_id AS row_id, _last_updated_sequence_number AS row_version" if version == 3 else None
        super().__init__(lakeward, list(self.table.address), lineage)

    def sql(self, *statements: str) -> int | None:
        return self.writer.sql(*statements)

    def head(self) -> int | None:
        return self.table.metadata().head

    def row_version(self) -> int:
        return int(self.table.metadata().json["last-sequence-number"])

    def read(self, columns: str = "*") -> list[Record]:
        return self.writer.spark.sql(f"SELECT {columns} FROM {self.writer}")

    def compact(self) -> None:
        self.writer.call("rewrite_data_files", "options => map('rewrite-all', 'true')")

    def clean_up(self) -> None:
        self.writer.expire_in_java()


class SparkDeltaLake(SparkLake):
    def __init__(self, lakeward: Lakeward, writer: SparkDelta, *, tracks_rows: bool) -> None:
        self.writer, self.table = writer, Delta(lakeward, writer.folder)
        lineage = "_metadata.row_id, _metadata.row_commit_version AS row_version" if tracks_rows else None
        super().__init__(lakeward, [writer.folder], lineage)

    def sql(self, *statements: str) -> int:
        for statement in statements:
            self.writer.spark.session.sql(statement.replace("{t}", f"delta.`{self.writer.folder}`")).collect()
        return self.head()

    def head(self) -> int:
        return self.table.log.head

    def row_version(self) -> int:
        return self.head()

    def read(self, columns: str = "*") -> list[Record]:
        return self.writer.sql(f"SELECT {columns} FROM {{t}}")

    def compact(self) -> None:
        self.sql("OPTIMIZE {t}")

    def clean_up(self) -> None:
        self.sql("SET spark.databricks.delta.retentionDurationCheck.enabled = false")
        self.sql("SET spark.sql.sources.parallelPartitionDiscovery.parallelism = 1", "VACUUM {t} RETAIN 0 HOURS")

    def assert_changes(self, before: Iterable[Record], after: Iterable[Record]) -> None:
        """The change data feed of the last commit lists the difference, and no row that was only carried along."""
        old, new = multiset(before), multiset(after)
        left: list[Record] = []
        came: list[Record] = []
        for row in self.writer.changes(self.head(), self.head()):
            del row["_commit_version"]
            (came if row.pop("_change_type") in ("insert", "update_postimage") else left).append(row)
        assert_same_rows(multiset(left), old - new, "the rows that leave in the change data feed")
        assert_same_rows(multiset(came), new - old, "the rows that come in the change data feed")
