"""Taking nested Arrow arrays apart, and putting them together."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

# Data that comes bit by bit is converted about this much at a time.
STEP_BYTES = 16 << 20


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def holds(kind: pa.DataType, test: Callable[[pa.DataType], bool]) -> bool:
    """Whether a type, or one at any depth inside it, passes a test."""
    return test(kind) or any(holds(kind.field(place).type, test) for place in range(kind.num_fields))


def chunks_of(column: pa.ChunkedArray) -> list[pa.Array]:
    """There is always one, to carry the type."""
    return list(column.chunks) or [pa.nulls(0, column.type)]


def with_items(lists: pa.Array, items: pa.Array, field: pa.Field | None = None) -> pa.Array:
    """Returns lists of the same lengths, with `items` in place of `lists.flatten()`."""
    field = field or lists.type.value_field.with_type(items.type)
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0).cast(pa.int64()))
    offsets = pa.concat_arrays([pa.array([0], pa.int64()), ends])
    if pa.types.is_large_list(lists.type):
        return pa.LargeListArray.from_arrays(offsets, items, pa.large_list(field), mask=lists.is_null())
    return pa.ListArray.from_arrays(offsets.cast(pa.int32()), items, pa.list_(field), mask=lists.is_null())


def with_children(structs: pa.Array, fields: Sequence[pa.Field], children: Sequence[pa.Array]) -> pa.Array:
    """Returns structs that are null in the same rows. Each field takes the type of its child."""
    typed = [field.with_type(child.type) for field, child in zip(fields, children, strict=True)]
    return pa.StructArray.from_arrays(children, fields=typed, mask=structs.is_null())


def arrays_in(values: pa.Array) -> Iterator[pa.Array]:
    """Yields an array, and those in its lists and structs."""
    yield values
    if is_list(values.type):
        yield from arrays_in(values.flatten())
    elif pa.types.is_struct(values.type):
        for child in values.flatten():
            yield from arrays_in(child)


def rewritten(path: str, values: pa.Array, change: Callable[[str, pa.Array], pa.Array | None]) -> pa.Array:
    """Replaces each array, at any depth, for which `change` gives another. Paths are as in `blobs=`."""
    if (changed := change(path, values)) is not None:
        return changed
    if is_list(values.type):
        before = values.flatten()
        after = rewritten(path, before, change)
        return values if after is before else with_items(values, after)
    if pa.types.is_struct(values.type):
        pairs = list(zip(values.type, values.flatten(), strict=True))
        children = [rewritten(f"{path}.{field.name}", child, change) for field, child in pairs]
        if any(after is not before for after, (_, before) in zip(children, pairs, strict=True)):
            return with_children(values, list(values.type), children)
    return values


def in_steps(rows: int, most: int, read: Callable[[int, int], pa.Table]) -> Iterator[pa.Table]:
    """Reads rows of unknown size by start and end, in steps that grow to `most` rows while they stay small."""
    start, step = 0, 1
    while start < rows:
        table = read(start, min(start + step, rows))
        yield table
        start += step
        step = max(1, min(2 * step, most, step * STEP_BYTES // max(table.nbytes, 1)))
