"""The incidents that are planted. Each takes the place of one routine load, or follows it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from harness.histories.columns import CUSTOMERS
from harness.histories.script import MINUTE, Filter, Script, at_least, below, one_of, with_values
from harness.histories.steps import Label

LOSS = ("mass_delete", "row_loss", "partition_loss")
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: Fewer spoiled rows than this could be chance.
FEWEST_SPOILED = 10


@dataclass(frozen=True)
class Load:
    """What a routine run of the table's job would write, and how."""

    label: Label
    rows: pa.Table
    commit: Callable[[Label, pa.Table], None]
    #: Draws that many more rows of the same period.
    more: Callable[[int], pa.Table]

    def run(self) -> None:
        self.commit(self.label, self.rows)


@dataclass(frozen=True)
class Fault:
    """Spoils the values of a load. The job may go on doing so for a few runs."""

    label: Label
    column: str
    share: float
    change: Callable[[Any], object]

    def spoil(self, script: Script, rows: pa.Table) -> pa.Table:
        values = rows[self.column].to_pylist()
        count = min(len(values), max(FEWEST_SPOILED, round(self.share * len(values))))
        for position in script.random.sample(range(len(values)), count):
            if values[position] is not None:
                values[position] = self.change(values[position])
        return with_values(rows, self.column, values)


Incident = Callable[[Script, Load], Fault | None]


def _column(script: Script, fault: str) -> str:
    return script.random.choice([name for name, faults in script.faults.items() if fault in faults])


def nulls(script: Script, load: Load) -> Fault:
    column = _column(script, "nulls")
    is_often_null = script.live[column].null_count > 0.08 * len(script.live)
    share = 1 if is_often_null else script.random.choice([0.2, 0.35, 0.6, 1, 1])
    return Fault(Label("nulls in a load", ("nulls",), f"{share:.0%} of {column}"), column, share, lambda _: None)


def scale(script: Script, load: Load) -> Fault:
    column = _column(script, "scale")
    factor, share = script.random.choice([(100, 1), (100, 1), (100, 0.3), (1000, 1), (0.01, 1), (0.001, 1)])

    def change(value: Any) -> object:
        return round(value * Decimal(str(factor)), 2) if isinstance(value, Decimal) else type(value)(value * factor)

    kinds = ("range",) if factor > 1 else ("range", "constant")
    return Fault(Label("wrong scale", kinds, f"{share:.0%} of {column} times {factor}"), column, share, change)


def epoch(script: Script, load: Load) -> Fault:
    """A missing time became zero, or seconds were taken for milliseconds."""
    column, share = _column(script, "epoch"), script.random.choice([0.05, 0.3, 1, 1])
    kept = script.random.choice([0, 0.001])

    def change(value: date) -> date:
        if isinstance(value, datetime):
            return EPOCH + (value - EPOCH) * kept
        return EPOCH.date() + (value - EPOCH.date()) * kept

    kinds = ("range", "constant") if share == 1 else ("range",)
    return Fault(Label("dates in 1970", kinds, f"{share:.0%} of {column}"), column, share, change)


def collapse(script: Script, load: Load) -> Fault:
    """To a default, or to one of the column's usual values."""
    column = _column(script, "collapse")
    usual = script.live[column].drop_null()[0].as_py()
    value = script.random.choice([usual, "unknown" if isinstance(usual, str) else type(usual)(0)])
    return Fault(Label("one value", ("constant", "range"), f"{column} = {value}"), column, 1, lambda _: value)


def small_load(script: Script, load: Load) -> None:
    share = script.random.choice([0.02, 0.05, 0.1, 0.2])
    label = Label("small load", ("small_load", "row_loss", "partition_loss"), f"{share:.0%} of {len(load.rows)} rows")
    load.commit(label, load.rows.slice(0, max(1, round(share * len(load.rows)))))


def large_load(script: Script, load: Load) -> None:
    factor = script.random.choice([4, 6, 10, 20])
    rows = pa.concat_tables([load.rows, load.more((factor - 1) * len(load.rows))])
    load.commit(Label("large load", ("row_growth",), f"{factor} times {len(load.rows)} rows"), rows)


def double_load(script: Script, load: Load) -> None:
    """A retry of the load that just ran, or a rerun of an earlier one."""
    random = script.random
    load.run()
    loads = [at for at, step in enumerate(script.steps) if step.label == load.label]
    loads = [at for at in loads if len(script.steps[at].rows) >= FEWEST_SPOILED]
    back = random.choice([0, 0, random.randint(1, 6)])
    position = loads[-1 - back]
    rows, when = script.steps[position].rows, f"{back} loads later" if back else "at once"
    script.time += random.uniform(0, 2) * MINUTE
    if random.random() < 0.3:
        script.repeat(Label("double load, same files", ("double_load",), when), position)
        return
    what = "double load, new files"
    if "loaded_at" in rows.column_names:
        what, rows = "double load, fresh stamp", with_values(rows, "loaded_at", [script.time] * len(rows))
    if random.random() < 0.5:
        rows, when = rows.take(random.sample(range(len(rows)), len(rows))), f"{when}, in another order"
    script.append(Label(what, ("double_load",), when), rows)


def refresh_without_truncating(script: Script, load: Load) -> None:
    load.run()
    script.append(Label("refresh appended", ("double_load", "row_growth")), load.rows)


def refresh_without_a_region(script: Script, load: Load) -> None:
    region = script.random.choice(["latam", "mea"])
    rows = load.rows.filter(~one_of("region", [region]).expression)
    load.commit(Label("partition missing from a refresh", ("partition_loss",), region), rows)


def _partition(script: Script) -> Filter:
    """A small share of the table, but not one of the oldest days, which retention would take."""
    if "day" not in script.definition.partition_by:
        return one_of("region", [script.random.choice(["latam", "mea"])])
    counts = {each["values"]: each["counts"] for each in script.live["day"].value_counts().to_pylist()}
    days = sorted(day for day, rows in counts.items() if rows >= FEWEST_SPOILED)
    return one_of("day", [script.random.choice(days[len(days) // 2 : -1] or days)])


def emptied_partition(script: Script, load: Load) -> None:
    load.run()
    where = _partition(script)
    script.delete(Label("partition emptied", LOSS, where.sql), where)


def shrunk_partition(script: Script, load: Load) -> None:
    load.run()
    where, share = _partition(script), script.random.choice([0.05, 0.2, 0.4])
    if len(rows := script.matching(where)) >= FEWEST_SPOILED:
        label = Label("partition shrunk", LOSS, f"{where.sql} to {share:.0%} of {len(rows)} rows")
        script.overwrite(label, rows.slice(0, max(1, round(share * len(rows)))), where)


def _many_rows(script: Script, shares: Sequence[float]) -> tuple[Filter, str]:
    """Scattered over all files, or the newest."""
    share = script.random.choice(shares)
    if script.random.random() < 0.6:
        return below("customer_id", round(share * CUSTOMERS) + 1), f"{share:.0%} of rows, scattered"
    ids = sorted(script.live["id"].to_pylist())
    return at_least("id", ids[int(len(ids) * (1 - share))]), f"the newest {share:.0%} of rows"


def mass_delete(script: Script, load: Load) -> None:
    load.run()
    where, detail = _many_rows(script, [0.08, 0.15, 0.3, 0.6])
    script.delete(Label("mass delete", LOSS, detail), where)


def mass_update(script: Script, load: Load) -> None:
    load.run()
    where, detail = _many_rows(script, [0.2, 0.4, 0.7, 1])
    script.update(Label("mass update", ("mass_update", "constant"), detail), where, "status", "returned")


def nulls_by_update(script: Script, load: Load) -> None:
    load.run()
    column = _column(script, "nulls")
    where, detail = _many_rows(script, [0.15, 0.3, 0.6, 1])
    script.update(Label("nulls by an update", ("nulls",), f"{column} in {detail}"), where, column, None)


OF_VALUES: list[Incident] = [nulls, scale, epoch, collapse]
OF_APPENDS: list[Incident] = [*OF_VALUES, small_load, large_load, double_load, double_load]
OF_STATEMENTS: list[Incident] = [mass_delete, mass_update, nulls_by_update]
OF_PARTITIONS: list[Incident] = [emptied_partition, shrunk_partition]


class Planter:
    """Runs a table's loads, and plants incidents among them."""

    #: Routine loads before the first incident, and between two.
    CALM, APART = 12, 6

    def __init__(self, script: Script, loads: int, incidents: Sequence[Incident]) -> None:
        self.script, self.waiting, self.done = script, list(incidents), 0
        places = range(self.CALM + script.random.randrange(self.APART), loads - 3, self.APART)
        self.places = sorted(script.random.sample(places, min(len(places), len(incidents))))
        self.lasting: list[Fault] = []

    def run(self, load: Load) -> None:
        script = self.script
        if self.lasting:
            fault = self.lasting.pop()
            load.commit(replace(fault.label, scored=False), fault.spoil(script, load.rows))
        elif self.places and self.places[0] <= self.done and len(load.rows) >= 2 * FEWEST_SPOILED:
            delay = self.done - self.places[0]
            self.places = [place + delay for place in self.places[1:]]
            if new := self.waiting.pop()(script, load):
                load.commit(new.label, new.spoil(script, load.rows))
                self.lasting = [new] * script.random.choice([0, 0, 0, 2])
        else:
            load.run()
        self.done += 1
