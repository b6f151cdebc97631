"""Stops Lakeward just short of its commit, by holding the write lock of the SQLite catalog."""

import json
import sqlite3
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from harness.cli import APPLY
from harness.metadata import Record
from harness.table import Table
from harness.warehouse import Warehouse

MOVE_POINTER = "UPDATE iceberg_tables SET metadata_location = ? WHERE metadata_location = ?"


@contextmanager
def held_before_commit(
    warehouse: Warehouse, table: Table, command: str, *options: object, until: str = "*.metadata.json"
) -> Iterator[tuple[subprocess.Popen[str], sqlite3.Connection]]:
    """Yields the process once it has written a file that matches `until`, and the connection that holds the lock."""
    known = set(table.folder.rglob(until))
    with closing(sqlite3.connect(warehouse.database)) as lock:
        lock.execute("BEGIN IMMEDIATE")
        with table.lakeward.started("--json", command, *table.address, *options, *APPLY) as process:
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
