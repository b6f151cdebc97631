"""Collects the steps of a history, and keeps the rows that the table holds after them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from random import Random

import pyarrow as pa
import pyarrow.compute as pc

from harness.histories.columns import Column, Event
from harness.histories.steps import Definition, History, Label, Step

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)


def last_monday(now: datetime) -> datetime:
    """Histories are placed from here, so that a seed has the same weekdays whenever it is built."""
    return datetime(now.year, now.month, now.day, tzinfo=UTC) - now.weekday() * DAY


@dataclass(frozen=True)
class Filter:
    sql: str
    expression: pc.Expression

    def __and__(self, other: "Filter") -> "Filter":
        return Filter(f"{self.sql} AND {other.sql}", self.expression & other.expression)


def _literal(value: int | str | date) -> str:
    return str(value) if isinstance(value, int) else f"'{value}'"


def one_of(column: str, values: Sequence[int | str | date]) -> Filter:
    test = f"= {_literal(values[0])}" if len(values) == 1 else f"IN ({', '.join(map(_literal, values))})"
    return Filter(f"{column} {test}", pc.field(column).isin(values))


def below(column: str, value: int | date) -> Filter:
    return Filter(f"{column} < {_literal(value)}", pc.field(column) < value)


def at_least(column: str, value: int | date) -> Filter:
    return Filter(f"{column} >= {_literal(value)}", pc.field(column) >= value)


def with_values(rows: pa.Table, column: str, values: Sequence[object]) -> pa.Table:
    field = rows.schema.field(column)
    return rows.set_column(rows.schema.get_field_index(column), field, pa.array(values, field.type))


class Script:
    def __init__(self, random: Random, definition: Definition, faults: Mapping[str, Sequence[str]]) -> None:
        """`faults` has the faults that would show in each column."""
        self.random, self.definition, self.faults = random, definition, faults
        self.steps: list[Step] = []
        self.live = definition.schema.empty_table()
        self.time = datetime.min.replace(tzinfo=UTC)

    def history(self, shape: str) -> History:
        return History(shape, self.definition, self.steps, len(self.live))

    def wait_until(self, time: datetime) -> None:
        self.time = max(self.time, time)

    def matching(self, where: Filter | None) -> pa.Table:
        return self.live.filter(where.expression) if where else self.live

    def append(self, label: Label, rows: pa.Table) -> None:
        self._take(Step(self.time, label, "append", rows))

    def repeat(self, label: Label, position: int) -> None:
        self._take(Step(self.time, label, "repeat", self.steps[position].rows, repeats=position))

    def overwrite(self, label: Label, rows: pa.Table, where: Filter | None = None) -> None:
        self._take(Step(self.time, label, "overwrite", rows, self._ids(where), where.sql if where else None))

    def delete(self, label: Label, where: Filter | None = None) -> None:
        """Like an engine, it commits nothing if no row matches."""
        if len(gone := self._ids(where)):
            self._take(Step(self.time, label, "delete", None, gone, where.sql if where else None))

    def update(self, label: Label, where: Filter, column: str, value: str | None) -> None:
        if len(rows := self.matching(where)):
            assignments = {column: "NULL" if value is None else _literal(value)}
            rows = with_values(rows, column, [value] * len(rows))
            self._take(Step(self.time, label, "update", rows, self._ids(where), where.sql, assignments))

    def merge(self, label: Label, rows: pa.Table) -> None:
        where = one_of("id", rows["id"].to_pylist())
        self._take(Step(self.time, label, "merge", rows, self._ids(where), where.sql))

    def compact(self) -> None:
        self._take(Step(self.time, Label("compaction"), "compact"))

    def _ids(self, where: Filter | None) -> pa.Array:
        return self.matching(where)["id"].combine_chunks()

    def _take(self, step: Step) -> None:
        self.steps.append(step)
        if step.gone is not None:
            self.live = self.live.filter(pc.invert(pc.is_in(self.live["id"], step.gone)))
        if step.rows is not None:
            self.live = pa.concat_tables([self.live, step.rows], promote_options="default")
        self.time += timedelta(seconds=self.random.uniform(3, 40))


class DrawnScript(Script):
    """Makes up its own rows."""

    def __init__(self, random: Random, definition: Definition, columns: list[Column], start: datetime) -> None:
        super().__init__(random, definition, {column.name: column.faults for column in columns})
        self.columns, self.start, self.time = columns, start, start
        self.next_id = random.choice([1, 1, 700_000, 9_000_000_000])

    def draw(self, start: datetime, length: timedelta, count: int) -> pa.Table:
        """New rows, of events in that period."""
        times = sorted(start + length * self.random.random() for _ in range(count))
        self.next_id += count
        return self._rows(range(self.next_id - count, self.next_id), times)

    def redraw(self, rows: pa.Table) -> pa.Table:
        """Later versions of these rows, in the same partitions."""
        changed = self._rows(rows["id"].to_pylist(), [self.time] * len(rows))
        for name in ("day", "ts", "region"):
            changed = with_values(changed, name, rows[name].to_pylist())
        return changed

    def restamp(self, rows: pa.Table) -> pa.Table:
        if "loaded_at" not in rows.column_names:
            return rows
        return with_values(rows, "loaded_at", [self.time] * len(rows))

    def add_column(self, column: Column) -> None:
        self.columns = [*self.columns, replace(column, faults=())]
        empty = pa.schema({column.name: column.type}).empty_table()
        self._take(Step(self.time, Label("added column"), "add_column", empty))

    def _rows(self, ids: Sequence[int], times: Sequence[datetime]) -> pa.Table:
        events = [Event(key, at, self.time, (at - self.start) / DAY) for key, at in zip(ids, times, strict=True)]
        arrays = {}
        for column in self.columns:
            values = [None if self.random.random() < column.null_share else column.draw(event) for event in events]
            arrays[column.name] = pa.array(values, column.type)
        return pa.table(arrays)
