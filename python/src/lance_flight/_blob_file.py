"""One blob as a file."""

import io
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from . import _reading
from ._connection import Connection

# A reader of headers fetches little; one that keeps reading on fetches more each time.
_FIRST_READ_AHEAD = 256 << 10
_MAX_READ_AHEAD = 8 << 20
_EXTERNAL_KIND = 3

Located = tuple[str, tuple[int, int]]


class BlobFile(io.RawIOBase):
    """A seekable, read-only file over one blob of one version, for Pillow, PyAV and the like."""

    def __init__(self, connection: Connection, row: Mapping[str, Any], size: int | None, cursor: int = 0) -> None:
        self._connection = connection
        self._row = row
        self._size = size
        self._cursor = cursor
        self._window = b""
        self._window_start = 0
        self._read_ahead = _FIRST_READ_AHEAD

    def __reduce__(self) -> tuple[Any, ...]:
        return BlobFile, (self._connection, self._row, self._size, self._cursor)

    def __repr__(self) -> str:
        return f"<BlobFile {self._row['dataset']}: {self._row['column']} at row address {self.row_address}>"

    @property
    def row_address(self) -> int:
        return int(self._row["addresses"][0])

    def size(self) -> int:
        if self._size is None:  # A reference to a whole object does not record its length.
            self._size = self.object_url()[1][1]
        return self._size

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._window = b""
        super().close()

    def tell(self) -> int:
        if self.closed:
            raise ValueError("I/O operation on closed file")
        return self._cursor

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence not in (io.SEEK_SET, io.SEEK_CUR, io.SEEK_END):
            raise ValueError(f"invalid whence ({whence})")
        cursor = self.tell()
        target = offset + (self.size() if whence == io.SEEK_END else cursor if whence == io.SEEK_CUR else 0)
        if target < 0:
            raise ValueError(f"negative seek position {target}")
        self._cursor = target
        return target

    def read(self, size: int | None = -1, /) -> bytes:
        """Returns `size` bytes, or fewer only at the end."""
        start = self.tell()
        end = self.size() if size is None or size < 0 else min(start + size, self.size())
        if end <= start:
            return b""
        held = (
            self._window[start - self._window_start : end - self._window_start] if start >= self._window_start else b""
        )
        if missing := end - start - len(held):
            self._fetch(end - missing, missing)
            held += self._window[:missing]
        self._cursor = end
        return held

    def _fetch(self, start: int, needed: int) -> None:
        continues = bool(self._window) and start == self._window_start + len(self._window)
        self._read_ahead = min(2 * self._read_ahead, _MAX_READ_AHEAD) if continues else _FIRST_READ_AHEAD
        self._window = self.read_range(start, min(max(needed, self._read_ahead), self.size() - start))
        self._window_start = start

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any, /) -> int:
        target = memoryview(buffer).cast("B")
        content = self.read(len(target))
        target[: len(content)] = content
        return len(content)

    def read_range(self, offset: int, length: int) -> bytes:
        """Returns exactly that range, which must fit the blob. The cursor stays, so threads may share the file."""
        ((_, payload),) = _reading.read_blobs(self._connection, {**self._row, "ranges": [[offset, length]]})
        return payload or b""

    def signed_url(
        self, expires_in_seconds: int = 3600, *, exact: bool = True, thumbnail: int | None = None
    ) -> Located | None:
        """`(url, (offset, length))`, where the URL serves the blob alone.

        With `exact=False` it may open the whole object, other rows' data included, and the blob is that range of it.
        With `thumbnail`, it serves an image scaled to fit a square of that many pixels.
        """
        return self._url("signed_url", expires_in_seconds=expires_in_seconds, exact=exact, thumbnail=thumbnail)

    def public_url(self) -> Located | None:
        """As `signed_url`, for an object that anyone can read."""
        return self._url("public_url")

    def object_url(self) -> Located:
        """The store's own address of the object that holds the blob, and the blob's range in it."""
        located = self._url("object_url")
        assert located, "every blob that is not null has an object"
        return located

    def _url(self, action: str, **options: Any) -> Located | None:
        (entry,) = self._connection.action(action, {**self._row, **options})["urls"]
        return (entry["url"], (entry["offset"], entry["length"])) if entry else None


def blob_files(connection: Connection, dataset: str, table: pa.Table, column: str) -> list[BlobFile | None]:
    """Opens the blobs in one column of a scan that has descriptors and row addresses."""
    if not _reading.is_blob(table.field(column)):
        raise ValueError(f"column {column!r} of {dataset!r} is not a blob column")
    at = {"dataset": dataset, "column": column, **_reading.pin_of(table.schema)}

    def opened(descriptor: Mapping[str, Any], address: int) -> BlobFile:
        unsized = descriptor["kind"] == _EXTERNAL_KIND and descriptor["size"] == 0
        return BlobFile(connection, {**at, "addresses": [address]}, None if unsized else descriptor["size"])

    rows = zip(table[column].to_pylist(), table["_rowaddr"].to_pylist(), strict=True)
    return [None if descriptor is None else opened(descriptor, address) for descriptor, address in rows]
