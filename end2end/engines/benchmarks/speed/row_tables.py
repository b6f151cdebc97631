"""Tables of small Parquet files, each as an Iceberg table and as a Delta table over the same files."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import deltalake
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.conversions import to_bytes
from pyiceberg.schema import Schema
from pyiceberg.types import BooleanType, DoubleType, IntegerType, LongType, NestedField, StringType, TimestamptzType

from benchmarks.speed.iceberg import DATA, KEYS, POSITIONS, File, History
from harness.metadata import local_path
from harness.readers import duckdb_connection
from harness.spark import Spark
from harness.warehouse import CATALOG_NAME, Warehouse

PARTITIONS = 20
#: The type of each column, and its value in the row numbered `id`.
COLUMNS = {
    "id": (LongType(), "id"),
    "part": (IntegerType(), "(id // $rows % $partitions)::INT"),
    "seen": (TimestamptzType(), "make_timestamp(1790000000000000 + id * 20000 + (hash(id, 1) % 20000)::BIGINT)"),
    "customer": (LongType(), "(hash(id) % 5000000)::BIGINT"),
    "amount": (DoubleType(), "(hash(hash(id)) % 100000) / 100"),
    "quantity": (IntegerType(), "nullif(hash(id + 1) % 20, 0)::INT"),
    "country": (StringType(), "'country-' || hash(id + 2) % 60"),
    "page": (StringType(), "'https://example.com/items/' || hash(id + 3) % 2000"),
    "token": (StringType(), "left(md5(id::VARCHAR), 24)"),
    "paid": (BooleanType(), "hash(id + 4) % 4 > 0"),
}
SCHEMA = Schema(*(NestedField(id_, name, kind) for id_, (name, (kind, _)) in enumerate(COLUMNS.items(), 1)))
#: Rows in lot 0 are deleted by position, and those in lot 1 by equality.
LOT = "hash(id + 5) % 40"
POSITION_SCHEMA = Schema(
    NestedField(2147483546, "file_path", StringType(), True), NestedField(2147483545, "pos", LongType(), True)
)


def generate(first: int, count: int, rows_per_file: int, partitions: int = PARTITIONS) -> pa.Table:
    """The files go round the partitions. Each row has its lot too."""
    values = ", ".join(f"{value} AS {column}" for column, (_, value) in COLUMNS.items())
    query = f"SELECT {values}, {LOT} AS lot FROM range($first, $first + $count) AS numbers(id)"
    parameters = {"first": first, "count": count, "rows": rows_per_file, "partitions": partitions}
    return duckdb_connection().execute(query, parameters).to_arrow_table()


def with_short_strings(schema: Schema) -> pa.Schema:
    fields = schema.as_arrow()
    return pa.schema(field.with_type(pa.string()) if field.type == pa.large_string() else field for field in fields)


def build(warehouse: Warehouse, name: str, files: int, rows: int, *, deletes: bool = False) -> None:
    """Each commit adds a file to each partition."""
    history = History(warehouse, name, SCHEMA)
    manifests, data, positions = [], [], []
    keys: list[list[pa.Table]] = [[] for _ in range(PARTITIONS)]
    for commit in range(files // PARTITIONS):
        added = generate(commit * rows * PARTITIONS, rows * PARTITIONS, rows)
        for part in range(PARTITIONS):
            content = added.slice(part * rows, rows)
            data.append(_write(history, part, SCHEMA, content.drop_columns("lot"), DATA))
            if deletes:
                places = pc.indices_nonzero(pc.equal(content["lot"], 0))
                deleted = pa.table({"file_path": [data[-1].path] * len(places), "pos": places})
                positions.append(_write(history, part, POSITION_SCHEMA, deleted, POSITIONS))
                keys[part].append(content.filter(pc.equal(content["lot"], 1)).select(["id"]))
        manifests.append(history.manifest(commit + 1, data[-PARTITIONS:]))
        history.commit(manifests)
    if deletes:
        by_key = [
            _write(history, part, SCHEMA.select("id"), pa.concat_tables(ids), KEYS) for part, ids in enumerate(keys)
        ]
        manifests.append(history.manifest(len(manifests) + 1, positions + by_key))
        history.commit(manifests, "delete")
    else:
        _write_delta_log(warehouse.folder / "delta" / name, data)
    history.publish()


def build_with_spark(warehouse: Warehouse, name: str, files: int, rows: int) -> None:
    """The same files, as Spark encodes them."""
    properties = {"write.parquet.compression-codec": "zstd", "write.distribution-mode": "none"}
    table = warehouse.create(SCHEMA, [("identity", "part", "part")], properties, name=name)
    with TemporaryDirectory() as scratch, large_spark(warehouse) as spark:
        for commit in range(files // PARTITIONS):
            added = generate(commit * rows * PARTITIONS, rows * PARTITIONS, rows).drop_columns("lot")
            pq.write_table(added.cast(with_short_strings(SCHEMA)), source := f"{scratch}/{commit}.parquet")
            spark.sql(f"INSERT INTO {CATALOG_NAME}.db.{name} SELECT /*+ COALESCE(1) */ * FROM parquet.`{source}`")
    written = [task.file for task in table.refresh().scan().plan_files()]
    assert len(written) == files
    data = [File(file.file_path, file.partition[0], rows, file.file_size_in_bytes, b"") for file in written]
    _write_delta_log(warehouse.folder / "delta" / name, data[::-1])


@contextmanager
def large_spark(warehouse: Warehouse) -> Iterator[Spark]:
    tuning = {"spark.driver.memory": "8g", "spark.sql.shuffle.partitions": 2}
    spark = Spark(warehouse.folder.parent, os.environ["LAKEWARD_SPARK_JARS"], tuning)
    try:
        yield spark
    finally:
        spark.session.stop()


def build_wide(warehouse: Warehouse, name: str, files: int, rows: int, columns: int) -> None:
    """Of random doubles, in one partition."""
    numbers = [NestedField(id_, f"c{id_}", DoubleType()) for id_ in range(2, columns + 2)]
    schema = Schema(NestedField(1, "part", IntegerType()), *numbers)
    history, manifests = History(warehouse, name, schema), []
    for commit in range(files):
        values = {field.name: pc.random(rows, initializer=commit * columns + field.field_id) for field in numbers}
        file = _write(history, 0, schema, pa.table({"part": [0] * rows, **values}), DATA)
        manifests.append(history.manifest(commit + 1, [file]))
        history.commit(manifests)
    history.publish()


def _write(history: History, part: int, schema: Schema, content: pa.Table, kind: int) -> File:
    path = history.folder / f"data/part={part}/{uuid4()}{'' if kind == DATA else '-deletes'}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    narrow = with_short_strings(schema)
    footers: list[pq.FileMetaData] = []
    # Spark's vectorised reader fails on the RLE that pyarrow would choose for booleans.
    flags = [field.name for field in narrow if field.type == pa.bool_()]
    pq.write_table(
        content.cast(narrow),
        path,
        compression="zstd",
        use_dictionary=[field.name for field in narrow if field.name not in flags],
        column_encoding=dict.fromkeys(flags, "PLAIN"),
        store_schema=False,
        metadata_collector=footers,
    )
    chunks: dict[Any, Any] = {field: footers[0].row_group(0).column(index) for index, field in enumerate(schema.fields)}
    metrics = history.metrics(
        column_sizes={field.field_id: chunk.total_compressed_size for field, chunk in chunks.items()},
        value_counts={field.field_id: chunk.num_values for field, chunk in chunks.items()},
        null_value_counts={field.field_id: chunk.statistics.null_count for field, chunk in chunks.items()},
        lower_bounds={
            field.field_id: to_bytes(field.field_type, each.statistics.min) for field, each in chunks.items()
        },
        upper_bounds={
            field.field_id: to_bytes(field.field_type, each.statistics.max) for field, each in chunks.items()
        },
        equality_ids=[1] if kind == KEYS else None,
    )
    return File(f"file://{path}", part, content.num_rows, path.stat().st_size, metrics, kind)


def _write_delta_log(folder: Path, files: list[File]) -> None:
    deltalake.DeltaTable.create(folder, SCHEMA.as_arrow(), partition_by="part")
    actions: list[Mapping[str, object]] = []
    for file in files:
        link = folder / f"part={file.part}" / Path(file.path).name
        link.parent.mkdir(exist_ok=True)
        link.hardlink_to(local_path(file.path))
        add = {"path": str(link.relative_to(folder)), "partitionValues": {"part": str(file.part)}, "size": file.size}
        actions.append({"add": add | {"modificationTime": 0, "dataChange": True}})
    (folder / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
