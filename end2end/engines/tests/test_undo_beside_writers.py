"""A revert of rows lands while others write, and neither side loses a row."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from deltalake.exceptions import CommitFailedError
from pyiceberg.exceptions import CommitFailedException, ValidationException

from harness.cli import APPLY
from harness.races import race
from harness.undo import editors
from harness.undo.editors import customers

ROWS = 40
#: So many that several writes land while the revert rewrites a file.
MANY_ROWS = 20_000
KEY = ("--key", "id")
MOST_WRITES = 300
SECONDS_BETWEEN_WRITES = 0.2
ICEBERG = ["copy-on-write", "merge-on-read"]


@pytest.fixture
def size():
    return ROWS


@pytest.fixture
def table(lakeward, tmp_path, layout, size):
    table = editors.create("delta" if layout == "delta" else "v2", lakeward, tmp_path / "lake", customers(range(size)))
    if layout != "delta":
        modes = {f"write.{command}.mode": layout for command in ("delete", "update", "merge")}
        table.writer.transaction().set_properties(modes).commit_transaction()
    return table


@pytest.fixture
def mistake(table):
    """It nulled a column of four rows and a compaction followed, so each file has rows of both sides."""
    mistake = table.merge(customers(range(4), email=None))
    table.compact()
    return mistake


@pytest.mark.parametrize("layout", [*ICEBERG, "delta"])
@pytest.mark.parametrize("write", ["append", "merge"])
@pytest.mark.parametrize("size", [MANY_ROWS])
def test_a_revert_lands_beside_a_stream_of_writes(table, mistake, write):
    expected = {row["id"]: row for row in customers(range(MANY_ROWS))}

    with ThreadPoolExecutor(1) as threads:
        reverting = threads.submit(table.lakeward.json, "revert", *table.address, mistake, *KEY, *APPLY)
        for number in range(4, MOST_WRITES):
            # A rewrite has to fit between two merges of its file, so their pauses grow to suit any machine.
            due = time.monotonic() + SECONDS_BETWEEN_WRITES * (number - 3 if write == "merge" else 1)
            [row] = customers([number + MANY_ROWS if write == "append" else number], visits=-1)
            # A write that loses its race is not acknowledged.
            with suppress(CommitFailedError, CommitFailedException, ValidationException):
                getattr(table, write)([row])
                expected[row["id"]] = row
            time.sleep(max(0, due - time.monotonic()))
            if reverting.done() and any(each["visits"] == -1 for each in expected.values()):
                break
        else:
            pytest.fail("the revert did not land while the writer was at work")

    assert reverting.result()["state"] == "done"
    table.assert_rows(expected.values())


@pytest.mark.parametrize("layout", ICEBERG)
def test_a_merge_on_other_rows_of_its_files_that_wins_the_race_does_not_fail_a_revert(table, mistake):
    merged = customers([10, 11], visits=-1)

    job = race(table.warehouse, table.table, lambda: table.merge(merged), "revert", mistake, *KEY)

    assert job["state"] == "done"
    table.assert_rows(customers(set(range(ROWS)) - {10, 11}) + merged)


@pytest.mark.parametrize("layout", ICEBERG)
def test_a_row_that_is_deleted_during_its_revert_does_not_return(table, mistake):
    job = race(table.warehouse, table.table, lambda: table.delete("id = 1"), "revert", mistake, *KEY)

    if job["state"] != "done":
        table.change("revert", mistake, *KEY)
    table.assert_rows(customers(set(range(ROWS)) - {1}))


@pytest.mark.parametrize("layout", ICEBERG)
def test_a_row_that_is_loaded_again_during_its_revert_is_not_doubled(table):
    mistake = table.delete("id < 4")
    table.compact()

    job = race(table.warehouse, table.table, lambda: table.append(customers([1])), "revert", mistake)

    if job["state"] != "done":
        table.change("revert", mistake)
    table.assert_rows(customers(range(ROWS)))
