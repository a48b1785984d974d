"""Shuffled batches for training."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from . import _reading
from ._connection import Connection
from ._shuffle import Permutation


class Loader:
    """One rank's batches of one version, each a `pyarrow.Table` with blobs as bytes. See `Dataset.loader`.

    Iterating prefetches on threads. `loader[i]` is the ith batch still to come, which is all that PyTorch needs:
    `DataLoader(loader, batch_size=None, num_workers=4)` gives the same order with any number of workers.
    """

    def __init__(
        self,
        connection: Connection,
        at: Mapping[str, Any],
        columns: Sequence[str] | None,
        order: Mapping[str, Any],
        rank: int,
        prefetch: int,
        transform: Callable[[pa.Table], Any] | None,
    ) -> None:
        if order["batch_size"] < 1 or prefetch < 0 or not 0 <= rank < order["world_size"]:
            raise ValueError("batch_size must be positive, prefetch not negative, and rank from 0 to world_size - 1")
        self._connection = connection
        self._columns = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
        self._order = dict(order)
        self._rank = rank
        self._prefetch = prefetch
        self._transform = transform
        self._epoch = self._start = self._done = 0
        self._pin(at)

    def _pin(self, at: Mapping[str, Any]) -> None:
        schema = _reading.scan_table(self._connection, {**at, "columns": self._columns, "limit": 0}).schema
        self._at = {"dataset": at["dataset"], **_reading.pin_of(schema)}
        self._addresses = None
        if self._order["filter"] is None:
            self._rows = int(self._connection.action("describe", self._at)["rows"])
            return
        listing = {**self._at, "filter": self._order["filter"], "columns": [], "with_row_address": True}
        self._addresses = _reading.scan_table(self._connection, listing)["_rowaddr"].combine_chunks()
        self._rows = len(self._addresses)

    @property
    def version(self) -> int:
        return int(self._at["version"])

    def _steps(self) -> tuple[int, int]:
        """Returns how many batches every rank has, and how many of those are full."""
        ranks, size = self._order["world_size"], self._order["batch_size"]
        full, left = divmod(self._rows, ranks * size)
        if left == 0 or self._order["drop_last"]:
            return full, full
        if left >= ranks:
            return full + 1, full
        # Too few are left for every rank to have one, so the last two steps share their rows, if they can.
        return (full + 1, full - 1) if full > 0 and size > 1 else (full, full)

    def _places(self, step: int) -> range:
        ranks, size = self._order["world_size"], self._order["batch_size"]
        steps, full = self._steps()
        if step < full:
            first = (step * ranks + self._rank) * size
            return range(first, first + size)
        return range(full * ranks * size + (step - full) * ranks + self._rank, self._rows, (steps - full) * ranks)

    def _fetch(self, step: int, epoch: int) -> Any:
        rows = list(self._places(step))
        if self._order["shuffle"]:
            shuffled = Permutation(self._rows, f"{self._order['seed']}/{epoch}")
            rows = [shuffled[place] for place in rows]
        chosen = {"indices": rows} if self._addresses is None else {"addresses": self._addresses.take(rows).to_pylist()}
        batch = _reading.scan_table(
            self._connection, {**self._at, "columns": self._columns, "blobs": "bytes", **chosen}
        )
        return self._transform(batch) if self._transform else batch

    def __len__(self) -> int:
        return self._steps()[0] - self._start

    def __getitem__(self, index: int) -> Any:
        return self._fetch(range(self._start, self._steps()[0])[index], self._epoch)

    def __iter__(self) -> Iterator[Any]:
        steps, epoch = range(self._start, self._steps()[0]), self._epoch
        self._done, self._start = self._start, 0
        pending: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(max(self._prefetch, 1), "lance-flight-loader") as threads:
            try:
                for place, step in enumerate(steps):
                    for ahead in steps[place + len(pending) : place + 1 + self._prefetch]:
                        pending.append(threads.submit(self._fetch, ahead, epoch))
                    batch = pending.popleft().result()
                    self._done = step + 1
                    yield batch
            finally:
                for future in pending:
                    future.cancel()

    def set_epoch(self, epoch: int) -> None:
        """Shuffles anew. Setting the epoch that was resumed keeps its place."""
        if epoch != self._epoch:
            self._epoch, self._start, self._done = epoch, 0, 0

    def state_dict(self, batches_done: int | None = None) -> dict[str, Any]:
        """What `load_state_dict` needs to go on after the last batch that was yielded. It is the same on every rank.

        A DataLoader fetches by index, in other processes, so there pass how many of its batches were used.
        """
        done = self._done if batches_done is None else self._start + batches_done
        return {**self._at, **self._order, "epoch": self._epoch, "batches_done": done}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Returns to the saved version, seed, epoch and place."""
        ours = {"dataset": self._at["dataset"], **self._order}
        if changed := [key for key in ours if key != "seed" and state[key] != ours[key]]:
            raise ValueError(f"the state was saved with another {' and '.join(changed)}, so its order would differ")
        if state["snapshot"] != self._at["snapshot"]:
            self._pin({key: state[key] for key in self._at})
        self._order["seed"], self._epoch = state["seed"], state["epoch"]
        self._start = self._done = state["batches_done"]
