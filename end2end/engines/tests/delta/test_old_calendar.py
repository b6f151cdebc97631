"""Parquet files that Spark marks as written in its old calendar, in Delta tables and in loads into Iceberg."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.cli import APPLY, REFUSED
from harness.delta.writer import struct
from harness.table import Table

INSTANT = pa.timestamp("us", "UTC")
#: What Spark stores for 1000-01-01, and for its noon in Paris, whose clocks were then 9 min 21 s ahead of UTC.
STORED_DAY, STORED_NOON = date(1000, 1, 6), datetime(1000, 1, 6, 11, tzinfo=UTC)
DAY, NOON = date(1000, 1, 1), datetime(1000, 1, 1, 11, 50, 39, tzinfo=UTC)
RECENT = datetime(2026, 1, 1, tzinfo=UTC)


def marked(rows, version="3.5.1", marks=("legacyDateTime", "legacyINT96"), zone="Europe/Paris"):
    footer = {"version": version, **dict.fromkeys(marks, ""), **({"timeZone": zone} if zone else {})}
    return rows.replace_schema_metadata({f"org.apache.spark.{key}": value for key, value in footer.items()})


def early_rows():
    return pa.table({"day": [STORED_DAY], "at": pa.array([STORED_NOON], INSTANT)})


@pytest.mark.parametrize(
    ("version", "marks", "as_int96", "expected"),
    [
        ("3.5.1", ["legacyDateTime"], False, (DAY, NOON)),
        ("3.5.1", ["legacyDateTime"], True, (DAY, STORED_NOON)),
        ("3.5.1", ["legacyINT96"], True, (STORED_DAY, NOON)),
        ("3.5.1", ["legacyINT96"], False, (STORED_DAY, STORED_NOON)),
        ("3.5.1", [], True, (STORED_DAY, STORED_NOON)),
        ("3.0.3", [], True, (STORED_DAY, NOON)),
        ("2.4.8", [], False, (DAY, NOON)),
    ],
)
def test_the_footer_says_which_columns_are_rebased(table, writer, version, marks, as_int96, expected):
    writer.define({"day": "date", "at": "timestamp"})
    rows = marked(early_rows(), version, marks)
    table.log.commit({"add": writer.add_table(rows, use_deprecated_int96_timestamps=as_int96)})

    assert [(row["day"], row["at"]) for row in table.scan()] == [expected]
    where = f"day = '{expected[0]}' AND at = '{expected[1].isoformat()}'"
    assert table.json("scan", "--count", "--where", where) == 1


def test_nested_values_are_rebased_and_an_optimize_stores_them_in_todays_calendar(table, writer):
    days = {"type": "array", "elementType": "date", "containsNull": True}
    times = {"type": "map", "keyType": "date", "valueType": "timestamp", "valueContainsNull": True}
    columns = {"inner": struct({"days": days}), "times": times, "local": "timestamp_ntz"}
    writer.define(columns, reader_features=["timestampNtz"])
    local = STORED_NOON.replace(tzinfo=None)
    stored = {
        "inner": [{"days": [STORED_DAY, None]}, None],
        "times": pa.array([[(STORED_DAY, STORED_NOON)], [(RECENT.date(), RECENT)]], pa.map_(pa.date32(), INSTANT)),
        "local": [local, None],
    }
    table.log.commit({"add": writer.add_table(marked(pa.table(stored)))})
    expected = [
        {"inner": {"days": [DAY, None]}, "times": [(DAY, NOON)], "local": local},
        {"inner": None, "times": [(RECENT.date(), RECENT)], "local": None},
    ]
    assert table.scan() == expected

    table.apply("compact", "--rewrite-all", "--verify")

    table.assert_rows(expected)


def test_bounds_that_were_copied_from_the_footer_skip_no_row(table, writer):
    writer.define({"day": "date", "at": "timestamp"})
    bounds = {"day": str(STORED_DAY), "at": STORED_NOON.isoformat()}
    table.log.commit({"add": writer.add_table(marked(early_rows()), {"minValues": bounds, "maxValues": bounds})})

    assert table.json("scan", "--count", "--where", f"day = '{DAY}' AND at = '{NOON.isoformat()}'") == 1


def test_without_a_zone_early_times_are_read_as_in_utc_but_not_written_again(table, writer, tmp_path):
    writer.define({"day": "date", "at": "timestamp"})
    add = writer.add_table(marked(early_rows(), "2.4.8", [], zone=None))
    table.log.commit({"add": add})

    assert table.scan() == [{"day": DAY, "at": STORED_NOON.replace(day=1)}]
    assert "time zone" in table.refusal("compact", "--rewrite-all")
    refused = table.lakeward.json("create", tmp_path / "loaded", table.log.path(add), *APPLY, exit_code=REFUSED)
    assert "time zone" in refused["error"]["message"]


def test_a_load_into_iceberg_stores_todays_calendar(lakeward, tmp_path):
    pq.write_table(marked(early_rows()), file := tmp_path / "old.parquet")

    lakeward.json("create", tmp_path / "loaded", file, *APPLY)

    Table.in_folder(lakeward, tmp_path / "loaded").assert_rows([{"day": DAY, "at": NOON}])
