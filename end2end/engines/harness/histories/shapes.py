"""The seeded generator: kinds of table, each with its routine loads and its routine noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from random import Random

import pyarrow as pa

from harness.histories import incidents
from harness.histories.columns import added_column, choose_columns, payload_column
from harness.histories.incidents import OF_APPENDS, OF_PARTITIONS, OF_STATEMENTS, OF_VALUES, Incident, Load, Planter
from harness.histories.script import DAY, HOUR, MINUTE, DrawnScript, at_least, below, last_monday, one_of
from harness.histories.steps import MERGE_ON_READ, Definition, History, Label, Lateness, Style

Partitioning = tuple[str, ...]
ANY_PARTITIONING: list[Partitioning] = [(), (), ("day",), ("day",), ("region",)]
ANY_STYLE: list[Style] = ["library", "library", "library", "rewrite", "positions"]


@dataclass(frozen=True)
class Volume:
    """How many rows a period brings."""

    random: Random
    start: datetime
    usual: int
    noise: float
    #: For each day.
    growth: float
    weekend: float
    #: How far the busiest hour is above the mean.
    swing: float = 0

    @classmethod
    def choose(cls, script: DrawnScript, sizes: Sequence[int], swing: float = 0) -> "Volume":
        random = script.random
        noise, growth = random.choice([0.02, 0.05, 0.1, 0.2]), random.choice([0, 0, 0.005, 0.02, -0.004])
        weekend = random.choice([1, 1, 0.7, 0.4, 0.2, 1.6])
        return cls(random, script.start, random.choice(sizes), noise, growth, weekend, swing)

    def at(self, time: datetime) -> int:
        mean = self.usual * math.pow(1 + self.growth, (time - self.start) / DAY)
        mean *= self.weekend if time.weekday() >= 5 else 1
        mean *= 1 + self.swing * math.cos((time.hour + time.minute / 60 - 14) / 24 * math.tau)
        return max(1, round(self.random.gauss(mean, math.sqrt(mean)) * self.random.lognormvariate(0, self.noise)))


class Chores:
    """What else is done to a table between its loads, none of which is an incident."""

    def __init__(self, script: DrawnScript, loads: int) -> None:
        random = script.random
        self.script, self.done = script, 0
        self.compact_every = random.choice([0, 7, 10, 24])
        self.erasure_chance, self.correction_chance = random.choice([0, 0.05, 0.15]), random.choice([0, 0, 0.08])
        self.rewrite_at = random.randrange(8, loads) if random.random() < 0.3 else None
        self.add_column_at = random.randrange(5, loads) if random.random() < 0.3 else None

    def run(self) -> None:
        script, random = self.script, self.script.random
        self.done += 1
        if random.random() < self.erasure_chance:
            script.delete(Label("small erasure"), one_of("id", self._few_ids()))
        if random.random() < self.correction_chance:
            script.update(Label("small correction"), one_of("id", self._few_ids()), "status", "returned")
        if self.compact_every and self.done % self.compact_every == 0:
            script.compact()
        if self.done == self.rewrite_at:
            script.overwrite(Label("rewrite with the same rows"), script.live.sort_by("customer_id"))
        if self.done == self.add_column_at:
            script.add_column(added_column(random))

    def _few_ids(self) -> list[int]:
        ids, random = self.script.live["id"], self.script.random
        return sorted({ids[random.randrange(len(ids))].as_py() for _ in range(random.randint(1, 4))})


def _script(
    random: Random, start: datetime, partitionings: Sequence[Partitioning], styles: Sequence[Style] = ANY_STYLE
) -> DrawnScript:
    columns = choose_columns(random)
    unindexed = [payload_column(random)] if random.random() < 0.3 else []
    columns += unindexed
    schema = pa.schema({column.name: column.type for column in columns})
    names = tuple(column.name for column in unindexed)
    definition = Definition(schema, random.choice(partitionings), names, random.choice(styles))
    return DrawnScript(random, definition, columns, start)


def _planter(script: DrawnScript, loads: int, possible: Sequence[Incident]) -> Planter:
    count = script.random.choice([0, 2, 3, 3, 4, 4])
    return Planter(script, loads, script.random.sample(possible, count))


def _of_partitions(script: DrawnScript) -> list[Incident]:
    return OF_PARTITIONS if script.definition.partition_by else []


def _appended(script: DrawnScript, start: datetime, length: timedelta, count: int, late_share: float = 0) -> Load:
    late = round(count * late_share)
    rows = pa.concat_tables([script.draw(start - 3 * length, 3 * length, late), script.draw(start, length, count)])
    return Load(Label("load"), rows, script.append, partial(script.draw, start, length))


def _days(
    script: DrawnScript,
    days: int,
    volume: Volume,
    after_load: Callable[[datetime], None] = lambda _: None,
    weekdays_only: bool = False,
) -> None:
    """Each night appends the day before."""
    random = script.random
    dates = [script.start + number * DAY for number in range(days)]
    dates = [day for day in dates if day.weekday() < 5 or not weekdays_only]
    planter = _planter(script, len(dates), [*OF_APPENDS, *OF_STATEMENTS, *_of_partitions(script) * 2])
    chores, late_share = Chores(script, len(dates)), random.choice([0, 0, 0.03])
    hour, jitter = random.randint(0, 7), random.choice([3, 20, 90])
    for day in dates:
        script.wait_until(day + DAY + hour * HOUR + random.uniform(0, jitter) * MINUTE)
        planter.run(_appended(script, day, DAY, volume.at(day), late_share))
        after_load(day)
        script.time += random.uniform(0, 3) * HOUR
        chores.run()


def daily(random: Random, end: datetime) -> DrawnScript:
    days = random.randint(35, 70)
    script = _script(random, end - days * DAY, [*ANY_PARTITIONING, ("day", "region")])
    _days(script, days, Volume.choose(script, [60, 200, 500, 1500]), weekdays_only=random.random() < 0.25)
    return script


def retention(random: Random, end: datetime) -> DrawnScript:
    """Old days are deleted each night, or once a week."""
    days, kept, every = random.randint(35, 50), random.choice([7, 14, 21]), random.choice([1, 1, 7])
    script = _script(random, end - days * DAY, [(), ("day",), ("day",)])

    def delete_old_days(day: datetime) -> None:
        if (day - script.start).days % every == 0:
            script.delete(Label("retention delete"), below("day", (day - kept * DAY).date()))

    _days(script, days, Volume.choose(script, [100, 400]), delete_old_days)
    return script


def backfill(random: Random, end: datetime) -> DrawnScript:
    """The days before the table began are loaded at its start or later, one by one or at once."""
    days, old_days = random.randint(32, 45), random.randint(10, 30)
    script = _script(random, end - days * DAY, ANY_PARTITIONING)
    volume = Volume.choose(script, [80, 300, 800])
    when, at_once = random.choice([None, script.start + random.randint(14, 28) * DAY]), random.random() < 0.4

    def load_old_days(today: datetime | None) -> None:
        if today != when:
            return
        dates = [script.start - number * DAY for number in range(old_days, 0, -1)]
        loads = (script.draw(day, DAY, volume.at(day)) for day in dates)
        if at_once:
            script.append(Label("backfill in one commit"), pa.concat_tables(loads))
        else:
            for rows in loads:
                script.append(Label("backfill of a day"), rows)

    load_old_days(None)
    _days(script, days, volume, load_old_days)
    return script


def _micro_batches(random: Random, end: datetime, length: timedelta, sizes: Sequence[int]) -> DrawnScript:
    loads = random.randint(70, 105)
    script = _script(random, end - loads * length - random.randrange(24) * HOUR, ANY_PARTITIONING)
    volume = Volume.choose(script, sizes, swing=random.choice([0.3, 0.6, 0.85]))
    by_region = script.definition.partition_by == ("region",)
    planter = _planter(script, loads, [*OF_APPENDS, *OF_STATEMENTS, *(OF_PARTITIONS if by_region else [])])
    chores, late_share = Chores(script, loads), random.choice([0, 0.05])
    for number in range(loads):
        start = script.start + number * length
        script.wait_until(start + length * random.uniform(1, 1.1))
        planter.run(_appended(script, start, length, volume.at(start), late_share))
        chores.run()
    return script


def hourly(random: Random, end: datetime) -> DrawnScript:
    return _micro_batches(random, end, HOUR, [80, 200, 500])


def streaming(random: Random, end: datetime) -> DrawnScript:
    return _micro_batches(random, end, random.choice([2, 5, 15]) * MINUTE, [40, 100, 250])


def _change_capture(random: Random, end: datetime, styles: Sequence[Style]) -> DrawnScript:
    """A first copy of the source, then merges of new and changed rows."""
    loads, length = random.randint(35, 55), random.choice([HOUR, 6 * HOUR, DAY])
    script = _script(random, end - loads * length, [(), (), ("region",)], styles)
    script.append(Label("first copy"), script.draw(script.start - 200 * DAY, 200 * DAY, random.choice([3000, 6000])))
    volume, new_share = Volume.choose(script, [40, 80]), random.choice([0.1, 0.4, 0.7])
    recent, delete_chance = random.choice([600, 10**9]), random.choice([0, 0.3])
    planter = _planter(script, loads, [*OF_VALUES, *OF_STATEMENTS * 2, *_of_partitions(script)])
    chores = Chores(script, loads)
    for number in range(loads):
        start = script.start + number * length
        script.wait_until(start + length * random.uniform(1, 1.05))
        count, live = volume.at(start), script.live.sort_by("id")
        candidates = range(max(0, len(live) - recent), len(live))
        changed = script.redraw(live.take(random.sample(candidates, math.ceil(count * (1 - new_share)))))
        rows = pa.concat_tables([changed, script.draw(start, length, count - len(changed))])
        planter.run(Load(Label("merge"), rows, script.merge, partial(script.draw, start, length)))
        if random.random() < delete_chance:
            ids = random.sample(script.live["id"].to_pylist(), random.randint(1, 12))
            script.delete(Label("captured deletes"), one_of("id", ids))
        chores.run()
    return script


def cdc_copy_on_write(random: Random, end: datetime) -> DrawnScript:
    return _change_capture(random, end, ["library", "rewrite"])


def cdc_merge_on_read(random: Random, end: datetime) -> DrawnScript:
    return _change_capture(random, end, MERGE_ON_READ)


def full_refresh(random: Random, end: datetime) -> DrawnScript:
    """Each night replaces all rows with a copy of a source that changes slowly, or not at all."""
    days, truncates = random.randint(30, 45), random.random() < 0.4
    script = _script(random, end - days * DAY, [(), ("region",)], ["library", "rewrite"])
    source = script.draw(script.start - 300 * DAY, 300 * DAY, random.choice([400, 1000, 2500]))
    churn = random.choice([0, 0.005, 0.02])

    def refresh(label: Label, rows: pa.Table) -> None:
        if truncates:
            script.delete(Label("truncate before a load"))
            script.append(label, rows)
        else:
            script.overwrite(label, rows)

    possible = [*OF_VALUES, incidents.small_load, incidents.refresh_without_truncating]
    if script.definition.partition_by:
        possible += [incidents.refresh_without_a_region] * 2
    planter = _planter(script, days, possible)
    for number in range(days):
        day = script.start + number * DAY
        script.wait_until(day + DAY + 2 * HOUR + random.uniform(0, 30) * MINUTE)
        count = round(len(source) * churn * random.uniform(0.5, 1.5))
        source = source.take(random.sample(range(len(source)), len(source) - count // 3))
        parts = [script.redraw(source.slice(0, count)), source.slice(count), script.draw(day, DAY, count)]
        source = pa.concat_tables(parts).sort_by("id")
        planter.run(Load(Label("full refresh"), script.restamp(source), refresh, partial(script.draw, day, DAY)))
    return script


def partition_overwrite(random: Random, end: datetime) -> DrawnScript:
    """Each night overwrites yesterday, and perhaps the days before it, which gain their late rows."""
    days, window = random.randint(32, 50), random.choice([1, 1, 3])
    script = _script(random, end - days * DAY, [("day",)], ["library", "rewrite"])
    volume = Volume.choose(script, [100, 300, 900])
    planter = _planter(script, days, [*OF_VALUES, incidents.small_load, incidents.large_load, *OF_PARTITIONS * 2])

    def overwrite(day: datetime, label: Label, rows: pa.Table) -> None:
        first = day - (window - 1) * DAY
        where = at_least("day", first.date())
        earlier = script.matching(where & below("day", day.date()))
        late = script.draw(first, day - first, len(earlier) // 50)
        script.overwrite(label, script.restamp(pa.concat_tables([earlier, late, rows])), where)

    for number in range(days):
        day = script.start + number * DAY
        script.wait_until(day + DAY + 3 * HOUR + random.uniform(0, 45) * MINUTE)
        rows = script.draw(day, DAY, volume.at(day))
        load = Load(Label("partition overwrite"), rows, partial(overwrite, day), partial(script.draw, day, DAY))
        planter.run(load)
        if script.steps[-1].label == load.label and random.random() < 0.08:
            script.time += random.uniform(1, 8) * HOUR
            overwrite(day, Label("partition overwritten again"), rows)
    return script


def ad_hoc(random: Random, end: datetime) -> DrawnScript:
    """Somebody loads whatever they have, in bursts with long pauses."""
    gaps = [min(40 * DAY, HOUR * random.lognormvariate(2, 2.2)) for _ in range(random.randint(30, 45))]
    script = _script(random, end - sum(gaps, DAY), [(), ("region",)])
    planter = _planter(script, len(gaps), [*OF_VALUES, incidents.double_load, *OF_STATEMENTS])
    chores = Chores(script, len(gaps))
    for gap in gaps:
        script.time += gap
        count = min(3000, math.ceil(random.lognormvariate(5, 1)))
        planter.run(_appended(script, script.time - gap - DAY, gap + DAY, count))
        chores.run()
    return script


#: Their number is odd, so that each meets both formats as the seeds go by.
SHAPES = [
    daily,
    hourly,
    cdc_copy_on_write,
    full_refresh,
    streaming,
    retention,
    cdc_merge_on_read,
    daily,
    backfill,
    partition_overwrite,
    ad_hoc,
]


def generate(seed: int, now: datetime) -> History:
    random, shape = Random(seed), SHAPES[seed % len(SHAPES)]
    backdated = random.random() >= 0.2
    history = shape(random, last_monday(now) - random.randint(1, 7) * DAY).history(shape.__name__)
    if not backdated:
        return replace(history, backdated=False, lateness=Lateness(False, "loaded within seconds"))
    if shape is ad_hoc:
        return replace(history, lateness=Lateness(False, "irregular"))
    return history
