"""Times the Files page of a table with many manifests, on an object store that answers slowly."""

import argparse
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.typedef import Record

from harness.offline import no_cloud
from harness.remote.catalogs import sqlite_source
from harness.remote.http_proxy import ALWAYS, delay
from harness.remote.servers import minio
from harness.remote.stores import s3_store
from harness.remote.table import RemoteTable
from harness.remote.user import User

FILES_PER_MANIFEST = 10


def manifest(table: Table, snapshot: int, number: int) -> ManifestFile:
    """The page reads no data files, so none is written."""
    file = table.io.new_output(f"{table.location()}/metadata/{number}-m0.avro")
    with write_manifest(2, table.spec(), table.schema(), file, snapshot, "deflate") as writer:
        for each in range(FILES_PER_MANIFEST):
            data = DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=f"{table.location()}/data/{number}-{each}.parquet",
                file_format=FileFormat.PARQUET,
                partition=Record(f"region {number % 100}"),
                record_count=1000,
                file_size_in_bytes=100_000,
            )
            writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot, data_file=data))
    return writer.to_manifest_file()


def replace_manifests(table: Table, count: int) -> None:
    """Far quicker than a commit for each."""
    [head] = table.snapshots()
    file = table.io.new_output(head.manifest_list)
    with write_manifest_list(2, file, head.snapshot_id, None, head.sequence_number, "deflate") as writer:
        writer.add_manifests([manifest(table, head.snapshot_id, number) for number in range(count)])


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench-latency", description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of lakeward")
    parser.add_argument("--manifests", type=int, default=1000)
    parser.add_argument("--latency-ms", type=int, default=50, help="added to each storage request")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    with (
        no_cloud(),
        TemporaryDirectory() as scratch,
        minio(Path(scratch)) as port,
        s3_store(port) as store,
        sqlite_source(Path(scratch), store) as source,
    ):
        users = [User(options.binary.resolve(), Path(scratch, f"state-{run}")) for run in range(options.runs)]
        users[0].configure(prod=source.settings)
        table = RemoteTable(users[0], source)
        table.append()
        replace_manifests(table.load(), options.manifests)
        store.proxy.on("", delay(options.latency_ms / 1000), ALWAYS)

        files = options.manifests * FILES_PER_MANIFEST
        for user in users:
            with user.dashboard() as dashboard:
                for cache in ("cold", "warm", "after a commit"):
                    if cache == "after a commit":
                        table.append()
                        files += 1
                    store.proxy.requests.clear()
                    store.proxy.peak, start = 0, time.monotonic()
                    page = dashboard.page(f"/tables/{table.id}/files")
                    seconds = time.monotonic() - start
                    assert f"{files:,}" in page, "the page lacks the count of files"
                    kinds = Counter(
                        f"{each.method} {Path(each.path).suffix or 'list'}" for each in store.proxy.requests
                    )
                    print(f"{cache}: {seconds:.2f} s, requests {dict(kinds)}, {store.proxy.peak} at once")


if __name__ == "__main__":
    main()
