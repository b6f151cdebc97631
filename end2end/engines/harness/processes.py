"""Runs a server on a free loopback port, for as long as a block."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
STARTUP_SECONDS = 180
JAVA_SOURCES = Path(__file__).parents[1] / "servers"


def url(port: int) -> str:
    return f"http://{HOST}:{port}"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def installed(variable: str) -> Path:
    path = os.environ.get(variable)
    if not path or not Path(path).exists():
        raise RuntimeError(f"{variable} names nothing that exists. Run scripts/test, which sets it.")
    return Path(path)


def java(jars: Path) -> list[object]:
    """The class path is that folder's jars, and the working folder."""
    home = os.environ.get("JAVA_HOME")
    quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]
    return [Path(home, "bin/java") if home else "java", *quick_start, "-cp", f"{jars}/*:."]


@contextmanager
def running(
    command: list[object],
    folder: Path,
    ready: Callable[[], object],
    environment: Mapping[str, str] | None = None,
    stop: signal.Signals = signal.SIGKILL,
    unready: type[Exception] = OSError,
    **options: Any,
) -> Iterator[None]:
    """Enters the block once `ready` no longer raises."""
    log = folder / "server.log"
    settings = {"cwd": folder, "env": {**os.environ, **(environment or {})}, "stdin": subprocess.DEVNULL, **options}
    with (
        log.open("wb") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **settings) as process,
    ):
        try:
            deadline = time.monotonic() + STARTUP_SECONDS
            while True:
                try:
                    ready()
                    break
                except unready as error:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}") from error
                    time.sleep(0.1)
            yield
        finally:
            process.send_signal(stop)


def listens(port: int) -> Callable[[], None]:
    return lambda: socket.create_connection((HOST, port)).close()
