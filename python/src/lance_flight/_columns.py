"""Python, NumPy and pandas values as an Arrow column that holds the same values, or an error."""

import contextlib
import datetime
import numbers
import os
import sys
from collections.abc import Iterator, KeysView, Mapping, Sequence, ValuesView
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._arrays import is_list, is_number, is_text
from ._blob import Blob, blob_array
from ._files import named_by
from ._pictures import file_of

# Given values of two of these in one column, Arrow silently makes the one into the other.
_FAMILIES = (str, bytes, bool, numbers.Number, datetime.datetime, datetime.date, datetime.time, datetime.timedelta)
# The kinds of NumPy dtype that are taken value by value: Arrow would end a string at its first zero.
_BY_VALUE = {"S": pa.binary(), "V": pa.binary(), "U": pa.string(), "T": pa.string(), "O": None}


def is_a(value: Any, module: str, name: str) -> bool:
    """Tests for a library's class without importing the library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_picture(value: Any) -> bool:
    return is_a(value, "PIL.Image", "Image")


def without_tensor(value: Any) -> Any:
    return value.numpy(force=True) if is_a(value, "torch", "Tensor") else value


def as_blob(value: Any) -> Any:
    """Returns a picture, a path or a URI as a Blob, and anything else as it is."""
    if isinstance(value, str | os.PathLike):
        return named_by(value)
    return Blob.from_bytes(file_of(value)) if is_picture(value) else value


def column_of(name: str, values: Any, is_blob: bool, wanted: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    # Arrow would make a row of each character or byte, and take a set in any order.
    if isinstance(values, str | bytes | bytearray | memoryview | Mapping | set | frozenset | int | float):
        raise TypeError(f"column {name!r} is one {type(values).__name__}, not a list of values; give rows as a list")
    try:
        return _convert(without_tensor(values), is_blob, wanted)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as cause:
        raise ValueError(f"column {name!r}: {cause}") from cause


def _convert(values: Any, is_blob: bool, wanted: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "pandas", "Index") or is_a(values, "pandas.arrays", "NumpyExtensionArray"):
        values = sys.modules["pandas"].Series(values)
    if is_a(values, "pandas", "Series"):
        if values.dtype == object or ((is_blob or wanted is not None) and values.isna().all()):
            values = values.astype(object).where(values.notna(), None).tolist()
        elif is_a(values.dtype, "numpy", "dtype") and values.dtype.kind in _BY_VALUE:
            values = values.to_numpy()
    if is_a(values, "numpy", "ndarray"):
        return _from_numpy(values, is_blob, wanted)
    if isinstance(values, Sequence | Iterator | KeysView | ValuesView):
        return _from_list(list(values), is_blob, wanted)
    return pa.array(values)


def _from_numpy(values: Any, is_blob: bool, wanted: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    dtype = values.dtype
    if dtype.names and values.ndim == 1:
        children = [_from_numpy(values[name], False, None) for name in dtype.names]
        return pa.StructArray.from_arrays(children, dtype.names)
    if values.ndim == 2 and not is_blob and _BY_VALUE.get(dtype.kind) is None:  # A matrix is one vector a row.
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    if dtype.kind not in _BY_VALUE and values.ndim <= 2:
        return pa.array(values)
    if dtype.kind == "S" and wanted is not None and wanted == pa.binary(dtype.itemsize):
        return pa.array(values, wanted)  # At a fixed width, zeros at the end are data.
    if values.ndim == 1 and dtype.kind != "O" and not is_blob:
        return pa.array(values.tolist(), _BY_VALUE[dtype.kind])
    return _from_list(list(values), is_blob, wanted)


def _from_list(values: list[Any], is_blob: bool, wanted: pa.DataType | None) -> pa.Array | pa.ChunkedArray:
    levels = list(_levels(values))
    if any(_arrow_would_misread(*level) for level in levels):
        values = _plain(values)
        levels = list(_levels(values))
    if is_blob or any(_has_blobs(kinds) for _, kinds in levels):
        return _by_level(values, is_blob)
    kinds = levels[0][1]
    if wanted is None:
        return _inferred(values)
    if is_list(wanted) and any(issubclass(kind, str) for kind in kinds):
        raise ValueError(f"a string does not fit {wanted}; put it in a list")
    # Converting straight to a type cuts what does not fit, so it is only for what cannot be inferred and cast.
    try:
        inferred = None if isinstance(wanted, pa.MapType) else _inferred(values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        inferred = None
    if inferred is not None:
        with contextlib.suppress(pa.ArrowNotImplementedError, pa.ArrowTypeError):
            return cast(inferred, wanted)
    if is_text(wanted):
        values = [str(value) if isinstance(value, numbers.Number) else value for value in values]
    return pa.array(values, wanted)


def _levels(values: list[Any]) -> Iterator[tuple[list[Any], set[type]]]:
    """Yields the values, with their classes, that share each array of a nested column."""
    kinds = set(map(type, values))
    yield values, kinds
    if any(issubclass(kind, list | tuple) for kind in kinds):
        yield from _levels(list(chain.from_iterable(value for value in values if isinstance(value, list | tuple))))
    if any(issubclass(kind, dict) for kind in kinds):
        children: dict[Any, list[Any]] = {}
        for key, child in chain.from_iterable(value.items() for value in values if isinstance(value, dict)):
            children.setdefault(key, []).append(child)
        for level in (list(children), *children.values()):
            yield from _levels(level)


def _has_class(kinds: set[type], module: str, name: str) -> bool:
    return any(issubclass(kind, getattr(sys.modules.get(module), name, ())) for kind in kinds)


def _has_blobs(kinds: set[type]) -> bool:
    return Blob in kinds or _has_class(kinds, "os", "PathLike") or _has_class(kinds, "PIL.Image", "Image")


def _arrow_would_misread(values: list[Any], kinds: set[type]) -> bool:
    if _has_class(kinds, "torch", "Tensor"):
        return True
    if not any(_has_class(kinds, "numpy", name) for name in ("ndarray", "void", "float16")):
        return False
    # Beside Python's integers, it cuts a float16 to an integer.
    has_integers = kinds & {int, list, tuple} and any(int in inner for _, inner in _levels(values))
    return any(_is_misread(value) or (has_integers and _is_half(value)) for value in values)


def _is_half(value: Any) -> bool:
    return is_a(value, "numpy", "float16") or (is_a(value, "numpy", "ndarray") and value.dtype == "float16")


def _is_misread(value: Any) -> bool:
    """Inside a value, Arrow ignores an array's mask and does not know NumPy's matrices, records and raw bytes."""
    if is_a(value, "numpy", "ndarray"):
        return value.ndim != 1 or value.dtype.kind in _BY_VALUE or is_a(value, "numpy.ma", "MaskedArray")
    return is_a(value, "numpy", "void")


def _plain(value: Any) -> Any:
    value = without_tensor(value)
    if _is_half(value):
        return value.tolist()
    if isinstance(value, dict):
        return {key: _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple) or (_is_misread(value) and value.ndim):
        return [_plain(item) for item in value]
    if not _is_misread(value):
        return value
    return {name: _plain(value[name]) for name in value.dtype.names} if value.dtype.names else value.tolist()


def _by_level(values: list[Any], is_blob: bool) -> pa.Array:
    """Builds lists and structs here, so that what is innermost can be blobs, or numbers that Arrow has no rule for."""
    given = [value for value in values if value is not None]
    nulls = pa.array([value is None for value in values], pa.bool_())
    if given and all(isinstance(value, list | tuple) or is_a(value, "numpy", "ndarray") for value in given):
        offsets = pa.array([0, *accumulate(0 if value is None else len(value) for value in values)], pa.int32())
        return pa.ListArray.from_arrays(offsets, _by_level(list(chain.from_iterable(given)), is_blob), mask=nulls)
    if names := _field_names(given):
        children = [_by_level([(value or {}).get(name) for value in values], False) for name in names]
        return pa.StructArray.from_arrays(children, names, mask=nulls)
    if is_blob or _has_blobs(set(map(type, given))):
        return blob_array(map(as_blob, values))
    _check_alike(values)
    try:
        return pa.array(values)
    except (OverflowError, pa.ArrowInvalid):
        if not all(isinstance(value, numbers.Real) for value in given):
            raise
    return _exact_numbers([value.item() if is_a(value, "numpy", "generic") else value for value in values])


def _field_names(values: list[Any]) -> list[str]:
    """Returns none unless all the values are dicts."""
    are_dicts = all(isinstance(value, Mapping) for value in values)
    return list(dict.fromkeys(chain.from_iterable(values))) if are_dicts else []


def _exact_numbers(values: list[Any]) -> pa.Array:
    """For integers that are past int64, or that a float beside them would round."""
    with contextlib.suppress(OverflowError, pa.ArrowInvalid):
        return pa.array(values)
    if all(value is None or value % 1 == 0 for value in values):
        for kind in (pa.int64(), pa.uint64()):
            with contextlib.suppress(OverflowError, pa.ArrowInvalid):
                return pa.array([None if value is None else int(value) for value in values], kind)
    largest = max((value for value in values if isinstance(value, int)), key=abs, default=0)
    raise ValueError(
        f"{largest} is too large for any type that also holds its other numbers exactly; in types=, name "
        '"string", or for integers pa.decimal128(38)'
    )


def _inferred(values: list[Any]) -> pa.Array | pa.ChunkedArray:
    """Lets Arrow choose the type, unless that would change a value."""
    _check_alike(values)
    try:
        return pa.array(values)
    except (OverflowError, pa.ArrowInvalid):
        return _by_level(values, False)


def _family(kind: type) -> type | None:
    if issubclass(kind, bytearray | memoryview):
        return bytes
    if _has_class({kind}, "numpy", "bool_"):
        return bool
    return next((family for family in _FAMILIES if issubclass(kind, family)), None)


def _check_alike(values: list[Any]) -> None:
    for level, kinds in _levels(values):
        families = set(map(_family, kinds))
        if len(names := sorted(family.__name__.lower() for family in families if family)) > 1:
            raise ValueError(f"it mixes {' and '.join(names)} values; make them alike, or name a type in types=")
        if families & {datetime.datetime, datetime.time, datetime.timedelta}:
            _check_times([value for value in level if value is not None])


def _check_times(times: list[Any]) -> None:
    zoned = [time for time in times if getattr(time, "tzinfo", None)]
    if zoned and len(zoned) < len(times):
        raise ValueError("some of its times have a zone and some have none; give each a zone")
    if zoned and isinstance(zoned[0], datetime.time):
        raise ValueError("Arrow's time of day has no zone; give a datetime, or remove the zone")
    if any(getattr(time, "nanosecond", 0) > 0 or getattr(time, "nanoseconds", 0) > 0 for time in times):
        raise ValueError('its times have nanoseconds; name a type with the unit "ns" in types=')


def cast(values: pa.Array | pa.ChunkedArray, wanted: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Arrow's safe cast, which here may not drop a struct's child or a time of day, overflow, or make 2 true."""
    result = values.cast(wanted)
    for before, after in _leaves(values, result):
        if pa.types.is_floating(before.type) and pa.types.is_floating(after.type):
            infinite = (pc.sum(pc.is_inf(side.cast(pa.float64()))).as_py() for side in (before, after))
            if len(set(infinite)) > 1:
                raise ValueError(f"a value is too large for {after.type}")
        elif pa.types.is_timestamp(before.type) and pa.types.is_date(after.type):
            if pc.any(pc.not_equal(before.cast(pa.time64("ns")).cast(pa.int64()), 0)).as_py():
                raise ValueError(f"{after.type} has no place for a time of day")
        elif is_number(before.type) and pa.types.is_boolean(after.type) and not after.cast(before.type).equals(before):
            raise ValueError("only the numbers 0 and 1 fit bool")
    return result


def _leaves(before: Any, after: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs the innermost arrays whose type a conversion changed."""
    if before.type == after.type:
        return
    if is_list(before.type) and is_list(after.type):
        yield from _leaves(pc.list_flatten(before), pc.list_flatten(after))
    elif pa.types.is_struct(before.type) and pa.types.is_struct(after.type):
        for child in before.type:
            if after.type.get_field_index(child.name) < 0:
                raise ValueError(f"{after.type} has no place for {child.name!r}")
            yield from _leaves(pc.struct_field(before, [child.name]), pc.struct_field(after, [child.name]))
    else:
        yield before, after
