"""The files that each commit of the benchmark's history adds and removes. DuckDB writes them, far sooner than Spark."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.schema import Schema
from pyiceberg.types import DoubleType, IntegerType, LongType, NestedField, StringType

from benchmarks.speed.row_tables import POSITION_SCHEMA
from harness.readers import duckdb_connection

PARTITIONS, LOADS_PER_PARTITION = 20, 4
TYPES = {
    "id": LongType(),
    "part": IntegerType(),
    "email": StringType(),
    "country": StringType(),
    "visits": IntegerType(),
    "balance": DoubleType(),
}
SCHEMA = Schema(*(NestedField(id_, name, kind) for id_, (name, kind) in enumerate(TYPES.items(), 1)))
#: The commits, which are both snapshot ids and Delta versions.
LOAD, MISTAKE, UPDATE, DELETE, COMPACTION = range(1, 6)
NULLED = "id % 20 = 7"


@dataclass(frozen=True)
class Stored:
    path: Path
    part: int
    holds_deletes: bool = False


@dataclass(frozen=True)
class Commit:
    number: int
    added: list[Stored]
    removed: list[Stored]


class Files:
    """Data files lie in one folder, from which the tables link them."""

    def __init__(self, folder: Path, rows: int) -> None:
        self.folder, self.rows = folder, rows
        self.per_part = rows // PARTITIONS
        self.per_load = self.per_part // LOADS_PER_PARTITION
        # Both later commits stay within the first file, and meet some of the nulled rows.
        few = min(1000, self.per_load // 2)
        self.conditions = {MISTAKE: NULLED, UPDATE: f"id < {few}", DELETE: f"id >= {few} AND id < {2 * few}"}

    def query(self, commit: int, ids: range, *, is_reverted: bool = False) -> str:
        """The rows with these ids, after that commit."""

        def met(step: int) -> str:
            return self.conditions[step] if commit >= step and not (is_reverted and step == MISTAKE) else "false"

        return f"""
            SELECT id, (id // {self.per_part})::INT AS part,
                if({met(MISTAKE)}, NULL, 'customer' || hash(id) % 1000000 || '@example.com') AS email,
                'country-' || hash(id + 1) % 60 AS country,
                if({met(UPDATE)}, -1, (hash(id + 2) % 20)::INT) AS visits,
                (hash(id + 3) % 1000) / 4 AS balance
            FROM range({ids.start}, {ids.stop}, {ids.step}) AS numbers(id) WHERE NOT ({met(DELETE)})
        """

    def copy_on_write(self) -> Iterator[Commit]:
        loaded, damaged = self._loads(LOAD), self._loads(MISTAKE)
        updated, thinned = (self._data(commit, range(self.per_load)) for commit in (UPDATE, DELETE))
        yield Commit(LOAD, loaded, [])
        yield Commit(MISTAKE, damaged, loaded)
        yield Commit(UPDATE, [updated], damaged[:1])
        yield Commit(DELETE, [thinned], [updated])
        yield Commit(COMPACTION, self._compacted(), [thinned, *damaged[1:]])

    def merge_on_read(self, table: Path) -> Iterator[Commit]:
        """Position deletes name the data files as they lie in `table`."""
        loaded = self._loads(LOAD)
        nulled = [self._data(MISTAKE, ids, NULLED) for ids in self._ranges(self.per_part)]
        updated = self._data(UPDATE, range(self.per_load), self.conditions[UPDATE])
        commits = [Commit(LOAD, loaded, [])]
        commits.append(Commit(MISTAKE, nulled + [self._deletes(table, MISTAKE, file, NULLED) for file in loaded], []))
        for commit, added in ((UPDATE, [updated]), (DELETE, [])):
            where = self.conditions[commit]
            deletes = [
                self._deletes(table, commit, loaded[0], f"{where} AND NOT {NULLED}"),
                self._deletes(table, commit, nulled[0], where),
            ]
            commits.append(Commit(commit, added + deletes, []))
        yield from commits
        yield Commit(COMPACTION, self._compacted(), [file for commit in commits for file in commit.added])

    def _ranges(self, size: int) -> list[range]:
        return [range(first, first + size) for first in range(0, self.rows, size)]

    def _loads(self, commit: int) -> list[Stored]:
        return [self._data(commit, ids) for ids in self._ranges(self.per_load)]

    def _compacted(self) -> list[Stored]:
        return [self._data(COMPACTION, ids) for ids in self._ranges(self.per_part)]

    def _data(self, commit: int, ids: range, where: str | None = None) -> Stored:
        path = self.folder / f"{commit}-{ids.start}{'-changed' if where else ''}.parquet"
        _write(path, SCHEMA, f"SELECT * FROM ({self.query(commit, ids)}) WHERE {where or 'true'}")
        return Stored(path, ids.start // self.per_part)

    def _deletes(self, table: Path, commit: int, file: Stored, where: str) -> Stored:
        path = self.folder / f"{commit}-of-{file.path.stem}-deletes.parquet"
        rows = f"read_parquet({_text(file.path)}, file_row_number = true) WHERE {where}"
        named = _text(f"file://{place(table, file)}")
        _write(path, POSITION_SCHEMA, f"SELECT {named} AS file_path, file_row_number AS pos FROM {rows}")
        return Stored(path, file.part, holds_deletes=True)


def place(table: Path, file: Stored) -> Path:
    return table / f"part={file.part}" / file.path.name


def _text(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _write(path: Path, schema: Schema, query: str) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, ids = path.with_suffix(".partial"), ", ".join(f"{each.name}: {each.field_id}" for each in schema.fields)
    options = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 1000000, FIELD_IDS {{{ids}}}"
    duckdb_connection().execute(f"COPY ({query}) TO {_text(partial)} ({options})")
    partial.rename(path)
