"""A line that shows how far a long put or read has come, where someone is watching."""

import contextlib
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, TypeVar

import pyarrow as pa

from . import errors
from ._columns import is_a
from ._connection import Connection
from ._flight import FlightTransport
from ._http import HttpTransport

T = TypeVar("T")

QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
# Their streams are no terminals, but redraw a line as one does.
_NOTEBOOKS = ("ipykernel", "marimo")
_FRAMES = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("datasets", "Dataset"))


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def known_rows(data: Any) -> int | None:
    """The rows of what is put, where that takes no work to tell."""
    if is_a(data, "datasets", "DatasetDict"):
        return sum(map(len, data.values()))
    if isinstance(data, dict):
        return next((len(column) for column in data.values() if isinstance(column, Sized)), None)
    is_frame = any(is_a(data, *kind) for kind in _FRAMES)
    return len(data) if is_frame or isinstance(data, pa.Table | pa.RecordBatch | list) else None


def _is_watched() -> bool:
    """Workers, be they threads or processes, would all draw over one line."""
    if multiprocessing.parent_process() or threading.current_thread() is not threading.main_thread():
        return False
    is_notebook = type(sys.stderr).__module__.startswith(_NOTEBOOKS)
    return is_notebook or bool(getattr(sys.stderr, "isatty", bool)())


class Progress:
    """Counts what passes through its `connection`. As a context manager it ends its line."""

    def __init__(self, connection: Connection, title: str, total: Callable[[], int | None] = lambda: None) -> None:
        """`total` is asked for only once the call has proved long."""
        is_shown = connection.settings.progress and _is_watched()
        self.connection = _Counted(connection, self) if is_shown else connection
        self.rows = self._bytes = self._taken = 0
        self._title = title
        self._ask_total = total
        self._total: int | None = None
        self._started = time.monotonic()
        self._due = self._started + QUIET_SECONDS if is_shown else float("inf")
        self._width = 0

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._draw(end="\n")

    def advance(self, rows: int = 0, size: int = 0) -> None:
        self.rows += rows
        self._bytes += size
        if time.monotonic() < self._due:
            return
        if not self._width:
            with contextlib.suppress(errors.LanceFlightError):
                self._total = self._ask_total()
        self._draw(end="")
        self._due = time.monotonic() + _REDRAW_SECONDS

    def taking(self, items: Iterable[T]) -> Iterator[T]:
        """Counts a put's items, of which it may gather many before it sends a row."""
        for item in items:
            self._taken += 1
            self.advance()
            yield item

    def following(self, items: Iterable[T]) -> Iterator[T]:
        """Counts batches, or single rows. Time in the caller's loop does not make the read a long one."""
        with self:
            for item in items:
                if not isinstance(item, pa.Schema):
                    self.advance(rows=item.num_rows if isinstance(item, pa.RecordBatch) else 1)
                left = time.monotonic()
                yield item
                if not self._width:
                    self._due += time.monotonic() - left

    def _draw(self, end: str) -> None:
        rows = f"{self.rows:,} rows"
        if self._total and self.rows <= self._total:  # A list may turn out to hold tables, not rows.
            rows = f"{self.rows / self._total:.0%}, {self.rows:,} of {self._total:,} rows"
        taken = f"{self._taken:,} items taken, " if self._taken else ""
        seconds = time.monotonic() - self._started
        line = f"{self._title}: {taken}{rows}, {size_text(self._bytes)} in {seconds:.0f} s"
        print("\r" + line.ljust(self._width), end=end, file=sys.stderr, flush=True)
        self._width = len(line)


class _Counted(Connection):
    def __init__(self, connection: Connection, progress: Progress) -> None:
        super().__init__(connection.settings, None)
        self._connection = connection
        self._progress = progress

    def transport(self) -> FlightTransport | HttpTransport:
        return self._connection.transport()

    def read(self, ticket: Mapping[str, Any]) -> Iterator[Any]:
        stream = super().read(ticket)
        yield next(stream)
        for batch in stream:
            self._progress.advance(size=batch.nbytes)
            yield batch

    def put(
        self, command: Mapping[str, Any], schema: pa.Schema, batches: Callable[[], Iterable[pa.RecordBatch]]
    ) -> Any:
        rows_before = self._progress.rows
        has_rows = command.get("op") != "put_blob"

        def counted() -> Iterator[pa.RecordBatch]:
            self._progress.rows = rows_before  # A put that is sent again starts over.
            for batch in batches():
                yield batch
                self._progress.advance(batch.num_rows if has_rows else 0, batch.nbytes)

        return super().put(command, schema, counted)
