"""Compaction, as Lance sees its result."""

import datetime as dt
import threading

import lance
import pyarrow as pa
import pytest

from harness import blob_table, noise, refused
from harness.judge import descriptors, fragment_rows, kinds, lance_payloads


def ids(dataset, **options):
    return dataset.to_table(columns=["id"], **options)["id"].to_pylist()


def holders(root, name, payload):
    return [file for file in root.files(name) if payload in file.read_bytes()]


def test_small_fragments_become_one_with_their_blobs_as_they_were(each_server, name, external):
    client, root = each_server.client, each_server.root
    (external / "x").write_bytes(b"external")
    shared = {"data": noise(50), "source_id": "packed"}
    whole = {"data": noise(500), "source_id": "dedicated"}
    values = [
        None,
        b"",
        b"inline",
        shared,
        whole,
        shared,
        whole,
        {"uri": str(external / "x"), "position": 2, "size": 3},
    ]
    for first in (0, 8, 16):
        client.put(name, blob_table(values, first, inline=10, dedicated=100), bases={"b": str(external)})
    before, payloads = root.lance(name), lance_payloads(root.lance(name))

    result = client.action("compact", name)
    assert (result["version"], result["fragments_removed"], result["fragments_added"]) == (4, 3, 1)
    assert client.action("compact", name)["version"] == 4
    assert client.payloads(name, "blob", version=3) == payloads
    assert kinds(root.lance(name)) == kinds(before)
    client.action("cleanup", name, older_than_seconds=0)

    after = root.lance(name)
    after.validate()
    assert (fragment_rows(after), ids(after), lance_payloads(after)) == ([24], list(range(24)), payloads)
    assert descriptors(after)[3:5] == descriptors(after)[5:7]
    assert client.action("verify", name, deep=True)["ok"]


def test_a_table_with_a_history_of_lances_making(server, name):
    root = server.root
    for version, mode in (("2.0", "create"), ("2.0", "append")):
        table = pa.table({"id": range(3000), "text": [f"text {i % 9}" for i in range(3000)], "old": [[1.0]] * 3000})
        root.write(name, table, mode=mode, data_storage_version=version, max_rows_per_file=700)
    dataset = root.lance(name)
    dataset.add_columns({"twice": "id * 2"})
    dataset.add_columns(pa.field("empty", pa.string()))
    dataset.drop_columns(["old"])
    dataset.delete("id % 3 = 0")
    expected = dataset.to_table()
    assert server.client.action("compact", name)["rows_purged"] == 2000
    root.lance(name).validate()
    assert fragment_rows(root.lance(name)) == [4000]
    assert root.lance(name).to_table().equals(expected)


def test_legacy_blobs_stay_in_their_data_file(server, name):
    values = [b"small", None, b"", noise(100_000)]
    schema = pa.schema([pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})])
    server.root.write(name, pa.table([values], schema), data_storage_version="2.0", max_rows_per_file=2)
    server.client.action("compact", name)
    assert not [file for file in server.root.files(name) if file.suffix == ".blob"]
    assert lance_payloads(server.root.lance(name)) == values


@pytest.mark.parametrize("version", ["2.0", "2.1"])
@pytest.mark.parametrize("action", ["compact", "merge"])
def test_lance_still_rewrites_an_older_table_with_a_blob_column(server, name, version, action):
    legacy = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    table = pa.table([[0, 1], [b"a", b"b"]], pa.schema([("id", pa.int64()), legacy]))
    theirs = table if action == "compact" else table.select(["id"])
    server.root.write(name, theirs, data_storage_version=version, max_rows_per_file=1)
    if action == "compact":
        server.client.action("compact", name)
    else:
        server.client.put(name, table, mode="merge", on="id")
    server.root.lance(name).update({"id": "2"}, "id = 1")
    server.root.lance(name).optimize.compact_files()
    server.root.lance(name).validate()
    assert server.client.scan(name, blobs="bytes").to_pydict() == {"id": [0, 2], "blob": [b"a", b"b"]}


def test_rows_keep_their_order_around_a_large_fragment(server, name):
    first = 0
    for rows in (2, 3, 600_000, 4):
        server.client.put(name, pa.table({"id": pa.arange(first, first + rows)}))
        first += rows
    large = server.root.lance(name).get_fragments()[2].metadata.files[0].path
    assert server.client.action("compact", name)["fragments_removed"] == 2
    server.root.lance(name).cleanup_old_versions(dt.timedelta(0), delete_unverified=True)
    dataset = server.root.lance(name)
    dataset.validate()
    assert fragment_rows(dataset) == [5, 600_000, 4]
    assert dataset.get_fragments()[1].metadata.files[0].path == large
    assert dataset.to_table()["id"].combine_chunks().equals(pa.arange(0, first))


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
def test_rows_keep_their_order_before_a_fragment_that_keeps_its_deleted_rows(server, name, stable):
    client = server.client
    for first, end in ((0, 2), (2, 5), (5, 600_000)):
        client.put(name, pa.table({"id": pa.arange(first, end)}), stable_row_ids=stable)
    server.root.lance(name).delete("id = 6")
    assert client.action("compact", name)["fragments_removed"] == 2
    assert client.action("delete", name, version=4, indices=[1, 6])["rows"] == 2
    client.action("cleanup", name, older_than_seconds=0)
    server.root.lance(name).validate()
    assert fragment_rows(server.root.lance(name)) == [4, 599_993]
    assert ids(server.root.lance(name), limit=7) == [0, 2, 3, 4, 5, 8, 9]
    server.root.lance(name).optimize.compact_files()
    assert ids(server.root.lance(name), limit=7) == [0, 2, 3, 4, 5, 8, 9]


def test_stable_row_ids_and_row_versions_survive(server, name):
    server.root.write(name, pa.table({"id": range(50), "n": [0] * 50}), enable_stable_row_ids=True)
    server.client.put(name, pa.table({"id": range(50, 90), "n": [0] * 40}))
    server.root.lance(name).update({"n": "1"}, where="id % 10 = 1")
    server.client.action("delete", name, filter="id % 4 = 0")
    columns = ["id", "n", "_rowid", "_row_created_at_version", "_row_last_updated_at_version"]
    expected = server.root.lance(name).to_table(columns=columns)
    server.client.action("compact", name)
    dataset = server.root.lance(name)
    dataset.validate()
    assert len(fragment_rows(dataset)) == 1
    assert dataset.to_table(columns=columns).equals(expected)


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
def test_fragments_in_an_index_that_only_lance_builds_are_skipped_unless_purged(server, name, stable):
    client, root = server.client, server.root
    table = pa.table({"id": range(40), "n": [i % 4 for i in range(40)]})
    root.write(name, table.slice(0, 30), max_rows_per_file=10, enable_stable_row_ids=stable).create_scalar_index(
        "n", "ZONEMAP"
    )
    client.put(name, table.slice(30), max_rows_per_file=5)
    client.action("delete", name, filter="id in (13, 33)")
    expected = [i for i in range(40) if i % 4 == 1 and i not in (13, 33)]

    assert client.action("compact", name)["fragments_skipped_indexed"] == 3
    assert fragment_rows(root.lance(name)) == [10, 9, 10, 9]
    assert ids(root.lance(name), filter="n = 1") == expected

    assert client.action("compact", name, purge_deleted=True)["rows_purged"] == 1
    dataset = root.lance(name)
    dataset.validate()
    assert all(fragment.metadata.deletion_file is None for fragment in dataset.get_fragments())
    assert "ScalarIndexQuery" in dataset.scanner(filter="n = 1").explain_plan()
    assert sorted(ids(dataset, filter="n = 1")) == expected
    assert dataset.count_rows("n = 1") == len(expected)
    dataset.optimize.optimize_indices()
    assert sorted(ids(root.lance(name), filter="n = 1")) == expected


@pytest.mark.parametrize("writer", ["server", "lance managed"])
def test_a_purge_leaves_none_of_the_deleted_bytes(server, name, writer):
    values = [noise(size, seed) for seed in range(20) for size in (100, 500, 2000)]
    field = lance.blob_field("blob", inline_size_threshold=100, dedicated_size_threshold=1000)
    table = pa.table([range(60), lance.blob_array(values)], pa.schema([("id", pa.int64()), field]))
    if writer == "server":
        server.client.put(name, table)
    else:
        assert 4 in kinds(server.root.write(name, table.replace_schema_metadata({"lance.blob.managed": "true"})))
    version = server.client.action("delete", name, filter="id < 3")["version"]
    assert server.client.action("compact", name)["version"] == version

    server.client.action("compact", name, purge_deleted=True)
    server.client.action("cleanup", name, older_than_seconds=0)
    assert [holders(server.root, name, value) for value in values[:3]] == [[], [], []]
    assert lance_payloads(server.root.lance(name)) == values[3:]


def test_a_late_lance_writer_neither_loses_nor_revives_rows(server, name):
    server.client.put(name, pa.table({"id": range(20)}), max_rows_per_file=5)
    deleter, appender = server.root.lance(name), server.root.lance(name)
    server.client.action("compact", name)
    deleter.delete("id = 7")
    appender.insert(pa.table({"id": [20]}))
    assert ids(server.root.lance(name)) == [i for i in range(21) if i != 7]


def test_compaction_beside_deletes_and_appends(server, name):
    client = server.client
    client.put(name, blob_table([noise(200, i) for i in range(60)], inline=100), max_rows_per_file=3)

    def write():
        for i in range(12):
            client.action("delete", name, filter=f"id = {i * 5}")
            client.put(name, blob_table([noise(200, 60 + i)], 60 + i))

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        try:
            client.action("compact", name, purge_deleted=True)
        except pa.ArrowException as error:
            assert "COMMIT_CONFLICT" in str(error)
    dataset = server.root.lance(name)
    dataset.validate()
    assert sorted(ids(dataset)) == [i for i in range(72) if i >= 60 or i % 5]
    assert lance_payloads(dataset) == [noise(200, i) for i in ids(dataset)]

    used = {
        file.path
        for version in dataset.versions()
        for fragment in dataset.checkout_version(version["version"]).get_fragments()
        for file in fragment.metadata.files
    }
    assert {file.name for file in server.root.files(name) if file.suffix == ".lance"} == used


def test_compacting_nothing(client, name):
    with refused("DATASET_NOT_FOUND"):
        client.action("compact", name)
    client.put(name, blob_table([]))
    assert client.action("compact", name)["version"] == 1
