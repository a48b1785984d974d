"""Corners of the format that random tables reach too seldom."""

import lance
import pyarrow as pa
import pytest

from foreign import assert_same
from harness import refused


def test_a_clone_finds_managed_blobs_beside_their_data_file(server, name):
    payloads = [b"packed" * 20_000, None, b"inline"]
    table = pa.table({"blob": lance.blob_array(payloads)}, metadata={"lance.blob.managed": "true"})
    server.root.write(f"{name}_source", table).shallow_clone(server.root.uri(name), 1)
    server.root.write(name, table, mode="append")

    assert server.client.scan(name)["blob"][0]["kind"].as_py() == 4
    assert server.client.payloads(name, "blob") == payloads * 2


def test_a_packed_struct_keeps_its_values_when_a_child_is_dropped(server, name):
    pairs = pa.array([{"a": 1, "b": 2}, {"a": 3, "b": 4}])
    field = pa.field("c", pairs.type, metadata={"lance-encoding:packed": "true"})
    server.root.write(name, pa.table([pairs], pa.schema([field]))).drop_columns(["c.a"])

    assert server.client.scan(name)["c"].to_pylist() == [{"b": 2}, {"b": 4}]


@pytest.mark.parametrize("apart", ["pages", "files"])
def test_dictionaries_may_together_outgrow_their_index_type(server, name, apart):
    labels = [[f"{prefix}{i}" for i in range(100)] for prefix in "abc"]
    kind = pa.dictionary(pa.int8(), pa.large_string())
    batches = [
        pa.record_batch({"label": pa.array(words, pa.large_string()).dictionary_encode().cast(kind)})
        for words in labels
    ]
    if apart == "pages":
        server.root.write(name, pa.Table.from_batches(batches), data_cache_bytes=1)
    else:
        server.root.write(name, batches[0])
        with refused("SCHEMA_MISMATCH", "label", "distinct values"):
            server.client.put(name, batches[1:])
        for batch in batches[1:]:
            server.client.put(name, batch)
    want = [word for words in labels for word in words]

    assert server.client.scan(name)["label"].to_pylist() == want
    assert server.client.scan(name, indices=list(range(299, -1, -1)))["label"].to_pylist() == want[::-1]
    assert server.client.scan(name, filter="label LIKE '%99'")["label"].to_pylist() == ["a99", "b99", "c99"]
    assert server.root.lance(name).to_table(batch_size=100)["label"].to_pylist() == want


EMPTIES = [[]] * 20_000
EXTREMES = {
    "empty lists": (pa.list_(pa.int8()), [[1], *EMPTIES, [2, 3], None]),
    "empty lists of booleans": (pa.list_(pa.bool_()), [*EMPTIES, [True, None, False]]),
    "empty lists of boolean vectors": (pa.list_(pa.list_(pa.bool_(), 3)), [*EMPTIES, [[True, None, False]]]),
    "empty lists of a dictionary": (pa.list_(pa.dictionary(pa.int8(), pa.string())), [["a"], *EMPTIES, ["b", None]]),
    "empty lists in one row": (pa.list_(pa.list_(pa.int8())), [[[1], *EMPTIES, [2]], [[3]]]),
    "sparse lists": (pa.list_(pa.int32()), [[i] if i % 100 == 0 else [] for i in range(150_000)]),
    "long list": (pa.list_(pa.string()), [[], [str(i) for i in range(70_000)], ["last"]]),
    "huge string": (pa.string(), ["a", "b" * 9_000_000, None, ""]),
    "long strings among short": (pa.string(), ["a" * 30_000 if i % 500 < 2 else str(i) for i in range(2000)]),
    "wide boolean vectors": (pa.list_(pa.bool_(), 3003), [[True, None, False] * 1001, None] * 3),
    "empty struct": (pa.struct([("none", pa.struct([])), ("some", pa.int8())]), [{"none": {}, "some": 1}] * 2),
    "null type": (pa.list_(pa.null()), [[None], None, []]),
}


@pytest.mark.parametrize("case", EXTREMES)
def test_lance_reads_extreme_shapes(server, name, case):
    kind, values = EXTREMES[case]
    table = pa.table({"c": pa.array(values, kind)})
    server.root.write(name, pa.Table.from_batches([], table.schema))

    server.client.put(name, table)

    dataset = server.root.lance(name)
    assert_same(dataset.to_table(), table)
    assert dataset.take([0, len(values) - 1])["c"].to_pylist() == [values[0], values[-1]]
    assert_same(server.client.scan(name), table)
