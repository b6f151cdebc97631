"""Times a table's pages once they are warm."""

import statistics
import time
from pathlib import Path

import requests

from benchmarks.speed.lake import Lake
from harness.api import served
from harness.cli import Lakeward

LOADS = 40
PAGES = [
    "",
    "/history",
    "/schema",
    "/partitioning",
    "/files",
    "/files?sort=path&page=20",
    "/files?search=part%3D77%2F",
    "/manifests",
    "/snapshots/500",
    "/compare?from=999&to=1000",
    "/properties",
    "/refs",
    "/metadata",
]


def time_pages(lake: Lake, name: str, scratch: Path, binary: Path) -> None:
    with served(Lakeward(binary, scratch / "pages"), lake.folder(name), "--watch-every", "0s") as api:
        [table] = api.get("/tables")["tables"]["items"]
        for page in PAGES:
            address, times = f"{api.origin}/tables/{table['table']['id']}{page}", []
            for _ in range(LOADS + 1):
                start = time.monotonic()
                requests.get(address, headers={"Authorization": f"Bearer {api.token}"}).raise_for_status()
                times.append((time.monotonic() - start) * 1000)
                if sum(times) > 10_000 and len(times) > 2:
                    break
            print(
                f"{name} {page or '/'}: {statistics.quantiles(times[1:], n=20, method='inclusive')[18]:.0f} ms at p95",
                flush=True,
            )
