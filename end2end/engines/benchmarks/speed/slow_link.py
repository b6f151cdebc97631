"""A relay that delays each HTTP request. It is light enough to pass a few thousand a second."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Thread

from harness.processes import HOST, url


@dataclass
class Exchange:
    line: str
    asked: float
    #: When the reply began.
    answered: float | None = None


@dataclass
class SlowLink:
    upstream: int
    seconds: float
    url: str = ""
    exchanges: list[Exchange] = field(default_factory=list)

    def describe(self, seconds: float) -> str:
        """The requests since the list was cleared, over a job that took this long."""
        waited = sum((each.answered or each.asked) - each.asked for each in self.exchanges)
        return f"{len(self.exchanges)} requests, {waited / seconds:.1f} in flight"

    async def relay(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        """A client waits for each reply, so what it sends after one starts the next request."""
        server, to_server = await asyncio.open_connection(HOST, self.upstream)
        current = Exchange("", 0, 0)

        async def ask() -> None:
            nonlocal current
            while data := await client.read(1 << 20):
                if current.answered is not None:
                    current = Exchange(data[: data.find(b" HTTP/")][:300].decode("latin-1"), time.monotonic())
                    self.exchanges.append(current)
                    await asyncio.sleep(self.seconds)
                to_server.write(data)
                await to_server.drain()

        async def answer() -> None:
            while data := await server.read(1 << 20):
                current.answered = current.answered or time.monotonic()
                to_client.write(data)
                await to_client.drain()

        directions = [asyncio.create_task(ask()), asyncio.create_task(answer())]
        await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        to_client.close()
        to_server.close()
        await asyncio.gather(*directions, return_exceptions=True)


@contextmanager
def slow_link(upstream: int, seconds: float) -> Iterator[SlowLink]:
    link, loop = SlowLink(upstream, seconds), asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(link.relay, HOST, 0, backlog=512))
    link.url = url(server.sockets[0].getsockname()[1])
    Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield link
    finally:
        loop.call_soon_threadsafe(server.close)
