"""After each action, deltalake reads the right values and commits on top."""

import pytest
from deltalake import CommitProperties, Transaction

from harness.cli import APPLY, FAILED
from harness.delta.table import AT_ONCE
from harness.delta.writer import EVENTS
from harness.samples import events

LOADS = [events([0, 1]) + events([2], "us"), events([3, 4]) + events([5], None), events([6]) + events([7], "us")]
ROWS = [row for load in LOADS for row in load]
COMMITS = [["compact"], ["rollback", "--to", 1], ["revert", 2], ["hold", "case-17"]]


def without(*ids):
    return [row for row in ROWS if row["id"] not in ids]


@pytest.fixture
def history(writer):
    """Three loads, and in version 3 a delete that rewrites a file of the first."""
    writer.create(*LOADS, by=["region"]).delete("id = 1")


def clean_log(table):
    table.checkpoint()
    assert table.log.file(0) in table.clean_log(*AT_ONCE).vanished


ACTIONS = {
    "restore": (lambda table: table.restore(1), without(6, 7)),
    "revert_a_load": (lambda table: table.revert(1, without(1, 3, 4, 5)), without(1, 3, 4, 5)),
    "revert_a_delete": (lambda table: table.revert(3, ROWS), ROWS),
    "optimize": (lambda table: table.optimize("--verify"), without(1)),
    "sort": (lambda table: table.optimize("--sort", "id DESC"), without(1)),
    "zorder": (lambda table: table.optimize("--sort", "zorder(id, note)"), without(1)),
    "vacuum": (lambda table: table.vacuum(*AT_ONCE), without(1)),
    "checkpoint": (lambda table: table.checkpoint(), without(1)),
    "clean_log": (clean_log, without(1)),
    "hold": (lambda table: table.hold("case-17"), without(1)),
}


@pytest.mark.parametrize("action", ACTIONS)
def test_deltalake_goes_on_after_each_action(table, writer, history, action):
    act, expected = ACTIONS[action]

    act(table)

    table.assert_rows(expected)
    writer.append(events([8]))
    writer.delete("id = 0")
    writer.open().optimize.compact()
    writer.open().create_checkpoint()
    writer.open().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    table.assert_rows(expected[1:] + events([8]))
    table.assert_whole()


def test_deltalake_knows_the_operations_and_restores_across_them(table, writer, history):
    table.optimize()
    table.restore(0)

    assert [each["operation"] for each in writer.open().history(2)] == ["RESTORE", "OPTIMIZE"]
    writer.open().restore(4)
    table.assert_rows(without(1))


def test_the_change_feed_shows_a_restore_and_no_optimize(table, writer):
    writer.create(*LOADS, by=["region"], properties={"delta.enableChangeDataFeed": "true"}).delete("id = 1")

    def changes(version):
        batches = writer.open().load_cdf(version, version).read_all()
        return sorted(zip(batches["_change_type"].to_pylist(), batches["id"].to_pylist(), strict=True))

    assert changes(table.optimize().version) == []
    restored = changes(table.restore(1).version)
    inserted, deleted = ({key for kind, key in restored if kind == each} for each in ("insert", "delete"))
    assert (inserted - deleted, deleted - inserted) == ({1}, {6, 7})
    assert changes(3) == [("delete", 1)]


def test_a_streams_progress_outlives_a_restore_and_the_commits_that_recorded_it(table, writer):
    writer.create(LOADS[0])
    writer.append(LOADS[1], commit_properties=CommitProperties(app_transactions=[Transaction("stream", 41)]))

    table.optimize()
    table.restore(1)
    clean_log(table)

    assert writer.open().transaction_version("stream") == 41


def test_a_planned_restore_drops_no_later_load_unasked(table, writer, history):
    plan = table.json("rollback", "--to", 1)
    writer.append(events([8]))

    assert table.refusal("rollback", "--to", 1, "--plan", plan["id"])
    table.json("rollback", "--to", 1, "--plan", plan["id"], "--drop-newer", *APPLY)
    table.assert_rows(without(6, 7))


@pytest.mark.parametrize("command", [["rollback", "--to", 2], ["revert", 3]], ids=["restore", "revert"])
def test_files_past_the_retention_come_back_as_copies(table, writer, history, command):
    table.log.age(days=8)
    doomed = writer.open().vacuum(dry_run=True)
    assert doomed

    table.apply(*command)
    for path in doomed:
        (table.folder / path).unlink()

    table.assert_rows(ROWS)


def test_an_append_only_table_is_optimized_but_loses_no_row(table, writer):
    writer.create(*LOADS, properties={"delta.appendOnly": "true"})

    assert "append" in table.refusal("rollback", "--to", 0)
    assert "append" in table.refusal("revert", 1)
    table.optimize()
    table.assert_rows(ROWS)


def test_the_first_load_is_reverted_after_its_files_were_rewritten(table, writer, history):
    writer.open().optimize.compact()

    table.apply("revert", 0)

    table.assert_rows([row for load in LOADS[1:] for row in load])


def test_a_revert_brings_back_no_row_that_a_later_delete_would_have_matched(table, writer):
    writer.create(events([0, 1]), events([1, 2], "us"), by=["region"])
    mistake = writer.delete("region = 'eu'")
    writer.delete("id = 1")

    table.revert(mistake, events([0]) + events([2], "us"))


def test_a_revert_brings_back_no_row_twice(table, writer):
    writer.create(events([0, 1]), events([2], "us"), by=["region"])
    mistake = writer.delete("region = 'eu'")
    writer.open().restore(mistake - 1)
    writer.open().optimize.z_order(["id"])

    table.assert_spared("revert", mistake)


def test_a_revert_of_an_overwrite_keeps_later_loads(table, writer):
    writer.create(LOADS[0])
    mistake = writer.append(events([99]), mode="overwrite")
    writer.append(LOADS[1])

    table.revert(mistake, LOADS[0] + LOADS[1])


def test_returning_rows_must_not_break_a_newer_constraint(table, writer, history):
    writer.open().alter.add_constraint({"not_one": "id != 1"})

    assert table.refusal("revert", 3)


def test_a_restore_returns_to_other_partitioning(table, writer):
    writer.create(LOADS[0], by=["region"])
    writer.append(LOADS[1], EVENTS.remove(2), mode="overwrite", schema_mode="overwrite", partition_by=["id"])

    table.restore(0)

    assert writer.open().metadata().partition_columns == ["region"]
    table.assert_rows(LOADS[0])


def test_a_missing_live_file_stops_a_vacuum_and_fails_the_check(table, history):
    lost = min(table.log.needed())
    lost.unlink()

    assert lost.name in table.refusal("expire", *AT_ONCE)
    assert lost.name in str(table.json("check", exit_code=FAILED)["problems"])


def test_a_hold_outlives_a_restore_and_stops_every_deletion(table, history):
    table.hold("case-17")
    table.restore(1)
    table.checkpoint()

    assert "case-17" in table.refusal("expire", *AT_ONCE)
    assert "case-17" in table.refusal("clean-log", *AT_ONCE)
    table.hold("case-17", "--release")
    assert table.vacuum(*AT_ONCE).vanished


def test_a_held_version_stays_readable(table, history):
    table.hold("case-17", "--snapshot", 1)
    table.optimize()
    table.checkpoint()

    assert table.vacuum(*AT_ONCE).vanished
    table.lakeward.run("clean-log", table.folder, *AT_ONCE, *APPLY)

    table.assert_rows(without(6, 7), 1)


@pytest.mark.parametrize("feature", ["catalogManaged", "somethingNew"])
def test_a_writer_feature_that_cannot_be_honoured_is_refused_by_name(table, history, feature):
    table.log.commit({"protocol": {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}})

    for command in (*COMMITS, ["expire", *AT_ONCE], ["checkpoint"], ["clean-log", *AT_ONCE]):
        assert feature in table.refusal(*command)


def test_no_commit_leaves_uniforms_other_metadata_behind(table, writer, history):
    writer.set_properties({"delta.universalFormat.enabledFormats": "iceberg"})

    for command in COMMITS:
        assert "UniForm" in table.refusal(*command)
