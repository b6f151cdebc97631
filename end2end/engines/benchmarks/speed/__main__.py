"""Builds large tables, and times Lakeward and its peers on them. docs/performance.md gives the method."""

import argparse
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import bucket
from benchmarks.speed.contenders import Contender, delta_rs, lakeward, warm_spark, warm_trino
from benchmarks.speed.lake import TABLES, Lake
from benchmarks.speed.pages import time_pages
from harness.offline import no_cloud
from harness.remote.user import User

METADATA_JOBS = ["partitions", "partitions-again", "expire", "first-expire", "plan"]
JOBS = {name: ["compact"] for name in TABLES} | {
    "million": METADATA_JOBS,
    "small": ["compact", "recode"],
    "wide": ["compact", "recode", "sort"],
    "million10": ["partitions", "partitions-again"],
    "long": METADATA_JOBS,
}
USUAL_TABLES = ["million", "small", "small_spark", "tiny", "deletes", "wide", *bucket.TABLES]
CONTENDERS = ["lakeward", "pages", "delta-rs", "trino", "spark"]


def race(name: str, contender: Contender, lake: Lake, table: str, job: str, runs: int) -> None:
    results = []
    for _ in range(runs):
        lake.put_back(table)
        if not (run := contender(table, job)):
            return
        results.append(run)
    peaks = [run.peak_mb for run in results if run.peak_mb]
    facts = [
        f"{min(results).seconds:.2f} s (of {', '.join(f'{run.seconds:.2f}' for run in results)})",
        *([f"{max(peaks):.0f} MB at the peak"] if peaks else []),
        *([lake.judge_outputs(table)] if job in ("compact", "recode", "sort") else []),
    ]
    print(f"{table} {job}, {name}: {'; '.join(facts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of lakeward")
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, *bucket.TABLES], default=USUAL_TABLES)
    parser.add_argument(
        "--jobs", nargs="+", choices=[*METADATA_JOBS, "recode", "sort", *bucket.JOBS], help="by default, all"
    )
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--runs", type=int, default=2, help="the first warms a peer up, and the fastest counts")
    parser.add_argument("--keep", type=Path, help="a folder in which the tables stay for the next time")
    options = parser.parse_args()

    with no_cloud(), TemporaryDirectory() as temporary:
        scratch, binary = Path(temporary), options.binary.resolve()
        lake = Lake((options.keep or scratch).resolve())
        starts: dict[str, Callable[[], AbstractContextManager[Contender]]] = {
            "lakeward": lambda: lakeward(lake, scratch, binary),
            "delta-rs": lambda: delta_rs(lake),
            "trino": lambda: warm_trino(lake, scratch),
            "spark": lambda: warm_spark(lake),
        }
        local = [table for table in options.tables if table in TABLES]
        for table in local:
            print(f"Preparing {table}", file=sys.stderr)
            lake.put_back(table)
            if "pages" in options.only and JOBS[table] == METADATA_JOBS:
                time_pages(lake, table, scratch / table, binary)
        races = [(table, job) for table in local for job in JOBS[table] if job in (options.jobs or [job])]
        for name in filter(starts.__contains__, options.only if races else []):
            with starts[name]() as contender:
                for table, job in races:
                    race(name, contender, lake, table, job, options.runs)
        if remote := [table for table in options.tables if table in bucket.TABLES]:
            jobs = [job for job in bucket.JOBS if job in (options.jobs or [job])]
            folder, user = lake.originals.parent / "bucket", User(binary, scratch / "state")
            bucket.race(folder, user, remote, jobs, options.only, options.runs)


if __name__ == "__main__":
    main()
