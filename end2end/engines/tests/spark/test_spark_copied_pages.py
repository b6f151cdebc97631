"""Files that are made of other writers' pages, as Spark, Trino, DuckDB and PyArrow read them."""

import pyarrow as pa
import pyarrow.parquet as pq

from harness.cli import APPLY
from harness.delta.readers import read_deltalake
from harness.delta.spark import SparkDelta
from harness.orders import COLUMNS, copied_from, orders, token
from harness.readers import read_duckdb, read_pyiceberg
from harness.trino import query
from harness.values import assert_same_rows, multiset
from harness.warehouse import CATALOG_NAME, append

#: Each is answered from bounds, a page index, a dictionary or a bloom filter by some reader.
FILTERS = {
    "id = 12001": lambda row: row["id"] == 12001,
    "id >= 5999 AND id < 6002": lambda row: 5999 <= row["id"] < 6002,
    f"token = '{token(7000)}'": lambda row: row["id"] == 7000,
    f"token = '{token(13_000)}'": lambda row: row["id"] == 13_000,
    "token IS NULL": lambda row: row["token"] is None,
    "token >= 'ff'": lambda row: (row["token"] or "") >= "ff",
    "region = 'région 12'": lambda row: row["region"] == "région 12",
    "amount IS NULL": lambda row: row["amount"] is None,
    "amount > 249.5": lambda row: (row["amount"] or 0) > 249.5,
}


def staged(spark, folder, rows, columns):
    """A query that gives the rows as one task."""
    file = folder / f"{rows[0]['id']}.parquet"
    pq.write_table(pa.Table.from_pylist(rows, spark.session.createDataFrame([], columns).toArrow().schema), file)
    return f"SELECT /*+ COALESCE(1) */ * FROM parquet.`{file}`"


def test_every_engine_reads_an_iceberg_file_that_was_joined_from_all_their_pages(
    lakeward, spark, create, trino_address, tmp_path
):
    filters = {f"write.parquet.bloom-filter-enabled.column.{name}": "true" for name in ("token", "region")}
    writer = create(CATALOG_NAME, columns=COLUMNS, by=None, properties=filters)
    files, name = [orders(file) for file in range(5)], f"lake.db.{writer.name}"
    writer.sql(f"INSERT INTO {{t}} {staged(spark, tmp_path, files[0], COLUMNS)}")
    for rows in files[1:3]:
        append(spark.shared.catalog.load_table(f"db.{writer.name}"), rows)
    other = create(CATALOG_NAME, columns=COLUMNS, by=None)
    other.sql(f"INSERT INTO {{t}} {staged(spark, tmp_path, files[3], COLUMNS)}")
    query(trino_address, f"INSERT INTO {name} SELECT * FROM lake.db.{other.name}")
    writer.sql("REFRESH TABLE {t}", f"INSERT INTO {{t}} {staged(spark, tmp_path, files[4], COLUMNS)}")
    table = writer.under_test(lakeward)
    inputs = sorted(table.folder.glob("data/*.parquet"), key=lambda file: pq.read_table(file)["id"][0].as_py())

    table.json("compact", "--verify", *APPLY)

    metadata, rows = table.metadata(), [row for rows in files for row in rows]
    [output] = [metadata.path(file["file_path"]) for file in metadata.data_files()]
    by_spark, by_pyarrow, by_pyarrow_again, _, by_spark_again = copied_from(inputs, output)
    assert [by_spark, by_pyarrow, by_pyarrow_again, by_spark_again] == [True] * 4
    writer.sql("REFRESH TABLE {t}")
    table.assert_rows(rows)
    # Without nested columns Spark takes its vectorised reader.
    flat = ["id", "token", "seen", "region", "amount", "paid"]
    expected = multiset({column: row[column] for column in flat} for row in rows)
    assert_same_rows(multiset(spark.sql(f"SELECT {', '.join(flat)} FROM {writer}")), expected, "Spark's flat read")
    plain = [[row["id"], row["token"], row["region"], row["amount"], row["paid"], row["tags"]] for row in rows]
    assert query(trino_address, f"SELECT id, token, region, amount, paid, tags FROM {name} ORDER BY id") == plain
    for where, meets in FILTERS.items():
        found = {
            "Spark": [row["id"] for row in spark.sql(f"SELECT id FROM {writer} WHERE {where}")],
            "Trino": [id_ for (id_,) in query(trino_address, f"SELECT id FROM {name} WHERE {where}")],
            "DuckDB": [row["id"] for row in read_duckdb(metadata, None, where, "id")],
            "PyArrow": [row["id"] for row in read_pyiceberg(metadata, None, where)],
        }
        ids = [row["id"] for row in rows if meets(row)]
        assert ids, where
        assert {reader: sorted(own) == ids for reader, own in found.items()} == dict.fromkeys(found, True), where


def test_spark_and_deltalake_read_a_delta_file_that_was_joined_from_sparks_pages(lakeward, spark, tmp_path):
    columns, writer = COLUMNS.replace("timestamp", "timestamp_ntz"), SparkDelta(spark, tmp_path / "t")
    spark.sql("SET spark.databricks.delta.allowArbitraryProperties.enabled=true")
    writer.create(columns, {"parquet.compression.codec": "snappy"})
    spark.sql("RESET spark.databricks.delta.allowArbitraryProperties.enabled")
    files = [[row | {"seen": row["seen"].replace(tzinfo=None)} for row in orders(file)] for file in range(3)]
    for rows in files:
        writer.sql(f"INSERT INTO {{t}} {staged(spark, tmp_path, rows, columns)}")
    inputs, rows = set(writer.folder.glob("*.parquet")), [row for rows in files for row in rows]

    lakeward.json("compact", writer.folder, *APPLY)

    [output] = set(writer.folder.glob("*.parquet")) - inputs
    assert copied_from(inputs, output) == [True] * 3
    assert_same_rows(multiset(writer.read()), multiset(rows), "Spark's read")
    assert_same_rows(multiset(read_deltalake(writer.folder)), multiset(rows), "deltalake's read")
    for where, meets in FILTERS.items():
        found = [writer.read("id", f"WHERE {where}"), read_deltalake(writer.folder, where=where)]
        ids = [row["id"] for row in rows if meets(row)]
        assert [sorted(row["id"] for row in own) == ids for own in found] == [True, True], where
