"""The benchmark's tables, which are built once and put back before each run."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.speed import metadata_tables, row_tables
from harness.readers import duckdb_connection
from harness.warehouse import Warehouse

TABLES: dict[str, Callable[[Warehouse, str], None]] = {
    "million": partial(metadata_tables.build, commits=1000, entries=1000, live_commits=1000),
    "small": partial(row_tables.build, files=2000, rows=10_000),
    "tiny": partial(row_tables.build, files=10_000, rows=100),
    "deletes": partial(row_tables.build, files=2000, rows=10_000, deletes=True),
    "small_spark": partial(row_tables.build_with_spark, files=2000, rows=10_000),
    "wide": partial(row_tables.build_wide, files=20, rows=25_000, columns=100),
    "million10": partial(metadata_tables.build, commits=1000, entries=10_000, live_commits=1000, has_files=False),
    "long": partial(metadata_tables.build, commits=10_000, entries=1, live_commits=100),
    "small10": partial(row_tables.build, files=20_000, rows=10_000),
    "tiny10": partial(row_tables.build, files=100_000, rows=100),
}


class Lake:
    def __init__(self, folder: Path) -> None:
        self.warehouse, self.originals = Warehouse(folder / "shared"), folder / "originals"

    def folder(self, name: str) -> Path:
        return self.warehouse.folder / "db" / name

    def folders(self, name: str) -> dict[str, Path]:
        """Those that a job may change."""
        iceberg = self.folder(name) / "metadata" if name.startswith("million") else self.folder(name)
        return {"iceberg": iceberg, "delta": self.warehouse.folder / "delta" / name}

    def put_back(self, name: str) -> None:
        pointer = self.originals / name / "pointer"
        if not pointer.exists():
            TABLES[name](self.warehouse, name)
            for kind, folder in self.folders(name).items():
                if folder.exists():
                    shutil.copytree(folder, self.originals / name / kind, copy_function=os.link)
            pointer.write_text(self.warehouse.metadata_location(name))
        for kind, folder in self.folders(name).items():
            original = self.originals / name / kind
            had, has = _files(original), _files(folder)
            for file in has - had:
                (folder / file).unlink()
            for file in had - has:
                (folder / file).hardlink_to(original / file)
        with closing(sqlite3.connect(self.warehouse.database)) as catalog, catalog:
            update = "UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = ?"
            catalog.execute(update, (pointer.read_text(), name))
        os.sync()

    def judge_outputs(self, name: str) -> str:
        """Fails unless the new Parquet files hold the table's live rows."""
        original = self.originals / name
        before = [str(original / "iceberg" / file) for file in _files(original / "iceberg") if _is_data(file)]
        after = [
            folder / file
            for kind, folder in self.folders(name).items()
            for file in _files(folder) - _files(original / kind)
            if _is_data(file)
        ]
        duckdb, paths = duckdb_connection(), list(map(str, after))
        row = ", ".join(row_tables.COLUMNS).replace("part", "part::INT") if name != "wide" else "*COLUMNS('^c')"
        digest = f"SELECT count(*), sum(hash({row})) FROM read_parquet(?, hive_partitioning = true)"
        expected = original / "digest"
        if not expected.exists():
            live = f"{row_tables.LOT} > 1" if name.startswith("deletes") else "true"
            expected.write_text(str(duckdb.execute(f"{digest} WHERE {live}", [before]).fetchall()))
        scans = []
        for _ in range(3):
            start = time.monotonic()
            assert str(duckdb.execute(digest, [paths]).fetchall()) == expected.read_text(), "the rows differ"
            scans.append(time.monotonic() - start)
        [(groups,)] = duckdb.execute("SELECT sum(num_row_groups) FROM parquet_file_metadata(?)", [paths]).fetchall()
        size = sum(file.stat().st_size for file in after) / 1e6
        return f"{len(after)} files, {groups} row groups, {size:.1f} MB, scanned in {min(scans):.2f} s"


def _files(folder: Path) -> set[str]:
    return {os.path.relpath(f"{parent}/{name}", folder) for parent, _, names in os.walk(folder) for name in names}


def _is_data(file: str) -> bool:
    return file.endswith(".parquet") and not file.endswith("-deletes.parquet") and "part=" in file
