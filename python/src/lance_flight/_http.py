"""Reads and actions over the HTTP port, each tried once. Unlike Flight, it works after a fork."""

import contextlib
import http.client
import json
import ssl
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa

from . import errors
from ._settings import Settings

_GATEWAY_STATUSES = (502, 503, 504)


class _Body:
    """Reads a response straight into Arrow's memory, whose pages are reused, where `bytes` would fault in new ones."""

    closed = False

    def __init__(self, response: http.client.HTTPResponse) -> None:
        self._response = response

    def read(self, size: int) -> pa.Buffer:
        buffer = pa.allocate_buffer(size)
        return buffer[: self._response.readinto(memoryview(buffer).cast("B"))]


class HttpTransport:
    def __init__(self, url: str, settings: Settings, connect_seconds: float | None = None) -> None:
        self._connect_seconds = connect_seconds
        self._url = urlsplit(url)
        self._headers = {"Content-Type": "application/json"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token}"
        self._tls = None
        if self._url.scheme == "https":
            self._tls = ssl.create_default_context(cafile=settings.tls_ca)
            if settings.tls_cert:
                self._tls.load_cert_chain(settings.tls_cert, settings.tls_key)
        self._idle: list[http.client.HTTPConnection] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _connection(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            return self._idle.pop()
        if self._tls:
            return http.client.HTTPSConnection(self._url.netloc, timeout=self._connect_seconds, context=self._tls)
        return http.client.HTTPConnection(self._url.netloc, timeout=self._connect_seconds)

    @contextlib.contextmanager
    def _call(self, path: str, body: bytes | None, **headers: str) -> Iterator[http.client.HTTPResponse]:
        connection = self._connection()
        try:
            method = "GET" if body is None else "POST"
            connection.request(method, self._url.path.rstrip("/") + path, body, {**self._headers, **headers})
            connection.sock.settimeout(None)  # An answer takes as long as its work.
            response = connection.getresponse()
            if response.status not in (http.HTTPStatus.OK, http.HTTPStatus.PARTIAL_CONTENT):
                raise _refusal(response)
            yield response
            response.read()  # Raises if the answer was cut off.
        except (OSError, http.client.HTTPException, pa.ArrowInvalid) as cause:
            connection.close()
            raise errors.Unavailable(f"{self._url.netloc}: {cause!r}") from cause
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)

    def _json(self, path: str, body: bytes | None) -> Any:
        with self._call(path, body, Accept="application/json") as response:
            return json.load(response)

    def action(self, name: str, body: bytes) -> Any:
        return self._json(f"/v1/actions/{name}", body)

    def read(self, ticket: bytes) -> Iterator[Any]:
        """Yields the schema, then the batches."""
        with self._call("/v1/read", ticket, Accept="application/vnd.apache.arrow.stream") as response:
            reader = pa.ipc.open_stream(_Body(response))
            yield reader.schema
            yield from reader

    def blob_start(self, token: str, limit: int) -> tuple[str, bytes]:
        with self._call(f"/v1/blobs/{token}", None, Range=f"bytes=0-{limit - 1}") as response:
            return response.headers.get_content_type(), response.read()

    def put(self, command: bytes, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Any:
        raise errors.Unsupported("the HTTP port takes no puts; connect to the server's grpc:// address")


def _refusal(response: http.client.HTTPResponse) -> errors.LanceFlightError:
    try:
        answer = json.load(response)
        return errors._for_reason(answer["reason"], answer["message"])
    except (ValueError, KeyError, TypeError):
        kind = errors.Unavailable if response.status in _GATEWAY_STATUSES else errors.LanceFlightError
        return kind(f"HTTP {response.status} {response.reason}")
