"""Blobs that a put carries: their shapes, where they are placed, and what Lance makes of them."""

import lance
import pyarrow as pa
import pytest

from harness import blob_array, blob_field, blob_table, noise, refused
from harness.judge import descriptors, fragment_rows, kinds, lance_payloads

KIB, MIB = 1 << 10, 1 << 20
MARK = {"ARROW:extension:name": "lance.blob.v2"}


def test_lance_reads_appends_to_and_compacts_every_kind(each_server, name):
    sizes = [1, 64 * KIB, 64 * KIB + 1, 4 * MIB, 4 * MIB + 1]
    values = [None, b"", *(noise(size) for size in sizes)]
    result = each_server.client.put(name, blob_table(values), expect_rows=len(values))
    assert result == {**result, "state": "committed", "rows": 7, "fragments": 1, "version": 1, "replayed": False}
    assert result["blob_bytes"] == sum(sizes)

    dataset = each_server.root.lance(name)
    dataset.validate()
    assert kinds(dataset) == [None, 0, 0, 0, 1, 1, 2]
    assert lance_payloads(dataset) == each_server.client.payloads(name, "blob") == values

    each_server.root.write(name, pa.table({"id": [7], "blob": lance.blob_array([b"theirs"])}), mode="append")
    each_server.root.lance(name).optimize.compact_files()
    compacted = each_server.root.lance(name)
    assert fragment_rows(compacted) == [8]
    assert lance_payloads(compacted) == each_server.client.payloads(name, "blob") == [*values, b"theirs"]


@pytest.mark.parametrize("rows", [1, 20, 1100, 100_000])
def test_sliced_rows_of_any_number(server, name, rows):
    values = [None if i % 7 == 3 else b"%d" % i * (i % 5) for i in range(rows + 3)]
    table = blob_table(values, inline=12, label=[f"l{i % 11}" for i in range(rows + 3)]).slice(3)
    server.client.put(name, table)
    dataset = server.root.lance(name)
    dataset.validate()
    assert dataset.to_table(columns=["id", "label"]).equals(table.select(["id", "label"]))
    assert dataset.to_table(columns=["blob"], blob_handling="all_binary")["blob"].to_pylist() == values[3:]


def test_thresholds_belong_to_their_column_and_outlast_the_first_put(server, name):
    values = [noise(10), noise(11), noise(20), noise(20, 1), noise(21)]
    field = blob_field("blob", inline=10, dedicated=20)
    field = field.with_metadata({**field.metadata, "lance-encoding:blob-pack-file-size-threshold": "31"})
    server.client.put(name, pa.table([blob_array(values)] * 2, pa.schema([field, blob_field("plain")])))
    server.client.put(name, pa.table({"blob": values}))

    dataset = server.root.lance(name)
    assert descriptors(dataset)[1:5] == [(1, 1, 0, 11), (1, 1, 11, 20), (1, 2, 0, 20), (2, 3, 0, 21)]
    assert kinds(dataset) == [0, 1, 1, 1, 2] * 2
    assert kinds(dataset, "plain") == [0] * 5 + [None] * 5
    assert lance_payloads(dataset) == values * 2

    with refused("BAD_BLOB", "dedicated-size-threshold"):
        server.client.put(name + "x", blob_table([b"a"], dedicated=0))


VALUES = [b"first", None, b"", noise(70_000)]
ROWS = [None if value is None else {"data": value} for value in VALUES]
SHUFFLED = pa.struct([("size", pa.int32()), ("uri", pa.null()), ("data", pa.binary_view()), ("position", pa.int64())])


@pytest.mark.parametrize(
    "column, metadata, command",
    [
        (pa.array(VALUES, pa.binary()), None, {"blob_columns": ["blob"]}),
        (pa.array(VALUES, pa.binary_view()), None, {"blob_columns": ["blob"]}),
        (pa.array(VALUES).dictionary_encode(), None, {"blob_columns": ["blob"]}),
        (pa.array(VALUES, pa.large_binary()), {"lance-encoding:blob": "true"}, {}),
        (pa.array(ROWS, pa.struct([("data", pa.binary())])), MARK, {}),
        (pa.array(ROWS, SHUFFLED), MARK, {}),
        (lance.blob_array(VALUES), None, {}),
    ],
    ids=["binary", "view", "dictionary", "legacy", "data alone", "shuffled", "extension"],
)
def test_nearby_shapes(server, name, column, metadata, command):
    server.client.put(
        name, pa.table([column], pa.schema([pa.field("blob", column.type, metadata=metadata)])), **command
    )
    server.client.put(name, pa.table({"blob": column}))
    dataset = server.root.lance(name)
    assert dataset.schema.field("blob").type == lance.blob_field("blob").type
    assert lance_payloads(dataset) == VALUES * 2


def test_blobs_in_structs_and_lists(server, name):
    big = noise(70_000)
    rows = [
        {"clip": {"title": "a", "video": big}, "frames": [b"1", None, b""], "shots": [{"still": big}, None]},
        {"clip": None, "frames": None, "shots": []},
        {"clip": {"title": "c", "video": None}, "frames": [], "shots": [{"still": None}, {"still": b"s"}]},
    ]
    server.client.put(name, pa.Table.from_pylist(rows), blob_columns=["clip.video", "frames", "shots.still"])
    server.client.put(name, pa.Table.from_pylist(rows), max_rows_per_file=1)
    dataset = server.root.lance(name)
    dataset.validate()
    assert dataset.to_table()["shots"][0][0]["still"]["kind"].as_py() == 1
    assert dataset.to_table(blob_handling="all_binary").to_pylist() == rows * 2
    server.client.action("compact", name)
    assert server.root.lance(name).to_table(blob_handling="all_binary").to_pylist() == rows * 2


def test_appending_to_a_legacy_blob_column(server, name):
    schema = pa.schema([pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})])
    server.root.write(name, pa.table([[b"old", None]], schema), data_storage_version="2.1")
    server.client.put(name, pa.table({"blob": VALUES}))
    assert lance_payloads(server.root.lance(name)) == [b"old", None, *VALUES]


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"data": b"", "uri": "/a"},
        {"uri": ""},
        {"uri": "relative/name"},
        {"uri": "file:///a?version=2"},
        {"data": b"x", "position": 0, "size": 1},
        {"uri": "/a", "position": 1},
        {"uri": "/a", "position": 1, "size": 0},
        {"uri": "/a", "position": 2**64 - 1, "size": 1},
    ],
    ids=str,
)
def test_a_bad_blob_is_named_and_leaves_nothing(server, name, value):
    batches = blob_table([noise(70_000), noise(200_000), b"x", value], dedicated=100_000).to_batches(2)
    with refused("BAD_BLOB", name, '"blob"', "row 3"):
        server.client.put(name, batches, max_rows_per_file=1)
    assert not (server.root.path / f"{name}.lance").exists()


def test_what_cannot_be_a_blob_column(client, name):
    with refused("BAD_BLOB", '"n"', "int64"):
        client.put(name, pa.table({"n": [1]}), blob_columns=["n"])
    with refused("BAD_BLOB", '"s"'):
        client.put(name, pa.table({"s": [{"bytes": b"", "path": "a"}]}), blob_columns=["s"])
    with refused("BAD_REQUEST", '"imgae"', '"image"'):
        client.put(name, pa.table({"image": [b""]}), blob_columns=["imgae"])
    client.put(name, pa.table({"id": [1], "blob": [b"plain"]}))
    with refused("SCHEMA_MISMATCH", '"blob"'):
        client.put(name, blob_table([b"x"]))


def test_rows_with_one_source_id_share_their_bytes(each_server, name):
    video = noise(MIB)
    table = blob_table([{"data": video, "source_id": "video"}] * 40)
    assert each_server.client.put(name, table.to_batches(3))["blob_bytes"] == MIB
    assert each_server.root.size(name) < 1.05 * MIB
    dataset = each_server.root.lance(name)
    assert lance_payloads(dataset) == [video] * 40
    assert "source_id" not in repr(dataset.lance_schema)


def test_sharing_spans_the_columns_of_one_data_file(server, name):
    big, small = {"data": noise(100), "source_id": "a"}, {"data": b"tiny", "source_id": "a"}
    schema = pa.schema([blob_field("blob", inline=10, dedicated=50), blob_field("copy", inline=10)])
    server.client.put(name, pa.table([blob_array([big, small, big])] * 2, schema), max_rows_per_file=2)
    dataset = server.root.lance(name)
    assert kinds(dataset) == kinds(dataset, "copy") == [2, 0, 2]
    assert lance_payloads(dataset, "copy") == [big["data"], b"tiny", big["data"]]
    assert sum(file.suffix == ".blob" for file in server.root.files(name)) == 2

    with refused("BAD_BLOB", "source_id", "row 1"):
        server.client.put(name, blob_table([big, {**big, "data": noise(101)}]).select(["blob"]))


def test_fragments_end_at_either_limit(server, name):
    values = [noise(100_000, seed) for seed in range(10)]
    assert server.client.put(name, blob_table(values).to_batches(3), max_rows_per_file=4)["fragments"] == 3
    assert server.client.put(name, blob_table(values), max_bytes_per_file=450_000)["fragments"] == 2
    dataset = server.root.lance(name)
    assert fragment_rows(dataset) == [4, 4, 2, 5, 5]
    assert lance_payloads(dataset) == values * 2

    server.client.put(name, pa.table({"id": range(100_000)}), max_bytes_per_file=200_000, mode="overwrite")
    assert 3 <= len(fragment_rows(server.root.lance(name))) <= 5


def pieces(data, size):
    return pa.table({"piece": [data[at : at + size] for at in range(0, len(data), size)]}).to_batches(2)


def test_a_blob_sent_in_pieces_becomes_the_datasets_own(each_server, name):
    client, big = each_server.client, noise(5 * MIB)
    staged = client.stage(name, pieces(big, MIB - 1), op="put_blob", upload="my film", expect_bytes=len(big))
    assert (staged["uri"], staged["size"]) == ("upload://my film", len(big))
    assert client.stage(name, pieces(big, MIB), op="put_blob", upload="my film")["replayed"]
    small = client.stage(name, pieces(b"small", 2), op="put_blob")

    part = {"uri": staged["uri"], "position": 5, "size": 70_000}
    client.put(name, blob_table([staged["uri"], small["uri"], part, staged["uri"]]))
    client.action("abort", name, uploads=["my film"])
    dataset = each_server.root.lance(name)
    assert kinds(dataset) == [2, 0, 1, 2]
    assert lance_payloads(dataset) == [big, b"small", big[5:70_005], big]
    assert client.action("verify", name, deep=True)["ok"]


def test_put_blob_refusals(server, name):
    client = server.client
    for expected in (4, 6):
        with refused("UPLOAD_MISMATCH", "expect_bytes"):
            client.stage(name, pieces(b"12345", 2), op="put_blob", upload="a", expect_bytes=expected)
    with refused("BAD_REQUEST", "one binary column"):
        client.stage(name, pa.table({"text": ["a"]}), op="put_blob")
    with refused("BAD_BLOB", "row 1"):
        client.stage(name, pa.table({"piece": [b"a", None]}), op="put_blob")
    with refused("UPLOAD_NOT_FOUND", "row 0"):
        client.put(name, blob_table(["upload://a"]))
    assert not (server.root.path / f"{name}.lance").exists()

    client.stage(name, pieces(b"12345", 2), op="put_blob", upload="a")
    with refused("UPLOAD_NOT_FOUND"):
        client.put(name + "x", blob_table(["upload://a"]))
    with refused("BAD_BLOB", "past the 5 bytes"):
        client.put(name, blob_table([{"uri": "upload://a", "position": 3, "size": 3}]))
