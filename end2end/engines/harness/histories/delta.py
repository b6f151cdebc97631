"""Writes a history as a Delta table with deltalake, and then sets its commits back in time."""

import json
import os
import shutil
from collections import defaultdict
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema, write_deltalake

from harness.delta.log import Log, State, read_actions, removal
from harness.delta.vectors import write_vector
from harness.histories.steps import MERGE_ON_READ, History, Step
from harness.metadata import Record


def write(history: History, folder: Path) -> tuple[Path, list[list[str]]]:
    """Returns the table's folder, and the versions of each step."""
    writer, commits = Writer(folder / "t", history), []
    times = {0: history.steps[0].at.timestamp() - 1}
    for position, step in enumerate(history.steps):
        writer.take(position, step)
        versions = range(len(times), writer.log.head + 1)
        for version in versions:
            times[version] = step.at.timestamp()
            writer.state.take(read_actions(writer.log.file(version)))
        commits.append([str(version) for version in versions])
    for version, seconds in times.items():
        _set_back(writer.log, version, seconds)
    return writer.log.table, commits


def _set_back(log: Log, version: int, seconds: float) -> None:
    times = {"commitInfo": "timestamp", "add": "modificationTime", "remove": "deletionTimestamp"}
    actions = read_actions(log.file(version))
    for action in actions:
        for kind in action.keys() & times.keys():
            action[kind][times[kind]] = int(seconds * 1000)
    _replace_commit(log, version, actions)
    os.utime(log.file(version), (seconds, seconds))


def _replace_commit(log: Log, version: int, actions: list[Record]) -> None:
    log.file(version).write_text("".join(f"{json.dumps(action)}\n" for action in actions))


class Writer:
    def __init__(self, folder: Path, history: History) -> None:
        definition = history.definition
        self.log, self.state, self.has_vectors = Log(folder), State(), definition.style in MERGE_ON_READ
        properties: dict[str, str] = {}
        if self.has_vectors:
            # A checkpoint would miss what is added to a commit afterwards.
            properties |= {"delta.enableDeletionVectors": "true", "delta.checkpointInterval": "100000"}
        if definition.without_statistics:
            indexed = [name for name in definition.schema.names if name not in definition.without_statistics]
            properties["delta.dataSkippingNumIndexedCols"] = str(len(indexed) - len(definition.partition_by))
        by = list(definition.partition_by)
        self.table = DeltaTable.create(folder, definition.schema, partition_by=by, configuration=properties)
        self.version_of_step: dict[int, int] = {}
        #: The positions that vectors hide, by data file.
        self.hidden: dict[str, set[int]] = defaultdict(set)

    def take(self, position: int, step: Step) -> None:
        table = self.table
        if step.operation == "add_column":
            table.alter.add_columns(Schema.from_arrow(step.rows.schema).fields)
        elif step.operation == "append":
            write_deltalake(table, step.rows, mode="append")
            self.version_of_step[position] = self.log.head
        elif step.operation == "repeat":
            self._add_copies(self.version_of_step[step.repeats])
        elif self.has_vectors:
            self._change_with_vectors(step)
        elif step.operation == "compact":
            table.optimize.compact()
        elif step.operation == "overwrite":
            write_deltalake(table, step.rows, mode="overwrite", predicate=step.where)
        elif step.operation == "delete":
            table.delete(step.where)
        elif step.operation == "update":
            table.update(step.assignments, predicate=step.where)
        else:
            merge = table.merge(step.rows, "old.id = new.id", source_alias="new", target_alias="old")
            merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def _add_copies(self, version: int) -> None:
        """A path is live at most once, so the same files can only arrive again under other names."""
        actions = [{"commitInfo": self.log.actions(version, "commitInfo")[0]}]
        for add in self.log.actions(version, "add"):
            copy = add | {"path": str(Path(add["path"]).with_name(f"part-{uuid4()}.parquet"))}
            shutil.copy(self.log.path(add), self.log.path(copy))
            actions.append({"add": copy})
        self.log.commit(*actions)
        self.table = DeltaTable(self.log.table)

    def _change_with_vectors(self, step: Step) -> None:
        """deltalake appends the new rows, and its commit is completed as Spark would have written it."""
        compacts = step.operation == "compact"
        rows = pa.table(self.table.scan()) if compacts else step.rows
        actions = [removal(add) for add in self.state.live.values()] if compacts else self._hide(step.gone)
        if rows is None:
            version = self.log.head + 1
        else:
            write_deltalake(self.table, rows, mode="append")
            version = self.log.head
            actions += [{"add": add} for add in self.log.actions(version, "add")]
        for action in actions:
            for file in action.values():
                file["dataChange"] = not compacts
        _replace_commit(self.log, version, [{"commitInfo": _commit_info(step)}, *actions])
        self.table = DeltaTable(self.log.table)

    def _hide(self, gone: pa.Array) -> list[Record]:
        actions = []
        for add in self.state.live.values():
            ids, hidden = pq.ParquetFile(self.log.path(add)).read(["id"])["id"], self.hidden[add["path"]]
            hit = set(pc.indices_nonzero(pc.is_in(ids, gone)).to_pylist()) - hidden
            if not hit:
                continue
            hidden |= hit
            actions.append(removal(add))
            if len(hidden) < len(ids):
                stats = add["stats"] if "tightBounds" in add["stats"] else add["stats"][:-1] + ',"tightBounds":false}'
                actions.append({"add": add | {"stats": stats, "deletionVector": write_vector(self.log.table, hidden)}})
        return actions


def _commit_info(step: Step) -> Record:
    gone, written = len(step.gone or ()), len(step.rows or ())
    operation, metrics = {
        "compact": ("OPTIMIZE", {}),
        "overwrite": ("WRITE", {"numOutputRows": written}),
        "delete": ("DELETE", {"numDeletedRows": gone}),
        "update": ("UPDATE", {"numUpdatedRows": gone}),
        "merge": ("MERGE", {"numTargetRowsUpdated": gone, "numTargetRowsInserted": written - gone}),
    }[step.operation]
    return {
        "operation": operation,
        "operationParameters": {"mode": "Overwrite"} if step.operation == "overwrite" else {},
        "operationMetrics": {name: str(figure) for name, figure in metrics.items()},
    }
