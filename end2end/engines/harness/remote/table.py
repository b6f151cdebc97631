"""A table in a catalog service, with the rows that PyIceberg was told are committed."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

from pyiceberg.exceptions import CommitFailedException, ValidationException
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.table import Table as Writer
from pyiceberg.transforms import IdentityTransform

from harness.cli import APPLY
from harness.metadata import Record
from harness.remote.catalogs import Source
from harness.remote.user import User
from harness.samples import EVENTS, events
from harness.values import Rows, assert_same_rows, multiset
from harness.warehouse import append

BY_REGION = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "region"))
#: PyIceberg escapes this in the name of a folder, and the escapes are part of the key.
REGION = "e u/é+"


def scan(user: User, *arguments: object) -> Rows:
    return multiset(user.scan(*arguments))


def read(writer: Writer, snapshot: int | None = None) -> Rows:
    return multiset(writer.scan(snapshot_id=snapshot).to_arrow().to_pylist())


def reachable(writer: Writer) -> set[str]:
    """The manifest lists, manifests and data files of all snapshots."""
    manifests = {each.manifest_path: each for snapshot in writer.snapshots() for each in snapshot.manifests(writer.io)}
    data = {entry.data_file.file_path for each in manifests.values() for entry in each.fetch_manifest_entry(writer.io)}
    return {snapshot.manifest_list for snapshot in writer.snapshots()} | manifests.keys() | data


class RemoteTable:
    """Lakeward knows its source as `prod`."""

    def __init__(
        self, user: User, source: Source[Any], name: str = "t", location: str | None = None, **properties: str
    ) -> None:
        self.user, self.source, self.store = user, source, source.store
        self.name, self.id = f"db.{name}", f"prod.db.{name}"
        location = location or f"{self.store.root}/db/{name}"
        #: Nessie chooses its own.
        self.location = source.catalog.create_table(
            self.name, EVENTS, location, BY_REGION, properties=properties
        ).location()
        #: The row that each acknowledged commit added, by snapshot id.
        self.commits: dict[int, Record] = {}
        self._next_row = 0

    def load(self) -> Writer:
        return self.source.catalog.load_table(self.name)

    def append(self, commits: int = 1) -> list[int]:
        snapshots = []
        for _ in range(commits):
            [row] = events([self._next_row], REGION)
            self._next_row += 1
            snapshots.append(append(self.load(), [row]))
            self.commits[snapshots[-1]] = row
        return snapshots

    @contextmanager
    def busy(self) -> Iterator[None]:
        """PyIceberg keeps appending during the block."""
        done = Event()

        def write() -> None:
            while not done.is_set():
                # The head may be rolled back or expire under the writer. Its row is then not acknowledged.
                with suppress(CommitFailedException, ValidationException, FileNotFoundError):
                    self.append()
                done.wait(0.1)

        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            try:
                yield
            finally:
                done.set()
            writing.result()

    def forget(self, snapshots: Iterable[int | str]) -> None:
        for snapshot in snapshots:
            del self.commits[int(snapshot)]

    def expected(self) -> Rows:
        return multiset(self.commits.values())

    def files(self) -> set[str]:
        return self.store.files(self.location)

    def state(self) -> tuple[str, set[str]]:
        return self.load().metadata_location, self.files()

    def rewrites(self) -> int:
        """PyIceberg only appends, so each other snapshot is Lakeward's."""
        return sum(1 for each in self.load().snapshots() if each.summary and each.summary.operation.value != "append")

    def assert_whole(self) -> None:
        """Main has the acknowledged rows, and no snapshot lacks a file."""
        writer = self.load()
        assert_same_rows(read(writer), self.expected(), "main, as PyIceberg reads it")
        assert reachable(writer) - self.files() == set()

    def assert_scanned(self, *address: object) -> None:
        assert_same_rows(scan(self.user, *(address or [self.id])), self.expected(), "Lakeward's scan")

    def apply(self, command: str, *options: object, exit_code: int = 0) -> Any:
        """In one step, so that a proxy sees one plan and one commit."""
        return self.user.json(command, self.id, *options, *APPLY, exit_code=exit_code)

    def compact(self, exit_code: int = 0) -> Any:
        return self.apply("compact", "--rewrite-all", exit_code=exit_code)

    def expire(self, exit_code: int = 0) -> Any:
        return self.apply("expire", "--older-than", "0s", exit_code=exit_code)

    def remove_orphans(self, exit_code: int = 0) -> Any:
        return self.apply("orphans", "--older-than", "0s", "--force", exit_code=exit_code)
