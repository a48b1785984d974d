"""Chooses the transport for this process, and retries what may be retried."""

import contextlib
import dataclasses
import json
import operator
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from . import _fork, errors
from ._flight import FlightTransport
from ._http import HttpTransport
from ._settings import Settings

T = TypeVar("T")

_LINK_CONNECT_SECONDS = 2
_FORK_ADVICE = (
    "this process was forked from one that uses Arrow Flight, so a Flight call here would hang, and {}; "
    'start workers with the "spawn" or "forkserver" method (in PyTorch, multiprocessing_context="spawn")'
)

# What servers have said of their HTTP ports, so that a forked process can also make connections of its own.
_http_urls: dict[str, str | None] = {}


def _plain(value: Any) -> int | str:
    return Path(value).absolute().as_uri() if isinstance(value, os.PathLike) else operator.index(value)


def encode(body: Mapping[str, Any]) -> bytes:
    """Leaves out what is None, and takes NumPy's integers and paths."""
    return json.dumps({key: value for key, value in body.items() if value is not None}, default=_plain).encode()


class Backoff:
    """Waits longer after each failure in a row, until the time for retries is used up."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._delay = 0.05
        self._deadline: float | None = None

    def wait_or_raise(self, error: errors.Unavailable) -> None:
        if self._deadline is None:
            self._deadline = time.monotonic() + self._seconds
        if time.monotonic() >= self._deadline:
            raise error
        time.sleep(self._delay * random.SystemRandom().uniform(0.5, 1))
        self._delay = min(2 * self._delay, 2)


class Connection:
    def __init__(self, settings: Settings, http_url: str | None) -> None:
        self.settings = settings
        self._http_url = http_url
        self._open: tuple[int, FlightTransport | HttpTransport] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.settings, self._http_url or _http_urls.get(self.settings.url))

    def without_retries(self) -> "Connection":
        """Another connection to the same server."""
        return Connection(dataclasses.replace(self.settings, retry_seconds=0), self._http_url)

    def follow(self, link: str, limit: int) -> tuple[str, bytes]:
        """The type and first bytes of what a server's link serves, from the HTTP port as this process reaches it."""
        url = self.settings.url
        base = url if url.startswith("http") else self._http_url or _http_urls.get(url)
        if not base:
            raise errors.Unsupported("no HTTP port of the server is known")
        with contextlib.closing(HttpTransport(base, self.settings, _LINK_CONNECT_SECONDS)) as transport:
            return transport.blob_start(link.rpartition("/v1/blobs/")[2], limit)

    def close(self) -> None:
        if self._open:
            (_, transport), self._open = self._open, None
            transport.close()

    def transport(self) -> FlightTransport | HttpTransport:
        if self._open is None or self._open[0] != os.getpid():
            self._open = os.getpid(), self._new_transport()
        transport = self._open[1]
        if isinstance(transport, FlightTransport) and not self._http_url and self.settings.url not in _http_urls:
            self._learn_http_url(transport)
        return transport

    def _new_transport(self) -> FlightTransport | HttpTransport:
        url = self.settings.url
        if url.startswith("http"):
            return HttpTransport(url, self.settings)
        if not _fork.flight_would_hang():
            return FlightTransport(self.settings)
        if http_url := self._http_url or _http_urls.get(url):
            return HttpTransport(http_url, self.settings)
        raise errors.ForkedProcess(_FORK_ADVICE.format("no HTTP port of the server is known (see http_url)"))

    def _learn_http_url(self, transport: FlightTransport) -> None:
        """Must happen before a fork. A failure is left for the call that follows to report."""
        with contextlib.suppress(errors.LanceFlightError):
            offered = transport.action("server_info", b"{}", timeout=5).get("http_url") or ""
            # A token that travels under TLS must not be talked into travelling without.
            secure = offered.startswith("https:") or "+tls" not in self.settings.url
            _http_urls[self.settings.url] = offered if secure else None

    def backoff(self) -> Backoff:
        return Backoff(self.settings.retry_seconds)

    def retry(self, call: Callable[[], T]) -> T:
        backoff = self.backoff()
        while True:
            try:
                return call()
            except errors.Unavailable as error:
                backoff.wait_or_raise(error)

    def action(self, name: str, body: Mapping[str, Any]) -> Any:
        return self.retry(lambda: self.transport().action(name, encode(body)))

    def read(self, ticket: Mapping[str, Any]) -> Iterator[Any]:
        """Yields the schema, then the batches. The caller resumes it, since only that knows from where."""
        return self.transport().read(encode(ticket))

    def read_whole(self, ticket: Mapping[str, Any]) -> pa.Table:
        """For a read that cannot be resumed, and so starts again if it breaks."""
        schema, *batches = self.retry(lambda: list(self.read(ticket)))
        return pa.Table.from_batches(batches, schema)

    def put(
        self, command: Mapping[str, Any], schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]
    ) -> Any:
        """The command must name its upload, which is what makes sending it again safe."""
        if _fork.flight_would_hang():
            raise errors.ForkedProcess(_FORK_ADVICE.format("puts need Flight"))
        return self.retry(lambda: self.transport().put(encode(command), schema, batches()))
