"""Calls over Arrow Flight, each tried once."""

import contextlib
import ctypes
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyarrow import flight

from . import _fork, errors
from ._settings import Settings


@contextlib.contextmanager
def _typed_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, flight.FlightError, OSError) as cause:
        text = str(cause.args[0]) if cause.args else ""
        brief = text.split(". gRPC client debug")[0]
        if error := errors._in_text(text):
            raise error from None
        # gRPC reports a connection that broke in mid-message under any of these.
        broken = flight.FlightUnavailableError | flight.FlightCancelledError | flight.FlightInternalError
        raise (errors.Unavailable if isinstance(cause, broken) else errors.LanceFlightError)(brief) from cause


class FlightTransport:
    def __init__(self, settings: Settings) -> None:
        _fork.note_flight_use()
        self._client = flight.FlightClient(
            settings.url,
            tls_root_certs=settings.read(settings.tls_ca),
            cert_chain=settings.read(settings.tls_cert),
            private_key=settings.read(settings.tls_key),
            generic_options=[
                # The client's own backoff decides when to try again, and a silent peer is noticed.
                ("grpc.initial_reconnect_backoff_ms", 100),
                ("grpc.max_reconnect_backoff_ms", 1000),
                ("grpc.keepalive_time_ms", 60_000),
            ],
        )
        self._headers = [(b"authorization", f"Bearer {settings.token}".encode())] if settings.token else []
        self._options = flight.FlightCallOptions(headers=self._headers)

    def close(self) -> None:
        if not _fork.flight_would_hang():
            self._client.close()

    def __del__(self) -> None:
        if _fork.flight_would_hang():
            # Even its destructor would wait for threads that the fork left behind.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._client))

    def action(self, name: str, body: bytes, timeout: float | None = None) -> Any:
        options = flight.FlightCallOptions(headers=self._headers, timeout=timeout) if timeout else self._options
        with _typed_errors():
            (result,) = self._client.do_action(flight.Action(name, body), options)
        return json.loads(result.body.to_pybytes())

    def read(self, ticket: bytes) -> Iterator[Any]:
        """Yields the schema, then the batches."""
        with _typed_errors():
            reader = self._client.do_get(flight.Ticket(ticket), self._options)
            try:
                yield reader.schema
                for chunk in reader:
                    yield chunk.data
            except GeneratorExit:
                reader.cancel()
                raise

    def put(self, command: bytes, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Any:
        with _typed_errors():
            writer, results = self._client.do_put(flight.FlightDescriptor.for_command(command), schema, self._options)
            with writer:
                for batch in batches:
                    writer.write_batch(batch)
                writer.done_writing()
                answer = results.read()
        if answer is None:
            raise errors.Unavailable("the put ended without a result")
        return json.loads(answer.to_pybytes())
