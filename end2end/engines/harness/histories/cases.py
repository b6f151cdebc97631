"""Builds histories into folders, each with its truth beside it, and reuses those that are there."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from harness.histories import delta, iceberg, real, schedules, shapes
from harness.histories.steps import History

WRITERS = {"iceberg": iceberg.write, "delta": delta.write}
#: Between the commits of a history that is not backdated.
RUSH = timedelta(milliseconds=150)


@dataclass(frozen=True)
class Change:
    """The fields of a `Label`, with the snapshots or the version that its step became."""

    ids: list[str]
    what: str
    kinds: list[str]
    detail: str
    scored: bool


@dataclass(frozen=True)
class Truth:
    table: str
    format: str
    shape: str
    style: str
    backdated: bool
    rows: int
    changes: list[Change]
    #: Absent where lateness is not scored.
    late: bool | None
    late_detail: str
    #: When `late` stops being true, in seconds since 1970.
    holds_until: float | None

    def has_expired(self) -> bool:
        return self.holds_until is not None and self.holds_until < datetime.now(UTC).timestamp()


def generated(folder: Path, seeds: Iterable[int]) -> Iterator[Truth]:
    """For each seed a history of commits to judge, and a short one that is late or on time."""
    for seed in seeds:
        format_ = list(WRITERS)[seed % 2]
        yield _build(folder / f"seed-{seed}", format_, partial(shapes.generate, seed))
        yield _build(folder / f"schedule-{seed}", format_, partial(schedules.generate, seed))


def replayed(folder: Path, packages: Path, first_day: int = 0) -> Iterator[Truth]:
    for name in real.DATA_SETS:
        for format_ in WRITERS:
            title = f"{name}-{first_day}-{format_}"
            yield _build(folder / title, format_, partial(real.replay, name, packages, first_day, None))
            yield _build(folder / f"{title}-spoiled", format_, partial(real.replay, name, packages, first_day, title))


def _build(folder: Path, format_: str, make: Callable[[datetime], History]) -> Truth:
    file = folder / "truth.json"
    if file.exists():
        stored = json.loads(file.read_text())
        truth = Truth(**stored | {"changes": [Change(**change) for change in stored["changes"]]})
        if not truth.has_expired():
            return truth
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    now = datetime.now(UTC)
    history = make(now)
    if not history.backdated:
        start = now - RUSH * (len(history.steps) + 10)
        history = replace(history, steps=[replace(step, at=start + RUSH * n) for n, step in enumerate(history.steps)])
    table, commits = WRITERS[format_](history, folder)
    changes = [
        Change(ids, step.label.what, list(step.label.kinds), step.label.detail, step.label.scored)
        for step, ids in zip(history.steps, commits, strict=True)
        if ids
    ]
    lateness = history.lateness
    truth = Truth(
        table=str(table),
        format=format_,
        shape=history.shape,
        style=history.definition.style,
        backdated=history.backdated,
        rows=history.rows,
        changes=changes,
        late=lateness.late if lateness else None,
        late_detail=lateness.what if lateness else "",
        holds_until=lateness.until.timestamp() if lateness and lateness.until else None,
    )
    file.write_text(json.dumps(asdict(truth), indent=1))
    return truth
