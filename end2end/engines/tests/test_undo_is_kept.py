"""Clean-ups keep what is needed to undo a flagged commit, until it is acknowledged or repaired."""

import pytest

from harness.cli import APPLY, REFUSED
from harness.delta.table import AT_ONCE, Delta
from harness.delta.writer import Writer
from harness.samples import EVENTS, events
from harness.warehouse import append

NOW = ("--older-than", "0s")


def kept_for_undo(plan):
    return [warning["detail"] for warning in plan["warnings"] if "way back" in warning["title"]]


@pytest.fixture
def wiped(lakeward, warehouse):
    """Two loads, a delete of everything, and a later load. The commits are by name."""
    writer = warehouse.create(EVENTS)
    commits = {"first": append(writer, events([0])), "before": append(writer, events(range(1, 10)))}
    writer.delete()
    commits |= {"bad": writer.current_snapshot().snapshot_id, "later": append(writer, events([20]))}
    return warehouse.table(lakeward), commits


def test_a_wipe_can_be_reverted_after_an_expiry(wiped):
    table, commits = wiped

    outcome = table.apply("expire", *NOW)

    assert outcome.after.metadata.snapshots.keys() == {commits[name] for name in ("before", "bad", "later")}
    assert str(commits["bad"]) in kept_for_undo(outcome.plan)[0]
    refusal = table.json("expire", *NOW, "--snapshot-id", commits["before"], exit_code=REFUSED)
    assert "suspicious" in refusal["error"]["message"]
    table.change("revert", commits["bad"])
    table.assert_rows(events([*range(10), 20]))
    assert table.apply("expire", *NOW).after.metadata.snapshots.keys() == {table.metadata().head}


def test_an_acknowledged_wipe_expires(wiped):
    table, commits = wiped
    table.json("acknowledge", commits["bad"], "--reason", "planned")
    outcome = table.apply("expire", *NOW)
    assert (outcome.after.metadata.snapshots.keys(), kept_for_undo(outcome.plan)) == ({commits["later"]}, [])


def test_a_load_that_is_too_large_stays_flagged_however_often_the_table_is_expired(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    for key in range(6):
        append(writer, events([key]))
    bad = append(writer, events(range(100, 200)))
    append(writer, events([7]))
    table = warehouse.table(lakeward)

    for _ in range(2):
        table.json("expire", *NOW, *APPLY)

    assert [finding["history_key"] for finding in table.json("show")["findings"]] == [str(bad)]
    table.change("revert", bad)
    table.assert_rows(events([*range(6), 7]))


def test_the_values_of_a_dropped_column_outlive_a_compaction_and_an_expiry(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([1]))
    before = append(writer, events([2]))
    writer.update_schema().delete_column("note").commit()
    table = warehouse.table(lakeward)
    table.compact("--rewrite-all")

    table.json("expire", *NOW, *APPLY)

    table.json("rollback", "--to", before, "--restore-schema", *APPLY)
    table.assert_rows(events([1, 2]))


@pytest.fixture
def delta(lakeward, tmp_path):
    """Version 1 replaces the first file, version 2 deletes everything, and version 3 is a later load."""
    writer = Writer(tmp_path / "t").create(events(range(10)))
    writer.append(events(range(10, 20)), mode="overwrite")
    writer.delete("id >= 0")
    writer.append(events([30]))
    return Delta(lakeward, writer.location)


def test_a_wipe_can_be_reverted_after_a_vacuum(delta):
    delta.log.age(days=30)

    outcome = delta.apply("expire")

    assert outcome.vanished == delta.log.needed(0)
    assert "version 2" in kept_for_undo(outcome.plan)[0]
    assert delta.json("expire", *AT_ONCE)["nothing_to_do"]
    delta.json("revert", 2, *APPLY)
    delta.assert_rows(events([*range(10, 20), 30]))


def test_an_acknowledged_wipe_is_vacuumed(delta):
    delta.json("acknowledge", 2, "--reason", "planned")
    assert delta.apply("expire", *AT_ONCE).vanished == delta.log.needed(0) | delta.log.needed(1)


def test_a_log_clean_up_keeps_the_version_before_a_wipe(lakeward, tmp_path):
    writer = Writer(tmp_path / "t").create(events(range(10)), events([10]))
    writer.open().create_checkpoint()
    writer.delete("id >= 0")
    writer.append(events([30]))
    writer.open().create_checkpoint()
    delta = Delta(lakeward, writer.location)

    outcome = delta.apply("clean-log", *AT_ONCE)

    assert (delta.log.versions, len(kept_for_undo(outcome.plan))) == ([1, 2, 3], 1)
    delta.json("revert", 2, *APPLY)
    delta.assert_rows(events([*range(11), 30]))


def test_a_load_that_is_too_large_stays_flagged_after_a_log_clean_up(lakeward, tmp_path):
    writer = Writer(tmp_path / "t").create(*[events([key]) for key in range(7)])
    writer.open().create_checkpoint()
    writer.append(events(range(100, 200)))
    delta = Delta(lakeward, writer.location)

    for _ in range(2):
        delta.json("clean-log", *AT_ONCE, *APPLY)

    assert delta.log.versions == [6, 7]
    assert [finding["history_key"] for finding in delta.json("show")["findings"]] == ["7"]
    delta.json("revert", 7, *APPLY)
    delta.assert_rows(events(range(7)))
