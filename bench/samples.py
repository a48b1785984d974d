"""The benchmarks' data. Every payload follows from its row number, so that any read can be checked."""

import random
from collections.abc import Iterator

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


def ordinary_columns(rows: int) -> pa.Table:
    generator = np.random.default_rng(0)
    numbers = generator.integers(0, 1 << 20, rows)
    return pa.table(
        {
            "id": np.arange(rows),
            "count": numbers,
            "path": [f"images/{n % 1000:03}/{n:x}.jpg" for n in numbers.tolist()],
            "embedding": pa.FixedSizeListArray.from_arrays(generator.random(rows * 64, np.float32), 64),
        }
    )
