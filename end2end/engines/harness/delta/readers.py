"""The readers of Delta tables that need no JVM."""

from collections.abc import Callable, Mapping
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from harness.delta.log import Log
from harness.metadata import Record
from harness.readers import duckdb_connection
from harness.values import records

#: Given a table's folder and a version, or none for the latest.
Reader = Callable[[Path, int | None], list[Record]]


def read_deltalake(
    table: Path | str, version: int | None = None, where: str = "true", storage: Mapping[str, str] | None = None
) -> list[Record]:
    """By SQL, since its other readers know neither deletion vectors nor column mapping."""
    opened = DeltaTable(table, version, storage_options=dict(storage or {}))
    result = QueryBuilder().register("t", opened).execute(f"SELECT * FROM t WHERE {where}")
    return records(pa.table(result.read_all()))


def read_files(table: Path, version: int | None = None) -> list[Record]:
    """For a table of primitive columns without partitions, vectors or column mapping. DuckDB widens their types."""
    log, names = Log(table), {"byte": "tinyint", "timestamp_ntz": "timestamp"}
    types = {field["name"]: names.get(field["type"], field["type"]) for field in log.state(version).fields}
    query = f"SELECT {', '.join(f'{name}::{kind}' for name, kind in types.items())} FROM read_parquet(?)"
    rows = [row for file in log.needed(version) for row in duckdb_connection().execute(query, [str(file)]).fetchall()]
    return [dict(zip(types, row, strict=True)) for row in rows]
