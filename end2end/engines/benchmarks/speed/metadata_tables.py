"""Tables with very much metadata. Their data files are empty, or absent."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyiceberg.types import IntegerType, LongType, NestedField

from benchmarks.speed.iceberg import File, History, Manifest
from harness.warehouse import Warehouse

COLUMNS, PARTITIONS, ROWS = 20, 1000, 10_000
#: Deflate looks back over some fifty entries, so to it these never repeat.
DISTINCT_METRICS = 4999
SCHEMA = Schema(
    NestedField(1, "part", IntegerType()), *(NestedField(id_, f"c{id_}", LongType()) for id_ in range(2, COLUMNS + 1))
)


def build(
    warehouse: Warehouse, name: str, commits: int, entries: int, live_commits: int, *, has_files: bool = True
) -> None:
    """Each commit adds `entries` files, spread over the partitions, and only the last `live_commits` stay live."""
    history, chance, ids = History(warehouse, name, SCHEMA), random.Random(1), range(1, COLUMNS + 1)

    def bounds(least: int) -> dict[int, bytes]:
        return {id_: (least + chance.getrandbits(24)).to_bytes(4 if id_ == 1 else 8, "little") for id_ in ids}

    metrics = [
        history.metrics(
            column_sizes={id_: chance.randrange(20_000, 80_000) for id_ in ids},
            value_counts=dict.fromkeys(ids, ROWS),
            null_value_counts={id_: chance.randrange(4) for id_ in ids},
            lower_bounds=bounds(0),
            upper_bounds=bounds(1 << 24),
            split_offsets=[4],
        )
        for _ in range(DISTINCT_METRICS)
    ]

    for part in range(PARTITIONS):
        (history.folder / f"data/part={part}").mkdir(parents=True)

    def write(commit: int) -> Manifest:
        task, files = uuid4(), []
        for serial in range((commit - 1) * entries, commit * entries):
            part, size = serial % PARTITIONS, 500_000 + serial * 7919 % 1_000_003
            path = f"file://{history.folder}/data/part={part}/00000-{commit}-{task}-0-{serial % entries:05}.parquet"
            files.append(File(path, part, ROWS, size, metrics[serial % DISTINCT_METRICS]))
            if has_files:
                os.mknod(path.removeprefix("file://"))
        return history.manifest(commit, files)

    with ThreadPoolExecutor(4) as threads:
        manifests = list(threads.map(write, range(1, commits + 1)))
    for commit in range(1, commits + 1):
        history.commit(
            manifests[max(0, commit - live_commits) : commit], "append" if commit <= live_commits else "overwrite"
        )
    history.publish()


def add_commit(warehouse: Warehouse, name: str) -> None:
    """Of one file, which is not written."""
    table = warehouse.catalog.load_table(f"db.{name}")
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"{table.location()}/data/part=0/{uuid4()}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(0),
        record_count=ROWS,
        file_size_in_bytes=500_000,
    )
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)
