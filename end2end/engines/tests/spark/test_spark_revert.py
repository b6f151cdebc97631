"""Reverts and restores of Spark's commits, and what Java's own expiry then leaves."""

import pytest

from harness.readers import read_duckdb
from harness.samples import events
from harness.spark import MERGE_ON_READ
from harness.values import assert_same_rows, multiset

MERGE = """
    MERGE INTO {t} t USING (SELECT explode(array(0, 1, 50)) AS id) s ON t.id = s.id AND t.region = 'c'
    WHEN MATCHED AND s.id = 0 THEN DELETE
    WHEN MATCHED THEN UPDATE SET note = 'bad'
    WHEN NOT MATCHED THEN INSERT (id, region, note) VALUES (s.id, 'c', 'bad')
"""


def row_ids(writer):
    return multiset(writer.spark.sql(f"SELECT *, _row_id FROM {writer} WHERE id < 100"))


@pytest.mark.parametrize(
    ("version", "properties"),
    [(1, {}), (3, {}), (2, MERGE_ON_READ), (3, MERGE_ON_READ)],
    ids=["v1", "v3_copy_on_write", "v2_merge_on_read", "v3_merge_on_read"],
)
def test_each_kind_of_commit_is_reverted_and_outlives_javas_expiry(lakeward, create, version, properties):
    writer = create(version=version, properties=properties)
    writer.insert(range(4), *"abc")
    # This deletion is wanted, and shares its data files with those that are not.
    writer.sql("DELETE FROM {t} WHERE id = 3")
    good = [row for region in "abc" for row in events(range(3), region)]
    lineage = row_ids(writer) if version == 3 else None
    mistakes = [
        writer.sql("DELETE FROM {t} WHERE region = 'a' AND id = 1"),
        writer.sql("UPDATE {t} SET note = 'bad' WHERE region = 'b' AND id = 2"),
        writer.sql(MERGE),
        writer.insert([60], "d"),
    ]
    writer.insert([100], "a")
    table = writer.under_test(lakeward)

    # Spark reads only the result, since each of its queries takes long.
    *table.readers, read_spark = table.readers
    for mistake in reversed(mistakes):
        table.change("revert", mistake)
    table.readers.append(read_spark)
    table.assert_rows(good + events([100], "a"))

    writer.expire_in_java()
    assert len(table.metadata().snapshots) == 1
    if lineage:
        assert_same_rows(row_ids(writer), lineage, "row ids")
    writer.sql("DELETE FROM {t} WHERE id = 0")
    table.assert_rows([row for row in good if row["id"] != 0] + events([100], "a"))
    assert table.json("check", "--deep")["problems"] == []


def test_a_later_upsert_applies_to_the_rows_that_come_back(lakeward, create):
    writer = create()
    writer.insert([1, 2])
    mistake = writer.sql("DELETE FROM {t} WHERE region = 'eu'")
    writer.delete_by_equality("eu", id=1)
    writer.sql("INSERT INTO {t} VALUES (1, 'eu', 'new')")
    table = writer.under_test(lakeward, [read_duckdb])

    table.change("revert", mistake)

    writer.expire_in_java()
    writer.insert([3])
    table.assert_rows([{"id": 1, "region": "eu", "note": "new"}, *events([2, 3])])


@pytest.mark.parametrize("version", [2, 3])
def test_a_partition_is_restored_across_a_compaction(lakeward, create, version):
    writer = create(version=version, properties=MERGE_ON_READ)
    writer.insert(range(3), "eu", "us")
    good = writer.sql("DELETE FROM {t} WHERE id = 0")
    lineage = row_ids(writer) if version == 3 else None
    writer.sql("UPDATE {t} SET note = 'bad' WHERE id = 1 AND region = 'eu'")
    writer.call("rewrite_data_files", "options => map('rewrite-all', 'true')")
    writer.insert([100], "eu", "us")
    table = writer.under_test(lakeward)

    table.change("restore", "--to", good, "--partition", "region=eu")

    writer.expire_in_java()
    if lineage:
        assert_same_rows(row_ids(writer), lineage, "row ids")
    writer.sql("DELETE FROM {t} WHERE id = 2")
    table.assert_rows(events([1]) + events([1, 100], "us"))
