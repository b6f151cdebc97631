"""Histories that end near the present: tables that have gone quiet, and tables that only look so."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from random import Random

import pyarrow as pa

from harness.histories.columns import choose_columns
from harness.histories.script import DAY, HOUR, MINUTE, DrawnScript
from harness.histories.steps import Definition, History, Label, Lateness

EVERY_DAY, WEEKDAYS, EVERY_HOUR = range(7), range(5), range(24)


@dataclass(frozen=True)
class Schedule:
    name: str
    period: timedelta
    loads: int
    #: The fewest and the most loads that a late table has missed.
    missed: tuple[int, int]
    days: range = EVERY_DAY
    hours: range = EVERY_HOUR

    def times(self, start: datetime, step: timedelta, count: int) -> list[datetime]:
        times: list[datetime] = []
        while len(times) < count:
            if start.weekday() in self.days and start.hour in self.hours:
                times.append(start)
            start += step
        return times


SCHEDULES = [
    Schedule("daily", DAY, 24, (2, 6)),
    Schedule("hourly", HOUR, 36, (4, 30)),
    Schedule("on weekdays", DAY, 25, (2, 6), days=WEEKDAYS),
    Schedule("every ten minutes", 10 * MINUTE, 36, (12, 100)),
    Schedule("weekly", 7 * DAY, 14, (2, 3)),
    Schedule("every six hours", 6 * HOUR, 28, (3, 10)),
    Schedule("every three hours by day", 3 * HOUR, 40, (6, 14), hours=range(7, 19)),
]


def generate(seed: int, now: datetime) -> History:
    """Only its lateness is scored, since its commits depend on the day and the hour."""
    random, schedule = Random(f"schedule {seed}"), SCHEDULES[seed % len(SCHEDULES)]
    missed = random.choice([0, random.randint(*schedule.missed)])
    latest = now - schedule.period * random.uniform(0.15, 0.7)
    due = schedule.times(latest, -schedule.period, schedule.loads + missed)[missed:]
    if missed:
        lateness = Lateness(True, f"{schedule.name}, {missed} loads missed")
    else:
        [following] = schedule.times(latest + schedule.period, schedule.period, 1)
        lateness = Lateness(False, f"{schedule.name}, on time", following)

    columns = choose_columns(random)[:7]
    definition = Definition(pa.schema({column.name: column.type for column in columns}))
    script = DrawnScript(random, definition, columns, due[-1])
    jitter = min(schedule.period, DAY) * random.choice([0.005, 0.03, 0.08])
    for time in reversed(due):
        script.wait_until(time + jitter * random.random())
        script.append(Label("load", scored=False), script.draw(time - schedule.period, schedule.period, 30))
    if missed and random.random() < 0.4:
        # Maintenance goes on when the loads have stopped.
        script.wait_until(now - schedule.period / 4)
        script.compact()
        script.steps[-1] = replace(script.steps[-1], label=Label("compaction", scored=False))
    return replace(script.history("schedule"), lateness=lateness)
