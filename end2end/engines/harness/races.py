"""Stops Lakeward just short of its commit, by holding the write lock of the SQLite catalog."""

import json
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager

from harness.cli import APPLY
from harness.metadata import Record
from harness.table import Table
from harness.warehouse import Warehouse

MOVE_POINTER = "UPDATE iceberg_tables SET metadata_location = ? WHERE metadata_location = ?"
METADATA = "*.metadata.json"

Held = tuple[subprocess.Popen[str], sqlite3.Connection]


def held_before_commit(
    warehouse: Warehouse, table: Table, command: str, *options: object, until: str = METADATA
) -> AbstractContextManager[Held]:
    return _held(warehouse, table, [command, *table.address, *options, *APPLY], until)


def kill_at_commit(warehouse: Warehouse, table: Table, *arguments: object, has_landed: bool) -> None:
    """Runs a whole command line, and kills it just before or just after its first commit to the table."""
    old, known = table.pointer(), set(table.folder.rglob(METADATA))
    with _held(warehouse, table, arguments, METADATA) as (process, lock):
        process.kill()
        process.wait()
        if has_landed:
            [new] = set(table.folder.rglob(METADATA)) - known
            assert lock.execute(MOVE_POINTER, (f"file://{new}", f"file://{old}")).rowcount == 1
        lock.commit()


@contextmanager
def _held(warehouse: Warehouse, table: Table, arguments: Sequence[object], until: str) -> Iterator[Held]:
    """Yields the process once it has written a file that matches `until`, and the connection that holds the lock."""
    known = set(table.folder.rglob(until))
    with closing(sqlite3.connect(warehouse.database)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        with table.lakeward.started("--json", *arguments) as process:
            # A file is staged as `name#1`, which stays for a moment after `name` appears.
            while set(table.folder.rglob(until)) <= known or any(table.folder.rglob(f"{until}#*")):
                assert process.poll() is None, process.communicate()[0]
                time.sleep(0.005)
            yield process, lock


def race(warehouse: Warehouse, table: Table, rival: Callable[[], object], command: str, *options: object) -> Record:
    """Lands the rival's commits between Lakeward's last look at the table and its commit, and returns the job."""
    old = warehouse.metadata_location(table.name)
    rival()
    new = warehouse.metadata_location(table.name)
    assert new != old
    with closing(sqlite3.connect(warehouse.database)) as connection, connection:
        connection.execute(MOVE_POINTER, (old, new))
    with held_before_commit(warehouse, table, command, *options) as (process, lock):
        lock.execute(MOVE_POINTER, (new, old))
        lock.commit()
        job: Record = json.loads(process.communicate()[0])
    return job
