"""Tables with something for every kind of change to do, which can be put back as they were."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileSelector
from pyiceberg.catalog import Catalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.io.pyarrow import PyArrowFileIO

from harness.cli import APPLY, Lakeward
from harness.delta.readers import read_deltalake
from harness.delta.writer import Writer
from harness.samples import EVENTS, events, parquet_file
from harness.values import multiset
from harness.warehouse import append

#: With the last, deleting one row is no suspicious change, whose way back a clean-up would keep.
LOADS = [events([0]), events([1]), events([2, *range(100, 120)])]
SPOILT = {"id": 100, "region": "eu", "note": "bad"}
DELETE: list[object] = ["delete", "--where", "id IN (1, 101)"]
ERASE: list[object] = ["erase", "--where", "id = 101", "--grace", "0s"]
#: Delta's delete, which tells nothing of the erased row. A stopped erasure may leave it at the log's start.
HARMLESS_COMMIT = f"_delta_log/{len(LOADS):020}.json"
KEEP: list[object] = ["keep", "--daily", "3d"]
FEED = "delta.enableChangeDataFeed"


class Folder:
    """Local or in a bucket."""

    def __init__(self, io: PyArrowFileIO, location: str) -> None:
        scheme, host, self.path = io.parse_location(location)
        self.io, self.location = io, location
        self.disk = io.fs_by_scheme(scheme, host)
        self.saved: dict[str, bytes] = {}

    def files(self) -> set[str]:
        return {each.path for each in self.disk.get_file_info(FileSelector(self.path, True, True)) if each.is_file}

    def write(self, path: str, content: bytes) -> None:
        with self.disk.open_output_stream(path, compression=None) as file:
            file.write(content)

    def save(self) -> None:
        self.saved = {path: self.disk.open_input_file(path).read() for path in self.files()}

    def put_back(self) -> None:
        files = self.files()
        for path in files - self.saved.keys():
            self.disk.delete_file(path)
        for path in self.saved.keys() - files:
            self.write(path, self.saved[path])


class Iceberg(Folder):
    """Three appends and a delete on main, a branch that is one ahead, a tag, and a stray file."""

    def __init__(self, catalog: Catalog, io: PyArrowFileIO, location: str, address: list[object]) -> None:
        super().__init__(io, location)
        self.catalog, self.address = catalog, address
        writer = catalog.create_table("db.t", EVENTS, location)
        writer.update_spec().add_identity("region").commit()
        self.commits = [append(writer, rows) for rows in LOADS]
        writer.delete("id = 0")
        head = writer.refs()["main"].snapshot_id
        writer.manage_snapshots().create_branch(head, "side").create_tag(head, "kept").commit()
        self.commits += [head, append(writer, events([9]), "side")]
        self.write(f"{self.path}/data/stray.parquet", b"stray")
        self.pointer = writer.metadata_location
        self.save()

    def meaning(self) -> object:
        table = self.catalog.load_table("db.t")
        snapshots = sorted(table.snapshots(), key=lambda each: each.sequence_number or 0)
        places = {each.snapshot_id: place for place, each in enumerate(snapshots)}
        refs = {name: places[ref.snapshot_id] for name, ref in table.refs().items()}
        rows = [multiset(table.scan(snapshot_id=each).to_arrow().to_pylist()) for each in places]
        analyzed = [
            places[each.snapshot_id] for each in (*table.metadata.statistics, *table.metadata.partition_statistics)
        ]
        return str(table.schema()), sorted(table.properties), refs, rows, analyzed

    def arguments(self, lakeward: Lakeward, name: str, scratch: Path) -> list[object]:
        """Of one of `ICEBERG_CHANGES`, for which it prepares the table."""
        rows = parquet_file(scratch / "rows.parquet", events([7]), EVENTS)
        if name == "adopt":
            self.write(f"{self.path}/data/rows.parquet", rows.read_bytes())
            self.save()
            return ["append", f"{self.location}/data/rows.parquet", "--adopt"]
        if name == "keep":
            self._backdate()
        return self._spoil(lakeward, name) if name in ICEBERG_ROW_CHANGES else iceberg_changes(self.commits, rows)[name]

    def _backdate(self) -> None:
        path = self.path + self.pointer.removeprefix(self.location)
        document = json.loads(self.saved[path])
        for entry in (*document["snapshots"], *document["snapshot-log"]):
            entry["timestamp-ms"] -= 2 * 86_400_000
        self.write(path.replace(".metadata.json", "-older.metadata.json"), json.dumps(document).encode())
        self.pointer = self.pointer.replace(".metadata.json", "-older.metadata.json")
        self.save()
        self.put_back()

    def _spoil(self, lakeward: Lakeward, name: str) -> list[object]:
        """Adds a bad update, a duplicate and a compaction, and returns the change of `ICEBERG_ROW_CHANGES`."""
        writer = self.catalog.load_table("db.t")
        modes = {f"write.{each}.mode": name.split()[-1] for each in ("delete", "update", "merge")}
        writer.transaction().set_properties(modes).commit_transaction()
        writer.overwrite(pa.Table.from_pylist([SPOILT], EVENTS.as_arrow()), f"id = {SPOILT['id']}")
        mistake = writer.refs()["main"].snapshot_id
        append(writer, events([101]))
        lakeward.json("compact", *self.address, "--rewrite-all", *APPLY)
        self.pointer = writer.refresh().metadata_location
        self.save()
        return ["dedupe"] if name.startswith("dedupe") else ["revert", mistake, "--key", "id"]

    def put_back(self) -> None:
        with suppress(NoSuchTableError):
            self.catalog.drop_table("db.t")
        super().put_back()
        self.catalog.register_table("db.t", self.pointer)


class Delta(Folder):
    """Three appends and a delete."""

    def __init__(
        self, io: PyArrowFileIO, location: Path | str, address: list[object], storage: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(io, str(location))
        self.writer, self.address = Writer(location, storage), address
        self.writer.create(*LOADS, by=["region"]).delete("id = 0")
        self.save()

    def meaning(self) -> object:
        """Only the latest version, since a vacuum takes the files of the others."""
        table = self.writer.open()
        rows = multiset(read_deltalake(self.writer.location, storage=self.writer.storage))
        feed = None
        if FEED in table.metadata().configuration:
            changes = pa.table(table.load_cdf(starting_version=table.version()).read_all())
            feed = multiset(changes.drop_columns("_commit_timestamp").to_pylist())
        return table.version(), sorted(table.metadata().configuration), rows, feed

    def arguments(self, _lakeward: Lakeward, name: str, _scratch: Path) -> list[object]:
        return self._spoil(name) if name in DELTA_ROW_CHANGES else DELTA_CHANGES[name]

    def _spoil(self, name: str) -> list[object]:
        """Adds a change data feed, a bad update, a duplicate and a compaction, and returns that change of rows."""
        table = self.writer.open()
        table.alter.set_table_properties({FEED: "true"})
        table.update(new_values={"note": str(SPOILT["note"])}, predicate=f"id = {SPOILT['id']}")
        mistake = table.version()
        self.writer.append(events([101]))
        self.writer.open().optimize.compact()
        self.save()
        return ["dedupe"] if name == "dedupe" else ["revert", mistake, "--key", "id"]


def iceberg_changes(commits: list[int], rows: Path) -> dict[str, list[object]]:
    return {
        "analyze": ["analyze"],
        "append": ["append", rows],
        "cherry-pick": ["cherry-pick", commits[4]],
        "compact": ["compact", "--rewrite-all"],
        "delete": DELETE,
        "erase": ERASE,
        "evolve": ["evolve", "ADD COLUMN extra int"],
        "expire": ["expire", "--older-than", "0s"],
        "fast-forward": ["fast-forward", "main", "side"],
        "hold": ["hold", "case-1"],
        "keep": KEEP,
        "orphans": ["orphans", "--older-than", "0s", "--force"],
        "restore": ["restore", "--to", commits[1], "--partition", "region=eu", "--ignore-later-changes"],
        "revert": ["revert", commits[1]],
        "rewrite-manifests": ["rewrite-manifests"],
        "rollback": ["rollback", "--to", commits[1]],
        "tag": ["tag", "first", "--at", commits[0]],
    }


DELTA_CHANGES: dict[str, list[object]] = {
    "checkpoint": ["checkpoint"],
    "delete": DELETE,
    "erase": ERASE,
    "hold": ["hold", "case-1"],
    "keep": KEEP,
    "optimize": ["compact", "--rewrite-all"],
    "restore": ["rollback", "--to", 1],
    "revert": ["revert", 1],
    "vacuum": ["expire", "--older-than", "0s", "--force"],
}

#: Changes of single rows, for which the table is spoilt first.
ICEBERG_ROW_CHANGES = ("revert copy-on-write", "revert merge-on-read", "dedupe merge-on-read")
DELTA_ROW_CHANGES = ("revert rows", "dedupe")
ICEBERG_CHANGES = (*iceberg_changes([0] * 5, Path()), "adopt", *ICEBERG_ROW_CHANGES)
