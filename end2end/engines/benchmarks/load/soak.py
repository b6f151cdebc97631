"""One server for a long while: 1,000 tables, writers, a policy and users."""

import random
import shutil
import statistics
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError
from pyiceberg.exceptions import CommitFailedException

from benchmarks import fleet
from benchmarks.load.visits import download, meanwhile, mebibytes, spread, visit
from benchmarks.watcher import metric
from harness.api import Api, served
from harness.remote.user import User
from harness.samples import EVENTS, events
from harness.warehouse import Warehouse, append

IDLE_TABLES, BUSY_TABLES = 1000, 10
SECONDS_BETWEEN_CLICKS = 20
REPORT_EVERY_MINUTES = 5
SAMPLES_A_MINUTE = 12
CONFIG = """
[serve]
memory = "{memory}"
[sources.lake]
uri = "lake"
[sources.iceberg]
uri = "{catalog}"
[sources.delta]
uri = "delta"
[policies.upkeep]
enabled = true
tables = ["iceberg.*"]
cron = "*/2 * * * *"
compact = {{ min_files_to_save = 3, min_input_files = 2 }}
expire = {{ older_than = "10m", retain_last = 5 }}
[policies.optimize]
enabled = true
tables = ["delta.*"]
cron = "*/2 * * * *"
compact = {{ min_files_to_save = 3 }}
"""


class Writers:
    """They commit in turn, and remember the ids that each table must have."""

    def __init__(self, folder: Path) -> None:
        self.warehouse, self.delta, self.next_id = Warehouse(folder / "iceberg"), folder / "delta/db", 0
        self.ids: dict[str, set[int]] = {}
        for number in range(BUSY_TABLES):
            self.warehouse.create(EVENTS, name=f"t{number}")
            self.commit(number)

    def commit(self, number: int) -> None:
        self.next_id += 1
        with suppress(CommitFailedException):
            append(self.warehouse.catalog.load_table(f"db.t{number}"), events([self.next_id]))
            self.ids.setdefault(f"iceberg.db.t{number}", set()).add(self.next_id)
        ids = self.ids.setdefault(f"delta.db.t{number}", set())
        with suppress(CommitFailedError):
            rows = pa.table({"id": [self.next_id], "part": [self.next_id % 3]})
            write_deltalake(self.delta / f"t{number}", rows, mode="append", partition_by="part")
            ids.add(self.next_id)

    def work(self, stop: Event) -> None:
        self.commit(self.next_id % BUSY_TABLES)
        stop.wait(2)

    def check(self) -> int:
        for name, ids in self.ids.items():
            source, _, table = name.split(".")
            if source == "iceberg":
                rows = self.warehouse.catalog.load_table(f"db.{table}").scan().to_arrow()
            else:
                rows = DeltaTable(self.delta / table).to_pyarrow_table()
            assert sorted(rows["id"].to_pylist()) == sorted(ids), f"the rows of {name} differ"
        return sum(map(len, self.ids.values()))


def click(api: Api, times: list[float], outcomes: Counter[str], stop: Event) -> None:
    if stop.wait(random.uniform(0, 2 * SECONDS_BETWEEN_CLICKS)):
        return
    number = random.randrange(IDLE_TABLES)
    busy = f"{random.choice(['iceberg', 'delta'])}.db.t{number % BUSY_TABLES}"
    table = random.choice([busy, f"lake.n{number % 100}.t{number}"])
    if random.random() < 0.05:
        download(api, f"/api/v1/tables/{busy}/export?format={random.choice(['csv', 'parquet'])}", outcomes)
        return
    pages = [f"/tables/{table}{tab}" for tab in ("", "/history", "/files", "/audit")]
    times.append(visit(api, random.choice([*pages, f"/tables/{busy}/rows", "/fleet", "/audit", "/incidents", "/jobs"])))


def memory_during(api: Api, minutes: int) -> str:
    """As means, since it varies with the pages and jobs of the moment."""
    held, cached = [], []
    for _ in range(minutes * SAMPLES_A_MINUTE):
        time.sleep(60 / SAMPLES_A_MINUTE)
        held.append(mebibytes(api, "VmRSS"))
        cached.append(metric(api, "cache_bytes") / 2**20)
    return f"{statistics.mean(held):.0f} MiB, of which {statistics.mean(cached):.0f} cached"


def run(binary: Path, folder: Path, users: int, minutes: int, memory: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    fleet.build(folder, IDLE_TABLES)
    user, writers, outcomes = User(binary, folder / "state"), Writers(folder), Counter[str]()
    user.config.write_text(CONFIG.format(memory=memory, catalog=writers.warehouse.uri))
    times: list[float] = []
    with served(user) as api:
        with meanwhile([writers.work, *[partial(click, api, times, outcomes)] * users]):
            for start in range(0, minutes, REPORT_EVERY_MINUTES):
                end = min(start + REPORT_EVERY_MINUTES, minutes)
                held, lag = memory_during(api, end - start), metric(api, "watcher_lag_seconds")
                print(f"to minute {end}: {held}, {len(times)} pages, {spread(times)}, lag {lag:.0f} s", flush=True)
                times.clear()
        jobs = {state: metric(api, f'jobs{{state="{state}"}}') for state in ("done", "refused", "failed", "unknown")}
        print(f"a peak of {mebibytes(api)} MiB; exports {dict(outcomes)}; jobs {jobs}")
    chain = user.json("audit", "verify")
    print(f"all {writers.check():,} committed rows are there once, and {chain['entries']:,} entries verify")
