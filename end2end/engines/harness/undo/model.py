"""A seeded history whose rows have identities that the table does not show, and what a revert in it must leave."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from math import nan
from typing import Any

from harness.metadata import Record
from harness.undo.editors import Editor
from harness.values import canonical, multiset

CELLS: dict[str, list[Any]] = {
    "region": ["eu", "us", None],
    "email": ["a", "b", "c", "", None],
    "visits": [0, 1, 2, 3, 4, None],
    "score": [0.5, -1.5, nan, None],
}
#: Rows by their hidden identity.
State = dict[int, Record]


def same(one: object, other: object) -> bool:
    return canonical(one) == canonical(other)


@dataclass
class Delete:
    column: str
    matches: Callable[[Any], bool]
    removed: list[Record]

    def meant(self, row: Record) -> bool:
        return self.matches(row[self.column])

    def shows_that_it_meant(self, row: Record) -> bool:
        return any(same(row[self.column], each[self.column]) for each in self.removed)


@dataclass
class Expectation:
    #: The table after the revert, by `--on-conflict`, without the rows that return.
    settled: dict[str, list[Record]] = field(default_factory=lambda: {"keep-later": [], "take-earlier": []})
    has_conflict: bool = False
    returning: list[Record] = field(default_factory=list)
    #: A later delete would have taken these, had they been there.
    erased: list[Record] = field(default_factory=list)

    def settle(self, later: Record | None, earlier: Record | None) -> None:
        self.has_conflict |= not same(later, earlier)
        for choice, row in (("keep-later", later), ("take-earlier", earlier)):
            self.settled[choice] += [row] if row else []


class History:
    """With a key, ids are unique and rows are updated. Without one, loads repeat rows that the table has."""

    def __init__(self, seed: int, create: Callable[[list[Record]], Editor], *, has_key: bool) -> None:
        self.has_merged_several = False
        self.chance, self.has_key, self.numbers = random.Random(seed), has_key, count()
        self.cells = dict(CELLS)
        self.state: State = {next(self.numbers): row for row in self.new_rows(12)}
        self.table = create(list(self.state.values()))
        self.story = [f"create {list(self.state.values())}"]
        self.deletes: list[Delete] = []
        #: Rows that a load may bring again.
        self.gone: list[Record] = []

    def new_rows(self, number: int) -> list[Record]:
        return [
            {"id": next(self.numbers)} | {name: self.chance.choice(values) for name, values in self.cells.items()}
            for _ in range(number)
        ]

    def some(self, rows: list[Any], most: int) -> list[Any]:
        return self.chance.sample(rows, min(len(rows), self.chance.randint(1, most)))

    def append(self) -> None:
        rows = self.new_rows(self.chance.randint(1, 3))
        if self.has_key:
            again = self.some(self.gone, 2)
            self.gone = [row for row in self.gone if row not in again]
            rows += [row | {"email": "again"} if self.chance.random() < 0.2 else row for row in again]
        else:
            rows += self.some([*self.state.values(), *self.gone], 4) * self.chance.randint(1, 2)
        self.story.append(f"append {rows}")
        self.table.append(rows)
        self.state = self.state | {next(self.numbers): dict(row) for row in rows}

    def delete(self) -> None:
        column = self.chance.choice(["id", "id", "region", "email", "visits"])
        value = self.chance.choice(list(self.state.values()))[column]
        conditions: dict[str, Callable[[Any], bool]] = {
            f"{column} IS NULL" if value is None else f"{column} = {value!r}": lambda cell: bool(cell == value)
        }
        if isinstance(value, int):
            conditions[f"{column} >= {value}"] = lambda cell: cell is not None and cell >= value
        where, matches = self.chance.choice(list(conditions.items()))
        left = {identity: row for identity, row in self.state.items() if not matches(row[column])}
        if len(left) < 3:
            self.append()
            return
        self.story.append(f"delete {where}")
        self.table.delete(where)
        self.deletes.append(Delete(column, matches, [row for row in self.state.values() if matches(row[column])]))
        self.state = left

    def update(self) -> None:
        changed: State = {}
        for identity in self.some(list(self.state), 5):
            row = changed[identity] = dict(self.state[identity])
            for name in self.some(list(self.cells), 2):
                row[name] = self.chance.choice([each for each in self.cells[name] if not same(each, row[name])])
        self.story.append(f"merge {list(changed.values())}")
        self.table.merge(list(changed.values()))
        self.state = self.state | changed
        self.has_merged_several |= len(changed) > 2

    def compact(self) -> None:
        self.story.append("compact")
        self.table.compact()

    def evolve(self) -> None:
        name = f"extra{len(self.cells)}"
        self.story.append(f"add column {name}")
        self.table.add_column(name)
        self.cells[name] = [1, 2, None]

    def write(self) -> None:
        self.chance.choice([self.append, self.delete, *([self.update] * 2 if self.has_key else [])])()

    def step(self) -> None:
        self.chance.choice([self.write] * 5 + [self.compact, self.compact, self.evolve])()
        self.state = self.widened(self.state)
        self.gone = list(self.widened(dict(enumerate(self.gone))).values())

    def widened(self, state: State) -> State:
        return {identity: dict.fromkeys(self.cells) | row for identity, row in state.items()}

    def expect(self, before: State, after: State, *, sees_deletes: bool) -> Expectation:
        """Of a revert of the commit between these states. `deletes` has to hold the later ones."""
        before, after, now, expected = self.widened(before), self.widened(after), dict(self.state), Expectation()
        for identity, old in before.items():
            if identity not in after:
                self._expect_return(old, now, after, expected, sees_deletes=sees_deletes)
            elif row := now.pop(identity, None):
                cells = [name for name in old if not same(old[name], after[identity][name])]
                untouched = [name for name in cells if same(row[name], after[identity][name])]
                # A later delete missed the row only for its bad values.
                if self._is_known_deleted(old) and not self._is_known_deleted(after[identity]):
                    untouched = []
                expected.settle(*(row | {name: old[name] for name in names} for names in (untouched, cells)))
        for identity, row in now.items():
            if identity not in after:
                expected.settle(row, row)
            elif not same(row, after[identity]):
                expected.settle(row, None)
        return expected

    def _expect_return(
        self, old: Record, now: State, after: State, expected: Expectation, *, sees_deletes: bool
    ) -> None:
        def is_it(row: Record) -> bool:
            return bool(row["id"] == old["id"])

        reloaded = next((identity for identity, row in now.items() if identity not in after and is_it(row)), None)
        if reloaded is not None:
            expected.settle(now.pop(reloaded), old)
            return
        is_known = Delete.meant if self.table.records_conditions else Delete.shows_that_it_meant
        is_erased = any(is_known(each, old) or any(map(is_it, each.removed)) for each in self.deletes)
        (expected.erased if is_erased and sees_deletes else expected.returning).append(old)

    def _is_known_deleted(self, row: Record) -> bool:
        return self.table.records_conditions and any(each.meant(row) for each in self.deletes)

    def has_reloaded_a_deleted_row(self) -> bool:
        deleted = {row["id"] for each in self.deletes for row in each.removed}
        return any(row["id"] in deleted for row in self.state.values())


def assert_between(rows: list[Record], least: list[Record], besides: list[Record]) -> None:
    lost, gained = multiset(least) - multiset(rows), multiset(rows) - multiset(least + besides)
    assert not lost, f"lost: {lost}, gained: {gained}"
    assert not gained, f"gained: {gained}"
