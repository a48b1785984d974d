"""Sends blobs too large for a message ahead of their rows, in pieces."""

import contextlib
import uuid
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from . import errors
from ._arrays import is_text
from ._blob import BLOB_TYPE, EXTENSION_KEY, EXTENSION_NAME, Blob, as_blob_struct, blob_array, is_marked
from ._connection import Connection

OVERSIZED_BYTES = 32 << 20
_PIECE_BYTES = 4 << 20
_PIECE_SCHEMA = pa.schema([("piece", pa.large_binary())])


def _has_oversized(values: pa.Array) -> bool:
    values = getattr(values, "storage", values)
    if values.nbytes <= OVERSIZED_BYTES:
        return False
    if pa.types.is_struct(values.type):
        return any(_has_oversized(child) for child in values.flatten())
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        return _has_oversized(values.flatten())
    if pa.types.is_binary_view(values.type):
        values = values.cast(pa.large_binary())
    is_binary = pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type)
    return is_binary and (pc.max(pc.binary_length(values)).as_py() or 0) > OVERSIZED_BYTES


class AheadSender:
    """As a context manager it frees what it sent, of which the put has made its own copy by then."""

    def __init__(self, connection: Connection, dataset: str, blobs: Collection[str]) -> None:
        self._connection = connection
        self._dataset = dataset
        self._blobs = set(blobs)
        self._names: list[str] = []
        self._by_source: dict[tuple[str, int], str] = {}

    def __enter__(self) -> "AheadSender":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # What is not freed here expires.
        if self._names and not isinstance(error, errors.Unavailable):
            with contextlib.suppress(errors.LanceFlightError):
                self._connection.action("abort", {"dataset": self._dataset, "uploads": self._names})

    def lighten(self, table: pa.Table) -> pa.Table:
        """Returns the table with each oversized blob replaced by the URI that it was sent under."""
        heavy = [place for place, column in enumerate(table.columns) if any(map(_has_oversized, column.chunks))]
        if heavy:
            with contextlib.suppress(errors.DatasetNotFound):
                self._blobs.update(self._connection.action("describe", {"dataset": self._dataset})["blob_columns"])
        for place in heavy:
            field = table.field(place)
            lightened = [self._lighten(field, field.name, chunk) for chunk in table[place].chunks]
            table = table.set_column(place, lightened[0][0], pa.chunked_array([values for _, values in lightened]))
        return table

    def _lighten(self, field: pa.Field, path: str, values: pa.Array) -> tuple[pa.Field, pa.Array]:
        kind = field.type
        if (is_marked(field) or path in self._blobs) and not is_text(kind):
            metadata = {**(field.metadata or {}), EXTENSION_KEY: EXTENSION_NAME}
            return pa.field(field.name, BLOB_TYPE, field.nullable, metadata), self._replace(as_blob_struct(values))
        if pa.types.is_struct(kind) and kind.num_fields:
            children = [self._lighten(c, f"{path}.{c.name}", values.field(i)) for i, c in enumerate(kind)]
            fields, arrays = zip(*children, strict=True)
            values = pa.StructArray.from_arrays(arrays, fields=fields, mask=values.is_null())
        elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
            first, last = values.offsets[0].as_py(), values.offsets[-1].as_py()
            item, items = self._lighten(kind.value_field, f"{path}[]", values.values[first:last])
            offsets = pc.subtract(values.offsets, first).cast(pa.int64())
            values = pa.LargeListArray.from_arrays(offsets, items, pa.large_list(item), mask=values.is_null())
        return field.with_type(values.type), values

    def _replace(self, blobs: pa.StructArray) -> pa.Array:
        if not _has_oversized(blobs):
            return blobs
        data, source_ids = blobs.flatten()[0], blobs.field("source_id")
        parts, start = [], 0
        for row, size in enumerate(pc.binary_length(data).to_pylist()):
            if size and size > OVERSIZED_BYTES:
                source_id = source_ids[row].as_py()
                uri = self._by_source.get((source_id, size)) or self._send(data[row].as_buffer())
                if source_id:
                    self._by_source[source_id, size] = uri
                parts += [blobs[start:row], blob_array([Blob.from_uri(uri, source_id=source_id)])]
                start = row + 1
        return pa.concat_arrays([*parts, blobs[start:]])

    def _send(self, payload: pa.Buffer) -> str:
        def pieces() -> Iterator[pa.RecordBatch]:
            for start in range(0, payload.size, _PIECE_BYTES):
                piece = payload[start : start + _PIECE_BYTES]
                offsets = pa.array([0, piece.size], pa.int64()).buffers()[1]
                values = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, piece])
                yield pa.record_batch([values], schema=_PIECE_SCHEMA)

        self._names.append(uuid.uuid4().hex)
        command = {"op": "put_blob", "dataset": self._dataset, "upload": self._names[-1], "expect_bytes": payload.size}
        return str(self._connection.put(command, _PIECE_SCHEMA, pieces)["uri"])
