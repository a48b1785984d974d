"""The datasets of Hugging Face's `datasets`, as tables of the rows that they give."""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._arrays import STEP_BYTES, in_steps
from ._columns import is_a
from ._features import FEATURE_KEY, with_features
from ._hints import Hints
from ._joining import joined
from ._rows import table_of_columns, tables_of_rows

_CLASSES = ("Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict")
_STEP_ROWS = 1000
# A stream's step cannot follow the size of its rows.
_STREAM_STEP_ROWS = 32
_TELLING_STEPS = 8


def is_dataset(data: Any) -> bool:
    return any(is_a(data, "datasets", name) for name in _CLASSES)


def fetch(url: str) -> bytes:
    """Reads a file as the library would, with its credentials."""
    with importlib.import_module("datasets.utils.file_utils").xopen(url, "rb") as file:
        return bytes(file.read())


def tables_of(data: Any, hints: Hints) -> Iterator[pa.Table]:
    if isinstance(data, dict):
        for split, dataset in data.items():
            yield from (_with_split(table, str(split)) for table in tables_of(dataset, hints))
    elif is_a(data, "datasets", "IterableDataset"):
        yield from _streamed(data, hints)
    elif data.format["type"] == "custom" and len(data):
        yield from _transformed(data, hints)
    else:
        raw = data.with_format("arrow")
        yield from _described(in_steps(len(data), _STEP_ROWS, lambda start, end: raw[start:end]), data.features)


def _streamed(data: Any, hints: Hints) -> Iterator[pa.Table]:
    if data.features is None:
        return tables_of_rows(data.with_format(None), hints)
    if data._ex_iterable.iter_arrow:
        return _described(data.with_format("arrow").iter(_STREAM_STEP_ROWS), data.features)
    # A source of Python rows is not asked for Arrow, since the library then fails on rows that differ in shape.
    rows = map(data.features.encode_example, data.with_format(None).decode(False))
    typed = replace(hints, blobs=(), types={field.name: field.type for field in data.features.arrow_schema})
    return _described(tables_of_rows(rows, typed), data.features)


def _described(tables: Iterator[pa.Table], features: Any) -> Iterator[pa.Table]:
    """Gives the tables their features, and joins small chunks: after a shuffle or a filter, each row is one."""
    schema = features.arrow_schema
    yield pa.Table.from_batches([], schema)
    for first in tables:
        held, size = [first], first.nbytes
        while size < STEP_BYTES and len(held) < _STREAM_STEP_ROWS and (table := next(tables, None)) is not None:
            held.append(table)
            size += table.nbytes
        table = joined(held).replace_schema_metadata(schema.metadata)
        yield table.combine_chunks() if size <= 2 * STEP_BYTES else table


def _transformed(data: Any, hints: Hints) -> Iterator[pa.Table]:
    """A column keeps its feature if the transform leaves it as it was, which the first rows must tell."""
    raw = data.with_format("arrow")
    schema = with_features(pa.Table.from_batches([], data.features.arrow_schema)).schema
    kept = {field.name for field in schema if FEATURE_KEY in (field.metadata or {})}

    def read(start: int, end: int) -> pa.Table:
        table = table_of_columns(data[start:end], hints)
        before = raw[start:end]
        kept.intersection_update([name for name in table.schema.names if name in kept and _same(table, before, name)])
        return table

    tables = in_steps(len(data), _STEP_ROWS, read)
    head = list(islice(tables, _TELLING_STEPS))
    told = set(kept)
    for table in chain(head, tables):
        if changed := told - kept:
            raise ValueError(f"the transform changes {min(changed)!r} only in later rows; apply it with map instead")
        for name in told:
            field = schema.field(name).with_type(table[name].type)
            table = table.set_column(table.schema.names.index(name), field, table[name])
        yield table


def _same(table: pa.Table, other: pa.Table, name: str) -> bool:
    return bool(table[name].to_pylist() == other[name].to_pylist())


def _with_split(table: pa.Table, split: str) -> pa.Table:
    if "split" not in table.schema.names:
        return table.append_column("split", pa.repeat(split, table.num_rows))
    if pc.unique(table["split"]).to_pylist() not in ([], [split]):
        raise ValueError(f"the split {split!r} has a column 'split' with other values; rename it with rename_column")
    return table
