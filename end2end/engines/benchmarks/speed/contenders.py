"""How each contender does each job. A peer is started once, and its start is not timed."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import deltalake

from benchmarks.speed.lake import Lake
from benchmarks.speed.metadata_tables import add_commit
from benchmarks.speed.row_tables import large_spark
from harness.cli import APPLY, Lakeward
from harness.trino import query, trino
from harness.warehouse import CATALOG_NAME

DELTA_RS_CODEC = deltalake.WriterProperties(compression="ZSTD", compression_level=3)
#: A child's peak memory starts from its parent's, so a small process has to be the parent.
MEASURE = """
import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.monotonic() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    peak_mb: float | None = None


#: Takes a table and a job. It returns None for a job that it lacks.
Contender = Callable[[str, str], Run | None]


def timed(work: Callable[[], object]) -> Run:
    start = time.monotonic()
    work()
    return Run(time.monotonic() - start)


def measured(command: list[str]) -> Run:
    printed = subprocess.run([sys.executable, "-c", MEASURE, *command], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    seconds, kibibytes = map(float, printed.stdout.split())
    return Run(seconds, kibibytes * 1024 / 1e6)


@contextmanager
def lakeward(lake: Lake, scratch: Path, binary: Path) -> Iterator[Contender]:
    program = Lakeward(binary, scratch / "state")

    def run(table: str, job: str) -> Run:
        name = [f"db.{table}", "--catalog", lake.warehouse.uri]
        shutil.rmtree(program.state, ignore_errors=True)
        if job == "expire":
            measured(program.command("audit", "sync", *name))
            measured(program.command("show", *name))
        if job == "partitions-again":
            measured(program.command("partitions", *name))
            add_commit(lake.warehouse, table)
        expire = ["expire", "--older-than", "0s", "--retain-last", "1", *APPLY]
        compact = ["compact", *APPLY, *(["--memory", "128MiB"] if table == "wide" else [])]
        commands = {
            "partitions": ["partitions"],
            "partitions-again": ["partitions"],
            "compact": compact,
            "recode": [*compact, "--rewrite-all"],
            "sort": [*compact, "--rewrite-all", "--sort", "c2"],
            "expire": expire,
            "first-expire": expire,
            "plan": ["compact", "--partition", "part=7"],
        }
        return measured(program.command(*commands[job], *name))

    yield run


@contextmanager
def delta_rs(lake: Lake) -> Iterator[Contender]:
    def run(table: str, job: str) -> Run | None:
        folder = lake.folders(table)["delta"]
        if job != "compact" or not folder.exists():
            return None
        return timed(
            lambda: deltalake.DeltaTable(folder).optimize.compact(
                target_size=512 << 20, writer_properties=DELTA_RS_CODEC
            )
        )

    yield run


@contextmanager
def warm_trino(lake: Lake, scratch: Path) -> Iterator[Contender]:
    statements = {
        "partitions": 'SELECT partition, record_count, file_count, total_size FROM lake.db."{}$partitions"',
        "expire": "ALTER TABLE lake.db.{} EXECUTE expire_snapshots(retention_threshold => '0s')",
        "compact": "ALTER TABLE lake.db.{} EXECUTE optimize",
    }
    with trino(scratch / "trino", lake.warehouse, ["-Xmx8g"]) as address:
        yield (
            lambda table, job: (
                timed(lambda: query(address, statements[job].format(table))) if job in statements else None
            )
        )


@contextmanager
def warm_spark(lake: Lake) -> Iterator[Contender]:
    call = f"CALL {CATALOG_NAME}.system"
    statements = {
        "partitions": f"SELECT * FROM {CATALOG_NAME}.db.{{}}.partitions",
        "expire": f"{call}.expire_snapshots(table => 'db.{{}}', older_than => TIMESTAMP '2200-01-01')",
        "compact": f"{call}.rewrite_data_files(table => 'db.{{}}')",
    }
    with large_spark(lake.warehouse) as spark:
        yield lambda table, job: timed(lambda: spark.sql(statements[job].format(table))) if job in statements else None
