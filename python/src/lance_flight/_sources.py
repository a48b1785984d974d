"""Whatever users hand to a put, as Arrow tables."""

import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from ._blob import BLOB_TYPE, EXTENSION_KEY, EXTENSION_NAME, RESULT_KEY, Blob, blob_array

# A stream is held this much at a time, so that each part can be sent again.
PART_BYTES = 256 << 20

# These describe the frame that the data came from, and would be false of the dataset.
_FOREIGN_METADATA = (b"pandas", b"huggingface")


def tables_of(data: Any, blobs: Collection[str], types: Mapping[str, pa.DataType]) -> Iterator[pa.Table]:
    """Yields one table or, for a long stream, several."""
    whole = _as_table(data, blobs, types)
    for table in [whole] if whole is not None else _parts_of(data, blobs, types):
        yield _prepare(table, types)


def _is(value: Any, module: str, name: str) -> bool:
    """Tests for a library's class without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _as_table(data: Any, blobs: Collection[str], types: Mapping[str, pa.DataType]) -> pa.Table | None:
    """Returns None for a stream."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data if isinstance(data, pa.Table) else pa.Table.from_batches([data])
    if _is(data, "polars", "DataFrame") or _is(data, "polars", "LazyFrame"):
        return data.lazy().collect().to_arrow()
    if _is(data, "datasets", "Dataset"):
        return data.with_format("arrow")[:]
    if _is(data, "pandas", "DataFrame"):
        if data.columns.has_duplicates:
            raise ValueError("two columns of the frame have the same name")
        data = {str(name): column for name, column in data.items()}
    elif isinstance(data, Sequence) and data and isinstance(data[0], Mapping):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(key for row in data for key in row)}
    if isinstance(data, Mapping):
        return pa.table({name: _column(name, values, name in blobs, types.get(name)) for name, values in data.items()})
    return None


def _column(name: str, values: Any, is_blob: bool, wanted: pa.DataType | None) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    # Arrow would make a row of each character or byte.
    if isinstance(values, str | bytes | bytearray | Mapping | int | float):
        raise TypeError(f"column {name!r} is one {type(values).__name__}, not a list of values; give rows as a list")
    try:
        if _is(values, "pandas", "Series") and (
            values.dtype == object or ((is_blob or wanted is not None) and values.isna().all())
        ):
            values = values.astype(object).where(values.notna(), None).tolist()
        elif _is(values, "numpy", "ndarray") and values.ndim == 1 and values.dtype == object:
            values = values.tolist()
        if isinstance(values, list | tuple):
            if (lists := _blob_lists(values, is_blob)) is not None:
                return lists
            has_records = any(isinstance(value, Mapping) for value in values)
            if (is_blob and not has_records) or any(isinstance(value, Blob) for value in values):
                return blob_array(values)
        if getattr(values, "ndim", 1) == 2:  # A matrix is one vector a row.
            return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
        try:
            return pa.array(values, wanted)
        except (pa.ArrowException, TypeError):
            return pa.array(values)  # Arrow casts more than it converts.
    except (pa.ArrowException, TypeError, ValueError) as cause:
        raise ValueError(f"column {name!r}: {cause}") from cause


def _blob_lists(rows: Sequence[Any], is_blob: bool) -> pa.Array | None:
    """Returns None unless the rows are lists of blobs."""
    if not any(isinstance(row, list) for row in rows) or not all(isinstance(row, list | None) for row in rows):
        return None
    first = next((item for row in rows for item in row or () if item is not None), None)
    if isinstance(first, Mapping) or not (is_blob or isinstance(first, Blob)):
        return None
    offsets = pa.array([0, *accumulate(len(row or ()) for row in rows)], pa.int32())
    values = blob_array(item for row in rows for item in row or ())
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array([row is None for row in rows]))


def _parts_of(data: Any, blobs: Collection[str], types: Mapping[str, pa.DataType]) -> Iterator[pa.Table]:
    if _is(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if _is(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatchReader):
        data = pa.RecordBatchReader.from_stream(data)
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise TypeError(
            f"cannot put a {type(data).__name__}; give a table, a frame, columns, rows or a stream of those"
        )
    held: list[pa.Table] = []
    size = 0
    for item in data:
        table = _as_table(item, blobs, types)
        if table is None:
            raise TypeError(f"a stream holds batches, tables or frames, not {type(item).__name__}")
        if size >= PART_BYTES:
            yield _joined(held)
            held, size = [], 0
        held.append(table)
        size += table.nbytes
    if held:
        yield _joined(held)
    elif isinstance(data, pa.RecordBatchReader):
        yield pa.Table.from_batches([], data.schema)
    else:
        raise ValueError("there is nothing to put, not even a schema")


def _joined(tables: list[pa.Table]) -> pa.Table:
    alike = all(table.schema == tables[0].schema for table in tables)
    return pa.concat_tables(tables, promote_options="none" if alike else "permissive")


def _prepare(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    for name, wanted in types.items():
        if name not in table.column_names:
            raise ValueError(f"types names {name!r}, which is not among the columns {table.column_names}")
        try:
            place = table.column_names.index(name)
            table = table.set_column(place, table.field(place).with_type(wanted), table[place].cast(wanted))
        except pa.ArrowException as cause:
            raise ValueError(f"column {name!r} does not fit {wanted}: {cause}") from cause
    table = _split_media(table)
    for place, field in enumerate(table.schema):
        # set_column rebuilds the whole table, which is slow for every column of a wide one.
        if not (marked := _marked(field)).equals(field, check_metadata=True):
            table = table.set_column(place, marked, table[place])
    metadata = {key: value for key, value in (table.schema.metadata or {}).items() if key not in _FOREIGN_METADATA}
    return table.replace_schema_metadata(metadata)


def _marked(field: pa.Field) -> pa.Field:
    """Marks as blob columns, at any depth, what `blob_array` built and what was read from one as bytes."""
    kind, metadata = field.type, field.metadata or {}
    if kind == BLOB_TYPE or (RESULT_KEY in metadata and kind in (pa.binary(), pa.large_binary())):
        return field.with_metadata({**metadata, EXTENSION_KEY: EXTENSION_NAME})
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct([_marked(child) for child in kind]))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return field.with_type((pa.list_ if pa.types.is_list(kind) else pa.large_list)(_marked(kind.value_field)))
    return field


def _split_media(table: pa.Table) -> pa.Table:
    """Makes each of Hugging Face's struct<bytes, path> a blob column, and a column of paths beside it."""
    media = [
        field.name
        for field in table.schema
        if pa.types.is_struct(field.type) and sorted(child.name for child in field.type) == ["bytes", "path"]
    ]
    for name in media:
        children = dict(zip((child.name for child in table.field(name).type), table[name].flatten(), strict=True))
        paths = children["path"].cast(pa.string())
        pairs = zip(children["bytes"].chunks, children["path"].chunks, strict=True)
        blobs = pa.chunked_array([_media_blobs(*pair) for pair in pairs], BLOB_TYPE)
        path_name = "path" if len(media) == 1 and "path" not in table.column_names else f"{name}_path"
        place = table.column_names.index(name)
        table = table.set_column(place, name, blobs).add_column(place + 1, path_name, paths)
    return table


def _media_blobs(contents: pa.Array, paths: pa.Array) -> pa.Array:
    """A row with a path alone means that file, as it does to Hugging Face; failing that, a URI for the server."""
    if contents.null_count == 0:
        return as_blob_struct(contents)
    values = []
    for content, path in zip(contents.to_pylist(), paths.to_pylist(), strict=True):
        is_local = content is None and path and "://" not in path and Path(path).is_file()
        values.append(Path(path).read_bytes() if is_local else (path or None) if content is None else content)
    return blob_array(values)


def as_blob_struct(values: pa.Array) -> pa.StructArray:
    """Returns bytes, or a blob struct of any shape, as BLOB_TYPE. Payloads are not copied."""
    values = getattr(values, "storage", values)
    children = {"data": values}
    if pa.types.is_struct(values.type):
        children = dict(zip((child.name for child in values.type), values.flatten(), strict=True))
    arrays = [children.get(child.name, pa.nulls(len(values))).cast(child.type) for child in BLOB_TYPE]
    return pa.StructArray.from_arrays(arrays, fields=list(BLOB_TYPE), mask=values.is_null())
