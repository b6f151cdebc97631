"""The files in the ledger: all that a commit removed, and what became of each."""

import json
import shutil
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table.update import RemoveSnapshotRefUpdate

from harness.cli import APPLY, FAILED
from harness.delta.table import AT_ONCE
from harness.delta.writer import Writer
from harness.evidence import records
from harness.metadata import DELETED, local_path
from harness.samples import EVENTS, events
from harness.warehouse import append


def rewrite_avro(file, change):
    with file.open("rb") as source:
        reader = fastavro.reader(source)
        header = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
        schema, rows = json.loads(reader.metadata["avro.schema"]), change(list(reader))
    with file.open("wb") as target:
        fastavro.writer(target, schema, rows, metadata=header)


def name_the_adder(writer, adder):
    """As PyIceberg once did: a DELETED entry keeps the id of the snapshot that added its file."""
    for manifest in writer.current_snapshot().manifests(writer.io):
        rewrite_avro(
            local_path(manifest.manifest_path),
            lambda entries: [each | {"snapshot_id": adder} if each["status"] == DELETED else each for each in entries],
        )


def mark_nothing(writer, _):
    """The file is simply not listed any more."""
    rewrite_avro(
        local_path(writer.current_snapshot().manifest_list),
        lambda manifests: [each for each in manifests if each["deleted_files_count"] == 0],
    )


def live_files(writer):
    return {task.file.file_path for task in writer.scan().plan_files()}


def trace(lakeward, *arguments, exit_code=0):
    *table, file = arguments
    answer = lakeward.json("audit", "lineage", *table, "--file", file, exit_code=exit_code)
    return answer["error" if exit_code else "file"]


def lose(snapshot):
    local_path(snapshot.manifest_list).unlink()


@pytest.mark.parametrize(
    ("habit", "keeps_parent"),
    [(name_the_adder, True), (name_the_adder, False), (mark_nothing, True)],
    ids=["adder's id", "adder's id, parent lost", "unmarked"],
)
def test_a_commit_has_its_removed_files_however_its_writer_marks_them(lakeward, warehouse, habit, keeps_parent):
    writer = warehouse.create(EVENTS)
    adder = append(writer, events(range(10)))
    parent, before = writer.current_snapshot(), live_files(writer)
    writer.delete("id < 5")
    after, head = live_files(writer), writer.current_snapshot().snapshot_id
    habit(writer, adder)
    if not keeps_parent:
        lose(parent)
    table = warehouse.table(lakeward)

    line = lakeward.json("audit", "lineage", *table.address, "--commit", head)["commit"]
    assert (set(line["added_files"]), set(line["removed_files"])) == (after, before)


def test_a_removal_that_an_earlier_commit_marked_is_not_counted_again(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events(range(10)))
    append(writer, events(range(10, 20)))
    table, expected = warehouse.table(lakeward), {}
    changed = pa.Table.from_pylist(events([6], "us"), writer.schema().as_arrow())
    writer.delete("id < 5")
    writer.delete("id >= 10")
    writer.upsert(changed, join_cols=["id"])
    before = set()
    for snapshot in writer.snapshots():
        after = {task.file.file_path for task in writer.scan(snapshot_id=snapshot.snapshot_id).plan_files()}
        expected[snapshot.snapshot_id], before = (after - before, before - after), after

    for snapshot, files in expected.items():
        line = lakeward.json("audit", "lineage", *table.address, "--commit", snapshot)["commit"]
        assert (set(line["added_files"]), set(line["removed_files"])) == files


def test_an_append_that_loses_a_manifest_has_removed_its_files(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([0]))
    lost, head = live_files(writer), append(writer, events([1]))
    rewrite_avro(
        local_path(writer.current_snapshot().manifest_list),
        lambda manifests: [each for each in manifests if each["added_snapshot_id"] == head],
    )
    line = lakeward.json("audit", "lineage", *warehouse.table(lakeward).address, "--commit", head)["commit"]
    assert set(line["removed_files"]) == lost


def test_replacing_a_table_removes_all_of_its_files(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([0]))
    before = live_files(writer)
    # One version in which main starts anew, as Spark's REPLACE TABLE writes it.
    with writer.transaction() as transaction:
        transaction._apply((RemoveSnapshotRefUpdate(**{"ref-name": "main"}),))
        transaction.append(pa.Table.from_pylist(events([1]), writer.schema().as_arrow()))
        transaction._requirements = ()
    head = writer.current_snapshot()
    assert head.parent_snapshot_id is None

    line = lakeward.json("audit", "lineage", *warehouse.table(lakeward).address, "--commit", head.snapshot_id)["commit"]
    assert (set(line["added_files"]), set(line["removed_files"])) == (live_files(writer), before)


def test_removed_files_that_cannot_be_found_are_a_gap(lakeward, warehouse, tmp_path):
    writer = warehouse.create(EVENTS)
    append(writer, events(range(10)))
    parent = writer.current_snapshot()
    writer.delete("id < 5")
    mark_nothing(writer, None)
    lose(parent)

    address = warehouse.table(lakeward).address
    gaps = lakeward.json("audit", "export", *address, "--output", tmp_path / "evidence.csv")["gaps"]
    assert any("fewer removed files for 1 commit" in gap for gap in gaps), gaps


@pytest.fixture
def delta(tmp_path):
    """Its first file has left the table with version 2."""
    writer = Writer(tmp_path / "lake" / "t").create(events([0]))
    [file] = writer.open().file_uris()
    writer.append(events([1]))
    writer.append(events([2]), mode="overwrite")
    return writer, Path(file)


def test_a_file_that_lakeward_vacuumed_names_the_job(lakeward, delta, tmp_path):
    writer, file = delta
    life = trace(lakeward, writer.location, file.name)
    assert (life["presence"], life["held_by"], life["deleted_by"]) == ("present", ["1", "0"], [])
    lakeward.run("acknowledge", writer.location, 2, "--reason", "meant")
    before = set(writer.location.glob("*.parquet"))
    job = lakeward.json("vacuum", writer.location, *AT_ONCE, *APPLY)
    vanished = before - set(writer.location.glob("*.parquet"))

    for spelling in (file.name, file, f"file://{file}"):
        life = trace(lakeward, writer.location, spelling)
        assert (life["presence"], life["held_by"], life["missing_from"]) == ("missing", [], ["1", "0"])
        assert [(each["job"], each["is_certain"]) for each in life["deleted_by"]] == [(job["id"], True)]
    assert "Deleted from storage" in lakeward.run("audit", "lineage", writer.location, "--file", file.name).stdout

    bundle = tmp_path / "bundle.json"
    lakeward.json("audit", "export", writer.location, "--output", bundle)
    signed = records(bundle, lakeward.json("audit", "key")["public_key"])
    assert [set(each["files"]) for each in signed if "deleted_files" in each] == [{f"-{each}" for each in vanished}]
    lakeward.json("audit", "seal", tmp_path / "sealed", "--older-than", "0s")
    assert trace(lakeward, writer.location, file.name) == life
    assert lakeward.json("audit", "verify")["broken"] is None


def test_a_file_that_another_engine_vacuumed_names_that_vacuum(lakeward, delta):
    writer, file = delta
    writer.open().vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)

    life = trace(lakeward, writer.location, file.name)
    assert (life["presence"], life["held_by"]) == ("missing", [])
    [vacuum] = life["deleted_by"]
    assert ("VACUUM END" in vacuum["summary"], vacuum["is_certain"]) == (True, False)


def test_a_file_that_an_expiry_deleted_names_the_job(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([0]))
    append(writer, events([1]))
    table, file = warehouse.table(lakeward), min(live_files(writer))
    table.json("compact", "--min-input-files", 2, *APPLY)
    job = table.json("expire", "--older-than", "0s", *APPLY)

    life = trace(lakeward, *table.address, file)
    assert (life["presence"], [each["job"] for each in life["deleted_by"]]) == ("missing", [job["id"]])


def test_an_orphan_is_traced_before_and_after_its_removal(lakeward, table):
    orphan = table.folder / "data" / "stray.parquet"
    orphan.write_bytes(b"stray")
    life = trace(lakeward, *table.address, orphan)
    assert (life["presence"], life["held_by"], life["added_by"]) == ("present", [], [])
    job = table.json("orphans", "--older-than", "0s", "--force", *APPLY)

    life = trace(lakeward, *table.address, orphan.name)
    assert (life["path"], life["presence"]) == (str(orphan), "missing")
    assert [each["job"] for each in life["deleted_by"]] == [job["id"]]


def test_a_path_that_the_table_never_had_is_not_found(lakeward, table, delta, tmp_path):
    outside = tmp_path / "outside.parquet"
    outside.touch()
    for address in (table.address, [delta[0].location]):
        for path in ("never.parquet", "data/never.parquet", table.folder / "never.parquet", outside):
            assert trace(lakeward, *address, path, exit_code=FAILED)["kind"] == "not_found"


class Timeline:
    """A Hudi table of one file group, staged as its writer would leave it."""

    def __init__(self, folder):
        self.folder = folder
        (folder / ".hoodie").mkdir(parents=True)
        (folder / "eu").mkdir()
        settings = ("name=trips", "version=6", "partition.fields=region", "timeline.timezone=UTC")
        (folder / ".hoodie" / "hoodie.properties").write_text("".join(f"hoodie.table.{each}\n" for each in settings))

    def complete(self, minute, action, body):
        (self.folder / ".hoodie" / f"2026010100{minute:02}00000.{action}").write_text(json.dumps(body))

    def commit(self, minute):
        path = f"eu/a_0-1-1_2026010100{minute:02}00000.parquet"
        pq.write_table(pa.table({"id": [minute], "region": ["eu"]}), self.folder / path)
        write = {"fileId": "a", "path": path, "numWrites": 1}
        self.complete(minute, "commit", {"partitionToWriteStats": {"eu": [write]}, "operationType": "UPSERT"})
        return self.folder / path


@pytest.mark.parametrize("action", ["clean", "rollback", "restore"])
def test_a_file_that_hudi_deleted_names_the_instant(lakeward, tmp_path, action):
    timeline = Timeline(tmp_path / "trips")
    file = timeline.commit(1)
    timeline.commit(2)
    lakeward.json("audit", "sync", timeline.folder)
    file.unlink()
    body = {"partitionMetadata": {"eu": {"successDeleteFiles": [file.name if action == "clean" else f"file:{file}"]}}}
    timeline.complete(3, action, {"hoodieRestoreMetadata": {"1": [body]}} if action == "restore" else body)

    life = trace(lakeward, timeline.folder, file.name)
    assert (life["presence"], life["held_by"]) == ("missing", [])
    assert [each["summary"] for each in life["deleted_by"]] == [f"Instant 20260101000300000 ({action}) deleted 1 file."]
    assert lakeward.json("audit", "sync", timeline.folder)["entries"] == 0
    assert lakeward.json("audit", "verify")["broken"] is None


def test_a_hudi_table_that_is_created_again_is_another(lakeward, tmp_path):
    Timeline(tmp_path / "trips").commit(1)
    lakeward.json("audit", "sync", tmp_path / "trips")
    shutil.rmtree(tmp_path / "trips")
    Timeline(tmp_path / "trips").commit(2)
    [warning] = lakeward.json("audit", "sync", tmp_path / "trips")["warnings"]
    assert "another has taken its place" in warning
