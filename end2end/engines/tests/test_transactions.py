"""PyIceberg commits several snapshots at once. They are one change, and separate commits are not."""

import pyarrow as pa
import pytest

from harness.cli import APPLY
from harness.metadata import local_path
from harness.samples import EVENTS, events
from harness.warehouse import append

ROWS = events(range(20))


def arrow(rows):
    return pa.Table.from_pylist(rows, EVENTS.as_arrow())


def changed(rows):
    return [row | {"note": "changed"} for row in rows]


def commits(table):
    return [entry["commit"] for entry in table.json("history")["entries"] if "commit" in entry]


def open_flags(table):
    return [finding["history_key"] for finding in table.json("show")["findings"] if finding["history_key"]]


@pytest.fixture
def writer(warehouse, version):
    writer = warehouse.create(EVENTS, version=version)
    append(writer, ROWS)
    return writer


@pytest.fixture
def table(lakeward, warehouse, writer):
    return warehouse.table(lakeward)


@pytest.mark.parametrize(
    "write",
    [
        lambda writer: writer.overwrite(arrow(changed(ROWS))),
        lambda writer: writer.overwrite(arrow(changed(ROWS[:15])), "id < 15"),
        lambda writer: writer.upsert(arrow(changed(ROWS[:15]) + events([50])), ["id"]),
    ],
    ids=["overwrite", "overwrite_some", "upsert"],
)
@pytest.mark.parametrize("named", [1, -1], ids=["first", "last"])
def test_a_transaction_is_no_loss_and_is_reverted_whole(table, writer, write, named):
    write(writer)
    ids = [str(snapshot.snapshot_id) for snapshot in writer.snapshots()]
    append(writer, events([99]))

    assert open_flags(table) == []
    parts = [commit for commit in commits(table) if commit["transaction"]]
    assert [commit["id"] for commit in parts] == ids[:0:-1]
    shown = table.lakeward.run("history", *table.address).stdout
    assert [each for each in ids if each in shown] == [ids[0], ids[-1]]

    table.change("revert", ids[named])

    table.assert_rows(ROWS + events([99]))
    assert {commit["undone"]["kind"] for commit in commits(table) if commit["transaction"]} == {"reverted"}
    assert "already" in table.refusal("revert", ids[1])


def test_a_transaction_that_loses_rows_has_one_flag_and_one_way_back(table, writer):
    writer.overwrite(arrow(ROWS[:5]))
    before, first, last = (str(snapshot.snapshot_id) for snapshot in writer.snapshots())

    [finding] = table.json("show")["findings"]
    assert (finding["history_key"], finding["fix"]["to"]) == (last, before)
    assert finding["measured"].startswith("Removed 15 rows")

    table.json("acknowledge", first, "--reason", "meant")
    assert open_flags(table) == []


def test_a_delete_and_an_append_in_two_commits_stay_two(table, writer):
    writer.delete()
    wipe = writer.current_snapshot().snapshot_id
    append(writer, ROWS)

    assert [commit["transaction"] for commit in commits(table)] == [None] * 3
    assert open_flags(table) == [str(wipe)]
    assert table.json("revert", wipe)["nothing_to_do"]


def test_a_transaction_is_known_after_the_metadata_log_has_moved_on(table, writer):
    writer.transaction().set_properties({"write.metadata.previous-versions-max": "2"}).commit_transaction()
    writer.overwrite(arrow(ROWS))
    writer.delete()
    wipe = str(writer.current_snapshot().snapshot_id)
    for rows in (ROWS, events([50]), events([51]), events([52])):
        append(writer, rows)

    assert sum(bool(commit["transaction"]) for commit in commits(table)) == 2
    assert open_flags(table) == [wipe]

    logged = {local_path(entry.metadata_file) for entry in writer.metadata.metadata_log} | {table.pointer()}
    for file in set(table.folder.glob("metadata/*.metadata.json")) - logged:
        file.unlink()
    assert not any(commit["transaction"] for commit in commits(table))
    assert open_flags(table) == [wipe]


def test_a_time_never_names_the_middle_of_a_transaction(table, writer):
    writer.overwrite(arrow(changed(ROWS)))
    before, first, _ = writer.snapshots()
    at = pa.scalar(first.timestamp_ms, pa.timestamp("ms")).as_py().isoformat()

    assert table.json("rollback", "--to", at)["rollback"]["to"] == str(before.snapshot_id)


def test_a_rollback_into_a_transaction_leaves_its_first_part_flagged(table, writer):
    writer.overwrite(arrow(ROWS))
    first = writer.snapshots()[1].snapshot_id

    table.json("rollback", "--to", first, *APPLY)

    assert open_flags(table) == [str(first)]


def test_a_transaction_on_a_branch_is_picked_whole_or_not_at_all(table, writer):
    for branch in ("replaced", "loaded"):
        writer.manage_snapshots().create_branch(writer.current_snapshot().snapshot_id, branch).commit()
    writer.overwrite(arrow(changed(ROWS)), branch="replaced")
    with writer.transaction() as transaction:
        for rows in (events([30]), events([31])):
            transaction.append(arrow(rows), branch="loaded")
    append(writer, events([99]))

    assert "transaction" in table.refusal("cherry-pick", "replaced")
    table.change("cherry-pick", "loaded")
    table.assert_rows(ROWS + events([30, 31, 99]))


def test_a_tag_that_lands_during_an_overwrite_does_not_split_it(table, writer):
    first = writer.current_snapshot().snapshot_id
    with writer.transaction() as transaction:
        transaction.delete("id >= 0")
        table.json("tag", "nightly", "--at", first, *APPLY)
        transaction.append(arrow(changed(ROWS)))

    assert open_flags(table) == []
    table.json("revert", writer.refresh().current_snapshot().snapshot_id, *APPLY)
    table.assert_rows(ROWS)


def test_a_bad_load_is_reverted_after_an_overwrite_has_copied_its_rows(table, writer):
    bad = append(writer, events([50]))
    writer.overwrite(writer.scan().to_arrow())

    table.json("revert", bad, *APPLY)

    table.assert_rows(ROWS)
