"""Follows a server's watcher while every table of a SQL catalog commits once a minute, on slow object storage."""

import argparse
import asyncio
import re
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qs, urlsplit

import requests

from harness.api import Api, served
from harness.cli import Lakeward
from harness.offline import no_cloud
from harness.processes import HOST, free_port, url
from harness.samples import EVENTS, events
from harness.warehouse import CATALOG_NAME, Warehouse, append

FIRST_COMMITS = 5
BUCKET = "s3://lake/"


class Storage:
    """S3's GET, HEAD and listing. Each table is one that PyIceberg wrote, under a name of the same length."""

    def __init__(self, warehouse: Warehouse, commits: int, delay: float) -> None:
        writer = warehouse.create(EVENTS, properties={"write.avro.compression-codec": "null"})
        self.versions = []
        for commit in range(commits):
            append(writer, events([commit]))
            self.versions.append(writer.metadata_location.rpartition("/")[2])
        self.location, self.delay, self.requests = writer.location(), delay, 0
        folder = Path(self.location.removeprefix("file://"), "metadata")
        self.files = {file.name: file.read_bytes() for file in sorted(folder.iterdir())}

    def table(self, number: int) -> str:
        return BUCKET + str(number).zfill(len(self.location) - len(BUCKET))

    def content(self, target: str) -> bytes:
        address = urlsplit(target)
        if prefix := parse_qs(address.query).get("prefix"):
            item = (
                "<Contents><Key>{}{}</Key><Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            )
            items = "".join(item.format(prefix[0], name, len(content)) for name, content in self.files.items())
            return f"<ListBucketResult>{items}</ListBucketResult>".encode()
        _, _, table, _, name = address.path.split("/")
        return self.files[name].replace(self.location.encode(), (BUCKET + table).encode())

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while line := await reader.readline():
            method, target, _ = line.decode().split()
            assert b"\r\nrange:" not in (await reader.readuntil(b"\r\n\r\n")).lower()
            self.requests += 1
            await asyncio.sleep(self.delay)
            body = self.content(target)
            modified = "last-modified: Thu, 01 Jan 2026 00:00:00 GMT"
            head = f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n{modified}\r\n\r\n"
            writer.write(head.encode() + (body if method == "GET" else b""))

    async def serve(self, port: int) -> None:
        await (await asyncio.start_server(self.answer, HOST, port, backlog=1024)).serve_forever()


def metric(api: Api, name: str) -> float:
    text = requests.get(f"{api.origin}/metrics", headers={"Authorization": f"Bearer {api.token}"}).text
    found = re.search(rf"^lakeward_{name} (\S+)", text, re.MULTILINE)
    return float(found[1]) if found else 0.0


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-watcher", description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of lakeward")
    parser.add_argument("--tables", type=int, default=3000)
    parser.add_argument("--minutes", type=int, default=4)
    parser.add_argument("--delay-ms", type=int, default=50)
    options = parser.parse_args()

    with no_cloud(), TemporaryDirectory() as scratch:
        storage = Storage(
            Warehouse(Path(scratch, "original")), FIRST_COMMITS + options.minutes, options.delay_ms / 1000
        )
        port, fleet = free_port(), Warehouse(Path(scratch, "fleet"))
        threading.Thread(target=lambda: asyncio.run(storage.serve(port)), daemon=True).start()

        def commit(numbers: range, version: int) -> None:
            rows = [
                (CATALOG_NAME, f"t{each}", f"{storage.table(each)}/metadata/{storage.versions[version]}")
                for each in numbers
            ]
            columns = "catalog_name, table_namespace, table_name, metadata_location"
            with closing(sqlite3.connect(fleet.database, timeout=60)) as catalog, catalog:
                catalog.executemany(f"INSERT OR REPLACE INTO iceberg_tables ({columns}) VALUES (?, 'db', ?, ?)", rows)

        commit(range(options.tables), FIRST_COMMITS - 1)
        lakeward, start = Lakeward(options.binary.resolve(), Path(scratch, "state")), time.monotonic()
        with served(lakeward, fleet.uri, "--set", f"s3.endpoint={url(port)}") as api:

            def wait_for(commits: int) -> None:
                while api.get("/ledger", operation="append", size=1)["entries"]["total"] < commits * options.tables:
                    assert not metric(api, "watcher_problems")
                    time.sleep(3)

            wait_for(FIRST_COMMITS)
            print(f"first look: {time.monotonic() - start:.0f} s", flush=True)
            start, asked = time.monotonic(), storage.requests
            for minute in range(options.minutes):
                lags = []
                for second in range(60):
                    commit(range(second, options.tables, 60), FIRST_COMMITS + minute)
                    lags.append(metric(api, "watcher_lag_seconds"))
                    time.sleep(max(0.0, start + minute * 60 + second + 1 - time.monotonic()))
                print(f"minute {minute + 1}: lag {min(lags):.0f} to {max(lags):.0f} s", flush=True)
            start = time.monotonic()
            wait_for(FIRST_COMMITS + options.minutes)
            print(f"every commit was in the ledger {time.monotonic() - start:.0f} s after the last")
            print(f"requests: {(storage.requests - asked) / options.tables / options.minutes:.1f} for each commit")
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{api.process.pid}/status").read_text())
            assert peak
            print(f"memory: {int(peak[1]) / 1024:.0f} MiB at the peak")


if __name__ == "__main__":
    main()
