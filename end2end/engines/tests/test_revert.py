"""Reverts and restores of PyIceberg's commits."""

from harness.samples import EVENTS, events
from harness.warehouse import append


def test_an_append_and_a_deletion_are_reverted_and_later_rows_stay(lakeward, warehouse, version):
    writer = warehouse.create(EVENTS, [("identity", "region", "region")], version=version)
    append(writer, events(range(3)))
    writer.delete("id = 1")
    mistakes = [writer.current_snapshot().snapshot_id, append(writer, events([9], "us"))]
    append(writer, events([3]))
    table = warehouse.table(lakeward)

    for mistake in mistakes:
        table.change("revert", mistake)

    table.assert_rows(events(range(4)))
    assert "has been reverted by" in table.refusal("revert", mistakes[0])
    writer.refresh().delete("id = 0")
    table.expire()
    table.assert_rows(events([1, 2, 3]))


def test_only_the_chosen_partitions_are_restored(lakeward, warehouse, version):
    writer = warehouse.create(EVENTS, [("identity", "region", "region")], version=version)
    good = append(writer, events([0, 1], "a b") + events([0, 1], None) + events([0, 1], "us"))
    writer.delete("id = 0")
    append(writer, events([2], "a b") + events([2], "us") + events([2], "new"))
    table = warehouse.table(lakeward)

    chosen = [f"--partition=region={region}" for region in ("a b", "null", "new")]
    table.change("restore", "--to", good, *chosen)

    append(writer, events([3]))
    table.expire()
    table.assert_rows(events([0, 1], "a b") + events([0, 1], None) + events([1, 2], "us") + events([3]))
