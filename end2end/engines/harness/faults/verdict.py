"""What must hold after a change was interrupted, however that came about."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness.cli import APPLY, Lakeward
from harness.faults.subjects import HARMLESS_COMMIT

#: Whether a job in that state has changed the table. One of unknown outcome may have or not.
HAS_LANDED = {"done": True, "failed": False, "refused": False, "cancelled": False}


def wants_all() -> bool:
    return os.environ.get("LAKEWARD_FAULTS") == "all"


class Subject(Protocol):
    """A table as another engine sees it."""

    @property
    def address(self) -> Sequence[object]: ...

    def meaning(self) -> object:
        """Its definition and the rows of every snapshot, without the ids and times that differ from run to run."""

    def files(self) -> set[str]: ...

    def put_back(self) -> None: ...


@dataclass
class Change:
    """It is run once undisturbed, to learn what the table has to become."""

    lakeward: Lakeward
    subject: Subject
    arguments: Sequence[object]
    old: object = field(init=False)
    new: object = field(init=False)
    #: Those that it deletes when it has no commit to make.
    doomed: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self.old, self.old_files = self.subject.meaning(), self.subject.files()
        assert self.lakeward.json(*self.command())["state"] == "done"
        self.new, self.doomed = self.subject.meaning(), self.old_files - self.subject.files()
        assert self.new != self.old or self.subject.files() != self.old_files, "it changed nothing"

    def command(self) -> list[object]:
        return [self.arguments[0], *self.subject.address, *self.arguments[1:], *APPLY]

    def interrupted(
        self,
        watch: Callable[[subprocess.Popen[str]], object] = id,
        prepare: Callable[[], object] = tuple,
        under: Sequence[str] = (),
    ) -> int:
        """Runs it on the table as it first was, and returns its exit code."""
        self.subject.put_back()
        shutil.rmtree(self.lakeward.state, ignore_errors=True)
        prepare()
        command = [*under, *self.lakeward.command("--json", *self.command())]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            watch(process)
            self.printed, self.complaint = process.communicate()
        assert "panicked" not in self.complaint, self.complaint
        return process.returncode

    def judge(self, exit_code: int) -> None:
        meaning, jobs = self.subject.meaning(), self.lakeward.json("jobs", "list")["jobs"]
        assert meaning in (self.old, self.new), "the table is neither old nor new"
        assert self.old_files - self.subject.files() <= self.doomed, "a file is gone that should stay"
        assert self.lakeward.json("audit", "verify")["broken"] is None
        state = jobs[0]["state"] if jobs else "refused"
        assert state in (*HAS_LANDED, "unknown")
        if exit_code == 0:
            assert (state, json.loads(self.printed)["state"]) == ("done", "done")
        if self.old != self.new and state == "failed" and jobs[0]["receipt"]:
            assert (meaning, exit_code == 0) == (self.new, False), "a job that fails after its commit has a receipt"
            self._finish_erasure()
            return
        if self.old != self.new:
            has_landed = meaning == self.new
            assert HAS_LANDED.get(state, has_landed) == has_landed, f"the job is {state}: {self.complaint}"
            assert not (has_landed and exit_code in (1, 2, 3)), f"it landed, yet: {self.complaint}"
            assert has_landed or self.old_files <= self.subject.files(), "it deleted without its commit"
            if has_landed:
                self._finish_erasure()
                return
        self.lakeward.json(*self.command())
        assert self.subject.meaning() == self.new, "a second run did not finish it"
        assert self.old_files - self.subject.files() == self.doomed

    def _finish_erasure(self) -> None:
        """One whose commit has landed gets its certificate, wherever it was stopped."""
        if self.arguments[0] == "erase":
            assert self.lakeward.json("erasures", "--finish")["erasures"][0]["state"] == "certified"
            assert self.subject.meaning() == self.new
            left = {path for path in self.doomed & self.subject.files() if path.endswith(HARMLESS_COMMIT)}
            assert self.old_files - self.subject.files() == self.doomed - left
