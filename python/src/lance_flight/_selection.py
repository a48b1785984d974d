"""The rows of one version that a loader draws from."""

import bisect
import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import _reading
from ._connection import Connection
from ._shuffle import Permutation, fraction

_ROWS_PER_TICKET = 1 << 16
_WEIGHT_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)


def as_indices(indices: Iterable[int]) -> pa.Array:
    numbers = pa.array(_reading.selector(indices)["indices"])
    if len(numbers) and (not pa.types.is_integer(numbers.type) or numbers.null_count or pc.min(numbers).as_py() < 0):
        raise ValueError("indices must be positions of rows: whole numbers from 0 up, not a mask")
    return numbers.cast(pa.int64())


def _digest(indices: pa.Array) -> str:
    return hashlib.sha256((indices.buffers()[1] or b"")[: 8 * len(indices)]).hexdigest()[:16]


@dataclass(frozen=True)
class Order:
    """The settings that decide an epoch's rows, and so cannot change when it is resumed."""

    filter: str | None
    indices: pa.Array | None
    weights: str | None
    shuffle: bool
    drop_last: bool

    def __post_init__(self) -> None:
        if not isinstance(self.weights, str | None):
            raise ValueError("weights must be the name of a column; merge the numbers into the dataset first")

    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """As JSON, with a digest for the indices."""
        digest = None if self.indices is None else _digest(self.indices)
        return {**{field.name: getattr(self, field.name) for field in fields(self)}, "indices": digest}


class Selection:
    """It holds 8 bytes a row if rows are chosen, 8 if they have weights, and otherwise only their number."""

    def __init__(self, connection: Connection, at: Mapping[str, Any], order: Order) -> None:
        self.at = at
        self._shuffle = order.shuffle
        self._addresses = self._running_weights = None
        chosen = order.filter is not None or order.indices is not None
        if not chosen and order.weights is None:
            self.rows = int(connection.action("describe", at)["rows"])
            return
        ticket = {**at, "columns": [] if order.weights is None else [order.weights], "with_row_address": chosen}
        listing = _list(connection, ticket, order.filter, order.indices)
        self.rows = listing.num_rows
        if chosen:
            self._addresses = listing["_rowaddr"].combine_chunks()
        if order.weights is not None and self.rows:
            self._running_weights = _running_sum(order.weights, listing[0])

    def ticket(self, places: Sequence[int], seed: str) -> dict[str, Any]:
        """Names the rows at those places of the order that the seed gives."""
        rows = list(places)
        if self._shuffle:
            shuffled = Permutation(self.rows, seed)
            rows = [shuffled[row] for row in rows]
        if self._running_weights is not None:
            rows = self._draw(self._running_weights, rows, seed)
        if self._addresses is None:
            return {**self.at, "indices": rows}
        return {**self.at, "addresses": self._addresses.take(pa.array(rows, pa.int64())).to_pylist()}

    def _draw(self, running_weights: pa.Array, places: Sequence[int], seed: str) -> list[int]:
        """Stratified: each place draws from its own equal share of the total weight, so an epoch is true to it."""
        sums = memoryview(running_weights.buffers()[1]).cast("B").cast("d")[: self.rows]
        share = sums[-1] / self.rows
        last = bisect.bisect_left(sums, sums[-1])  # Rounding must not reach the weightless rows after it.
        return [bisect.bisect_right(sums, (place + fraction(place, seed)) * share, hi=last) for place in places]


def _list(connection: Connection, ticket: Mapping[str, Any], filter: str | None, indices: pa.Array | None) -> pa.Table:
    if indices is None:
        return _reading.scan_table(connection, {**ticket, "filter": filter})
    parts = (indices[first : first + _ROWS_PER_TICKET] for first in range(0, len(indices) or 1, _ROWS_PER_TICKET))
    listed = pa.concat_tables(
        _reading.scan_table(connection, {**ticket, "indices": part.to_pylist()}) for part in parts
    )
    if filter is None:
        return listed
    passing = _reading.scan_table(connection, {**ticket, "columns": [], "filter": filter})
    return listed.filter(pc.is_in(listed["_rowaddr"], passing["_rowaddr"]))


def _running_sum(name: str, column: pa.ChunkedArray) -> pa.Array:
    if not any(is_kind(column.type) for is_kind in _WEIGHT_TYPES):
        raise ValueError(f"weights must be numbers, but column {name!r} holds {column.type}")
    weights = column.cast(pa.float64(), safe=False).fill_null(0).combine_chunks()
    bad = weights.filter(pc.or_(pc.less(weights, 0), pc.invert(pc.is_finite(weights))))
    if len(bad):
        raise ValueError(f"weights must be finite and not negative, but column {name!r} holds {bad[0]}")
    largest = pc.max(weights)
    if largest.as_py() == 0:
        raise ValueError(f"no row can be drawn: all the weights in column {name!r} are zero or null")
    return pc.cumulative_sum(pc.divide(weights, largest))  # Scaled, so that the sum cannot overflow.
