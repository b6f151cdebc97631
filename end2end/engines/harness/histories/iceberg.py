"""Writes a history as an Iceberg table with PyIceberg, on a clock that is set back."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import _dataframe_to_data_files
from pyiceberg.manifest import DataFile, DataFileContent
from pyiceberg.table import Table
from pyiceberg.table.snapshots import Operation

from harness.histories.iceberg_snapshots import Producer, equality_deletes, position_deletes
from harness.histories.steps import MERGE_ON_READ, History, Step
from harness.metadata import local_path
from harness.warehouse import Warehouse


class Clock:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def time(self) -> float:
        self.seconds += 0.01
        return self.seconds

    @contextmanager
    def in_pyiceberg(self) -> Iterator[None]:
        def milliseconds(_: object) -> int:
            return int(self.time() * 1000)

        with (
            mock.patch("pyiceberg.table.snapshots.time", SimpleNamespace(time=self.time)),
            mock.patch("pyiceberg.table.update.datetime_to_millis", milliseconds),
            mock.patch("pyiceberg.table.metadata.datetime_to_millis", milliseconds),
        ):
            yield


def write(history: History, folder: Path) -> tuple[Path, list[list[str]]]:
    """Returns the table's folder, and the snapshots of each step."""
    definition, clock = history.definition, Clock(history.steps[0].at.timestamp() - 1)
    properties = {f"write.metadata.metrics.column.{name}": "none" for name in definition.without_statistics}
    with clock.in_pyiceberg(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Delete operation did not match any records")
        catalog = Warehouse(folder).catalog
        with catalog.create_table_transaction("db.t", definition.schema, properties=properties) as creation:
            for column in definition.partition_by:
                creation.update_spec().add_identity(column).commit()
        writer, commits = Writer(catalog.load_table("db.t"), history), []
        for position, step in enumerate(history.steps):
            clock.seconds = max(clock.seconds, step.at.timestamp())
            known = len(writer.table.snapshots())
            writer.take(position, step)
            commits.append([str(snapshot.snapshot_id) for snapshot in writer.table.snapshots()[known:]])
    return local_path(writer.table.location()), commits


class Writer:
    def __init__(self, table: Table, history: History) -> None:
        self.table, self.style, self.producer = table, history.definition.style, Producer(table)
        self.snapshot_of_step: dict[int, int] = {}
        #: The positions that delete files hide, by data file.
        self.hidden: dict[str, set[int]] = defaultdict(set)

    def take(self, position: int, step: Step) -> None:
        table = self.table
        if step.operation == "add_column":
            table.update_schema().union_by_name(step.rows.schema).commit()
        elif step.operation == "append":
            table.append(step.rows)
            self.snapshot_of_step[position] = table.snapshots()[-1].snapshot_id
        elif step.operation == "repeat":
            self.producer.commit(Operation.APPEND, self.producer.added_by(self.snapshot_of_step[step.repeats]), [])
        elif step.operation == "compact":
            files = self.producer.live_files()
            rows = [self._visible(file) for file in files if file.content == DataFileContent.DATA]
            self.producer.commit(Operation.REPLACE, self._data_files(rows), files)
        elif self.style != "library":
            self._change_in_one_snapshot(step)
        elif step.operation == "delete":
            table.delete(step.where or AlwaysTrue())
        else:
            # PyIceberg's upsert ends in the same call, but cannot compare structs.
            table.overwrite(step.rows, step.where or AlwaysTrue())

    def _change_in_one_snapshot(self, step: Step) -> None:
        """As Spark does, or with equality deletes as Flink does."""
        on_read = self.style in MERGE_ON_READ and step.operation != "overwrite"
        rows = [] if step.rows is None else [step.rows]
        removed, marked = [], []
        for file in self.producer.live_files():
            if file.content != DataFileContent.DATA:
                continue
            visible = self._visible(file, ["id"])
            hit = visible.filter(pc.is_in(visible["id"], step.gone))
            if not len(hit):
                continue
            if on_read and (len(hit) < len(visible) or step.operation != "delete"):
                marked.append((file, hit))
            else:
                removed.append(file)
                rows.append(self._visible(file).filter(~pc.field("id").isin(step.gone)))
        for file, hit in marked:
            self.hidden[file.file_path].update(hit["position"].to_pylist())
        deletes = (equality_deletes if self.style == "equality" else position_deletes)(self.table, marked)
        added = self._data_files(rows)
        self.producer.commit(Operation.OVERWRITE if added else Operation.DELETE, added + deletes, removed)

    def _visible(self, file: DataFile, columns: list[str] | None = None) -> pa.Table:
        rows = pq.ParquetFile(local_path(file.file_path)).read(columns)
        rows = rows.append_column("position", pa.array(range(len(rows)), pa.int64()))
        return rows.filter(~pc.field("position").isin(pa.array(self.hidden[file.file_path], pa.int64())))

    def _data_files(self, parts: list[pa.Table]) -> list[DataFile]:
        if not any(len(part) for part in parts):
            return []
        names = self.table.schema().column_names
        rows = pa.concat_tables([pa.Table.from_pydict(_bare(part)) for part in parts], promote_options="permissive")
        rows = rows.select([name for name in rows.column_names if name in names])
        return list(_dataframe_to_data_files(self.table.metadata, rows, self.table.io))


def _bare(rows: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Without the field ids that rows from a file have and new rows lack."""

    def bare(kind: pa.DataType) -> pa.DataType:
        return pa.struct({field.name: field.type for field in kind}) if pa.types.is_struct(kind) else kind

    return {field.name: rows[field.name].cast(bare(field.type)) for field in rows.schema}
