"""Spark's own loads, updates and deletes are judged by the statistics that Spark writes."""

import pytest

from harness.delta.spark import SparkDelta
from harness.spark import MERGE_ON_READ

COLUMNS = "id bigint, day date, customer int, email string, status string"


def load(day, customer="cast(pmod(hash(id), 5000) AS int)"):
    return f"""
        INSERT INTO {{t}} SELECT id, date_add(DATE '2026-03-02', {day}), {customer}, concat('u', hash(id, 1)),
        if(pmod(hash(id, 2), 3) = 0, 'open', 'paid') FROM range({day * 400}, {day * 400 + 400}, 1, 1)
    """


@pytest.mark.parametrize("kind", ["copy_on_write", "merge_on_read", "deletion_vectors", "delta"])
def test_bad_statements_are_flagged_and_routine_ones_are_not(lakeward, spark, create, tmp_path, kind):
    if kind == "delta":
        writer = SparkDelta(spark, tmp_path / "t")
        writer.create(COLUMNS, {"enableDeletionVectors": "true"}, "PARTITIONED BY (day)")
    else:
        version, properties = 3 if kind == "deletion_vectors" else 2, {} if kind == "copy_on_write" else MERGE_ON_READ
        writer = create(version=version, columns=COLUMNS, by="day", properties=properties)
    writer.sql(*map(load, range(8)))
    statements = [
        ("UPDATE {t} SET status = 'sent' WHERE id IN (5, 905)", []),
        ("DELETE FROM {t} WHERE id = 1234", []),
        (load(7), ["double_load"]),
        (load(8, "if(id % 2 = 0, -1, cast(id % 997 * 5 AS int))"), ["range"]),
        ("UPDATE {t} SET email = NULL WHERE id % 50 = 0", ["nulls"]),
        ("UPDATE {t} SET status = concat(status, '!') WHERE id % 3 = 1", ["mass_update"]),
        ("DELETE FROM {t} WHERE id % 14 = 3", ["mass_delete"]),
        ("DELETE FROM {t} WHERE day = '2026-03-05' AND id % 4 > 0", ["partition_loss"]),
    ]
    writer.sql(*(statement for statement, _ in statements))

    address = [writer.folder] if kind == "delta" else writer.under_test(lakeward).address
    commits = [entry["commit"] for entry in lakeward.json("history", *address)["entries"] if "commit" in entry]
    flags = [[flag["kind"] for flag in commit["flags"]] for commit in reversed(commits)]
    assert flags[-len(statements) :] == [kinds for _, kinds in statements]
    assert not any(flags[: -len(statements)])
