"""A Flink job in a process of its own, which streams numbered rows into a table."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.metadata import Record
from harness.processes import HOST, JAVA_SOURCES, installed, java
from harness.warehouse import CATALOG_NAME, Warehouse

ROWS_PER_CHECKPOINT = 10
#: Flink's serializer looks into these packages.
OPENS = [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in ("lang", "nio", "util")]
ADDRESSES = (
    "jobmanager.bind-host",
    "jobmanager.rpc.address",
    "rest.address",
    "rest.bind-address",
    "taskmanager.bind-host",
    "taskmanager.host",
)


@dataclass
class Flink:
    """With fewer keys than rows, it upserts."""

    folder: Path
    warehouse: Warehouse
    table: str
    rows: int
    keys: int

    def __post_init__(self) -> None:
        # Flink cannot load the classes of a program that is run from its source.
        self.folder.mkdir()
        self.java = java(installed("LAKEWARD_FLINK_JARS"))
        compiler = [*self.java, "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
        command = [*compiler, "-d", self.folder, JAVA_SOURCES / "flink/FlinkWriter.java"]
        subprocess.run(list(map(str, command)), check=True)

    def expected(self) -> list[Record]:
        last = {number % self.keys: number for number in range(self.rows)}
        return [{"id": key, "region": f"r{key % 2}", "note": str(number)} for key, number in last.items()]

    def last_checkpoint(self) -> Path | None:
        complete = [file.parent for file in self.folder.glob("checkpoints/*/chk-*/_metadata")]
        return max(complete, key=lambda folder: int(folder.name.removeprefix("chk-")), default=None)

    @contextmanager
    def started(self) -> Iterator[Callable[[], bool]]:
        """Resumes from the last checkpoint, and is killed after the block. Yields whether it has finished."""
        settings = {
            **dict.fromkeys(ADDRESSES, HOST),
            "execution.checkpointing.dir": f"file://{self.folder}/checkpoints",
            "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
            "execution.checkpointing.interval": "500ms",
            "execution.checkpointing.min-pause": "300ms",
            "restart-strategy.type": "none",
            "io.tmp.dirs": self.folder,
            "catalog": CATALOG_NAME,
            "uri": f"jdbc:sqlite:{self.warehouse.database}?busy_timeout=60000",
            "warehouse": f"file:{self.warehouse.folder}",
            "table": f"db.{self.table}",
            "rows": self.rows,
            "keys": self.keys,
            "rows-per-checkpoint": ROWS_PER_CHECKPOINT,
        }
        if checkpoint := self.last_checkpoint():
            settings["execution.state-recovery.path"] = f"file://{checkpoint}"
        arguments = [f"{name}={value}" for name, value in settings.items()]
        command, log = [*map(str, self.java), *OPENS, "FlinkWriter", *arguments], self.folder / "flink.log"

        with log.open("wb") as output, subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output) as job:

            def has_finished() -> bool:
                assert not job.poll(), "\n".join(line for line in log.open() if " INFO " not in line)
                return job.returncode == 0

            try:
                yield has_finished
            finally:
                job.kill()
