"""Dicts as tables, whether each is a row or a batch of columns."""

import warnings
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from itertools import chain
from typing import Any

import pyarrow as pa

from ._arrays import STEP_BYTES, is_list
from ._blob import Blob
from ._columns import as_blob, column_of, is_a, is_picture, without_tensor
from ._hints import Hints, Orient

_STEP_ROWS = 1000
_IMMUTABLE = frozenset((int, float, bool, type(None)))
_ADVICE = 'pass orient="rows" if each is one row, or orient="columns" if each is a batch of columns'

Dict = Mapping[str, Any]


def table_of_columns(columns: Dict, hints: Hints) -> pa.Table:
    return pa.table(
        {name: column_of(name, values, name in hints.blobs, hints.types.get(name)) for name, values in columns.items()}
    )


def table_of_rows(rows: Sequence[Dict], hints: Hints, start: int = 0) -> pa.Table:
    for place, row in enumerate(rows, start):
        if not isinstance(row, Mapping):
            raise TypeError(f"row {place} is a {type(row).__name__}, not a dict")
        hints.require_same_columns("row", place, row.keys(), rows[0].keys())
    names = dict.fromkeys(name for row in rows for name in row)
    return table_of_columns({name: [row.get(name) for row in rows] for name in names}, hints)


def tables_of_rows(rows: Iterable[Dict], hints: Hints) -> Iterator[pa.Table]:
    rows, start = iter(rows), 0
    while step := _Step(rows).items:
        yield table_of_rows(step, hints, start)
        start += len(step)


def tables_of_dicts(dicts: Iterator[Dict], hints: Hints) -> Iterator[pa.Table]:
    """The first dicts of a stream decide what all of them are."""
    head = _Step(dicts).items
    if (hints.orient or _orient(head, hints)) == "rows":
        return tables_of_rows(chain(head, dicts), hints)
    return (table_of_columns(columns, hints) for columns in chain(head, dicts))


class _Step:
    """The next items of a stream. They are copies, since a generator may fill one dict or buffer again and again."""

    def __init__(self, items: Iterator[Dict]) -> None:
        self.items: list[Dict] = []
        self._bytes = 0
        for item in items:
            self.items.append(self._copy(item))
            if len(self.items) == _STEP_ROWS or self._bytes >= STEP_BYTES:
                break

    def _copy(self, value: Any) -> Any:
        self._bytes += 8
        if type(value) in _IMMUTABLE:
            return value
        if isinstance(value, str | bytes | bytearray | memoryview):
            value = value if isinstance(value, str | bytes) else bytes(value)
            self._bytes += len(value)
            return value
        if isinstance(value, Mapping):
            return {key: self._copy(child) for key, child in value.items()}
        if isinstance(value, list | tuple):
            items = [self._copy(item) for item in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, Blob) or is_picture(value):
            blob = as_blob(value)
            self._bytes += len(blob.data or b"")
            return blob
        value = without_tensor(value)
        self._bytes += getattr(value, "nbytes", 0)
        return value.copy() if is_a(value, "numpy", "ndarray") or is_a(value, "pandas", "Series") else value


def _orient(head: list[Dict], hints: Hints) -> Orient:
    cells = [(name, value) for item in head for name, value in item.items()]
    if not all(_is_list(value) or _is_column(value) for _, value in cells):
        return "rows"
    if any(_is_column(value) or name in hints.key for name, value in cells):
        return "columns"
    for name, value in cells:
        kind = hints.types.get(name) or (hints.stored[name].type if name in hints.stored else None)
        if kind is not None and (orient := _orient_for(kind, value)):
            return orient
    lengths = [{len(value) for value in item.values()} for item in head]
    if any(len(each) > 1 for each in lengths):
        return "rows"
    several = len(head[0]) > 1
    if several and any(name in hints.blobs or _starts_with_blob(value) for name, value in cells):
        return "columns"
    # Batches have one size, but for a shorter last one.
    sizes = [max(each, default=0) for each in lengths]
    uneven = len(set(sizes[: max(2, len(sizes) - 1)])) > 1 or sizes[-1] > sizes[0]
    doubt = f"the stream's dicts hold only lists, in {', '.join(map(repr, head[0]))}"
    if uneven and several:
        raise ValueError(f"{doubt}; {_ADVICE}")
    guess: Orient = "rows" if uneven else "columns"
    warnings.warn(f"{doubt}, and are taken as {guess}; {_ADVICE}", stacklevel=1)
    return guess


def _starts_with_blob(values: Any) -> bool:
    return isinstance(next(iter(values), None), bytes | Blob)


def _is_list(value: Any) -> bool:
    if is_a(value, "numpy", "ndarray"):
        return bool(value.ndim)
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _is_column(value: Any) -> bool:
    """Whether a value is of a class that serves as a column and not as a cell."""
    return isinstance(value, pa.Array | pa.ChunkedArray | Iterator | KeysView | ValuesView) or any(
        is_a(value, *name) for name in (("pandas", "Series"), ("pandas", "Index"), ("polars", "Series"))
    )


def _orient_for(kind: pa.DataType, value: Any) -> Orient:
    """A cell has as many levels of lists as its type, and a column has one more."""
    kind = getattr(kind, "storage_type", kind)
    if value is None or pa.types.is_map(kind):
        return None
    if not _is_list(value):
        return None if is_list(kind) else "rows"
    if not is_list(kind):
        return "columns"
    return next(filter(None, (_orient_for(kind.value_type, item) for item in value)), None)
