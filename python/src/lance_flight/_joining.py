"""The parts of a stream as one table, with the types that all their values need and no value changed."""

import contextlib
from collections.abc import Iterable, Sequence

import pyarrow as pa

from ._arrays import chunks_of, is_list, is_number, is_text, with_children, with_items


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """A column is null in the tables that lack it."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    fields, columns = [], []
    for name in dict.fromkeys(name for table in tables for name in table.schema.names):
        having = [table for table in tables if name in table.schema.names]
        try:
            kind = _common_type([chunk for table in having for chunk in chunks_of(table[name])])
            columns.append(pa.chunked_array([chunk for t in tables for chunk in column_as(t, name, kind).chunks], kind))
        except (pa.ArrowException, ValueError) as cause:
            raise ValueError(f"column {name!r} {cause}; make them alike, or name a type in types=") from cause
        fields.append(_field([table.field(name) for table in having], kind, len(having) < len(tables)))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, tables[0].schema.metadata))


def column_as(table: pa.Table, name: str, kind: pa.DataType) -> pa.ChunkedArray:
    """Returns the same values in another type, or raises ValueError."""
    if name not in table.schema.names:
        return pa.chunked_array([pa.nulls(table.num_rows, kind)])
    return pa.chunked_array([_as(chunk, kind) for chunk in table[name].chunks], kind)


def _field(fields: Sequence[pa.Field], kind: pa.DataType, is_missing: bool = False) -> pa.Field:
    metadata = next((field.metadata for field in fields if field.metadata), None)
    return pa.field(fields[0].name, kind, is_missing or any(field.nullable for field in fields), metadata)


def _common_type(arrays: Sequence[pa.Array]) -> pa.DataType:
    # Nulls say nothing, even in a type: pandas makes floats of them.
    typed = [array for array in arrays if not pa.types.is_null(array.type)] or arrays
    telling = [array for array in typed if array.null_count < len(array)]
    kinds = list(dict.fromkeys(array.type for array in telling or typed))
    if all(map(is_list, kinds)):
        lists = [array for array in typed if is_list(array.type)]
        item = _field([kind.value_field for kind in kinds], _common_type([array.flatten() for array in lists]))
        sizes = {getattr(kind, "list_size", -1) for kind in kinds}
        if any(map(pa.types.is_large_list, kinds)):
            return pa.large_list(item)
        return pa.list_(item, sizes.pop() if len(sizes) == 1 else -1)
    if all(map(pa.types.is_struct, kinds)):
        return _common_struct([array for array in typed if pa.types.is_struct(array.type)])
    if len(kinds) == 1 or not telling:
        return kinds[0]
    promoted = _promoted(kinds)
    if not all(map(is_number, kinds)):
        return promoted
    for kind in (promoted, pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            for array in telling:
                array.cast(kind)
            return kind
    raise ValueError(f"{_disagreement(kinds)}, and no type holds all those numbers exactly")


def _common_struct(structs: Sequence[pa.Array]) -> pa.DataType:
    found: dict[str, list[tuple[pa.Field, pa.Array]]] = {}
    for struct in structs:
        for field, child in zip(struct.type, struct.flatten(), strict=True):
            found.setdefault(field.name, []).append((field, child))
    return pa.struct(
        _field([field for field, _ in pairs], _common_type([child for _, child in pairs]), len(pairs) < len(structs))
        for pairs in found.values()
    )


def _disagreement(kinds: Sequence[pa.DataType]) -> str:
    return f"is {kinds[0]} in one part and {' or '.join(map(str, kinds[1:]))} in another"


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def _promoted(kinds: Iterable[pa.DataType]) -> pa.DataType:
    plain = [_plain(kind) for kind in kinds]
    try:
        promoted = pa.unify_schemas([pa.schema([("", kind)]) for kind in plain], promote_options="permissive").types[0]
    except pa.ArrowException as cause:
        raise ValueError(_disagreement(plain)) from cause
    # Arrow's promotions keep every value, but for these two.
    if (any(map(is_text, plain)) and not is_text(promoted)) or (
        any(map(pa.types.is_decimal, plain)) and pa.types.is_floating(promoted)
    ):
        raise ValueError(_disagreement(plain))
    return promoted


def _as(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    if is_list(values.type) and is_list(kind):
        return with_items(values, _as(values.flatten(), kind.value_type), kind.value_field).cast(kind)
    if pa.types.is_struct(values.type) and pa.types.is_struct(kind):
        children = {field.name: child for field, child in zip(values.type, values.flatten(), strict=True)}
        if extra := children.keys() - {field.name for field in kind}:
            raise ValueError(f"has {min(extra)!r} in one part and not in another")
        nulls = pa.nulls(len(values))
        return with_children(values, list(kind), [_as(children.get(field.name, nulls), field.type) for field in kind])
    promoted = _promoted([kind, values.type])
    if pa.types.is_floating(kind) and pa.types.is_floating(values.type) and promoted != kind:
        raise ValueError(_disagreement([kind, values.type]))  # The one cast that Arrow lets round.
    return values.cast(kind)
