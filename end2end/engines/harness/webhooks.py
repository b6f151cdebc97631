"""Receives a server's webhooks on a free loopback port."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

#: A body and its headers.
Delivery = tuple[bytes, dict[str, str]]


@contextmanager
def receiver(statuses: list[int]) -> Iterator[tuple[str, list[Delivery]]]:
    """Yields its address and what it got. It answers with these statuses first, and then with 204."""
    got: list[Delivery] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            got.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(statuses.pop(0) if statuses else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", got
        server.shutdown()
