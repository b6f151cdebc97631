"""Spark reads and writes tables whose definition Lakeward has changed or restored."""

import pytest

from harness.cli import APPLY
from harness.commits import DEFINITION
from harness.readers import read_pyiceberg
from harness.samples import events

COLUMNS = """
    id int NOT NULL, region string, price decimal(9, 2), gone string,
    point struct<x: float, y: int>, items array<struct<n: int, old: int>>, counts map<string, int>
"""
CLAUSES = [
    "ADD COLUMNS (tags array<string> COMMENT 'free text' AFTER id, point.z bigint FIRST, items.element.sku string)",
    "DROP COLUMNS (gone, items.element.old)",
    "ADD COLUMN gone bigint",
    "RENAME COLUMN point.y TO height",
    "RENAME COLUMN region TO area",
    "ALTER COLUMN id TYPE bigint",
    "ALTER COLUMN point.x TYPE double",
    "ALTER COLUMN counts.value TYPE bigint",
    "ALTER COLUMN price TYPE decimal(20, 2)",
    "ALTER COLUMN price COMMENT 'net'",
    "ALTER COLUMN price FIRST",
    "SET IDENTIFIER FIELDS id",
    "DROP IDENTIFIER FIELDS id",
    "ALTER COLUMN id DROP NOT NULL",
    "ADD PARTITION FIELD bucket(4, id) AS shard",
    "REPLACE PARTITION FIELD shard WITH truncate(10, id)",
    "DROP PARTITION FIELD region",
    "ADD PARTITION FIELD area",
    "WRITE ORDERED BY area DESC NULLS FIRST, bucket(2, id)",
    "SET TBLPROPERTIES ('a' = '1', 'b' = '2')",
    "UNSET TBLPROPERTIES ('a')",
]


def definition(writer):
    """As Java reads it. Ids are left out of the schema, since each engine numbers nested fields in its own order."""
    table = writer.java()
    columns = writer.spark.session.table(str(writer)).schema
    fields = [(field.name(), field.transform().toString(), field.sourceId()) for field in table.spec().fields()]
    kept = {key: table.properties().get(key) for key in ("a", "b")}
    return columns, fields, table.sortOrder().toString(), list(table.schema().identifierFieldNames()), kept


@pytest.mark.parametrize("version", [1, 2])
def test_each_clause_does_what_it_does_in_spark(lakeward, create, version):
    twin, writer = (create(version=version, columns=COLUMNS) for _ in range(2))
    for each in (twin, writer):
        each.sql("INSERT INTO {t} VALUES (1, 'eu', 1.28, 'x', struct(1.5, 2), array(struct(3, 4)), map('k', 5))")
    table = writer.under_test(lakeward, [read_pyiceberg])

    twin.sql(*(f"ALTER TABLE {{t}} {clause}" for clause in CLAUSES))
    table.evolve(*CLAUSES)

    assert definition(writer) == definition(twin)
    new_row = "1e17, 5000000000, array('t'), 'us', struct(6, 0.1, 7), array(struct(8, 's')), map('k', 5000000000), 9"
    for each in (twin, writer):
        each.sql(f"INSERT INTO {{t}} VALUES ({new_row})")
    assert table.rows() == twin.rows()
    assert len(writer.spark.sql(f"SELECT partition FROM {writer}.files")) == 2


def test_spark_writes_after_each_upgrade_and_sees_a_default(lakeward, create):
    writer = create(version=1)
    writer.insert([0])
    # DuckDB fails on a snapshot of format 1 after an upgrade, whichever engine made it.
    table = writer.under_test(lakeward, [read_pyiceberg])
    table.evolve("DROP PARTITION FIELD region")
    writer.insert([1])
    table.evolve("SET TBLPROPERTIES ('format-version' = '2', 'write.delete.mode' = 'merge-on-read')")
    writer.insert([2, 3, 4])
    writer.sql("DELETE FROM {t} WHERE id = 2")
    table.evolve("SET TBLPROPERTIES ('format-version' = '3')", "ADD COLUMN rank int NOT NULL DEFAULT 7")
    writer.sql("DELETE FROM {t} WHERE id = 3", "INSERT INTO {t} VALUES (5, 'eu', 'note 5', 7)")

    table.assert_rows(row | {"rank": 7} for row in events([0, 1, 4, 5]))
    assert len({row["_row_id"] for row in writer.spark.sql(f"SELECT _row_id FROM {writer}")} - {None}) == 4


def test_a_rollback_restores_the_schema_and_the_spec(lakeward, create):
    writer = create()
    good = writer.insert([0])
    clauses = ["DROP COLUMN note", "ADD COLUMN extra int", "REPLACE PARTITION FIELD region WITH bucket(2, id)"]
    writer.sql(*(f"ALTER TABLE {{t}} {clause}" for clause in clauses), "INSERT INTO {t} VALUES (1, 'eu', 1)")
    table = writer.under_test(lakeward)

    table.change("rollback", "--to", good, "--restore-schema", alters=DEFINITION)

    writer.insert([2])
    assert [file["partition"] for file in table.metadata().data_files()] == [{"region": "eu"}] * 2
    writer.sql("ALTER TABLE {t} ADD COLUMN later int")
    assert table.metadata().schema["fields"][-1]["id"] == 5
    table.assert_rows(row | {"later": None} for row in events([0, 2]))


def test_a_table_that_spark_replaced_with_another_partition_type(lakeward, create):
    writer = create(columns="id bigint, p string", by="p")
    old = writer.sql("INSERT INTO {t} VALUES (1, '2026-01-05')")
    writer.sql("REPLACE TABLE {t} USING iceberg PARTITIONED BY (p) AS SELECT 2L AS id, DATE '2026-01-06' AS p")
    table = writer.under_test(lakeward, ())

    assert table.scan("--at", old, "--where", "p = '2026-01-05'") == [{"id": 1, "p": "2026-01-05"}]
    assert [row["id"] for row in table.scan("--where", "p = '2026-01-06'")] == [2]
    assert table.json("check", "--deep")["problems"] == []
    table.json("expire", "--older-than", "0s", *APPLY)
    assert [row["id"] for row in writer.spark.sql(f"SELECT id FROM {writer}")] == [2]
