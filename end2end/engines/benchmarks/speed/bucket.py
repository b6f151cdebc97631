"""Tables of small files in MinIO, as Iceberg and as Delta, and the jobs that are timed on them behind a slow link."""

import io
import json
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import uuid4

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake.transaction import AddAction
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import parquet_file_to_data_file
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.transforms import IdentityTransform

from benchmarks.speed.contenders import DELTA_RS_CODEC, Run, measured, timed
from benchmarks.speed.row_tables import SCHEMA, generate, with_short_strings
from benchmarks.speed.slow_link import SlowLink, slow_link
from harness.cli import APPLY
from harness.remote.servers import minio
from harness.remote.stores import aws_properties, deltalake_options, s3_store
from harness.remote.user import User

#: With their partitions.
TABLES = {"bucket1": 1, "bucket20": 20}
JOBS = ["compact", "export", "count", "check", "diff", "revert", "revert-rows", "find", "sync", "first-look"]
COMMITS, FILES_PER_COMMIT, ROWS = 200, 5, 100
LATENCY_SECONDS = 0.05
#: Bounds rule out no file.
WANTED = "quantity = 7"


class Bucket:
    def __init__(self, folder: Path, port: int) -> None:
        self.folder, self.database = folder, folder / "catalog.db"
        with s3_store(port) as store:
            self.store = store
        self.root = f"{store.root.rpartition('/')[0]}/bench"
        self.catalog = SqlCatalog("shared", uri=f"sqlite:///{self.database}", warehouse=self.root, **store.direct)
        self.catalog.create_namespace_if_not_exists("db")

    def put_back(self, name: str) -> None:
        original, folder = self.folder / f"{name}.json", f"{self.root}/{name}"
        if not original.exists():
            self.build(name)
            pointer = self.catalog.load_table(f"db.{name}").metadata_location
            original.write_text(json.dumps([pointer, list(self.store.files(folder))]))
        pointer, files = json.loads(original.read_text())
        for file in self.store.files(folder).difference(files):
            self.store.io.delete(file)
        with closing(sqlite3.connect(self.database)) as catalog, catalog:
            catalog.execute("UPDATE iceberg_tables SET metadata_location = ? WHERE table_name = ?", (pointer, name))

    def build(self, name: str) -> None:
        """Without a checkpoint, which a later one would leave `_last_checkpoint` pointing past."""
        spec = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "part"))
        iceberg = self.catalog.create_table(f"db.{name}", SCHEMA, f"{self.root}/{name}/iceberg", spec)
        schema, folder = with_short_strings(SCHEMA), f"{self.root}/{name}/delta"
        delta = deltalake.DeltaTable.create(
            folder,
            schema,
            partition_by="part",
            configuration={"delta.checkpointInterval": str(10 * COMMITS)},
            storage_options=deltalake_options(self.store),
        )
        rows = generate(0, COMMITS * FILES_PER_COMMIT * ROWS, ROWS, TABLES[name]).drop_columns("lot").cast(schema)
        for commit in range(COMMITS):
            adds = []
            with iceberg.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
                for number in range(commit * FILES_PER_COMMIT, (commit + 1) * FILES_PER_COMMIT):
                    own, encoded = rows.slice(number * ROWS, ROWS), io.BytesIO()
                    pq.write_table(own, encoded, compression="zstd", store_schema=False)
                    part, content = str(own["part"][0]), encoded.getvalue()
                    path = f"part={part}/{uuid4()}.parquet"
                    stored = self.store.put(f"{iceberg.location()}/data/{path}", content)
                    append.append_data_file(parquet_file_to_data_file(iceberg.io, iceberg.metadata, stored))
                    self.store.put(f"{folder}/{path}", content)
                    adds.append(AddAction(path, len(content), {"part": part}, 0, True, f'{{"numRecords":{ROWS}}}'))
            delta.create_write_transaction([*adds], "append", schema, "part")
            delta.update_incremental()

    def commits(self, name: str, kind: str) -> list[int]:
        if kind == "delta":
            return list(range(1, COMMITS + 1))
        return [snapshot.snapshot_id for snapshot in self.catalog.load_table(f"db.{name}").snapshots()]

    def rows(self, name: str, kind: str) -> pa.Table:
        if kind == "delta":
            return self.delta(name, self.store.direct["s3.endpoint"]).to_pyarrow_table()
        return self.catalog.load_table(f"db.{name}").scan().to_arrow()

    def delta(self, name: str, endpoint: str) -> deltalake.DeltaTable:
        options = deltalake_options(self.store) | {"AWS_ENDPOINT_URL": endpoint}
        return deltalake.DeltaTable(f"{self.root}/{name}/delta", storage_options=options)


def lakeward(bucket: Bucket, link: SlowLink, user: User, name: str, kind: str, job: str) -> Run:
    storage = aws_properties("s3", link.url) | {"s3.path-style-access": "true"}
    user.configure(
        storage | {"lakeward.unsafe-folder-commits": "true"}, prod={"uri": f"sqlite:///{bucket.database}", **storage}
    )
    shutil.rmtree(user.state, ignore_errors=True)
    table = f"prod.db.{name}" if kind == "iceberg" else f"{bucket.root}/{name}/delta"
    commits, export = bucket.commits(name, kind), user.state.parent / "rows.parquet"
    export.unlink(missing_ok=True)
    commands: dict[str, list[object]] = {
        "compact": ["compact", table, *APPLY],
        "export": ["scan", table, "--output", export],
        "count": ["scan", table, "--count", "--where", WANTED],
        "check": ["check", table, "--deep"],
        "diff": ["diff", table, commits[0], commits[-1]],
        "revert": ["revert", table, commits[COMMITS // 2], *APPLY],
        "revert-rows": ["revert", table, commits[COMMITS // 2], "--where", WANTED, *APPLY],
        "find": ["find", table, "--where", "token = '8'"],
        "sync": ["audit", "sync", table],
        "first-look": ["show", table],
    }
    # These show commits with their flags, which the first look at a table finds.
    if job in ("diff", "revert", "revert-rows", "find"):
        measured(user.command(*commands["first-look"]))
        link.exchanges.clear()
    return measured(user.command(*commands[job]))


def delta_rs(bucket: Bucket, link: SlowLink, name: str, job: str) -> Run:
    jobs: dict[str, Callable[[Any], object]] = {
        "compact": lambda table: table.optimize.compact(writer_properties=DELTA_RS_CODEC),
        "export": lambda table: table.to_pyarrow_table(),
        "count": lambda table: table.to_pyarrow_dataset().count_rows(pc.field("quantity") == 7),
    }
    return timed(lambda: jobs[job](bucket.delta(name, link.url)))


def race(folder: Path, user: User, tables: list[str], jobs: list[str], only: list[str], runs: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    entries = [("lakeward", kind, job) for job in jobs for kind in ("iceberg", "delta")]
    entries += [("delta-rs", "delta", job) for job in jobs if job in JOBS[:3]]
    with minio(folder) as port, slow_link(port, LATENCY_SECONDS) as link:
        bucket = Bucket(folder, port)
        for name in tables:
            for contender, kind, job in (entry for entry in entries if entry[0] in only):
                results = []
                for _ in range(runs):
                    bucket.put_back(name)
                    link.exchanges.clear()
                    is_ours = contender == "lakeward"
                    run = (
                        lakeward(bucket, link, user, name, kind, job) if is_ours else delta_rs(bucket, link, name, job)
                    )
                    results.append((run.seconds, link.describe(run.seconds)))
                if job == "compact":
                    ids = sorted(bucket.rows(name, kind)["id"].to_pylist())
                    assert ids == list(range(COMMITS * FILES_PER_COMMIT * ROWS)), "the rows differ"
                seconds, requests = min(results)
                print(f"{name} {job}, {contender} on {kind}: {seconds:.2f} s; {requests}", flush=True)
