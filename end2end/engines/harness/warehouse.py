"""A SQLite catalog in which PyIceberg writes tables for Lakeward to maintain."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table as Writer
from pyiceberg.transforms import parse_transform

from harness.cli import Lakeward
from harness.metadata import Metadata, local_path
from harness.offline import pyiceberg_properties
from harness.table import Table
from harness.values import Rows, multiset

#: Engines that share a catalog file must agree on its name.
CATALOG_NAME = "shared"


class Warehouse:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.database = folder / "catalog.db"
        self.uri = f"sqlite:///{self.database}"
        self.catalog = SqlCatalog(CATALOG_NAME, uri=self.uri, warehouse=f"file://{folder}", **pyiceberg_properties())
        self.catalog.create_namespace_if_not_exists("db")

    def create(
        self,
        schema: Schema,
        partition_by: Iterable[tuple[str, str, str]] = (),
        properties: Mapping[str, object] | None = None,
        version: int = 2,
        name: str = "t",
    ) -> Writer:
        """Each partition field is a transform, a column and a name."""
        fields = [
            PartitionField(schema.find_field(column).field_id, 1000 + position, parse_transform(transform), field)
            for position, (transform, column, field) in enumerate(partition_by)
        ]
        settings = {key: str(value) for key, value in {**(properties or {}), "format-version": version}.items()}
        return self.catalog.create_table(f"db.{name}", schema, None, PartitionSpec(*fields), properties=settings)

    def metadata_location(self, name: str) -> str:
        """By plain SQL, since PyIceberg cannot load every table that Spark can write."""
        with self.catalog.engine.connect() as connection:
            query = "SELECT metadata_location FROM iceberg_tables WHERE table_name = ?"
            return str(connection.exec_driver_sql(query, (name,)).scalar_one())

    def table(self, lakeward: Lakeward, name: str = "t", **settings: Any) -> Table:
        def pointer() -> Path:
            return local_path(self.metadata_location(name))

        folder = local_path(Metadata(pointer()).json["location"])
        return Table(lakeward, ["--catalog", self.uri, f"db.{name}"], folder, pointer, **settings)


def append(writer: Writer, rows: Iterable[Mapping[str, Any]], branch: str = "main") -> int:
    """Commits the rows on top of whatever the catalog holds now, and returns the new snapshot's id."""
    writer.refresh()
    writer.append(pa.Table.from_pylist(list(rows), writer.schema().as_arrow()), branch=branch)
    return writer.refs()[branch].snapshot_id


def rows(writer: Writer) -> Rows:
    """As PyIceberg reads the table now."""
    return multiset(writer.refresh().scan().to_arrow().to_pylist())


def sources(folder: Path, **uris: object) -> list[object]:
    """Writes a configuration with these sources, and returns the options that name it."""
    config = folder / "lakeward.toml"
    config.write_text("".join(f'[sources.{name}]\nuri = "{uri}"\n' for name, uri in uris.items()))
    return ["--config", config]
