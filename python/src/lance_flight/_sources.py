"""Whatever users hand to a put, as Arrow tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from . import _features, _frames, _huggingface, _rows, _webdataset
from ._arrays import holds
from ._blob import BLOB_TYPE, EXTENSION_KEY, EXTENSION_NAME, RESULT_KEY
from ._columns import cast, is_a
from ._files import Files
from ._hints import Hints
from ._joining import column_as, joined

# A stream is held this much at a time, so that each part can be sent again.
PART_BYTES = 256 << 20

# These describe the frame that the data came from, and would be false of the dataset.
_FOREIGN_METADATA = (b"pandas", b"huggingface")
_NAME_A_TYPE = 'name its type in types=, where that of a blob is blob_field("").type'


def tables_of(data: Any, hints: Hints) -> Iterator[pa.Table]:
    """Yields one table or, for a long stream, several that can be committed together."""
    first: pa.Schema | None = None
    for held in _parts(_pieces(data, hints)):
        part = _features.split_media(joined(held), hints)
        held.clear()
        part = _first_part(part, hints) if first is None else _later_part(part, first, hints)
        first = first or part.schema
        yield _with_metadata(part)
    if first is None:
        raise ValueError("there is nothing to put, not even a schema")


def _tables_in(data: Any, hints: Hints) -> Iterator[pa.Table]:
    if is_a(data, "lance_flight", "Dataset"):  # As a table it has descriptors, so the copy would lack its blobs.
        raise TypeError('cannot put a Dataset; to copy one, put its scan_batches(blobs="source")')
    if _huggingface.is_dataset(data):
        return _huggingface.tables_of(data, hints)
    if is_a(data, "webdataset", "DataPipeline"):
        return _webdataset.tables_of(data, hints)
    table = _as_table(data, hints)
    return _streamed(data, hints) if table is None else iter([table])


def _as_table(data: Any, hints: Hints) -> pa.Table | None:
    """Returns None for a stream."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return data if isinstance(data, pa.Table) else pa.Table.from_batches([data])
    if is_a(data, "polars", "DataFrame") or is_a(data, "polars", "LazyFrame"):
        return _frames.polars_table(data, hints)
    if is_a(data, "pandas", "DataFrame"):
        return _rows.table_of_columns(_frames.pandas_columns(data, hints), hints)
    if is_a(data, "numpy", "ndarray") and data.dtype.names:
        return _rows.table_of_columns({name: data[name] for name in data.dtype.names}, hints)
    if isinstance(data, Sequence) and data and _is_dict(data[0]) and hints.orient != "columns":
        return _rows.table_of_rows(data, hints)
    return _rows.table_of_columns(data, hints) if isinstance(data, Mapping) else None


def _is_dict(item: Any) -> bool:
    return isinstance(item, Mapping) and not _huggingface.is_dataset(item)


def _streamed(data: Any, hints: Hints) -> Iterator[pa.Table]:
    if is_a(data, "pyarrow.dataset", "FileSystemDataset"):
        data = _as_one_table(data, hints)
    if is_a(data, "pyarrow.dataset", "Dataset"):
        data = data.scanner()
    if is_a(data, "pyarrow.dataset", "Scanner"):
        data = data.to_reader()
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pa.RecordBatchReader):
        data = pa.RecordBatchReader.from_stream(data)
    if isinstance(data, pa.RecordBatchReader):
        yield pa.Table.from_batches([], data.schema)
        yield from (pa.Table.from_batches([batch], data.schema) for batch in data)
        return
    if not isinstance(data, Iterable) or isinstance(data, str | bytes):
        raise TypeError(
            f"cannot put a {type(data).__name__}; give a table, a frame, columns, rows or a stream of those"
        )
    for are_dicts, items in groupby(data, _is_dict):
        if are_dicts:
            yield from _rows.tables_of_dicts(items, hints)
        else:
            for item in items:
                yield from _tables_in(item, hints)


def _as_one_table(files: Any, hints: Hints) -> Any:
    """A pyarrow dataset has the schema of its first file, which may lack types and says nothing of others' classes."""
    is_untyped = any(holds(kind, pa.types.is_null) for kind in files.schema.types)
    if not is_untyped and b"ClassLabel" not in (files.schema.metadata or {}).get(b"huggingface", b""):
        return files
    try:
        fragments = list(files.get_fragments())
    except ValueError:  # One with a filter does not show its files.
        return files
    schemas = [files.schema, *(fragment.physical_schema for fragment in fragments)]
    classes = _features.Classes(hints)
    for schema in schemas:
        classes.check(_features.with_features(pa.Table.from_batches([], schema)).schema)
    if not is_untyped:
        return files
    known = pa.unify_schemas(schemas, promote_options="permissive")
    schema = pa.schema(map(known.field, files.schema.names), files.schema.metadata)
    return type(files)(fragments, schema, files.format, files.filesystem)


def _pieces(data: Any, hints: Hints) -> Iterator[pa.Table]:
    """Yields the data's tables with their features, the types that were asked for, and the bytes of their files."""
    classes = _features.Classes(hints)
    seen: dict[str, None] = {}
    with Files(hints, _huggingface.fetch if _huggingface.is_dataset(data) else None) as files:
        tables = _tables_in(data, hints)
        for table in _with_same_columns(tables, hints) if hints.is_by_key else tables:
            seen.update(dict.fromkeys(table.schema.names))
            table = _features.with_features(table)
            classes.check(table.schema)
            yield from files.read_into(_typed(table, hints.types))
    if seen and (unknown := hints.types.keys() - seen):
        raise ValueError(f"types names {min(unknown)!r}, which is not among the columns {list(seen)}")


def _with_same_columns(tables: Iterator[pa.Table], hints: Hints) -> Iterator[pa.Table]:
    """Leaves out empty tables, unless all are: their columns would be null in the rows of the others."""
    first: set[str] = set()
    table = None
    for place, table in enumerate(tables):
        if table.num_rows:
            first = first or set(table.schema.names)
            hints.require_same_columns("part", place, set(table.schema.names), first)
            yield table
    if table is not None and not first:
        yield table


def _typed(table: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    for place, field in enumerate(table.schema):
        if (wanted := types.get(field.name)) is not None:
            try:
                table = table.set_column(place, field.with_type(wanted), cast(table[place], wanted))
            except (pa.ArrowException, ValueError) as cause:
                raise ValueError(f"column {field.name!r} does not fit {wanted}: {cause}") from cause
    return table


def _parts(tables: Iterator[pa.Table]) -> Iterator[list[pa.Table]]:
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        if size >= PART_BYTES and table.num_rows:
            yield held
            held, size = [], 0
        held.append(table)
        size += table.nbytes if table.num_rows else 0
    if held:
        yield held


def _first_part(part: pa.Table, hints: Hints) -> pa.Table:
    """It settles the columns and their types, since it is sent before the rest is seen."""
    for name, kind in hints.types.items():
        if name not in part.schema.names and not hints.is_by_key:
            part = part.append_column(name, pa.nulls(part.num_rows, kind))
    for field in part.schema:
        if holds(field.type, pa.types.is_null) and field.name not in {*hints.stored, *hints.blob_holders}:
            raise ValueError(
                f"column {field.name!r} is {field.type} in the first {part.num_rows} rows, whose nulls and empty lists "
                f"do not tell its type; {_NAME_A_TYPE}"
            )
    return part


def _later_part(part: pa.Table, first: pa.Schema, hints: Hints) -> pa.Table:
    """Gives a part the first one's types. What the dataset has already, the server converts."""
    if part.schema == first:
        return part
    fields, columns = [], []
    for name in dict.fromkeys(first.names + part.schema.names):
        try:
            if name not in first.names:
                raise ValueError("it is not in them")
            columns.append(column_as(part, name, first.field(name).type))
            fields.append(first.field(name))
        except (pa.ArrowException, ValueError) as cause:
            if name not in hints.stored:
                raise ValueError(
                    f"column {name!r} is {part.field(name).type} late in the stream, which does not fit the rows that "
                    f"were sent ({cause}); {_NAME_A_TYPE}"
                ) from cause
            columns.append(part[name])
            fields.append(part.field(name))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, first.metadata))


def _with_metadata(table: pa.Table) -> pa.Table:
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
