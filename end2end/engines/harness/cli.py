"""Runs the Lakeward binary as a user would."""

import json
import re
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow.parquet as pq

from harness.values import records

FAILED, USAGE, REFUSED = 1, 2, 3
APPLY = ("--apply", "--reason", "engine test")


@dataclass(frozen=True)
class Lakeward:
    binary: Path
    state: Path

    def command(self, *arguments: object) -> list[str]:
        return [str(part) for part in (self.binary, "--state", self.state, *arguments)]

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(self.command(*arguments), capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert "panicked" not in result.stderr, result.stderr
        return result

    def json(self, *arguments: object, exit_code: int = 0) -> Any:
        result = self.run("--json", *arguments)
        assert result.returncode == exit_code, f"{arguments}\n{result.stdout}\n{result.stderr}"
        return json.loads(result.stdout)

    def scan(self, *arguments: object) -> list[dict[str, Any]]:
        """The rows as Lakeward reads them."""
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "rows.parquet")
            written = self.json("scan", *arguments, "--output", file)["rows"]
            rows = records(pq.read_table(file))
        assert len(rows) == written
        return rows

    def acknowledge_all(self, *table: object) -> None:
        """Accepts every suspicious change, so that no clean-up keeps the way back from it."""
        while (shown := self.run("--json", "show", *table)).returncode == 0:
            findings = json.loads(shown.stdout)["findings"]
            keys = {each["history_key"] for each in findings if each["kind"] == "suspicious_commit"}
            if not keys:
                return
            # One at a time, since those that were accepted may make the next one routine.
            self.json("acknowledge", *table, min(keys), "--reason", "planned")

    def apply(self, plan: Any) -> Any:
        """Runs the command that the plan prints, which is refused unless it gives the same plan."""
        program, *arguments = shlex.split(plan["command"])
        assert program == "lakeward"
        job = self.json(*arguments, *APPLY, "--plan", plan["id"])
        assert job["state"] == "done"
        return job

    @contextmanager
    def started(self, *arguments: object) -> Iterator[subprocess.Popen[str]]:
        """A process that runs beside the test, and no longer than the block."""
        command = self.command(*arguments)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def serving(self, *arguments: object) -> Iterator[str]:
        """Runs `demo` or `serve` on a free loopback port, and yields the link that it prints."""
        with self.started(*arguments, "--listen", "127.0.0.1:0") as process:
            assert process.stdout
            links = (re.search(r"http://127\.0\.0\.1:\d+\S*", line) for line in process.stdout)
            link = next(filter(None, links), None)
            assert link, f"lakeward {arguments} ended with {process.wait()} before it printed its address"
            yield link.group()
