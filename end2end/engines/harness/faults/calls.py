"""Lets each of a change's requests to its store and its catalog fail in turn."""

import itertools
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from threading import Lock

from harness.faults.verdict import Change, wants_all
from harness.remote.http_proxy import ALWAYS, HttpProxy, Reply, Request, Upstream
from harness.remote.stores import s3_error

READ_FAULTS = ("refused",)
#: After the first, the request takes effect and gets no reply. An outage also refuses every later one.
WRITE_FAULTS = ("refused", "lost", "outage", "killed")


@dataclass
class Fault:
    kind: str
    of_writes: bool
    #: How many such requests pass before it.
    place: int
    struck: Request | None = None
    process: subprocess.Popen[str] | None = field(default=None, repr=False)
    _seen: Iterator[int] = field(default_factory=itertools.count, repr=False)
    _lock: Lock = field(default_factory=Lock, repr=False)

    def watch(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def __call__(self, request: Request, upstream: Upstream) -> Reply | None:
        with self._lock:
            is_due = (request.method not in ("GET", "HEAD")) == self.of_writes and next(self._seen) == self.place
            is_down = self.kind == "outage" and self.struck is not None
            if is_due and not is_down:
                self.struck = request
        if is_down or (is_due and self.kind == "refused"):
            return s3_error(403, "AccessDenied")
        reply = upstream(request)
        if is_due and self.kind == "killed" and self.process:
            self.process.kill()
        return None if is_due else reply


def sweep(change: Change, proxies: Sequence[HttpProxy]) -> int:
    """Returns how many faults it struck. Unless all are wanted, that is one outage at its last write."""
    writes = sum(len(proxy.seen("^(PUT|POST|DELETE)")) for proxy in proxies)
    is_thorough, struck = wants_all(), 0
    kinds = [(kind, True) for kind in WRITE_FAULTS] + [(kind, False) for kind in READ_FAULTS]
    for kind, of_writes in kinds if is_thorough else [("outage", True)]:
        for place in itertools.count(0 if is_thorough else writes - 1):
            fault = Fault(kind, of_writes, place)
            for proxy in proxies:
                proxy.on("", fault, ALWAYS)
            exit_code = change.interrupted(fault.watch)
            for proxy in proxies:
                proxy.rules.clear()
            try:
                change.judge(exit_code)
            except AssertionError as error:
                error.add_note(f"{fault}, which ended with {exit_code}: {change.complaint}")
                raise
            struck += bool(fault.struck)
            if not (fault.struck and is_thorough):
                break
    return struck
