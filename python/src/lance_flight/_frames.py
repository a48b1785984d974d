"""The columns of pandas and polars frames."""

import sys
import warnings
from typing import Any

import pyarrow as pa

from ._columns import column_of
from ._hints import Hints


def pandas_columns(frame: Any, hints: Hints) -> dict[str, Any]:
    """The levels of the index come first, but for those that only number the rows."""
    columns = {str(name): column for name, column in frame.items()}
    if len(columns) < len(frame.columns):
        raise ValueError("two columns of the frame have the same name")
    levels: dict[str, Any] = {}
    for place, label in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        name = f"__index_level_{place}__" if label is None else str(label)
        if label is None and level.inferred_type in ("integer", "empty"):
            continue
        if (twin := columns.get(name, levels.get(name))) is not None:
            if not level.equals(sys.modules["pandas"].Index(twin)):
                raise ValueError(f"the frame's index and a column are both called {name!r}; use rename_axis")
        elif hints.has_no_place_for(name):
            warnings.warn(f"the frame's index is left out, since the dataset has no column {name!r}", stacklevel=1)
        else:
            levels[name] = level
    return levels | columns


def polars_table(frame: Any, hints: Hints) -> pa.Table:
    """Arrow has no 128-bit integers, and would be given the addresses of Python objects."""
    frame = frame.lazy().collect()
    odd = [name for name, kind in frame.schema.items() if str(kind) in ("Object", "Int128", "UInt128")]
    table = frame.drop(odd).to_arrow()
    columns = {name: column_of(name, frame[name].to_list(), name in hints.blobs, hints.types.get(name)) for name in odd}
    return pa.table({name: columns[name] if name in odd else table[name] for name in frame.columns}) if odd else table
