"""What the history, the plans and a revert make of the changes that Spark and Java commit."""

from itertools import pairwise

import pytest

from harness.spark import MERGE_ON_READ


@pytest.mark.parametrize("version", [2, 3])
def test_each_figure_is_sparks_or_is_called_an_estimate(lakeward, create, version):
    writer = create(version=version, properties=MERGE_ON_READ)
    snapshots = [
        writer.insert(range(20), "eu", "us"),
        writer.sql("DELETE FROM {t} WHERE id < 3"),
        writer.sql("DELETE FROM {t} WHERE id < 8"),
        writer.sql("UPDATE {t} SET note = 'new' WHERE id > 15"),
        writer.sql("DELETE FROM {t} WHERE region = 'us'"),
    ]
    rows = [len(writer.spark.sql(f"SELECT id FROM {writer} VERSION AS OF {each}")) for each in snapshots]
    table = writer.under_test(lakeward)

    lines = lakeward.run("history", *table.address).stdout.splitlines()
    for snapshot, (before, after) in zip(snapshots[1:-1], pairwise(rows), strict=False):
        [line] = (line for line in lines if str(snapshot) in line and "UTC" in line)
        assert f"  {after - before} ".replace("-", "\N{MINUS SIGN}") in line
    [last] = (line for line in lines if str(snapshots[-1]) in line and "UTC" in line)
    assert "about" in last
    for target, expected in zip(snapshots[:-1], rows, strict=False):
        assert table.json("rollback", "--to", target)["figures"][0]["value"] == f"{rows[-1]} → {expected}"
    assert table.json("revert", snapshots[-1])["figures"][0]["value"] == str(rows[-2] - rows[-1])


def test_a_delete_that_matched_nothing_stops_a_revert(lakeward, create):
    writer = create()
    writer.insert([1, 2], "eu")
    writer.insert([3], "us")
    mistake = writer.sql("DELETE FROM {t} WHERE region = 'eu'")
    erasure = writer.sql("DELETE FROM {t} WHERE id = 1")

    assert erasure != mistake
    assert str(erasure) in writer.under_test(lakeward).refusal("revert", mistake)


def test_javas_transaction_is_one_change(lakeward, create):
    writer = create()
    loaded = writer.insert(range(20))
    table = writer.java()
    file = table.currentSnapshot().addedDataFiles(table.io()).iterator().next()
    transaction = table.newTransaction()
    transaction.newDelete().deleteFile(file).commit()
    transaction.newAppend().appendFile(file).commit()
    transaction.commitTransaction()

    table = writer.under_test(lakeward)
    assert table.json("show")["findings"] == []
    newest = next(entry["commit"] for entry in table.json("history")["entries"] if "commit" in entry)
    assert (newest["transaction"]["snapshots"], newest["transaction"]["parent"]) == (2, str(loaded))
