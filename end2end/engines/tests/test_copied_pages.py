"""Compactions that take over their inputs' compressed pages, and inputs whose pages must not be taken."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import WriterProperties, write_deltalake
from pyiceberg.schema import Schema
from pyiceberg.types import DoubleType, FloatType, LongType, NestedField, StringType

from harness.cli import APPLY, FAILED
from harness.delta.readers import read_deltalake
from harness.orders import copied_from, orders
from harness.readers import duckdb_connection
from harness.values import assert_same_rows, multiset
from harness.warehouse import append

SCHEMA = Schema(
    NestedField(1, "id", LongType()), NestedField(2, "token", StringType()), NestedField(3, "region", StringType())
)
ANY_TWO = ("--min-input-files", 2)


def rows_of(file):
    return [{name: row[name] for name in SCHEMA.column_names} for row in orders(file)]


def paths(table):
    """Of the live files, in the order of their rows."""
    metadata = table.metadata()
    files = [metadata.path(file["file_path"]) for file in metadata.data_files()]
    return sorted(files, key=lambda file: pq.read_table(file).column(0)[0].as_py())


@pytest.fixture
def writer(warehouse):
    writer = warehouse.create(SCHEMA)
    for file in range(2):
        append(writer, rows_of(file))
    return writer


@pytest.fixture
def table(lakeward, warehouse, writer):
    return warehouse.table(lakeward)


@pytest.mark.parametrize(("options", "is_copied"), [(ANY_TWO, True), (["--rewrite-all"], False)])
def test_pages_are_copied_unless_every_file_is_to_be_rewritten(table, options, is_copied):
    inputs = paths(table)

    table.compact(*options, "--verify")

    [output] = paths(table)
    assert copied_from(inputs, output) == [is_copied] * 2
    assert pq.read_metadata(output).num_row_groups == 1


def test_columns_that_swapped_their_names_keep_their_values(table, writer):
    for old, new in [("token", "spare"), ("region", "token"), ("spare", "region")]:
        writer.update_schema().rename_column(old, new).commit()

    table.json("compact", *ANY_TWO, *APPLY)

    table.assert_rows(row | {"token": row["region"], "region": row["token"]} for row in rows_of(0) + rows_of(1))


def test_a_dropped_columns_pages_do_not_become_those_of_a_new_one_with_its_name(table, writer):
    writer.update_schema().delete_column("token").commit()
    writer.update_schema().add_column("token", StringType()).commit()

    table.json("compact", *ANY_TWO, *APPLY)

    table.assert_rows(row | {"token": None} for row in rows_of(0) + rows_of(1))


def test_a_file_in_another_encoding_is_read_between_those_that_are_copied(table, writer):
    append(writer, rows_of(2))
    inputs = paths(table)
    pq.write_table(
        pq.read_table(inputs[1]), inputs[1], use_dictionary=False, column_encoding={"id": "DELTA_BINARY_PACKED"}
    )

    table.json("compact", *ANY_TWO, *APPLY)

    assert copied_from(inputs, *paths(table)) == [True, False, True]
    table.assert_rows(rows_of(0) + rows_of(1) + rows_of(2))


def test_bounds_that_an_input_misstates_are_not_taken_over(table):
    last, path = rows_of(1)[-1]["id"], paths(table)[1]
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    path.write_bytes(
        content[:start] + content[start:].replace(last.to_bytes(8, "little"), (7000).to_bytes(8, "little"))
    )
    assert pq.read_metadata(path).row_group(0).column(0).statistics.max == 7000

    table.json("compact", *ANY_TWO, *APPLY)

    table.assert_rows(rows_of(1)[-1:], f"id = {last}")


@pytest.mark.parametrize("options", [ANY_TWO, ["--rewrite-all"]])
@pytest.mark.parametrize("kind", [FloatType(), DoubleType()])
def test_duckdbs_filters_find_nans_and_negative_zeros(lakeward, warehouse, options, kind):
    properties = {"write.parquet.bloom-filter-enabled.column.zero": "true"}
    writer = warehouse.create(Schema(NestedField(1, "odd", kind), NestedField(2, "zero", kind)), properties=properties)
    for odd in (1.5, float("nan")):
        append(writer, [{"odd": odd, "zero": -0.0}, {"odd": -2.0, "zero": 3.0}])
    table = warehouse.table(lakeward)

    table.compact(*options)

    [path] = paths(table)
    count = "SELECT count(*) FROM read_parquet(?) WHERE "
    for where, rows in {"odd > 1e9": 1, "odd = 'NaN'": 1, "zero = 0": 2}.items():
        assert duckdb_connection().execute(count + where, [str(path)]).fetchone() == (rows,), where
    [file] = table.metadata().data_files()
    assert {bound["key"] for bound in file["upper_bounds"]} == {1, 2}, "the manifest counts NaNs, so it keeps bounds"


def test_a_page_that_does_not_unpack_stops_the_compaction_and_is_named(table):
    path = paths(table)[1]
    chunk, content = pq.read_metadata(path).row_group(0).column(1), bytearray(path.read_bytes())
    content[chunk.data_page_offset - 3000 : chunk.data_page_offset] = bytes(3000)
    path.write_bytes(content)

    assert path.name in table.refusal("compact", *ANY_TWO, exit_code=FAILED)


def test_deltalake_reads_a_file_that_was_joined_from_its_pages(lakeward, tmp_path):
    folder, rows = tmp_path / "t", [row for file in range(2) for row in orders(file)]
    everything = pa.Table.from_pylist(rows)
    for half in (everything[: len(rows) // 2], everything[len(rows) // 2 :]):
        write_deltalake(folder, half, mode="append", writer_properties=WriterProperties(compression="ZSTD"))
    inputs = set(folder.glob("*.parquet"))

    lakeward.json("compact", folder, *APPLY)

    [output] = set(folder.glob("*.parquet")) - inputs
    assert copied_from(inputs, output) == [True, True]
    assert_same_rows(multiset(read_deltalake(folder)), multiset(rows), "deltalake's read")
    assert read_deltalake(folder, where="id = 11999") == rows[-1:]
