"""Row-level undo of what Spark wrote, on both formats. Spark judges the rows, the row ids and the change data feed."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cli import APPLY
from harness.delta.spark import SparkDelta
from harness.flink import ROWS_PER_CHECKPOINT, Flink
from harness.readers import read_duckdb
from harness.spark import MERGE_ON_READ
from harness.spark_lakes import SparkDeltaLake, SparkIcebergLake
from harness.warehouse import CATALOG_NAME

ICEBERG = {
    "v1": (1, {}),
    "v2_copy_on_write": (2, {}),
    "v2_merge_on_read": (2, MERGE_ON_READ),
    "v3_copy_on_write": (3, {}),
    "v3_merge_on_read": (3, MERGE_ON_READ),
}
FEED = {"enableChangeDataFeed": "true"}
DELTA = {
    "delta_by_name": FEED | {"columnMapping.mode": "name", "enableDeletionVectors": "false"},
    "delta_tracked": FEED | {"columnMapping.mode": "id", "enableDeletionVectors": "true", "enableRowTracking": "true"},
}
COLUMNS = "id bigint, region string, email string, visits int"


@pytest.fixture
def make(lakeward, spark, create, tmp_path):
    def make(layout, columns=COLUMNS, by="region"):
        if layout in ICEBERG:
            version, properties = ICEBERG[layout]
            return SparkIcebergLake(lakeward, create("hadoop", version, columns, by, properties), version)
        writer = SparkDelta(spark, tmp_path / "t")
        writer.create(columns, DELTA[layout], f"PARTITIONED BY ({by})" if by else "")
        return SparkDeltaLake(lakeward, writer, tracks_rows="enableRowTracking" in DELTA[layout])

    return make


def load(first, end):
    values = "id, if(id % 2 = 0, 'eu', 'us'), concat('c', id), int(id * 10)"
    return f"INSERT INTO {{t}} SELECT {values} FROM range({first}, {end})"


def customers(ids, **cells):
    return [
        {"id": each, "region": ["eu", "us"][each % 2], "email": f"c{each}", "visits": each * 10} | cells for each in ids
    ]


def merge(ids, action):
    source = f"SELECT explode(array({', '.join(map(str, ids))})) AS id"
    return f"MERGE INTO {{t}} t USING ({source}) s ON t.id = s.id WHEN MATCHED THEN {action}"


def key(lake):
    return () if lake.lineage else ("--key", "id")


def undo(lake, expected, *arguments):
    """Runs a command that must leave these rows, and say so in the change data feed."""
    before = lake.lakeward.scan(*lake.address)
    plan = lake.change(*arguments)
    lake.assert_rows(expected)
    if isinstance(lake, SparkDeltaLake):
        lake.assert_changes(before, expected)
    return plan


@pytest.mark.parametrize("layout", [*ICEBERG, *DELTA])
def test_a_nulled_column_comes_back_through_merges_a_compaction_and_a_new_schema(make, layout):
    lake = make(layout)
    lake.sql(load(0, 12))
    bad = lake.sql(merge(range(6), "UPDATE SET email = NULL"))
    lake.sql(merge([1, 8], "UPDATE SET visits = -1"), "DELETE FROM {t} WHERE id = 2", load(12, 14))
    lake.compact()
    lake.sql("ALTER TABLE {t} RENAME COLUMN email TO mail")
    if layout in ICEBERG:
        lake.sql("ALTER TABLE {t} ADD PARTITION FIELD bucket(2, id)", "ALTER TABLE {t} ALTER visits TYPE bigint")
    good = customers([0, *range(3, 8), *range(9, 14)]) + customers([1, 8], visits=-1)
    for row in good:
        row["mail"] = row.pop("email")
    damaged = [row | {"mail": None} if row["id"] < 6 else row for row in good]
    tracked = lake.tracked()

    undo(lake, good, "revert", bad, *key(lake))

    if tracked:
        changed = {each: (tracked[each][0], lake.row_version()) for each in (0, 1, 3, 4, 5)}
        assert lake.tracked() == tracked | changed
    undo(lake, damaged, "revert", lake.head(), *key(lake))
    lake.change("revert", bad, *key(lake))
    lake.sql(merge([3, 9], "DELETE"))
    lake.compact()
    lake.clean_up()
    lake.assert_rows(row for row in good if row["id"] not in (3, 9))
    assert all(row_id == tracked[each][0] for each, (row_id, _) in lake.tracked().items())
    assert lake.lakeward.json("check", *lake.address, "--deep")["problems"] == []


@pytest.mark.parametrize("layout", ["v2_merge_on_read", "v3_copy_on_write", "v3_merge_on_read", "delta_tracked"])
def test_a_double_load_goes_and_deleted_rows_return_once(make, layout):
    lake = make(layout)
    lake.sql(load(0, 20))
    loaded = lake.tracked()
    twice = lake.sql(load(14, 20))
    bad = lake.sql("DELETE FROM {t} WHERE id < 6")
    lake.sql("DELETE FROM {t} WHERE id = 9", "UPDATE {t} SET visits = -1 WHERE id = 10", load(0, 2))
    lake.compact()
    good = customers([*range(9), *range(11, 20)]) + customers([10], visits=-1)

    undo(lake, good + customers(range(14, 20)), "revert", bad)
    undo(lake, good, "revert", twice)

    lake.sql(load(20, 22))
    tracked = lake.tracked()
    for each in loaded.keys() - {0, 1, 9}:
        assert tracked[each][0] == loaded[each][0], f"the row id of {each}"
    if layout in ICEBERG:
        lake.clean_up()
        lake.assert_rows(good + customers([20, 21]))


def test_an_erasure_by_sparks_predicate_outlasts_the_revert_of_an_earlier_delete(make):
    lake = make("delta_by_name")
    lake.sql(load(0, 30))
    bad = lake.sql("DELETE FROM {t} WHERE id < 10")
    # Spark logs no commit for a delete that matches nothing, so each also names a row that is there.
    conditions = [
        "email IN ('c1', 'c21')",
        "id = 22 OR (visits BETWEEN 30 AND 40 AND region <> 'eu')",
        "email LIKE '%5'",
    ]
    lake.sql(*(f"DELETE FROM {{t}} WHERE {each}" for each in conditions))

    undo(lake, customers(set(range(30)) - {1, 21, 22, 3, 5, 15, 25}), "revert", bad)


def test_no_row_returns_unasked_past_a_condition_that_spark_logs_unclearly(make):
    lake = make("delta_by_name", "id bigint, name string, day date", by=None)
    lake.sql("INSERT INTO {t} SELECT id, concat('Doe, J ', id), DATE '2024-01-01' + int(id) FROM range(60)")
    bad = lake.sql("DELETE FROM {t} WHERE id < 10")
    # Each names one of the missing rows, and rows that are there.
    conditions = {
        1: "name IN ('Doe, J 1', 'Doe, J 21')",
        2: f"id IN (2, {', '.join(map(str, range(30, 60, 2)))})",
        3: "day IN (DATE '2024-01-04', DATE '2024-01-24')",
        4: "lower(name) IN ('doe, j 4', 'doe, j 24')",
    }
    lake.sql(*(f"DELETE FROM {{t}} WHERE {each}" for each in conditions.values()))

    lake.lakeward.json("revert", *lake.address, bad, "--on-conflict", "keep-later", *APPLY)

    assert {row["id"] for row in lake.read("id")} & conditions.keys() == set()


@pytest.mark.parametrize("layout", ["v2_merge_on_read", "delta_by_name"])
def test_partitions_of_each_type_nested_columns_and_nan_come_back(make, layout):
    nested = "point struct<x: double, tags: array<string>>, prices map<string, double>"
    lake = make(
        layout, f"id bigint, day date, at timestamp, rate decimal(9, 2), score double, {nested}", "day, at, rate"
    )
    places = [
        "DATE '1969-12-31', TIMESTAMP '2024-02-29 23:59:59.123456', -1.50",
        "NULL, NULL, NULL",
    ]
    cells = [
        "double('NaN'), (double('NaN'), array('a', NULL)), map('k', double('NaN'))",
        "double('-0.0'), NULL, map()",
        "NULL, (NULL, array()), NULL",
    ]
    values = [f"({each}, {places[each % 2]}, {cells[each % 3]})" for each in range(12)]
    lake.sql(f"INSERT INTO {{t}} VALUES {', '.join(values)}")
    good = lake.read()
    moved = lake.sql("UPDATE {t} SET day = DATE '2000-01-01', score = 1, point.x = 2, prices = NULL WHERE id < 6")
    deleted = lake.sql("DELETE FROM {t} WHERE id IN (6, 7, 8)")
    lake.sql("UPDATE {t} SET score = 5 WHERE id = 11")
    lake.compact()
    good = [row | {"score": 5.0} if row["id"] == 11 else row for row in good]

    undo(lake, good, "revert", moved, deleted, "--key", "id")

    found = lake.read("id, day IS NULL AS unplaced")
    assert {row["id"] for row in found if row["unplaced"]} == set(range(1, 12, 2))


def test_a_revert_breaks_no_check_constraint_and_no_generated_column(lakeward, spark, tmp_path):
    writer = SparkDelta(spark, tmp_path / "t")
    jvm = spark.session._jvm
    builder = jvm.io.delta.tables.DeltaTable.create(spark.session._jsparkSession).location(str(writer.folder))
    total = jvm.io.delta.tables.DeltaTable.columnBuilder("total").dataType("bigint").generatedAlwaysAs("a + b").build()
    builder.addColumn("id", "bigint").addColumn("a", "bigint").addColumn("b", "bigint").addColumn(total).execute()
    lake = SparkDeltaLake(lakeward, writer, tracks_rows=False)
    lake.sql("INSERT INTO {t} (id, a, b) SELECT id, id, 10 FROM range(6)")
    deleted = lake.sql("DELETE FROM {t} WHERE id = 0")
    lake.sql("ALTER TABLE {t} ADD CONSTRAINT positive CHECK (a > 0)")
    bad = lake.sql("UPDATE {t} SET a = 100 WHERE id IN (1, 2)")
    lake.sql("UPDATE {t} SET b = 20 WHERE id = 5")

    assert "positive" in lake.refusal("revert", deleted, "--key", "id")
    assert "total" in lake.refusal("revert", bad, "--key", "id", "--columns", "a")
    lake.change("revert", bad, "--key", "id")

    good = [(each, each, 10) for each in range(1, 5)] + [(5, 5, 20)]
    lake.assert_rows({"id": each, "a": a, "b": b, "total": a + b} for each, a, b in good)


@pytest.mark.parametrize("layout", ["v2_merge_on_read", "v3_copy_on_write", "delta_tracked"])
def test_a_dropped_column_comes_back_to_rows_that_were_rewritten(make, layout):
    lake = make(layout)
    lake.sql(load(0, 8), "ALTER TABLE {t} DROP COLUMN email", "DELETE FROM {t} WHERE id = 2")
    lake.sql("UPDATE {t} SET visits = -1 WHERE id = 3", "INSERT INTO {t} VALUES (8, 'eu', 80)")
    lake.compact()
    tracked = lake.tracked()

    lake.change("restore", "--column", "email", *key(lake))

    lake.sql("DELETE FROM {t} WHERE email = 'c4'")
    lake.assert_rows(customers([0, 1, 5, 6, 7]) + customers([3], visits=-1) + customers([8], email=None))
    assert all(row_id == tracked[each][0] for each, (row_id, _) in lake.tracked().items())


@pytest.mark.parametrize("layout", ["v2_merge_on_read", "v3_merge_on_read"])
def test_a_revert_lands_beside_sparks_merges_on_other_rows_of_its_files(make, layout):
    lake = make(layout)
    lake.sql(load(0, 40))
    bad = lake.sql(merge(range(6), "UPDATE SET email = NULL"))
    lake.compact()
    merged = []

    with ThreadPoolExecutor(1) as threads:
        reverting = threads.submit(lake.lakeward.json, "revert", *lake.address, bad, *key(lake), *APPLY)
        for each in range(6, 40):
            try:
                lake.sql(merge([each], "UPDATE SET visits = -1"))
                merged.append(each)
            except Exception as error:
                if "ValidationException" not in str(error):
                    raise
            if reverting.done() and merged:
                break

    assert reverting.result()["state"] == "done"
    lake.assert_rows(customers(set(range(40)) - set(merged)) + customers(merged, visits=-1))
    lake.tracked()


def test_an_upsert_of_flink_is_reverted_by_the_key_of_its_equality_deletes(create, spark, lakeward, tmp_path):
    writer = create(CATALOG_NAME)
    flink = Flink(tmp_path / "flink", spark.shared, writer.name, 6 * ROWS_PER_CHECKPOINT, keys=37)
    with flink.started() as has_finished:
        while not has_finished():
            time.sleep(0.1)
    table = writer.under_test(lakeward, [read_duckdb])
    states = [
        {row["id"]: row for row in spark.sql(f"SELECT * FROM {writer} VERSION AS OF {each}")}
        for each in table.metadata().ancestors()
    ]
    # The first checkpoint that replaced a row. No later one comes round to its keys again.
    place = next(at for at in range(1, len(states)) if states[at].get(0) != states[0][0])
    before, after, now = states[place - 1], states[place], states[-1]
    writer.call("rewrite_data_files", "options => map('rewrite-all', 'true')")

    table.change("revert", table.metadata().ancestors()[place])

    expected = [row if after.get(each) == before.get(each) else before.get(each) for each, row in now.items()]
    writer.expire_in_java()
    table.assert_rows(filter(None, expected))
