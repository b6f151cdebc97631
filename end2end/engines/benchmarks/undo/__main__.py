"""Times the revert of a MERGE that nulled a column in every 20th row, after more commits and a compaction."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.contenders import Run, measured, timed
from benchmarks.undo.files import LOAD, LOADS_PER_PARTITION, MISTAKE, PARTITIONS
from benchmarks.undo.tables import LAYOUTS, Table
from harness.cli import APPLY, Lakeward
from harness.offline import no_cloud
from harness.spark import Spark

BY_HAND = f"""
    MERGE INTO {{t}} AS now USING (
        SELECT old.id, old.email
        FROM {{t}} VERSION AS OF {LOAD} AS old JOIN {{t}} VERSION AS OF {MISTAKE} AS bad ON old.id = bad.id
        WHERE bad.email IS NULL AND old.email IS NOT NULL
    ) AS lost ON now.id = lost.id
    WHEN MATCHED AND now.email IS NULL THEN UPDATE SET email = lost.email
"""
WARM_UP_ROWS = 200_000


def revert(binary: Path, table: Table, memory: str) -> Run:
    with TemporaryDirectory() as state:
        arguments = ["revert", *table.address, MISTAKE, "--key", "id", "--memory", memory, *APPLY]
        return measured(Lakeward(binary, Path(state)).command(*arguments))


@contextmanager
def warm_spark(folder: Path) -> Iterator[Callable[[Table], Run]]:
    """Its peak is that of its JVM since the start."""
    tuning = {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": 8}
    spark = Spark(folder, os.environ["LAKEWARD_SPARK_JARS"], tuning)
    jvm = spark.session._jvm

    def merge(table: Table) -> Run:
        table.put_back()
        jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        return timed(lambda: spark.session.sql(BY_HAND.format(t=table.in_spark)).collect())

    def run(table: Table) -> Run:
        merge(Table(folder, table.layout, WARM_UP_ROWS))
        seconds, status = merge(table).seconds, Path(f"/proc/{spark.session.sparkContext._gateway.proc.pid}/status")
        peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
        return Run(seconds, int(peak[1]) * 1024 / 1e6 if peak else None)

    try:
        yield run
    finally:
        spark.session.stop()


def report(name: str, table: Table, run: Run, expected: object) -> None:
    if table.digest() != expected:
        sys.exit(f"{table.layout}, {name}: the rows are not the expected ones. The table stays in {table.folder}.")
    table.put_back()
    peak = f", {run.peak_mb:.0f} MB at the peak" if run.peak_mb else ""
    print(f"{table.layout}, {table.files.rows} rows, {name}: {run.seconds:.2f} s{peak}, the expected rows", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-undo", description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of lakeward")
    parser.add_argument("folder", type=Path, help="where the tables are built, and stay for the next time")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--memory", default="1GiB", help="Lakeward's --memory")
    parser.add_argument("--tables", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--without-spark", action="store_true")
    options = parser.parse_args()
    step = 100 * PARTITIONS * LOADS_PER_PARTITION
    if options.rows <= 0 or options.rows % step:
        parser.error(f"--rows must be a positive multiple of {step}")

    with no_cloud():
        folder = options.folder.resolve()
        tables = [Table(folder, layout, options.rows) for layout in options.tables]
        for table in tables:
            print(f"Prepared {table.name} in {timed(table.put_back).seconds:.0f} s", file=sys.stderr)
        expected = tables[0].expected_digest()
        for table in tables:
            report("lakeward", table, revert(options.binary.resolve(), table, options.memory), expected)
        if not options.without_spark:
            with warm_spark(folder) as spark:
                for table in tables:
                    report("spark", table, spark(table), expected)


if __name__ == "__main__":
    main()
