"""Creating, extending and dropping indexes, and keeping them through compaction and purges."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from harness import noise, refused


def rows(first, count):
    ids = range(first, first + count)
    vectors = np.random.default_rng(first).random(count * 8, np.float32)
    return pa.table(
        {
            "id": ids,
            "owner": [f"owner-{i % 5}-of-rows" for i in ids],
            "vector": pa.FixedSizeListArray.from_arrays(vectors, 8),
        }
    )


def unindexed(client, name):
    return {index["name"]: index["unindexed_rows"] for index in client.action("describe", name)["index_details"]}


def found_by_lance(server, name, condition):
    dataset = server.root.lance(name)
    dataset.validate()
    assert "ScalarIndexQuery" in dataset.scanner(filter=condition).explain_plan()
    return sorted(dataset.to_table(filter=condition)["id"].to_pylist())


def test_an_index_is_created_extended_and_dropped(each_server, name):
    client = each_server.client
    client.put(name, rows(0, 10))
    created = client.action("create_index", name, column="id", request="once")
    assert created == {"version": 2, "name": "id_idx"}
    assert client.action("create_index", name, column="id") == created
    client.put(name, rows(10, 5))
    assert client.action("create_index", name, column="id", request="once") == {**created, "replayed": True}
    assert unindexed(client, name) == {"id_idx": 5}
    assert client.action("create_index", name, column="id")["version"] == 4
    assert unindexed(client, name) == {"id_idx": 0}
    assert found_by_lance(each_server, name, "id in (3, 12)") == [3, 12]
    assert client.action("drop_index", name, name="id_idx") == {"version": 5}
    assert each_server.root.lance(name).describe_indices() == []
    assert [entry["operation"] for entry in client.action("list_versions", name)["versions"]][3:] == ["index"] * 2


def test_bad_requests_leave_no_files(server, name):
    client = server.client
    client.put(name, rows(0, 10))
    client.action("create_index", name, column="id")
    files = set(server.root.files(name))
    for words, request in [
        ("did you mean", {"column": "ownr"}),
        ('"type"', {"column": "owner", "type": "hash"}),
        ('"metric"', {"column": "owner", "metric": "l2"}),
        ('"metric"', {"column": "vector", "metric": "manhattan"}),
        ('"vector"', {"column": "vector", "type": "btree"}),
        ('"owner"', {"column": "owner", "type": "ivf_sq"}),
        ("drop it first", {"column": "owner", "name": "id_idx"}),
        ("drop it first", {"column": "id", "type": "bitmap"}),
        ("__lance", {"column": "owner", "name": "__lance_frag_reuse"}),
    ]:
        with refused("BAD_REQUEST", words):
            client.action("create_index", name, **request)
    with refused("BAD_REQUEST", '"id_idx"'):
        client.action("drop_index", name, name="id_id")
    assert set(server.root.files(name)) == files


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
@pytest.mark.parametrize("builder", ["server", "lance"])
def test_compaction_keeps_coverage_and_a_purge_reaches_the_files(server, name, stable, builder):
    client, root = server.client, server.root
    table = rows(0, 300)
    client.put(name, table, max_rows_per_file=100, stable_row_ids=stable)
    if builder == "server":
        for column, kind in {"id": "btree", "owner": "bitmap", "vector": "ivf_flat"}.items():
            client.action("create_index", name, column=column, type=kind)
    else:
        root.lance(name).create_scalar_index("id", "BTREE")
        root.lance(name).create_scalar_index("owner", "BITMAP")
        root.lance(name).create_index("vector", "IVF_FLAT", num_partitions=1)
    client.action("delete", name, filter="owner = 'owner-1-of-rows'")
    result = client.action("compact", name, purge_deleted=True)
    assert (result["version"], result["fragments_removed"], result["fragments_skipped_indexed"]) == (6, 3, 0)
    assert unindexed(client, name) == {"id_idx": 0, "owner_idx": 0, "vector_idx": 0}
    assert found_by_lance(server, name, "id < 3") == [0, 2]
    assert found_by_lance(server, name, "owner = 'owner-2-of-rows'") == list(range(2, 300, 5))
    nearest = {"column": "vector", "q": table["vector"][207].as_py(), "k": 1, "nprobes": 100}
    assert root.lance(name).to_table(nearest=nearest)["id"].to_pylist() == [207]

    assert client.action("compact", name, purge_deleted=True)["version"] == 6
    client.action("cleanup", name, older_than_seconds=0)
    secrets = b"owner-1-of-rows", table["vector"][1].values.to_numpy().tobytes()
    assert not [file for file in root.files(name) if any(secret in file.read_bytes() for secret in secrets)]


def test_builds_and_compactions_get_past_appends(server, name):
    server.client.put(name, rows(0, 50), max_rows_per_file=10)

    def append():
        client = server.connect()
        for first in range(50, 110):
            client.put(name, rows(first, 1))

    with ThreadPoolExecutor(1) as pool:
        appending = pool.submit(append)
        while not appending.done():
            server.client.action("create_index", name, column="id")
            server.client.action("compact", name)
        appending.result()
    server.client.action("create_index", name, column="id")
    assert found_by_lance(server, name, "id >= 0") == list(range(110))


@pytest.mark.parametrize(("metric", "bits"), [("l2", 8), ("cosine", 4), ("dot", 8)])
def test_lances_product_quantizer_is_built_again(server, name, metric, bits):
    client, table = server.client, rows(0, 600)
    client.put(name, table.slice(0, 500), max_rows_per_file=250)
    sizes = {"num_partitions": 1, "num_sub_vectors": 4, "num_bits": bits, "max_iters": 1}
    server.root.lance(name).create_index("vector", "IVF_PQ", metric=metric, **sizes)
    client.put(name, table.slice(500))
    client.action("create_index", name, column="vector")
    assert unindexed(client, name) == {"vector_idx": 0}
    client.action("delete", name, filter="id % 5 = 0")
    assert client.action("compact", name)["fragments_removed"] == 3
    assert unindexed(client, name) == {"vector_idx": 0}
    with refused("BAD_REQUEST", '"type"'):
        client.action("create_index", name, column="vector", type="ivf_pq", name="new")

    def recall():
        dataset, shared = server.root.lance(name), 0
        for vector in table["vector"].to_pylist()[:10]:
            nearest = {"column": "vector", "q": vector, "k": 10, "metric": metric}
            assert "ANNSubIndex" in dataset.scanner(nearest=nearest).explain_plan()
            indexed, exact = (dataset.to_table(nearest={**nearest, "use_index": use})["id"] for use in (True, False))
            shared += len(set(indexed.to_pylist()) & set(exact.to_pylist()))
        return shared / 100

    assert recall() > 0.6
    client.put(name, rows(600, 20))
    server.root.lance(name).optimize.compact_files()
    assert recall() > 0.6


def segments(server, name):
    return {index.name: len(index.segments) for index in server.root.lance(name).describe_indices()}


def index_bytes(server, name):
    return sum(file.stat().st_size for file in server.root.files(name) if "_indices" in file.parts)


def create_indexes(client, name):
    for column, kind in {"id": "btree", "owner": "bitmap", "vector": "ivf_sq"}.items():
        client.action("create_index", name, column=column, type=kind)


def nearest_ids(server, name, vector):
    """The five nearest by the index, on which Lance and the server agree."""
    nearest = {"column": "vector", "q": vector, "k": 5, "refine_factor": 4}
    found = server.root.lance(name).to_table(columns=["id", "_distance"], nearest=nearest)["id"].to_pylist()
    ours = server.client.scan(name, columns=["id"], nearest={"column": "vector", "vector": vector, "k": 5})
    assert ours["id"].to_pylist() == found
    return found


@pytest.mark.parametrize("builder", ["server", "lance"])
def test_extending_an_index_costs_what_the_new_rows_do(server, name, builder):
    client, root = server.client, server.root
    client.put(name, rows(0, 20_000))
    if builder == "lance":
        root.lance(name).create_scalar_index("id", "BTREE")
        root.lance(name).create_scalar_index("owner", "BITMAP")
        root.lance(name).create_index("vector", "IVF_SQ", num_partitions=2, max_iters=1)
    create_indexes(client, name)
    whole = index_bytes(server, name)
    for first in range(20_000, 20_120, 10):
        client.put(name, rows(first, 10))
        create_indexes(client, name)
    assert index_bytes(server, name) - whole < whole / 4
    assert set(unindexed(client, name).values()) == {0}
    assert max(segments(server, name).values()) <= 4

    for _ in ("as they are", "merged by Lance"):
        assert found_by_lance(server, name, "id in (7, 20003, 20119)") == [7, 20_003, 20_119]
        assert found_by_lance(server, name, "owner = 'owner-2-of-rows'") == list(range(2, 20_120, 5))
        assert nearest_ids(server, name, rows(20_110, 10)["vector"][3].as_py())[0] == 20_113
        root.lance(name).optimize.optimize_indices(num_indices_to_merge=9)
    assert set(segments(server, name).values()) == {1}


def test_vectors_outside_the_trained_range_train_the_index_again(server, name):
    far = rows(500, 6).set_column(2, "vector", pa.array([[9.0 + i] * 8 for i in range(6)], pa.list_(pa.float32(), 8)))
    for table in (rows(0, 500), far):
        server.client.put(name, table)
        server.client.action("create_index", name, column="vector")
    assert segments(server, name) == {"vector_idx": 1}
    assert nearest_ids(server, name, [14.0] * 8) == [505, 504, 503, 502, 501]


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
@pytest.mark.parametrize("change", ["compact", "merge", "upsert"])
def test_a_segment_that_stays_does_not_answer_for_rows_that_left_it(server, name, stable, change):
    client, small = server.client, rows(2000, 20)
    well_filled = rows(0, 2000).append_column("filling", pa.array([noise(8400, i) for i in range(2000)]))
    client.put(name, well_filled, stable_row_ids=stable)
    client.put(name, small, max_rows_per_file=10)
    create_indexes(client, name)
    whole, vector = index_bytes(server, name), small["vector"][11].as_py()
    before = nearest_ids(server, name, vector)
    if change == "compact":
        assert client.action("compact", name)["fragments_removed"] == 2
    else:
        changed = small.slice(11, 1).set_column(1, "owner", [["nobody"]])
        client.put(name, changed.set_column(2, "vector", rows(0, 1)["vector"]), mode=change, on="id")
        create_indexes(client, name)
    assert index_bytes(server, name) - whole < whole / 4
    assert set(unindexed(client, name).values()) == {0}

    for _ in ("as they are", "merged by Lance"):
        owned = found_by_lance(server, name, "owner = 'owner-1-of-rows' and id >= 2010")
        found = nearest_ids(server, name, vector)
        if change == "compact":
            assert (owned, found) == ([2011, 2016], before)
        else:
            assert (owned, found[:4]) == ([2016], before[1:])
        server.root.lance(name).optimize.optimize_indices(num_indices_to_merge=9)
