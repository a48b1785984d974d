"""An HTTP proxy to put in front of a test store. It counts, delays and breaks requests.

A benchmark runs it in a process of its own, which prints its address and serves until its input ends:

    python proxy.py STORE_HOST:PORT DELAY_SECONDS [STALLED_SHARE STALL_SECONDS]
"""

from __future__ import annotations

import asyncio
import contextlib
import random
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

BUFFER_BYTES = 4 << 20


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    """Decoded, with the bucket."""
    query: str
    headers: dict[str, str]
    """By lower-case name."""


@dataclass(frozen=True)
class Answer:
    """Answers with a status, and never asks the store."""

    status: int


@dataclass(frozen=True)
class Hang:
    """Never answers."""


@dataclass(frozen=True)
class Stall:
    """Waits, and then asks the store."""

    seconds: float


@dataclass(frozen=True)
class Reset:
    """Drops the connection, and never asks the store."""


@dataclass(frozen=True)
class LoseReply:
    """Lets the store do the request, then drops the connection, or answers with a status of its own."""

    status: int | None = None


@dataclass(frozen=True)
class Cut:
    """Drops the connection after this much of the answer's body, if there is more."""

    after: int


Fault = Answer | Hang | Stall | Reset | LoseReply | Cut
Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Proxy:
    """Use it as a context manager, and reach the store at `address`. `delay` and `fault` may change at any time."""

    def __init__(self, store_address: str, delay: float = 0) -> None:
        self.delay = delay
        """Seconds added to each request."""
        self.fault: Callable[[Request], Fault | None] = lambda _: None
        """Chooses what happens to each request, in the order they arrive."""
        self.requests: list[Request] = []
        self.most_in_flight = 0
        self._in_flight = 0
        self._store_host, _, self._store_port = store_address.rpartition(":")
        self._clients: set[asyncio.StreamWriter] = set()
        self._listening = threading.Event()

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        self._listening.wait()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopped.set)
        self._thread.join()

    def reset(self) -> None:
        """Forgets the requests so far, and ends the delay and the faults."""
        self.delay, self.fault, self.requests, self.most_in_flight = 0, lambda _: None, [], 0

    def reads(self, name_ending: str = "") -> list[Request]:
        """The ranged reads so far, of the objects whose names end so."""
        ranged = (r for r in self.requests if r.method == "GET" and {"range", "x-ms-range"} & r.headers.keys())
        return [r for r in ranged if r.path.endswith(name_ending)]

    async def _serve(self) -> None:
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, "127.0.0.1", 0, backlog=1024, limit=BUFFER_BYTES)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self._listening.set()
        await self._stopped.wait()
        server.close()
        for client in list(self._clients):
            client.transport.abort()

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients.add(writer)
        ended = (OSError, asyncio.IncompleteReadError, asyncio.CancelledError)
        with contextlib.suppress(*ended), contextlib.closing(writer):
            store = await asyncio.open_connection(self._store_host, self._store_port, limit=BUFFER_BYTES)
            with contextlib.closing(store[1]):
                while await self._exchange((reader, writer), store):
                    pass
        self._clients.discard(writer)

    async def _exchange(self, client: Connection, store: Connection) -> bool:
        """Handles one request, and says whether the connection lives on."""
        head, (method, target, *_), headers = await _read_head(client[0])
        if headers.get("expect", "").lower() == "100-continue":
            client[1].write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await _read_body(client[0], headers)
        path, _, query = target.partition("?")
        request = Request(method, unquote(path), query, headers)
        self.requests.append(request)
        match fault := self.fault(request):
            case Reset():
                return False
            case Hang():
                await client[0].read()
                return False
            case Stall(seconds):
                await asyncio.sleep(seconds)
            case Answer(status):
                client[1].write(_bare_answer(status))
                return True
        head, body, closing = await self._forward(store, method, head + body)
        match fault:
            case LoseReply(None):
                return False
            case LoseReply(int(status)):
                head, body = _bare_answer(status), b""
            case Cut(after) if after < len(body):
                body, closing = body[:after], True
        client[1].write(head + body)
        await client[1].drain()
        return not closing

    async def _forward(self, store: Connection, method: str, message: bytes) -> tuple[bytes, bytes, bool]:
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            if self.delay:
                await asyncio.sleep(self.delay)
            store[1].write(message)
            status = "100"
            while status.startswith("1"):
                head, (_, status, *_), headers = await _read_head(store[0])
            bodiless = method == "HEAD" or status in ("204", "304")
            body = b"" if bodiless else await _read_body(store[0], headers)
            return head, body, headers.get("connection", "").lower() == "close"
        finally:
            self._in_flight -= 1


def _bare_answer(status: int) -> bytes:
    return f"HTTP/1.1 {status} Injected\r\nContent-Length: 0\r\n\r\n".encode()


async def _read_head(reader: asyncio.StreamReader) -> tuple[bytes, list[str], dict[str, str]]:
    head = await reader.readuntil(b"\r\n\r\n")
    first, *lines = head.decode("latin-1").rstrip().split("\r\n")
    fields = (line.partition(":") for line in lines)
    return head, first.split(" "), {name.lower(): value.strip() for name, _, value in fields}


async def _read_body(reader: asyncio.StreamReader, headers: dict[str, str]) -> bytes:
    """Returns a body as it is on the wire, chunked or not."""
    if headers.get("transfer-encoding") != "chunked":
        return await reader.readexactly(int(headers.get("content-length", 0)))
    pieces = [await reader.readuntil(b"\r\n")]
    while size := int(pieces[-1].split(b";")[0], 16):
        pieces += [await reader.readexactly(size + 2), await reader.readuntil(b"\r\n")]
    while pieces[-1] != b"\r\n":
        pieces.append(await reader.readuntil(b"\r\n"))
    return b"".join(pieces)


if __name__ == "__main__":
    with Proxy(sys.argv[1], float(sys.argv[2])) as proxy:
        if len(sys.argv) > 3:
            share, stall = map(float, sys.argv[3:])
            proxy.fault = lambda _: Stall(stall) if random.random() < share else None
        print(proxy.address, flush=True)
        sys.stdin.read()
