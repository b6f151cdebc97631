"""Real writers at work while Lakeward maintains their table. `LAKEWARD_SOAK` multiplies how much they write."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from py4j.protocol import Py4JJavaError
from pyiceberg.exceptions import CommitFailedException

from harness.cli import APPLY
from harness.flink import ROWS_PER_CHECKPOINT, Flink
from harness.readers import read_duckdb, read_pyiceberg
from harness.samples import events
from harness.soak import Keeper, scaled
from harness.spark import MERGE_ON_READ
from harness.warehouse import CATALOG_NAME, append

pytestmark = pytest.mark.timeout(scaled(600))
RETRIES = {"commit.retry.num-retries": 20, "commit.retry.max-wait-ms": 500}


def write_with_spark(writer, rows, done, keeper):
    """Keeps `rows` as its acknowledged commits leave them, and counts in `done`."""
    chance = random.Random(1)
    # It writes on for a while if some action of Lakeward has lost every race so far.
    while (landed := done.total() - done["rejected"]) < scaled(9 if keeper.has_landed_each() else 45):
        kind = ["insert", "update", "delete"][landed % 3]
        number = done.total() * 4
        chosen = range(number, number + 4) if kind == "insert" else chance.sample(sorted(rows), 2)
        among = f"id IN ({', '.join(map(str, chosen))})"
        statement = {
            "insert": f"INSERT INTO {{t}} SELECT id, 'eu', '{number}' FROM range({number}, {number + 4})",
            "update": f"UPDATE {{t}} SET note = '{number}' WHERE {among}",
            "delete": f"DELETE FROM {{t}} WHERE {among}",
        }[kind]
        try:
            writer.sql(statement)
        except Py4JJavaError as error:
            if not any(cause in str(error) for cause in ("ValidationException", "NotFoundException")):
                raise
            done["rejected"] += 1
            continue
        done[kind] += 1
        for each in chosen:
            rows[each] = {"id": each, "region": "eu", "note": str(number)}
            if kind == "delete":
                del rows[each]


def append_with_pyiceberg(writer, rows, has_to_stop):
    done = Counter()
    while not has_to_stop():
        [row] = events([1000000 + done.total()], ["eu", "us"][done.total() % 2])
        try:
            append(writer, [row])
            rows.append(row)
            done["append"] += 1
        except CommitFailedException:
            done["rejected"] += 1
        time.sleep(1)
    return done


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_no_row_of_spark_or_pyiceberg_is_lost_or_doubled(create, spark, lakeward, mode):
    isolation = {f"write.{command}.isolation-level": "snapshot" for command in ("delete", "update")}
    writer = create(CATALOG_NAME, properties=RETRIES | isolation | dict.fromkeys(MERGE_ON_READ, mode))
    table, changed, appended = writer.under_test(lakeward, [read_pyiceberg, read_duckdb]), {}, []
    # It has every key from the start, since this thread sums it while another counts.
    done = Counter(insert=0, update=0, delete=0, rejected=0)
    keeper, second = Keeper(table), spark.shared.catalog.load_table(f"db.{writer.name}")

    with ThreadPoolExecutor(2) as threads:
        by_spark = threads.submit(write_with_spark, writer, changed, done, keeper)
        by_pyiceberg = threads.submit(append_with_pyiceberg, second, appended, by_spark.done)
        pauses = random.Random(2)
        while not by_spark.done():
            time.sleep(pauses.random())
            keeper.round()
            # A compaction rejects the update that it overtakes, so Spark's next try is left alone.
            quiet_until = done.total() + 2
            while done.total() < quiet_until and not by_spark.done():
                time.sleep(0.05)

    by_spark.result()
    print(f"Spark {done}, PyIceberg {by_pyiceberg.result()}, Lakeward {keeper.landed}")
    keeper.finish()
    assert appended
    table.assert_rows([*changed.values(), *appended])


@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_no_row_of_flink_is_lost_or_doubled_through_a_restore(create, spark, lakeward, tmp_path, mode):
    writer, rows = create(CATALOG_NAME, properties=RETRIES), scaled(12) * ROWS_PER_CHECKPOINT
    flink = Flink(tmp_path / "flink", spark.shared, writer.name, rows, keys=rows if mode == "append" else 37)
    table = writer.under_test(lakeward, [read_duckdb])
    keeper = Keeper(table)

    def committed():
        summaries = (each["summary"] for each in table.metadata().snapshots.values())
        return max((int(each.get("flink.max-committed-checkpoint-id", 0)) for each in summaries), default=0)

    with flink.started() as has_finished:
        while committed() < scaled(5):
            assert not has_finished()
            keeper.round()
    # While it is down, as little as possible is left of its commits and of what it had pending.
    keeper.round()
    table.json("expire", "--older-than", "0s", "--retain-last", 1, *APPLY)
    table.json("orphans", "--older-than", "0s", "--force", *APPLY)
    assert flink.last_checkpoint()
    with flink.started() as has_finished:
        while not has_finished():
            keeper.round()

    print(f"Flink's checkpoint {committed()}, Lakeward {keeper.landed}")
    keeper.finish()
    table.assert_rows(flink.expected())
