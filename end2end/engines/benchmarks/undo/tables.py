"""The benchmark's history as an Iceberg table or a Delta table, which is built once and put back before each run."""

import json
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import deltalake
import pyarrow.parquet as pq
from pyiceberg.conversions import to_bytes

from benchmarks.speed.iceberg import DATA, POSITIONS, File, History, Manifest
from benchmarks.speed.row_tables import POSITION_SCHEMA
from benchmarks.undo.files import COMPACTION, DELETE, LOAD, MISTAKE, SCHEMA, TYPES, UPDATE, Commit, Files, Stored, place
from harness.delta.log import Log, now_ms
from harness.metadata import local_path
from harness.readers import duckdb_connection
from harness.warehouse import CATALOG_NAME, Warehouse

LAYOUTS = ("merge-on-read", "copy-on-write", "delta")
ICEBERG_OPERATIONS = {LOAD: "append", DELETE: "delete", COMPACTION: "replace"}
DELTA_OPERATIONS = {LOAD: "WRITE", MISTAKE: "MERGE", UPDATE: "MERGE", DELETE: "DELETE", COMPACTION: "OPTIMIZE"}
DIGEST = f"SELECT count(*), sum(hash({', '.join(TYPES)}))"


@dataclass(frozen=True)
class Statistics:
    rows: int
    nulls: dict[str, int]
    lower: dict[str, Any]
    upper: dict[str, Any]

    @staticmethod
    def of(file: Stored) -> "Statistics":
        footer, found = pq.read_metadata(file.path), Statistics(0, {}, {}, {})
        for index, name in enumerate(footer.schema.names):
            chunks = [footer.row_group(group).column(index).statistics for group in range(footer.num_row_groups)]
            found.nulls[name] = sum(each.null_count for each in chunks)
            if bounded := [each for each in chunks if each.has_min_max]:
                found.lower[name], found.upper[name] = (
                    min(each.min for each in bounded),
                    max(each.max for each in bounded),
                )
        return replace(found, rows=footer.num_rows)


class Table:
    def __init__(self, folder: Path, layout: str, rows: int) -> None:
        self.warehouse, self.files = Warehouse(folder / "shared"), Files(folder / f"files-{rows}", rows)
        self.layout, self.name = layout, f"{layout.replace('-', '_')}_{rows}"
        self.folder = self.warehouse.folder / "db" / self.name
        self.listing = folder / f"{self.name}.json"
        self.address = [str(self.folder)] if layout == "delta" else [f"db.{self.name}", "--catalog", self.warehouse.uri]
        self.in_spark = f"delta.`{self.folder}`" if layout == "delta" else f"{CATALOG_NAME}.db.{self.name}"

    def put_back(self) -> None:
        if not self.listing.exists():
            self._build()
        listing = json.loads(self.listing.read_text())
        for path in self._paths() - set(listing["paths"]):
            Path(path).unlink()
        with closing(sqlite3.connect(self.warehouse.database)) as catalog, catalog:
            update = "UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = ?"
            catalog.execute(update, (listing["pointer"], self.name))

    def digest(self) -> object:
        """Of the rows that the table has now, as DuckDB reads them."""
        if self.layout == "delta":
            live = [str(path) for path in Log(self.folder).needed()]
            source = "read_parquet(?, hive_partitioning = true, hive_types = {part: INT})"
            return duckdb_connection().execute(f"{DIGEST} FROM {source}", [live]).fetchall()
        pointer = local_path(self.warehouse.metadata_location(self.name))
        return duckdb_connection().execute(f"{DIGEST} FROM iceberg_scan(?)", [str(pointer)]).fetchall()

    def expected_digest(self) -> object:
        rows = self.files.query(COMPACTION, range(self.files.rows), is_reverted=True)
        return duckdb_connection().execute(f"{DIGEST} FROM ({rows})").fetchall()

    def _paths(self) -> set[str]:
        return {str(path) for path in self.folder.rglob("*") if path.is_file()}

    def _build(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with closing(sqlite3.connect(self.warehouse.database)) as catalog, catalog:
            catalog.execute("DELETE FROM iceberg_tables WHERE table_name = ?", (self.name,))
        is_merged = self.layout == "merge-on-read"
        commits = list(self.files.merge_on_read(self.folder) if is_merged else self.files.copy_on_write())
        if self.layout == "delta":
            self._write_delta(commits)
        else:
            self._write_iceberg(commits)
        for file in (file for commit in commits for file in commit.added):
            place(self.folder, file).parent.mkdir(exist_ok=True)
            place(self.folder, file).hardlink_to(file.path)
        pointer = None if self.layout == "delta" else self.warehouse.metadata_location(self.name)
        self.listing.write_text(json.dumps({"pointer": pointer, "paths": sorted(self._paths())}))

    def _write_iceberg(self, commits: Iterable[Commit]) -> None:
        """Each file has a manifest of its own, so that no commit has to carry entries over."""
        history = History(self.warehouse, self.name, SCHEMA)
        history.document["properties"] |= {f"write.{each}.mode": self.layout for each in ("delete", "update", "merge")}
        live: dict[Stored, tuple[int, File, Manifest]] = {}
        for commit in commits:
            gone = [live.pop(file) for file in commit.removed]
            removals = [history.manifest(commit.number, [entry], added_by=added_by) for added_by, entry, _ in gone]
            entries = [self._entry(history, file) for file in commit.added]
            for file, entry in zip(commit.added, entries, strict=True):
                live[file] = (commit.number, entry, history.manifest(commit.number, [entry]))
            manifests = removals + [manifest for _, _, manifest in live.values()]
            history.commit(manifests, ICEBERG_OPERATIONS.get(commit.number, "overwrite"))
            summary = history.document["snapshots"][-1]["summary"]
            for (data, deletes), files in {
                ("added", "added"): entries,
                ("deleted", "removed"): [entry for _, entry, _ in gone],
                ("total", "total"): [entry for _, entry, _ in live.values()],
            }.items():
                for content, of_files, of_rows in (
                    (DATA, f"{data}-data-files", f"{data}-records"),
                    (POSITIONS, f"{deletes}-delete-files", f"{deletes}-position-deletes"),
                ):
                    rows = [file.rows for file in files if file.content == content]
                    summary |= {of_files: str(len(rows)), of_rows: str(sum(rows))}
        history.publish()

    def _entry(self, history: History, file: Stored) -> File:
        fields: Any = (POSITION_SCHEMA if file.holds_deletes else SCHEMA).fields
        found = Statistics.of(file)
        lower, upper = (
            {each.field_id: to_bytes(each.field_type, ends[each.name]) for each in fields if each.name in ends}
            for ends in (found.lower, found.upper)
        )
        metrics = history.metrics(
            value_counts={each.field_id: found.rows for each in fields},
            null_value_counts={each.field_id: found.nulls[each.name] for each in fields},
            lower_bounds=lower,
            upper_bounds=upper,
        )
        size, content = file.path.stat().st_size, POSITIONS if file.holds_deletes else DATA
        return File(f"file://{place(self.folder, file)}", file.part, found.rows, size, metrics, content)

    def _write_delta(self, commits: Iterable[Commit]) -> None:
        deltalake.DeltaTable.create(self.folder, SCHEMA.as_arrow(), partition_by="part")
        for commit in commits:
            asked = {"predicate": self.files.conditions[DELETE]} if commit.number == DELETE else {}
            info = {"timestamp": now_ms(), "operation": DELTA_OPERATIONS[commit.number], "operationParameters": asked}
            actions: list[object] = [{"commitInfo": info}]
            for file in commit.removed:
                removal = {"deletionTimestamp": now_ms(), "extendedFileMetadata": True}
                actions.append({"remove": self._action(commit, file) | removal})
            for file in commit.added:
                found = Statistics.of(file)
                columns = {"minValues": found.lower, "maxValues": found.upper, "nullCount": found.nulls}
                stats = {key: {name: each[name] for name in each.keys() - {"part"}} for key, each in columns.items()}
                addition = {"modificationTime": now_ms(), "stats": json.dumps({"numRecords": found.rows, **stats})}
                actions.append({"add": self._action(commit, file) | addition})
            Log(self.folder).file(commit.number).write_text("\n".join(map(json.dumps, actions)))

    def _action(self, commit: Commit, file: Stored) -> dict[str, object]:
        return {
            "path": str(place(Path(), file)),
            "partitionValues": {"part": str(file.part)},
            "size": file.path.stat().st_size,
            "dataChange": commit.number != COMPACTION,
        }
