"""Spark in local mode with Spark Connect: a Hadoop catalog, a JDBC catalog that PyIceberg shares, and Delta Lake."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from pyspark.sql import SparkSession

from harness.cli import Lakeward
from harness.metadata import LINEAGE, Metadata, Record
from harness.processes import HOST, free_port
from harness.readers import Reader, read_duckdb, read_pyiceberg
from harness.table import Table
from harness.values import Rows, multiset
from harness.warehouse import CATALOG_NAME, Warehouse

EXTENSIONS = (
    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "io.delta.sql.DeltaSparkSessionExtension",
)
MERGE_ON_READ = {f"write.{command}.mode": "merge-on-read" for command in ("delete", "update", "merge")}
FOR_TINY_TABLES: Mapping[str, object] = {
    "spark.driver.extraJavaOptions": "-Duser.timezone=UTC -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.driver.memory": "2g",
    # It keeps equality keys in the type of their first read, so they miss at snapshots before a promotion.
    "spark.sql.iceberg.executor-cache.enabled": "false",
    # Planning and code generation would take most of the time.
    "spark.sql.shuffle.partitions": 1,
    "spark.default.parallelism": 1,
    "spark.sql.codegen.wholeStage": "false",
}


class Spark:
    def __init__(self, folder: Path, jars: str, tuning: Mapping[str, object] = FOR_TINY_TABLES) -> None:
        self.hadoop_folder = folder / "hadoop"
        self.shared = Warehouse(folder / "shared")
        self.connect_port = free_port()
        catalogs: dict[str, dict[str, object]] = {
            "hadoop": {"type": "hadoop", "warehouse": self.hadoop_folder},
            CATALOG_NAME: {
                "type": "jdbc",
                "uri": f"jdbc:sqlite:{self.shared.database}",
                "warehouse": f"file:{self.shared.folder}",
                "jdbc.schema-version": "V1",
            },
            # Tables named by path go through this one, which would otherwise look for Hive.
            "default_iceberg": {"type": "hadoop", "warehouse": folder / "unused"},
        }
        settings = {
            "spark.driver.extraClassPath": jars,
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": HOST,
            "spark.connect.grpc.binding.port": self.connect_port,
            "spark.connect.progress.reportInterval": "100ms",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.local.dir": folder / "scratch",
            "spark.hadoop.fs.s3a.access.key": os.environ["AWS_ACCESS_KEY_ID"],
            "spark.hadoop.fs.s3a.secret.key": os.environ["AWS_SECRET_ACCESS_KEY"],
            "spark.hadoop.fs.s3a.endpoint": os.environ["AWS_ENDPOINT_URL"],
            "spark.sql.extensions": ",".join(EXTENSIONS),
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": 1,
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.warehouse.dir": folder / "session",
            **tuning,
        }
        for name, options in catalogs.items():
            settings[f"spark.sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
            for key, value in {**options, "cache-enabled": "false"}.items():
                settings[f"spark.sql.catalog.{name}.{key}"] = value
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
        builder = SparkSession.builder.master("local[2]").appName("engine-tests")
        self.session = builder.config(map={key: str(value) for key, value in settings.items()}).getOrCreate()

    def sql(self, statement: str) -> list[Record]:
        return _rows(self.session.sql(statement))

    def read_spark(self, metadata: Metadata, snapshot: int | None, where: str | None) -> list[Record]:
        """Reads a table that is in none of Spark's catalogs."""
        reader = self.session.read.format("iceberg").option("versionAsOf", snapshot)
        return _rows(reader.load(str(metadata.file)).where(where or "true"))


def _rows(frame: Any) -> list[Record]:
    rows: list[Record] = frame.toArrow().to_pylist()
    return rows


@dataclass(frozen=True)
class SparkTable:
    """A table as Spark writes to it."""

    spark: Spark
    catalog: str
    name: str

    def __str__(self) -> str:
        return f"{self.catalog}.db.{self.name}"

    def sql(self, *statements: str) -> int | None:
        """Runs statements in which {t} stands for the table, and returns the head of main."""
        for statement in statements:
            self.spark.session.sql(statement.replace("{t}", str(self))).collect()
        snapshot = self.java().currentSnapshot()
        return snapshot.snapshotId() if snapshot else None

    def call(self, procedure: str, *arguments: str) -> list[Record]:
        listed = ", ".join([f"table => 'db.{self.name}'", *arguments])
        return self.spark.sql(f"CALL {self.catalog}.system.{procedure}({listed})")

    def insert(self, ids: Iterable[int], *regions: str, into: str = "{t}") -> int | None:
        """Commits the rows of `samples.events`, for each region."""
        values = [f"({each}, '{region}', 'note {each}')" for each in ids for region in regions or ["eu"]]
        return self.sql(f"INSERT INTO {into} VALUES {', '.join(values)}")

    def stage(self, name: str, ids: Iterable[int]) -> int:
        """Writes a snapshot for review, and returns its id."""
        self.spark.session.conf.set("spark.wap.id", name)
        try:
            self.insert(ids)
        finally:
            self.spark.session.conf.unset("spark.wap.id")
        [row] = self.spark.sql(f"SELECT snapshot_id FROM {self}.snapshots WHERE summary['wap.id'] = '{name}'")
        return int(row["snapshot_id"])

    def expire_in_java(self) -> None:
        """Unlike Spark's procedure, this deletes each file that an expired snapshot marked as deleted."""
        table = self.java()
        table.expireSnapshots().expireOlderThan(table.currentSnapshot().timestampMillis() + 1).commit()

    def delete_by_equality(self, region: str | None, file_format: str = "parquet", **key: object) -> None:
        """Commits an equality delete that Java wrote, as Flink would. Without a region it is global."""
        table, gateway = self.java(), self.spark.session.sparkContext._gateway
        iceberg = gateway.jvm.org.apache.iceberg

        def record(kind: Any, values: Record) -> Any:
            by_id = {kind.field(name).fieldId(): value for name, value in values.items()}
            return iceberg.SingleValueParser.fromJson(kind, json.dumps(by_id))

        schema = table.schema().select(list(key))
        field_ids = gateway.new_array(gateway.jvm.int, len(key))
        for position, name in enumerate(key):
            field_ids[position] = schema.findField(name).fieldId()
        factory = (
            iceberg.data.GenericFileWriterFactory.Builder(table)
            .deleteFileFormat(iceberg.FileFormat.fromString(file_format))
            .equalityDeleteRowSchema(schema)
            .equalityFieldIds(field_ids)
            .build()
        )
        file = table.io().newOutputFile(f"{table.location()}/data/{uuid4()}-deletes.{file_format}")
        partition = record(table.spec().partitionType(), {"region": region}) if region else None
        writer = factory.newEqualityDeleteWriter(table.encryption().encrypt(file), table.spec(), partition)
        writer.write(record(schema.asStruct(), key))
        writer.close()
        table.newRowDelta().addDeletes(writer.toDeleteFile()).commit()

    def add_void_partition_field(self, column: str) -> None:
        """Spark's SQL has no name for this transform."""
        iceberg = self.spark.session._jvm.org.apache.iceberg
        term = iceberg.expressions.Expressions.transform(column, iceberg.transforms.Transforms.alwaysNull())
        self.java().updateSpec().addField(f"{column}_void", term).commit()

    def rows(self, ref: str = "main", *, lineage: bool = False) -> Rows:
        extra = "".join(f", {name}" for name in LINEAGE) if lineage else ""
        return multiset(self.spark.sql(f"SELECT *{extra} FROM {self} VERSION AS OF '{ref}'"))

    def java(self) -> Any:
        """The table in Iceberg's Java API."""
        session = self.spark.session
        return session._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(session._jsparkSession, str(self))

    def under_test(self, lakeward: Lakeward, others: Sequence[Reader] = (read_pyiceberg, read_duckdb)) -> Table:
        """Spark reads main by name, so that it has to find Lakeward's commits through its own catalog."""

        def read_spark(metadata: Metadata, snapshot: int | None, where: str | None) -> list[Record]:
            version = f"VERSION AS OF {snapshot}" if snapshot else ""
            return self.spark.sql(f"SELECT * FROM {self} {version} WHERE {where or 'true'}")

        readers = [*others, read_spark]
        if self.catalog == CATALOG_NAME:
            return self.spark.shared.table(lakeward, self.name, readers=readers)
        return Table.in_folder(lakeward, self.spark.hadoop_folder / "db" / self.name, readers=readers)
