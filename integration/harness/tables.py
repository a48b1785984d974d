"""Blob columns built with pyarrow alone."""

import random

import pyarrow as pa

BLOB_TYPE = pa.struct(
    [
        ("data", pa.large_binary()),
        ("uri", pa.string()),
        ("position", pa.uint64()),
        ("size", pa.uint64()),
        ("source_id", pa.string()),
    ]
)


def noise(size, seed=0):
    return random.Random(f"{size}/{seed}").randbytes(size)


def blob_field(name, nullable=True, inline=None, dedicated=None):
    """A blob v2 field, with its own size thresholds if given."""
    metadata = {"ARROW:extension:name": "lance.blob.v2"}
    for kind, threshold in (("inline", inline), ("dedicated", dedicated)):
        if threshold is not None:
            metadata[f"lance-encoding:blob-{kind}-size-threshold"] = str(threshold)
    return pa.field(name, BLOB_TYPE, nullable, metadata)


def blob_array(values):
    """Each value is None, bytes, a URI, or a dict of the struct's children."""
    shapes = {bytes: lambda v: {"data": v}, str: lambda v: {"uri": v}}
    return pa.array([shapes.get(type(v), lambda same: same)(v) for v in values], BLOB_TYPE)


def blob_table(values, first_id=0, inline=None, dedicated=None, **columns):
    """A table of `id`, counting from first_id, the blob column `blob`, and any other columns."""
    plain = pa.table({"id": pa.array(range(first_id, first_id + len(values)), pa.int64()), **columns})
    return plain.add_column(1, blob_field("blob", inline=inline, dedicated=dedicated), blob_array(values))
