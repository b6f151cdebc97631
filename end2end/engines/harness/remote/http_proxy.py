"""An HTTP proxy that records requests and lets a test decide the fate of some."""

import json
import re
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread
from typing import Any
from urllib.parse import parse_qsl

from harness.processes import HOST, url

ALWAYS = 10**9
PER_CONNECTION = {"connection", "content-length", "expect", "transfer-encoding"}


@dataclass(frozen=True)
class Request:
    method: str
    #: The path and query, still encoded.
    target: str
    #: With names in lower case.
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic, repr=False)

    @property
    def line(self) -> str:
        """What patterns are matched against. AWS's JSON services name the operation in a header."""
        return f"{self.method} {self.headers.get('x-amz-target', self.target)}"

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def access_key(self) -> str | None:
        found = re.search(r"Credential=([^/]+)/", self.headers.get("authorization", ""))
        return found[1] if found else None


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def json(self) -> Any:
        return json.loads(self.body)


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(status, json.dumps(value).encode(), {"content-type": "application/json"})


Upstream = Callable[[Request], Reply]
#: Returns None to close the connection without a reply.
Action = Callable[[Request, Upstream], Reply | None]


def forward_to(port: int) -> Upstream:
    """Keeps the Host header, so that signatures stay valid."""

    def forward(request: Request) -> Reply:
        headers = {name: value for name, value in request.headers.items() if name not in PER_CONNECTION}
        with closing(HTTPConnection(HOST, port, timeout=120)) as connection:
            connection.request(request.method, request.target, request.body or None, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), {name.lower(): value for name, value in reply.getheaders()})

    return forward


def answer(reply: Reply | None) -> Action:
    """The server never sees the request."""
    return lambda request, upstream: reply


def lose_reply(instead: Reply | None = None) -> Action:
    def action(request: Request, upstream: Upstream) -> Reply | None:
        reply = upstream(request)
        assert reply.status < 300, f"{request} was to succeed unseen, but got {reply}"
        return instead

    return action


def first(callback: Callable[[], object]) -> Action:
    def action(request: Request, upstream: Upstream) -> Reply:
        callback()
        return upstream(request)

    return action


def delay(seconds: float) -> Action:
    return first(lambda: time.sleep(seconds))


@dataclass
class Rule:
    pattern: str
    action: Action
    times: int
    hits: int = 0


class HttpProxy(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, upstream: Upstream) -> None:
        super().__init__((HOST, 0), Handler)
        self.upstream = upstream
        self.url = url(self.server_port)
        self.requests: list[Request] = []
        self.rules: list[Rule] = []
        self.errors: list[Exception] = []
        #: The most requests that were under way at once.
        self.peak = 0
        self._under_way = 0
        self._lock = Lock()

    def server_bind(self) -> None:
        # The inherited method looks up the host's name.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def on(self, pattern: str, action: Action, times: int = 1) -> Rule:
        """The oldest rule that matches and is not used up takes a request."""
        self.rules.append(Rule(pattern, action, times))
        return self.rules[-1]

    def seen(self, pattern: str) -> list[Request]:
        return [request for request in self.requests if re.search(pattern, request.line)]

    def reply_to(self, request: Request) -> Reply | None:
        with self._lock:
            self.requests.append(request)
            self._under_way += 1
            self.peak = max(self.peak, self._under_way)
            live = (rule for rule in self.rules if rule.hits < rule.times)
            rule = next((rule for rule in live if re.search(rule.pattern, request.line)), None)
            if rule:
                rule.hits += 1
        try:
            return rule.action(request, self.upstream) if rule else self.upstream(request)
        except Exception as error:
            self.errors.append(error)
            return None
        finally:
            with self._lock:
                self._under_way -= 1


class Handler(BaseHTTPRequestHandler):
    server: HttpProxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def relay(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        assert "transfer-encoding" not in headers, "the proxy does not read chunked requests"
        body = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.reply_to(Request(self.command, self.path, headers, body))
        if reply is None:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name not in PER_CONNECTION:
                self.send_header(name, value)
        is_head = self.command == "HEAD"
        self.send_header(
            "content-length", reply.headers.get("content-length", "0") if is_head else str(len(reply.body))
        )
        self.end_headers()
        if not is_head:
            self.wfile.write(reply.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def http_proxy(upstream: Upstream, tls: ssl.SSLContext | None = None) -> Iterator[HttpProxy]:
    """An error in an action fails the block, since the client would only see a lost connection."""
    with HttpProxy(upstream) as proxy:
        if tls:
            proxy.socket, proxy.url = (
                tls.wrap_socket(proxy.socket, server_side=True),
                proxy.url.replace("http", "https"),
            )
        Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
        if proxy.errors:
            raise proxy.errors[0]
