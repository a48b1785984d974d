"""Reads that survive a broken connection, and blobs larger than a message."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from . import errors
from ._blob import RESULT_KEY
from ._connection import Connection

SELECTORS = ("indices", "ids", "addresses")
_CHUNK_BYTES = 8 << 20


def selector(indices: Any = None, ids: Any = None, addresses: Any = None, filter: str | None = None) -> dict[str, Any]:
    """Takes row numbers as any iterable, NumPy and Arrow arrays included."""
    chosen: dict[str, Any] = {"filter": filter} if filter is not None else {}
    for key, numbers in zip(SELECTORS, (indices, ids, addresses), strict=True):
        if numbers is not None:
            to_list = getattr(numbers, "to_pylist", None) or getattr(numbers, "tolist", None)
            chosen[key] = to_list() if to_list else list(numbers)
    if len(chosen) > 1:
        raise ValueError("give at most one of indices, ids, addresses and filter")
    return chosen


def as_names(names: Iterable[str] | None) -> list[str] | None:
    """Takes one column's name, or several."""
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def as_list(numbers: Any) -> Any:
    """Takes nested numbers as lists, arrays or tensors of any library."""
    for method in ("to_pylist", "as_py", "tolist"):
        if hasattr(numbers, method):
            return getattr(numbers, method)()
    is_nested = isinstance(numbers, Iterable) and not isinstance(numbers, str)
    return [as_list(item) for item in numbers] if is_nested else numbers


def pin_of(schema: pa.Schema) -> dict[str, Any]:
    """The ticket keys that name the very version that a result came from."""
    version, snapshot = schema.metadata[b"lance_flight.version"], schema.metadata[b"lance_flight.snapshot"]
    return {"version": int(version), "snapshot": snapshot.decode(), "tag": None}


def is_blob(field: pa.Field) -> bool:
    return RESULT_KEY in (field.metadata or {})


def scan(connection: Connection, ticket: Mapping[str, Any]) -> Iterator[Any]:
    """Yields the schema, then every row once."""
    ticket = {**ticket, "op": "scan"}
    schema, backoff = None, connection.backoff()
    while True:
        try:
            stream = connection.read(ticket)
            first = next(stream)
            if schema is None:
                schema = first
                ticket.update(pin_of(schema))
                yield schema
            for batch in stream:
                ticket["offset"] = (ticket.get("offset") or 0) + batch.num_rows
                if ticket.get("limit") is not None:
                    ticket["limit"] -= batch.num_rows
                backoff.reset()
                yield batch
            return
        except errors.Unavailable as error:
            backoff.wait_or_raise(error)
        except errors.TooLarge:
            if ticket.get("blobs") != "bytes" or ticket.get("on_error") == "null":
                raise
            break
    yield from _scan_blobs_apart(connection, ticket, schema)


def _scan_blobs_apart(connection: Connection, ticket: dict[str, Any], schema: pa.Schema | None) -> Iterator[Any]:
    """Finishes a scan that met a row too large for a message, by fetching each blob column on its own."""
    if schema is None:
        schema = next(scan(connection, {**ticket, "limit": 0, "blobs": "bytes", **dict.fromkeys(SELECTORS)}))
        ticket.update(pin_of(schema))
        yield schema
    stream = scan(connection, {**ticket, "blobs": "descriptors", "with_row_address": True})
    stored = next(stream)
    if any(field.type != stored.field(field.name).type and not is_blob(field) for field in schema):
        raise errors.TooLarge("a blob inside a list or struct does not fit a message; use read_blobs for its column")
    at = {"dataset": ticket["dataset"], **pin_of(schema)}
    for batch in stream:
        addresses = batch["_rowaddr"].to_pylist()
        payloads = {
            field.name: read_blobs(connection, {**at, "column": field.name, "addresses": addresses})
            for field in schema
            if is_blob(field)
        }
        for row in range(batch.num_rows):
            columns = [
                pa.array([next(payloads[f.name])[1]], f.type) if is_blob(f) else batch[f.name].slice(row, 1)
                for f in schema
            ]
            yield pa.record_batch(columns, schema=schema)


def scan_table(connection: Connection, ticket: Mapping[str, Any]) -> pa.Table:
    schema, *batches = scan(connection, ticket)
    return pa.Table.from_batches(batches, schema)


def read_blobs(connection: Connection, ticket: Mapping[str, Any]) -> Iterator[tuple[int, bytes | None]]:
    """Yields each selected row's address and payload once."""
    if any(key in ticket for key in SELECTORS):
        yield from _read_listed(connection, dict(ticket))
        return
    if ticket.get("ranges") is not None:
        raise ValueError("ranges need indices, ids or addresses")
    # Listing the rows first lets an unordered read be resumed like any other.
    keys = {key: ticket.get(key) for key in ("dataset", "version", "tag", "snapshot", "filter")}
    listing = scan_table(connection, {**keys, "columns": [], "with_row_address": True})
    pinned = {**ticket, **pin_of(listing.schema), "filter": None}
    for batch in listing.combine_chunks().to_batches(1 << 16) or [listing]:
        yield from _read_listed(connection, {**pinned, "addresses": batch["_rowaddr"].to_pylist()})


def _read_listed(connection: Connection, ticket: dict[str, Any]) -> Iterator[tuple[int, bytes | None]]:
    ticket["op"] = "read_blobs"
    backoff = connection.backoff()
    while True:
        done: set[int] = set()
        try:
            stream = connection.read(ticket)
            ticket.update(pin_of(next(stream)))
            for place, address, payload in _whole_payloads(stream):
                done.add(place)
                backoff.reset()
                yield address, payload
            return
        except errors.Unavailable as error:
            backoff.wait_or_raise(error)
        except errors.TooLarge:
            if ticket.get("chunk_bytes"):
                raise
            ticket["chunk_bytes"] = _CHUNK_BYTES
        for key in (*SELECTORS, "ranges"):
            if ticket.get(key) is not None:
                ticket[key] = [entry for place, entry in enumerate(ticket[key]) if place not in done]


def _whole_payloads(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, int, bytes | None]]:
    pieces: list[bytes] = []
    for batch in batches:
        places, addresses = batch["request_index"].to_pylist(), batch["row_address"].to_pylist()
        payloads = batch["data"].to_pylist()
        if "offset" not in batch.schema.names:
            yield from zip(places, addresses, payloads, strict=True)
            continue
        offsets, sizes = batch["offset"].to_pylist(), batch["size"].to_pylist()
        for place, address, piece, offset, size in zip(places, addresses, payloads, offsets, sizes, strict=True):
            if piece is None:
                yield place, address, None
                continue
            pieces.append(piece)
            if offset + len(piece) == size:
                payload, pieces = b"".join(pieces), []
                yield place, address, payload
