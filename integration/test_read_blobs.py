"""DoGet read_blobs: every selector, range, chunk and setting, against the bytes that were sent."""

import random

import pyarrow as pa
import pytest

from harness import blob_array, blob_field, blob_table, noise, refused

SIZES = [0, 1, 100, 4096, 4097, 70_000, 300_000]


def mixed_payloads(count):
    """Null, empty, inline, packed and dedicated values under the thresholds of `put_mixed`."""
    return [None if i % 8 == 7 else noise(SIZES[i % 8], i) for i in range(count)]


def put_mixed(client, name, count=48):
    payloads = mixed_payloads(count)
    table = blob_table(payloads, inline=4096, dedicated=100_000, label=[f"row {i}" for i in range(count)])
    client.put(name, table, max_rows_per_file=20)
    return payloads


def test_every_row_in_order(each_server, name):
    payloads = put_mixed(each_server.client, name)
    result = each_server.client.read_blobs(name, "blob")
    assert result.schema.names == ["request_index", "row_address", "data"]
    assert result.schema.types == [pa.int64(), pa.uint64(), pa.large_binary()]
    assert result.schema.metadata[b"lance_flight.version"] == b"1"
    assert result.schema.field("data").metadata[b"lance_flight.blob"] == b"true"
    assert result["data"].to_pylist() == payloads
    assert result["request_index"].to_pylist() == list(range(48))
    assert result["row_address"].to_pylist() == [(i // 20) << 32 | i % 20 for i in range(48)]


@pytest.mark.parametrize("selector", ["indices", "ids", "addresses"])
def test_listed_rows_keep_their_order_and_repeats(each_server, name, selector):
    payloads = put_mixed(each_server.client, name)
    rows = [47, 0, 7, 7, 21, 22, 23, 5, 47, 22]
    numbers = rows if selector == "indices" else [str((i // 20) << 32 | i % 20) for i in rows]
    result = each_server.client.read_blobs(name, "blob", columns=["label"], **{selector: numbers})
    assert result["data"].to_pylist() == [payloads[i] for i in rows]
    assert result["label"].to_pylist() == [f"row {i}" for i in rows]
    assert each_server.client.read_blobs(name, "blob", **{selector: []}).num_rows == 0


def test_random_settings_change_no_byte(each_server, name):
    payloads = put_mixed(each_server.client, name)
    for seed in range(25):
        pick = random.Random(seed)
        rows = pick.choices(range(48), k=pick.randint(1, 80))
        ranges = []
        for row in rows:
            start = pick.randint(0, len(payloads[row] or b""))
            ranges.append([start, pick.randint(0, len(payloads[row] or b"") - start)])
        ordered = pick.random() < 0.5
        result = each_server.client.read_blobs(
            name,
            "blob",
            indices=rows,
            ranges=ranges,
            preserve_order=ordered,
            batch_bytes=pick.choice([1, 5000, None]),
            max_gap_bytes=pick.choice([0, 100, 1 << 30, None]),
            target_request_bytes=pick.choice([20_000, 1 << 30, None]),
            io_buffer_size=pick.choice([1, 100_000, None]),
            max_concurrency=pick.choice([1, 7, None]),
        )
        result = result if ordered else result.sort_by("request_index")
        expected = [payloads[row] and payloads[row][at : at + n] for row, (at, n) in zip(rows, ranges, strict=True)]
        assert result["data"].to_pylist() == expected, f"seed {seed}"


def test_batches_are_cut_by_bytes(client, name):
    client.put(name, blob_table([noise(100_000, i) for i in range(25)] + [noise(2_000_000)]))
    rows = [chunk.data.num_rows for chunk in client.get(op="read_blobs", dataset=name, column="blob")]
    assert rows == [10, 10, 5, 1]
    rows = [chunk.data.num_rows for chunk in client.get(op="read_blobs", dataset=name, column="blob", batch_bytes=1)]
    assert rows == [1] * 26


def test_chunks_are_consecutive_rows(client, name):
    payloads = [noise(2500), None, b"", noise(1000)]
    client.put(name, blob_table(payloads))
    result = client.read_blobs(name, "blob", chunk_bytes=1000, batch_bytes=1500, columns=["id"])
    assert result.select(["request_index", "id", "offset", "size"]).to_pydict() == {
        "request_index": [0, 0, 0, 1, 2, 3],
        "id": [0, 0, 0, 1, 2, 3],
        "offset": [0, 1000, 2000, 0, 0, 0],
        "size": [2500, 2500, 2500, 0, 0, 1000],
    }
    first = payloads[0]
    assert result["data"].to_pylist() == [first[:1000], first[1000:2000], first[2000:], *payloads[1:]]
    ranged = client.payloads(name, "blob", indices=[0], ranges=[[900, 1100]], chunk_bytes=1000)
    assert ranged == [first[900:1900], first[1900:2000]]


def test_tiny_chunks_of_a_large_blob_stream(client, name):
    payload = noise(150_000)
    client.put(name, blob_table([payload]))
    assert b"".join(client.payloads(name, "blob", chunk_bytes=1)) == payload


def test_a_hundred_thousand_rows(client, name):
    payloads = [None if i % 1000 == 0 else b"%d" % i for i in range(100_000)]
    client.put(name, blob_table(payloads), max_rows_per_file=30_000)
    assert client.payloads(name, "blob") == payloads
    rows = random.Random(1).choices(range(100_000), k=30_000)
    result = client.read_blobs(name, "blob", indices=rows, columns=["id"])
    assert result["data"].to_pylist() == [payloads[i] for i in rows]
    assert result["id"].to_pylist() == rows


def test_a_blob_in_a_struct(client, name):
    inner = pa.StructArray.from_arrays(
        [blob_array([b"a", None, b"hidden", noise(80_000)])],
        fields=[blob_field("thumb")],
        mask=pa.array([False, False, True, False]),
    )
    client.put(name, pa.table({"media": inner}))
    assert client.payloads(name, "media.thumb") == [b"a", None, None, noise(80_000)]


def test_unreadable_rows_fail_the_read_or_keep_their_slot(client, name, external):
    (external / "here").write_bytes(b"0123456789")
    values = [
        b"own",
        (external / "gone").as_uri(),
        {"uri": (external / "here").as_uri(), "position": 8, "size": 5000},
        None,
        (external / "here").as_uri(),
    ]
    client.put(name, blob_table(values), allow_external_blob_outside_bases=True)
    for row in (1, 2):
        with refused("EXTERNAL_UNAVAILABLE", "blob", name):
            client.read_blobs(name, "blob", indices=[row])
    for chunking in ({}, {"chunk_bytes": 100, "batch_bytes": 300}):
        result = client.read_blobs(name, "blob", on_error="null", **chunking)
        assert result["data"].to_pylist() == [b"own", None, None, None, b"0123456789"]
        reasons = [error and error.split(":")[0] for error in result["error"].to_pylist()]
        assert reasons == [None, "EXTERNAL_UNAVAILABLE", "EXTERNAL_UNAVAILABLE", None, None]


def test_a_lost_sidecar_is_corrupt(serve, name):
    server = serve()
    server.client.put(name, blob_table([b"small", noise(100_000)]))
    (sidecar,) = (path for path in server.root.files(name) if path.suffix == ".blob")
    sidecar.write_bytes(b"short")
    with refused("CORRUPT", sidecar.name):
        server.client.read_blobs(name, "blob")
    assert server.client.payloads(name, "blob", on_error="null") == [b"small", None]


def test_a_damaged_data_file_fails_only_its_own_rows(serve, name):
    server = serve()
    server.client.put(name, blob_table([b"a", b"b"]))
    (damaged,) = (path for path in server.root.files(name) if path.suffix == ".lance")
    server.client.put(name, blob_table([b"c"]))
    damaged.write_bytes(b"short")
    with refused("CORRUPT", damaged.name):
        server.client.read_blobs(name, "blob")
    result = server.client.read_blobs(name, "blob", indices=[1, 2, 0], on_error="null")
    assert result["data"].to_pylist() == [None, b"c", None]
    assert [error and error.split(":")[0] for error in result["error"].to_pylist()] == ["CORRUPT", None, "CORRUPT"]


@pytest.mark.parametrize(
    ("keys", "reason", "mention"),
    [
        ({"indices": [3]}, "ROW_NOT_FOUND", "index 3 is past the 3 rows"),
        ({"indices": [2**64 - 1]}, "ROW_NOT_FOUND", "past"),
        ({"addresses": [1 << 32]}, "ROW_NOT_FOUND", "4294967296"),
        ({"ids": [3]}, "ROW_NOT_FOUND", "id 3"),
        ({"indices": [-1]}, "BAD_REQUEST", "indices"),
        ({"indices": [0], "ranges": [[2, 2]]}, "RANGE_OUT_OF_BOUNDS", "3 bytes"),
        ({"indices": [0], "ranges": [[1, 2**64 - 1]]}, "RANGE_OUT_OF_BOUNDS", "blob"),
        ({"column": "id"}, "BAD_REQUEST", "not a blob column"),
        ({"column": "blub"}, "BAD_REQUEST", "did you mean"),
        ({"columns": ["data"]}, "BAD_REQUEST", "data"),
        ({"version": 2}, "VERSION_NOT_FOUND", "2"),
        ({"version": 0}, "VERSION_NOT_FOUND", "0"),
        ({"tag": "none"}, "VERSION_NOT_FOUND", "none"),
        ({"dataset": "absent"}, "DATASET_NOT_FOUND", "absent"),
        ({"indexes": [0]}, "BAD_REQUEST", "indices"),
    ],
)
def test_mistakes_get_their_reason(client, name, keys, reason, mention):
    client.put(name, blob_table([b"abc", b"", None], data=[1, 2, 3]))
    with refused(reason, mention):
        client.get(**{"op": "read_blobs", "dataset": name, "column": "blob", **keys}).read_all()


def test_explain_shows_merging_and_cutting(client, name):
    client.put(name, blob_table([noise(100_000, i) for i in range(40)]))

    def plan(**keys):
        result = client.action("explain", name, op="read_blobs", column="blob", **keys)
        return [result[key] for key in ("objects", "requests", "bytes_read", "bytes_returned")]

    wide = {"target_request_bytes": 1 << 30}
    assert plan(**wide) == [1, 1, 4_000_000, 4_000_000]
    assert plan(indices=[0, 2, 4], max_gap_bytes=0, **wide) == [1, 3, 300_000, 300_000]
    assert plan(indices=[4, 0, 2], max_gap_bytes=100_000, **wide) == [1, 1, 500_000, 300_000]
    assert plan(indices=[1, 1], **wide) == [1, 1, 100_000, 200_000]
    assert plan(target_request_bytes=1_000_000) == [1, 4, 4_000_000, 4_000_000]
    assert plan(indices=[]) == [0, 0, 0, 0]
