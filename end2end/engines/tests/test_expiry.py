"""Which snapshots an expiry keeps, and which files it may delete."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.table.statistics import StatisticsFile

from harness.cli import USAGE
from harness.samples import EVENTS, events
from harness.warehouse import append


@pytest.fixture
def writer(warehouse):
    return warehouse.create(EVENTS, [("identity", "region", "region")])


@pytest.fixture
def table(lakeward, warehouse, writer):
    return warehouse.table(lakeward)


def replace_rows(writer, times):
    """Makes commits that each replace all rows, and returns their ids."""
    snapshots = []
    for commit in range(times):
        writer.delete("region = 'eu'") if commit else None
        snapshots.append(append(writer, events([commit])))
    return snapshots


def import_file(writer, path, ids):
    pq.write_table(pa.Table.from_pylist(events(ids)), path)
    writer.add_files([f"file://{path}"])


def test_recent_snapshots_stay_by_default(table, writer):
    replace_rows(writer, 3)
    assert table.json("expire")["nothing_to_do"]


def test_branches_and_tags_keep_their_rows(table, writer):
    tagged, forked, _ = replace_rows(writer, 3)
    writer.manage_snapshots().create_tag(tagged, "audit").commit()
    writer.manage_snapshots().create_branch(forked, "staging").commit()
    staged = [append(writer, events([each], "us"), "staging") for each in range(3)]
    # Set last, since each of PyIceberg's commits clears it.
    writer.manage_snapshots().create_branch(staged[-1], "staging", min_snapshots_to_keep=2).commit()
    table.compact("--rewrite-all")

    outcome = table.expire()

    assert outcome.after.metadata.snapshots.keys() == {tagged, *staged[1:], outcome.after.metadata.head}
    append(writer, events([3], "us"), "staging")
    assert table.rows(writer.refs()["staging"].snapshot_id).total() == 5


def test_a_tag_past_its_age_goes_but_shared_files_stay(table, writer):
    first = append(writer, events([1]))
    writer.manage_snapshots().create_tag(first, "brief", max_ref_age_ms=1).commit()
    append(writer, events([2]))
    outcome = table.expire()
    assert outcome.plan["expire"]["removed_refs"] == ["brief"]
    table.assert_rows(events([1, 2]))


@pytest.mark.parametrize("from_property", [False, True], ids=["option", "property"])
def test_the_newest_snapshots_are_retained(table, writer, from_property):
    replace_rows(writer, 4)
    options = ["--older-than", "0s", "--retain-last", 3]
    if from_property:
        properties = {"history.expire.min-snapshots-to-keep": "3", "history.expire.max-snapshot-age-ms": "1"}
        writer.transaction().set_properties(properties).commit_transaction()
        options = ["--older-than", "0s"]
    outcome = table.expire(*options)
    assert outcome.after.metadata.ancestors() == outcome.before.metadata.ancestors()[-3:]


def test_expiring_the_commit_that_removed_a_file_keeps_it_for_older_snapshots(table, writer):
    replace_rows(writer, 2)
    _, removal, _ = table.metadata().ancestors()
    assert "queries may still read it" in table.refusal("expire", "--snapshot-id", removal)
    outcome = table.expire("--snapshot-id", removal, "--older-than", "0s")
    assert {path.suffix for path in outcome.vanished} == {".avro"}


def test_the_snapshot_of_a_ref_cannot_be_expired_by_id(table, writer):
    first, head = replace_rows(writer, 2)
    writer.manage_snapshots().create_tag(first, "audit").commit()
    assert "audit" in table.refusal("expire", "--snapshot-id", first)
    assert "main" in table.refusal("expire", "--snapshot-id", head)


@pytest.mark.parametrize("prefix", ["file://", "file:", ""], ids=["same_spelling", "short_scheme", "no_scheme"])
def test_a_file_that_was_removed_and_added_again_stays(table, writer, prefix):
    path = table.folder / "imported.parquet"
    import_file(writer, path, [1])
    writer.delete("region = 'eu'")
    writer.add_files([f"{prefix}{path}"])
    append(writer, events([2]))
    table.expire()
    table.assert_rows(events([1, 2]))


def test_a_file_that_is_live_through_a_symbolic_link_stays(table, writer):
    (table.folder / "real").mkdir()
    (table.folder / "link").symlink_to(table.folder / "real")
    import_file(writer, table.folder / "real" / "imported.parquet", [1])
    writer.delete("region = 'eu'")
    writer.add_files([f"file://{table.folder}/link/imported.parquet"])
    table.json("expire", "--older-than", "0s", "--apply", "--reason", "one file under two names")
    table.assert_rows(events([1]))


@pytest.mark.parametrize("opt_in", [False, True], ids=["by_default", "delete_outside"])
def test_imported_files_outside_the_table_go_only_on_request(table, writer, opt_in):
    # Its folder's name starts with the table's.
    outside = table.folder.with_name("t_2") / "imported.parquet"
    outside.parent.mkdir()
    import_file(writer, outside, [1])
    table.compact("--rewrite-all")
    outcome = table.expire("--older-than", "0s", *["--delete-outside"] * opt_in)
    assert outside.exists() != opt_in
    assert outcome.plan["expire"]["outside_files"] == (0 if opt_in else 1)


def test_files_that_no_snapshot_ever_named_stay(table, writer):
    replace_rows(writer, 2)
    pending = [table.folder / "data" / "region=eu" / "in-flight.parquet", table.folder / "metadata" / "pending.avro"]
    for path in pending:
        path.write_bytes(b"not committed yet")
    assert table.expire().vanished.isdisjoint(pending)


def test_statistics_go_with_their_snapshot(table, writer):
    paths = []
    for snapshot in replace_rows(writer, 2):
        paths.append(table.folder / "metadata" / f"{snapshot}.stats")
        paths[-1].write_bytes(b"PFA1")
        sizes = {"file-size-in-bytes": 4, "file-footer-size-in-bytes": 4, "blob-metadata": []}
        statistics = StatisticsFile(**{"snapshot-id": snapshot, "statistics-path": f"file://{paths[-1]}"}, **sizes)
        writer.update_statistics().set_statistics(statistics).commit()
    table.expire()
    assert [path.exists() for path in paths] == [False, True]


def test_the_last_checkpoint_of_a_streaming_job_stays(table, writer):
    for checkpoint in range(3):
        summary = {"flink.job-id": "a1", "flink.max-committed-checkpoint-id": str(checkpoint)}
        writer.append(pa.Table.from_pylist(events([checkpoint])), snapshot_properties=summary)
    table.compact("--rewrite-all")
    outcome = table.expire()
    assert outcome.after.metadata.ancestors() == outcome.before.metadata.ancestors()[-2:]
    assert len(table.expire("--older-than", "0s", "--ignore-streaming").after.metadata.snapshots) == 1


def test_a_table_that_forbids_garbage_collection_is_refused(table, writer):
    replace_rows(writer, 2)
    writer.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    assert "gc.enabled" in table.refusal("expire", "--older-than", "0s")


def test_a_forced_vacuum_that_is_aimed_at_an_iceberg_table_deletes_nothing(table, writer):
    replace_rows(writer, 1)
    assert "is for Delta Lake" in table.refusal("expire", "--older-than", "0s", "--force", exit_code=USAGE)


def test_a_table_that_is_registered_twice_is_refused(warehouse, table, writer):
    replace_rows(writer, 1)
    warehouse.catalog.register_table("db.twin", writer.metadata_location)
    writer.delete("region = 'eu'")
    assert "twin" in table.refusal("expire", "--older-than", "0s")


@pytest.mark.parametrize("log", ["_delta_log", ".hoodie"])
def test_a_folder_shared_with_another_format_is_refused(table, writer, log):
    replace_rows(writer, 2)
    (table.folder / log).mkdir()
    (table.folder / log / "commit").touch()
    assert log in table.refusal("expire", "--older-than", "0s")


def test_the_inputs_of_a_compaction_stay_if_its_output_is_missing(table, writer):
    replace_rows(writer, 1)
    metadata = table.compact("--rewrite-all").after.metadata
    path = metadata.path(metadata.data_files()[0]["file_path"])
    path.unlink()
    assert path.name in table.refusal("expire", "--older-than", "0s")


@pytest.mark.parametrize("kept_bytes", [0, 0.5, "header"])
def test_an_unreadable_manifest_of_a_kept_snapshot_stops_all_deletion(table, writer, kept_bytes):
    append(writer, events([1]) + events([2], "us"))
    writer.delete("region = 'us'")
    metadata = table.metadata()
    [kept] = [manifest for manifest in metadata.manifests(metadata.head) if manifest["existing_files_count"]]
    path = metadata.path(kept["manifest_path"])
    content = path.read_bytes()
    # Cut after its header, a manifest is still valid Avro, but lists no file.
    header_length = content.index(content[-16:]) + 16
    path.write_bytes(content[: header_length if kept_bytes == "header" else int(len(content) * kept_bytes)])
    assert path.name in table.refusal("expire", "--older-than", "0s")
