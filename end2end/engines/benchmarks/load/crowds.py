"""Many people who read rows at once, and what that does to the pages of other tables."""

import shutil
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from urllib.parse import quote

import requests
from pyiceberg.catalog.sql import SqlCatalog

from benchmarks.load.visits import download, meanwhile, mebibytes, spread, visit
from benchmarks.speed import row_tables
from benchmarks.speed.bucket import LATENCY_SECONDS, WANTED, Bucket
from benchmarks.speed.slow_link import slow_link
from harness.api import Api, served
from harness.remote.servers import minio
from harness.remote.stores import aws_properties
from harness.remote.user import User
from harness.samples import EVENTS, events
from harness.warehouse import Warehouse, append

SCANNERS = 20
ROUNDS = 40
#: About 33 MB in Parquet.
EXPORTED_ROWS = 920_000


def add_neighbour(catalog: SqlCatalog) -> None:
    if not catalog.table_exists("db.neighbour"):
        writer = catalog.create_table("db.neighbour", EVENTS)
        for commit in range(6):
            append(writer, events([commit]))


def time_neighbour(api: Api, is_over: Callable[[int], bool]) -> str:
    """Each page's times, visited in turn until so many rounds are enough."""
    times: dict[str, list[float]] = {page: [] for page in ("history", "files", "compact")}
    while len(times["files"]) < 2 or not is_over(len(times["files"])):
        for page, seconds in times.items():
            seconds.append(visit(api, f"/tables/prod.db.neighbour/{page}"))
        time.sleep(0.2)
    return "".join(f"\n  {page}: {spread(seconds)}" for page, seconds in times.items())


def scans_beside_pages(binary: Path, folder: Path) -> None:
    """Both tables lie in one bucket, and so share its limit on requests."""
    folder.mkdir(parents=True, exist_ok=True)
    user, outcomes = User(binary, folder / "state"), Counter[str]()
    shutil.rmtree(user.state, ignore_errors=True)
    with minio(folder) as port, slow_link(port, LATENCY_SECONDS) as link:
        bucket = Bucket(folder, port)
        bucket.put_back("bucket20")
        add_neighbour(bucket.catalog)
        storage = aws_properties("s3", link.url) | {"s3.path-style-access": "true"}
        user.configure(prod={"uri": f"sqlite:///{bucket.database}", **storage})
        with served(user, "--watch-every", "0s") as api:
            count = f"/api/v1/tables/prod.db.bucket20/count?filter={quote(WANTED)}"
            download(api, count, outcomes)
            time_neighbour(api, lambda rounds: True)

            def scan(_: Event) -> None:
                download(api, count, outcomes)

            for scanners in (0, 1, SCANNERS):
                with meanwhile([scan] * scanners):
                    pages = time_neighbour(api, lambda rounds: rounds >= ROUNDS)
                    readiness = requests.get(f"{api.origin}/readyz").text.strip()
                print(f"beside {scanners} filtered counts, /readyz says {readiness!r}:{pages}", flush=True)
            job = api.start("prod.db.bucket20", "compact")
            pages = time_neighbour(api, lambda _: api.get("/jobs/{job}", job=job)["finished_ms"] is not None)
            print(f"beside a compaction, which is {api.ended(job)['state']}:{pages}", flush=True)


def exports(binary: Path, folder: Path, users: int, memory: str) -> None:
    warehouse, user = Warehouse(folder / "lake"), User(binary, folder / "state")
    if not warehouse.catalog.table_exists("db.rows"):
        row_tables.build(warehouse, "rows", files=20, rows=EXPORTED_ROWS // 20)
    add_neighbour(warehouse.catalog)
    size = sum(file.stat().st_size for file in (warehouse.folder / "db/rows").rglob("*.parquet"))
    user.config.write_text(f'[serve]\nmemory = "{memory}"\n[sources.prod]\nuri = "{warehouse.uri}"\n')
    for kind, crowd in [("csv", min(users, 40)), ("parquet", min(users, 40)), ("parquet", users)]:
        with served(user, "--watch-every", "0s") as api, ThreadPoolExecutor(crowd) as pool:
            path, outcomes, start = (
                f"/api/v1/tables/prod.db.rows/export?format={kind}",
                Counter[str](),
                time.monotonic(),
            )
            running = [pool.submit(download, api, path, outcomes, size // 2) for _ in range(crowd)]
            pages = time_neighbour(api, lambda _: all(each.done() for each in running))  # noqa: B023
            for each in running:
                each.result()
            print(
                f"{crowd} export {size / 1e6:.0f} MB as {kind}: {time.monotonic() - start:.0f} s, {dict(outcomes)}, "
                f"a peak of {mebibytes(api)} MiB{pages}",
                flush=True,
            )
