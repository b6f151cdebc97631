"""A Delta table under test. Each of Lakeward's actions on it is checked against everything that must always hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from harness.cli import APPLY, REFUSED, Lakeward
from harness.delta.commits import check_checkpoint, check_columns, check_commit, check_statistics
from harness.delta.log import Log
from harness.delta.readers import Reader, read_deltalake
from harness.metadata import Record
from harness.values import Rows, assert_same_rows, multiset

AT_ONCE = ("--older-than", "0s", "--force")


@dataclass(frozen=True)
class Outcome:
    plan: Record
    job: Record
    #: The commit that the action wrote.
    version: int | None
    written: set[Path]
    vanished: set[Path]


@dataclass
class Delta:
    lakeward: Lakeward
    folder: Path
    reader: Reader = read_deltalake

    @property
    def log(self) -> Log:
        return Log(self.folder)

    def files(self) -> dict[Path, bytes]:
        # Hadoop keeps a checksum file beside each of its own.
        paths = [path for path in self.folder.rglob("*") if path.is_file() and not path.match(".*.crc")]
        return {path: sha256(path.read_bytes()).digest() for path in paths}

    def json(self, command: str, *options: object, exit_code: int = 0) -> Any:
        return self.lakeward.json(command, self.folder, *options, exit_code=exit_code)

    def scan(self, *options: object) -> list[Record]:
        return self.lakeward.scan(self.folder, *options)

    def rows(self, version: int | None = None) -> Rows:
        """As the other engine reads them. Lakeward must agree."""
        rows = multiset(self.reader(self.folder, version))
        scanned = self.scan() if version is None else self.scan("--at", version)
        assert_same_rows(multiset(scanned), rows, f"Lakeward's scan at version {version}")
        return rows

    def assert_rows(self, expected: Iterable[Record], version: int | None = None) -> None:
        assert_same_rows(self.rows(version), multiset(expected), f"the table at version {version}")

    def assert_whole(self) -> None:
        report = self.json("check", "--deep")
        assert (report["whole"], report["problems"]) == (True, [])

    def optimize(self, *options: object) -> Outcome:
        outcome = self._commit("compact", options, self.rows(), changes_data=False)
        adds, removes = (self.log.actions(self.log.head, kind) for kind in ("add", "remove"))
        for add in adds:
            check_statistics(self.log, add)
            check_columns(self.log, add)
            assert not add.get("deletionVector")
        assert {path for path in outcome.written if path.parent != self.log.folder} == set(map(self.log.path, adds))
        assert self.log.actions(self.log.head, "metaData") + self.log.actions(self.log.head, "cdc") == []
        assert outcome.job["receipt"]["compact"]["input_files"] == len(removes)
        return outcome

    def restore(self, to: object, *options: object, lands_on: int | None = None) -> Outcome:
        target = int(str(to)) if lands_on is None else lands_on
        outcome = self._commit("rollback", ("--to", to, *options), self.rows(target))
        assert self.log.state().live.keys() == self.log.state(target).live.keys()
        return outcome

    def revert(self, version: int, expected: Iterable[Record]) -> Outcome:
        return self._commit("revert", (version,), multiset(expected))

    def hold(self, *options: object) -> Outcome:
        return self._commit("hold", options, self.rows())

    def vacuum(self, *options: object) -> Outcome:
        self.lakeward.acknowledge_all(self.folder)
        outcome = self._without_commit("expire", options)
        assert not outcome.written
        assert [path for path in outcome.vanished if self.log.folder in path.parents] == []
        return outcome

    def checkpoint(self) -> None:
        """Under `delta.checkpointInterval`, the last commit may have brought it already."""
        if self.log.head not in self.log.checkpoints():
            assert not self._without_commit("checkpoint", ()).vanished
        check_checkpoint(self.log, self.log.head)

    def clean_log(self, *options: object) -> Outcome:
        self.lakeward.acknowledge_all(self.folder)
        outcome = self._without_commit("clean-log", options)
        assert all(self.log.folder in path.parents for path in outcome.vanished | outcome.written)
        versions = self.log.versions
        assert versions == list(range(versions[0], versions[-1] + 1))
        assert self.log.checkpointed(versions[0]), "the oldest commit has no checkpoint"
        return outcome

    def apply(self, command: str, *options: object) -> Outcome:
        """Plans and applies, and checks only that no file was overwritten and that the live ones exist."""
        before, head = self.files(), self.log.head
        plan = self.json(command, *options)
        assert not plan["nothing_to_do"], plan["summary"]
        assert self.files() == before, "planning changed the table"
        job = self.lakeward.apply(plan)
        after = self.files()
        assert {path.name for path in before if after.get(path, before[path]) != before[path]} <= {"_last_checkpoint"}
        assert [path for path in self.log.needed() if not path.is_file()] == [], "missing files"
        assert self.log.head in (head, head + 1)
        version = self.log.head if self.log.head > head else None
        return Outcome(plan, job, version, after.keys() - before.keys(), before.keys() - after.keys())

    def refusal(self, command: str, *options: object, exit_code: int = REFUSED) -> str:
        """Asks for a change that must not happen, and returns the reason given."""
        before = self.files()
        message: str = self.json(command, *options, *APPLY, exit_code=exit_code)["error"]["message"]
        assert self.files() == before
        return message

    def assert_spared(self, command: str, *options: object) -> None:
        """The command may be refused or find nothing to do, but it changes no file, and not for an open flag's sake."""
        self.lakeward.acknowledge_all(self.folder)
        before = self.files()
        result = self.lakeward.run(command, self.folder, *options, *APPLY)
        assert result.returncode in (0, REFUSED), result.stderr
        assert self.files() == before

    def _commit(self, command: str, options: Iterable[object], rows: Rows, *, changes_data: bool = True) -> Outcome:
        outcome = self.apply(command, *options)
        assert outcome.version
        assert not outcome.vanished
        check_commit(self.log, outcome.version, changes_data=changes_data)
        assert_same_rows(self.rows(), rows, f"the table after {command}")
        return outcome

    def _without_commit(self, command: str, options: Iterable[object]) -> Outcome:
        rows = self.rows()
        outcome = self.apply(command, *options)
        assert outcome.version is None
        assert_same_rows(self.rows(), rows, f"the table after {command}")
        return outcome
