"""Fetches a loader's batches."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from . import _reading
from ._blob_file import blob_files
from ._connection import Connection


class BatchReader:
    def __init__(self, connection: Connection, columns: Sequence[str] | None, files: Sequence[str] | None) -> None:
        self._connection = connection
        self._columns = _reading.as_names(columns)
        self._files = _reading.as_names(files)

    def pin(self, at: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the columns, and names the very version that has them."""
        empty = _reading.scan_table(self._connection, {**at, "columns": self._columns, "limit": 0})
        pinned = {"dataset": at["dataset"], **_reading.pin_of(empty.schema)}
        self._open_files({**pinned, "limit": 0})
        return pinned

    def read(self, rows: Mapping[str, Any]) -> Any:
        """Gives a table, or with `files` a dict of lists."""
        if self._files is None:
            return _reading.scan_table(self._connection, {**rows, "columns": self._columns, "blobs": "bytes"})
        names = self._columns
        if names is None:
            names = _reading.scan_table(self._connection, {**rows, "limit": 0}).column_names
        batch: dict[str, Any] = dict.fromkeys(names)
        if others := [name for name in names if name not in self._files]:
            batch |= _reading.scan_table(self._connection, {**rows, "columns": others, "blobs": "bytes"}).to_pydict()
        return batch | self._open_files(rows)

    def _open_files(self, rows: Mapping[str, Any]) -> dict[str, Any]:
        if not self._files:
            return {}
        table = _reading.scan_table(self._connection, {**rows, "columns": self._files, "with_row_address": True})
        return {name: blob_files(self._connection, rows["dataset"], table, name) for name in self._files}


def prefetched(fetch: Callable[[int], Any], steps: Iterable[int], ahead: int) -> Generator[Any, None, None]:
    """Yields each step's batch, while threads fetch that many more. Closing it ends them."""
    pending: deque[Future[Any]] = deque()
    threads = ThreadPoolExecutor(max(ahead, 1), "lance-flight-loader")
    try:
        for step in steps:
            pending.append(threads.submit(fetch, step))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
