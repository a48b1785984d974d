"""Rewrites samples.arrow: one small column for each of Lance's encodings, as pylance writes it and as it reads it back.

Run it with the pinned pylance: .tools/venv/bin/python internal/lance/datafile/testdata/generate.py
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa

ALL = ("2.0", "2.1", "2.2")
LEVELS = ("2.1", "2.2")
NEWEST = ("2.2",)
DESCRIPTOR = pa.struct(
    [
        ("kind", pa.uint8()),
        ("position", pa.uint64()),
        ("size", pa.uint64()),
        ("blob_id", pa.uint32()),
        ("blob_uri", pa.string()),
    ]
)


def holes(values: list[Any]) -> list[Any]:
    return [None if i % 7 == 3 else value for i, value in enumerate(values)]


def cases() -> Iterator[tuple[str, tuple[str, ...], Any, dict[str, str]]]:
    """Yields a name, the formats, the column, and its encoding options."""
    rows, few = range(1100), range(20)
    sentences = [f"the quick brown fox number {i} jumps" for i in rows]
    pairs = pa.struct([("a", pa.int8()), ("b", pa.int64())])
    yield "packed bits", LEVELS, pa.array(holes([i % 50 for i in rows]), pa.int32()), {}
    yield "flat", ALL, pa.array(holes([-i / 3 for i in few])), {}
    yield "booleans", ALL, pa.array(holes([i % 3 == 0 for i in few])), {}
    yield "zipped booleans", NEWEST, pa.array([True, None, False]), {"structural-encoding": "fullzip"}
    yield "runs", LEVELS, pa.array([i // 400 for i in rows] + [None] * 300, pa.int16()), {}
    yield "number dictionary", NEWEST, pa.array([i % 3 * 2**60 for i in rows]), {}
    yield "split bytes", NEWEST, pa.array([i / 8 for i in rows], pa.float32()), {"compression": "zstd", "bss": "on"}
    yield "constant", NEWEST, pa.array([7, None, 7]), {}
    yield "constant text", NEWEST, pa.array([["same"], [], None, ["same", None]]), {}
    yield "all null", ALL, pa.array([None] * 3, pa.string()), {}
    yield "empty lists", ALL, pa.array([[], None] * 30, pa.list_(pa.int8())), {}
    yield "text", ALL, pa.array(holes([f"é{i}" for i in few]), pa.large_string()), {}
    yield "text dictionary", ALL, pa.array(holes([f"label {i % 3}" for i in range(300)])), {}
    yield "dictionary type", ALL, pa.array(holes([f"label {i % 3}" for i in few])).dictionary_encode(), {}
    yield "fsst", ("2.0", "2.2"), pa.array(holes(sentences * 2)), {"compression": "fsst"}
    yield "zipped fsst", NEWEST, pa.array(holes([text * 12 for text in sentences[:110]])), {}
    yield "lz4", ALL, pa.array(sentences[:200]), {"compression": "lz4"}
    yield "zstd", ALL, pa.array(["x" * 40_000, None, "y"]), {"compression": "zstd"}
    yield "vectors", ALL, pa.array(holes([[i, None, 3] for i in few]), pa.list_(pa.int16(), 3)), {}
    yield "wide vectors", ALL, pa.array([[i] * 64 for i in range(3)], pa.list_(pa.float32(), 64)), {}
    yield "wide null vectors", ALL, pa.array([[None, 1] * 16, None], pa.list_(pa.int64(), 32)), {}
    yield "vectors of nulls", ALL, pa.array([[None, None]] * 2, pa.list_(pa.int8(), 2)), {}
    yield "nested lists", ALL, pa.array(holes([[[{"a": i}] * (i % 3), None, []][: i % 4] for i in few])), {}
    yield "long lists", LEVELS, pa.array([[1, 2] * 2100, [], [3, None] * 900], pa.list_(pa.uint8())), {}
    yield "zipped lists", LEVELS, pa.array([["a" * 300, None], [], None, ["b"]]), {}
    yield "lists of structs", NEWEST, pa.array([[{"a": 1}, None], None], pa.list_(pairs, 2)), {}
    yield "map", NEWEST, pa.array([[("a", 1), ("b", None)], None, []], pa.map_(pa.string(), pa.int8())), {}
    yield "packed struct", ALL, pa.array([{"a": i, "b": -i} for i in few], pairs), {"packed": "true"}
    yield "packed text", NEWEST, pa.array(holes([{"a": str(i), "b": i} for i in few])), {"packed": "true"}
    yield "json", ALL, pa.array(['{"b": [1.5, -3, "é\\n", null, 1e99], "a": true}', None, "0"], pa.json_()), {}
    yield "blobs", NEWEST, lance.blob_array([b"abc", None, b"", "s3://bucket/key"]), {}
    yield "legacy blobs", ("2.0", "2.1"), pa.array([b"abc", None, b""], pa.large_binary()), {"blob": "true"}


def expected(dataset: Any) -> bytes:
    table = dataset.to_table()
    if table.schema[0].type == pa.struct([("position", pa.uint64()), ("size", pa.uint64())]):
        present = [pair if pair and (pair["size"] or not pair["position"]) else None for pair in table[0].to_pylist()]
        inline = [pair and {"kind": 0, "blob_id": 0, "blob_uri": "", **pair} for pair in present]
        table = pa.table({"c": pa.array(inline, DESCRIPTOR)})
    column = table[0].combine_chunks()
    table = pa.table({"c": getattr(column, "storage", column)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def samples() -> Iterator[dict[str, str | bytes]]:
    for name, formats, column, options in cases():
        field = pa.field("c", column.type, metadata={f"lance-encoding:{key}": text for key, text in options.items()})
        for version in formats:
            with tempfile.TemporaryDirectory() as folder:
                table = pa.table([column], schema=pa.schema([field]))
                keys: dict[str, Any] = {"data_storage_version": version, "allow_external_blob_outside_bases": True}
                dataset = lance.write_dataset(table, folder, **keys)
                (manifest,), (data,) = Path(folder).glob("_versions/*.manifest"), Path(folder).glob("data/*.lance")
                files = {"manifest": manifest.read_bytes(), "data": data.read_bytes()}
                yield {"name": f"{name} {version}", **files, "expected": expected(dataset)}


def main() -> None:
    table = pa.Table.from_pylist(list(samples()))
    options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 19))
    with pa.ipc.new_stream(str(Path(__file__).with_name("samples.arrow")), table.schema, options=options) as writer:
        writer.write_table(table)


if __name__ == "__main__":
    main()
