"""Blob values, and the Arrow columns that carry them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

EXTENSION_KEY = b"ARROW:extension:name"
EXTENSION_NAME = "lance.blob.v2"
# The server marks the blob columns of a result with this, whatever their form.
RESULT_KEY = b"lance_flight.blob"

BLOB_TYPE = pa.struct(
    [
        ("data", pa.large_binary()),
        ("uri", pa.string()),
        ("position", pa.uint64()),
        ("size", pa.uint64()),
        ("source_id", pa.string()),
    ]
)


@dataclass(frozen=True, repr=False)
class Blob:
    """Bytes for the dataset to own, or a reference to an object elsewhere. Use `from_bytes` or `from_uri`."""

    data: bytes | None = None
    uri: str | None = None
    position: int | None = None
    size: int | None = None
    source_id: str | None = None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.uri is None) or self.uri == "":
            raise ValueError("a blob has exactly one of data and a URI that is not empty")
        if self.position is None and self.size is None:
            return
        if self.uri is None or self.position is None or self.size is None:
            raise ValueError("a blob's range needs a URI, a position and a size")
        if self.position < 0 or self.size <= 0 or self.position + self.size >= 2**64:
            raise ValueError(f"no object has {self.size} bytes at position {self.position}")

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview, source_id: str | None = None) -> "Blob":
        """Rows that give the same `source_id` share one stored copy."""
        return cls(data=data if isinstance(data, bytes) else bytes(memoryview(data)), source_id=source_id)

    @classmethod
    def from_uri(
        cls,
        uri: str | os.PathLike[str],
        position: int | None = None,
        size: int | None = None,
        source_id: str | None = None,
    ) -> "Blob":
        """The object at a URI or path that the server can reach, or `size` bytes of it from `position`."""
        text = uri if isinstance(uri, str) else Path(uri).absolute().as_uri()
        return cls(uri=text, position=position, size=size, source_id=source_id)

    def __repr__(self) -> str:
        given = {key: value for key, value in vars(self).items() if value is not None}
        parts = (f"<{len(value)} bytes>" if key == "data" else f"{key}={value!r}" for key, value in given.items())
        return f"Blob({', '.join(parts)})"


def _as_blob(value: object, row: int) -> Blob | None:
    if value is None or isinstance(value, Blob):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return Blob.from_bytes(value)
    if isinstance(value, str | os.PathLike):
        return Blob.from_uri(value)
    if hasattr(value, "data") and hasattr(value, "uri"):  # Lance's own Blob.
        return Blob(*(getattr(value, child.name, None) for child in BLOB_TYPE))
    raise TypeError(f"row {row}: a blob is bytes, a URI, a Blob or None, not {type(value).__name__}")


def blob_array(values: Iterable[Blob | bytes | str | os.PathLike[str] | None]) -> pa.StructArray:
    """Builds a blob column. Bytes are data, a string or path is a URI, and None is null."""
    blobs = (_as_blob(value, row) for row, value in enumerate(values))
    return pa.array([blob and vars(blob) for blob in blobs], BLOB_TYPE)


def as_blob_struct(values: pa.Array) -> pa.StructArray:
    """Returns bytes, or a blob struct of any shape, as BLOB_TYPE. Payloads are not copied."""
    values = getattr(values, "storage", values)
    children = {"data": values}
    if pa.types.is_struct(values.type):
        children = dict(zip((child.name for child in values.type), values.flatten(), strict=True))
    arrays = [children.get(child.name, pa.nulls(len(values))).cast(child.type) for child in BLOB_TYPE]
    return pa.StructArray.from_arrays(arrays, fields=list(BLOB_TYPE), mask=values.is_null())


def blob_field(
    name: str,
    nullable: bool = True,
    *,
    inline_size_threshold: int | None = None,
    dedicated_size_threshold: int | None = None,
) -> pa.Field:
    """The field for a `blob_array`.

    A blob up to `inline_size_threshold` (64 KiB) is kept in the data file, and one above `dedicated_size_threshold`
    (4 MiB) in an object of its own. Those between are packed together.
    """
    metadata = {EXTENSION_KEY.decode(): EXTENSION_NAME}
    for kind, threshold in (("inline", inline_size_threshold), ("dedicated", dedicated_size_threshold)):
        if threshold is not None:
            metadata[f"lance-encoding:blob-{kind}-size-threshold"] = str(threshold)
    return pa.field(name, BLOB_TYPE, nullable, metadata)


def is_marked(field: pa.Field) -> bool:
    """Whether the field itself says that it is a blob column, with or without Lance's extension type registered."""
    metadata = field.metadata or {}
    return (
        getattr(field.type, "extension_name", None) == EXTENSION_NAME
        or metadata.get(EXTENSION_KEY) == EXTENSION_NAME.encode()
        or metadata.get(b"lance-encoding:blob") == b"true"
    )
