"""The benchmarks' data. Every payload follows from its row number, so that any read can be checked."""

import random
from collections.abc import Callable, Iterator

import lance
import numpy as np
import pyarrow as pa

KIB, MIB = 1 << 10, 1 << 20
FRAGMENTS = 8
BLOB_SCHEMA = pa.schema([pa.field("id", pa.int64()), lance.blob_field("blob")])

_NOISE = random.Random(0).randbytes(12 * MIB)


def payload(row: int, size: int) -> bytes:
    start = row * 4099 % (4 * MIB)
    return _NOISE[start : start + size]


def blob_batches(rows: int, size: int) -> Iterator[pa.RecordBatch]:
    step = max(MIB // size, 1)
    for start in range(0, rows, step):
        ids = range(start, min(start + step, rows))
        yield pa.record_batch([pa.array(ids), lance.blob_array([payload(i, size) for i in ids])], schema=BLOB_SCHEMA)


def _paths(numbers: list[int]) -> list[str]:
    return [f"images/{n % 1000:03}/{n:x}.jpg" for n in numbers]


def ordinary_columns(rows: int) -> pa.Table:
    generator = np.random.default_rng(0)
    numbers = generator.integers(0, 1 << 20, rows)
    return pa.table(
        {
            "id": np.arange(rows),
            "count": numbers,
            "path": _paths(numbers.tolist()),
            "embedding": pa.FixedSizeListArray.from_arrays(generator.random(rows * 64, np.float32), 64),
        }
    )


def labelled_paths(rows: int) -> pa.Table:
    """A tenth of the rows have the label 'x'."""
    numbers = np.random.default_rng(0).integers(0, 1 << 20, rows)
    labels = pa.array(["x", *(f"class-{n}" for n in range(9))])
    return pa.table({"id": np.arange(rows), "path": _paths(numbers.tolist()), "label": labels.take(numbers % 10)})


SCANNED_TABLES: dict[str, Callable[[], pa.Table]] = {
    "columns": lambda: ordinary_columns(1_000_000),
    "labelled": lambda: labelled_paths(2_000_000),
}
