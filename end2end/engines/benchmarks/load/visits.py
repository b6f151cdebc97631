"""Visits a server as its users do, and takes its measure."""

import re
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

import requests

from harness.api import Api


def visit(api: Api, path: str, token: str | None = None) -> float:
    """The seconds that a page took."""
    start = time.monotonic()
    answer = requests.get(api.origin + path, headers={"Authorization": f"Bearer {token or api.token}"})
    assert answer.status_code == 200, f"{path}: {answer.status_code}"
    return time.monotonic() - start


def download(api: Api, path: str, outcomes: Counter[str], least_bytes: int = 1) -> None:
    """Asks again after a 429, as a client should."""
    while True:
        with requests.get(api.origin + path, headers={"Authorization": f"Bearer {api.token}"}, stream=True) as answer:
            size = sum(map(len, answer.iter_content(1 << 20)))
        if answer.status_code != 429:
            assert answer.status_code == 200, f"{path}: {answer.status_code}"
            assert size >= least_bytes, f"{path}: {size} bytes"
            outcomes["done"] += 1
            return
        outcomes["429"] += 1
        time.sleep(int(answer.headers["Retry-After"]))


def spread(seconds: list[float]) -> str:
    cuts = statistics.quantiles(seconds, n=20, method="inclusive")
    return f"{cuts[9] * 1000:.0f} ms at the median, {cuts[18] * 1000:.0f} ms at p95"


def mebibytes(api: Api, figure: str = "VmHWM") -> int:
    """The server's peak, or with VmRSS what it holds now."""
    found = re.search(rf"{figure}:\s*(\d+)", Path(f"/proc/{api.process.pid}/status").read_text())
    assert found
    return int(found[1]) >> 10


@contextmanager
def meanwhile(workers: list[Callable[[Event], None]]) -> Iterator[None]:
    """Each is called again and again, with the event that tells of the block's end."""
    stop = Event()

    def repeat(work: Callable[[Event], None]) -> None:
        while not stop.is_set():
            work(stop)

    with ThreadPoolExecutor(max(1, len(workers))) as pool:
        running = [pool.submit(repeat, work) for work in workers]
        try:
            yield
        finally:
            stop.set()
        for each in running:
            each.result()
