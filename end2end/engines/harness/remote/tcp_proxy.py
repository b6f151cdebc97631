"""A proxy for Thrift and PostgreSQL. Their clients wait for each reply, so one read holds one request."""

import re
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Lock, Thread

from harness.processes import HOST

THRIFT_CALL = b"\x80\x01\x00\x01"


@dataclass
class Trap:
    pattern: bytes
    callback: Callable[[], object]
    lose_reply: bool
    hits: int = 0


class TcpProxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream: int) -> None:
        super().__init__((HOST, 0), Relay)
        self.upstream = upstream
        self.port: int = self.socket.getsockname()[1]
        self.requests: list[bytes] = []
        self.errors: list[Exception] = []
        self._traps: list[Trap] = []
        self._lock = Lock()

    def on(self, pattern: bytes, callback: Callable[[], object] = lambda: None, lose_reply: bool = False) -> Trap:
        """Calls back before the next request that matches is forwarded. Two texts as its answer edit the request."""
        self._traps.append(Trap(pattern, callback, lose_reply))
        return self._traps[-1]

    def thrift_calls(self) -> list[str]:
        calls = (each for each in self.requests if each.startswith(THRIFT_CALL))
        return [call[8 : 8 + int.from_bytes(call[4:8])].decode() for call in calls]

    def trap_for(self, request: bytes) -> Trap | None:
        with self._lock:
            self.requests.append(request)
            for trap in self._traps:
                if not trap.hits and re.search(trap.pattern, request, re.DOTALL):
                    trap.hits += 1
                    return trap
        return None


class Relay(BaseRequestHandler):
    server: TcpProxy

    def handle(self) -> None:
        try:
            with suppress(ConnectionError), socket.create_connection((HOST, self.server.upstream)) as upstream:
                while self.relay(self.request, upstream):
                    pass
        except Exception as error:
            self.server.errors.append(error)

    def relay(self, client: socket.socket, upstream: socket.socket) -> bool:
        (sender, *_), _, _ = select.select([client, upstream], [], [])
        data = sender.recv(1 << 20)
        if not data:
            return False
        trap = self.server.trap_for(data) if sender is client else None
        match trap and trap.callback():
            case (bytes(old), bytes(new)):
                data = data.replace(old, new)
        (upstream if sender is client else client).sendall(data)
        if trap and trap.lose_reply:
            upstream.recv(1 << 20)
            return False
        return True


@contextmanager
def tcp_proxy(upstream: int) -> Iterator[TcpProxy]:
    with TcpProxy(upstream) as proxy:
        Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
        if proxy.errors:
            raise proxy.errors[0]
