"""A year of nightly upkeep on 1,000 tables, and the pages and commands that read its jobs."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from benchmarks import fleet
from benchmarks.load.visits import mebibytes, spread, visit
from benchmarks.speed.contenders import measured
from harness.api import served
from harness.cli import APPLY
from harness.remote.user import User
from harness.samples import EVENTS, events
from harness.warehouse import Warehouse, append

TABLES = 1000
JOBS = 2 * 365 * TABLES
VISITS = 20
COPY_JOBS = """
WITH RECURSIVE copies (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < :jobs)
INSERT INTO jobs (id, running, address, mark, progress, job)
SELECT printf('%012x', n), 0, address, mark, progress, json_set(
    job, '$.id', printf('%012x', n), '$.table.source', 'lake',
    '$.table.name', printf('n%d.t%d', n / 2 % 100, n / 2 % :tables),
    '$.table.location', printf('%s/n%d/t%d', :lake, n / 2 % 100, n / 2 % :tables)
) FROM copies CROSS JOIN jobs ON number = 1 + n % 2
"""


def store_jobs(user: User, folder: Path) -> None:
    """Copies of one real compaction and one real expiry, without their ledger entries."""
    warehouse = Warehouse(folder / "busy")
    writer = warehouse.create(EVENTS)
    for commit in range(20):
        append(writer, events([commit]))
    address = warehouse.table(user).address
    user.json("compact", *address, *APPLY)
    user.json("expire", *address, "--older-than", "0s", *APPLY)
    with closing(sqlite3.connect(user.state / "state.db")) as db, db:
        db.execute(COPY_JOBS, {"jobs": JOBS, "tables": TABLES, "lake": str(folder / "lake")})


def measure(binary: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    fleet.build(folder, TABLES)
    user = User(binary, folder / "state")
    user.configure(lake={"uri": "lake"})
    store_jobs(user, folder)
    print(f"{JOBS:,} jobs: {(user.state / 'state.db').stat().st_size / JOBS:,.0f} bytes each", flush=True)
    for command in ("fleet",), ("jobs", "list"):
        run = measured(user.command(*command))
        print(f"{' '.join(command)}: {run.seconds:.2f} s, {run.peak_mb:.0f} MB", flush=True)
    with served(user) as api:
        for path, grant in [
            ("/jobs", "auditor"),
            (f"/jobs?page={JOBS}", "auditor"),
            ("/jobs", "auditor@lake"),
            ("/jobs", "auditor@lake.n7"),
            ("/metrics", "auditor"),
        ]:
            token = user.json("token", "issue", f"reader-{time.time_ns()}", "--grant", grant)["secret"]
            times = [visit(api, path, token) for _ in range(VISITS + 1)][1:]
            print(f"{path} for {grant}: {spread(times)}", flush=True)
        print(f"the server's peak: {mebibytes(api)} MiB")
