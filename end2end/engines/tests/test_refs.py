"""Tags and branches that Lakeward creates and moves, and PyIceberg writes to."""

from harness.cli import USAGE
from harness.commits import DEFINITION
from harness.samples import events
from harness.values import multiset
from harness.warehouse import append


def test_dropping_and_moving_at_once_names_both(lakeward, table):
    result = lakeward.run("tag", *table.address, "v1", "--drop", "--replace")
    assert (result.returncode, "'--drop' cannot be used with '--replace'" in result.stderr) == (USAGE, True)


def test_refs_are_created_moved_and_dropped_with_their_retention(table, warehouse):
    writer = warehouse.catalog.load_table("db.t")
    first, second = table.metadata().ancestors()
    table.change("tag", "it's v1", "--at", first, "--max-ref-age", "36h", branch="it's v1")
    table.change("branch", "side", "--at", "it's v1", "--min-snapshots-to-keep", 3, branch="side")
    refs = writer.refresh().refs()
    assert (refs["it's v1"].max_ref_age_ms, refs["side"].min_snapshots_to_keep) == (129_600_000, 3)
    side = append(writer, events([2]), "side")
    assert table.rows(side) == multiset(events([0, 2]))
    assert table.refusal("fast-forward", "main", "side")
    assert "--set-current" in table.refusal("rollback", "--to", side)

    table.change("cherry-pick", "side")
    table.assert_rows(events(range(3)))
    table.change("rollback", "--to", side, "--set-current")
    table.assert_rows(events([0, 2]))
    table.change("tag", "it's v1", "--at", second, "--replace", branch="it's v1")
    table.change("branch", "side", "--drop", branch="side", alters=["refs"])

    append(writer, events([3]))
    assert table.expire().after.rows[second] == multiset(events([0, 1]))
    assert writer.refresh().refs().keys() == {"main", "it's v1"}
    table.assert_rows(events([0, 2, 3]))


def test_a_rollback_brings_a_dropped_column_back(table, warehouse):
    writer = warehouse.catalog.load_table("db.t")
    good = table.metadata().head
    writer.update_schema().delete_column("note").commit()
    append(writer, events([9]))
    table.change("rollback", "--to", good, "--restore-schema", alters=DEFINITION)
    append(writer, events([2]))
    table.assert_rows(events(range(3)))
