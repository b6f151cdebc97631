"""A history in no particular format: a table's definition, and what writers do to it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import pyarrow as pa

Operation = Literal["append", "repeat", "overwrite", "delete", "update", "merge", "compact", "add_column"]
#: How rows are changed. `library` is PyIceberg's or deltalake's own way, and `rewrite` is Spark's copy-on-write.
#: Delta Lake has deletion vectors for both kinds of merge-on-read.
Style = Literal["library", "rewrite", "positions", "equality"]
MERGE_ON_READ: tuple[Style, ...] = ("positions", "equality")


@dataclass(frozen=True)
class Label:
    what: str
    #: The kinds of flag that count as noticing it. A routine change has none.
    kinds: tuple[str, ...] = ()
    #: The strength and the column, for whoever looks into a miss.
    detail: str = ""
    #: A fault that goes on after its first commit is neither routine nor another incident.
    scored: bool = True


@dataclass(frozen=True)
class Step:
    at: datetime
    label: Label
    operation: Operation
    #: The rows that arrive, or the new versions of those that change. For `add_column`, an empty column.
    rows: pa.Table = None
    #: The ids of the rows that go or change.
    gone: pa.Array = None
    #: The same rows in SQL. Without it, an overwrite or a delete takes the whole table.
    where: str | None = None
    #: An update's SQL expressions, by column.
    assignments: dict[str, str] = field(default_factory=dict)
    #: For `repeat`: the position of the step whose files are added again.
    repeats: int = 0


@dataclass(frozen=True)
class Definition:
    schema: pa.Schema
    partition_by: tuple[str, ...] = ()
    #: The last columns of the schema.
    without_statistics: tuple[str, ...] = ()
    style: Style = "library"


@dataclass(frozen=True)
class Lateness:
    late: bool
    what: str
    #: When the clock makes this untrue, if ever.
    until: datetime | None = None


@dataclass(frozen=True)
class History:
    shape: str
    definition: Definition
    steps: list[Step]
    #: How many rows the table ends with.
    rows: int
    backdated: bool = True
    lateness: Lateness | None = None
