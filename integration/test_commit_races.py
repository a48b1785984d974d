"""Many writers at once: clients, replicas and pylance."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness import blob_array, blob_field
from harness.history import ids_in, plain, versions_of


@pytest.fixture(params=["disk", "s3"])
def replicas(request, serve):
    root = request.getfixturevalue("s3").root() if request.param == "s3" else None
    return [serve(root=root), serve(root=root)]


def test_64_clients_race_to_create_a_dataset_with_columns_in_any_order(replicas):
    fields = [pa.field("id", pa.int64()), blob_field("blob"), pa.field("tags", pa.list_(pa.string()))]
    orders = list(itertools.permutations(range(3)))
    started = threading.Barrier(64)

    def write(i):
        point = [("x", pa.int32()), ("y", pa.string())][:: 1 if i % 2 else -1]
        columns = [pa.array([i]), blob_array([b"%d" % i]), pa.array([[f"t{i}"]])]
        order = orders[i % 6]
        table = pa.Table.from_arrays([columns[c] for c in order], schema=pa.schema([fields[c] for c in order]))
        table = table.append_column("point", pa.array([{"x": i, "y": str(i)}], pa.struct(point)))
        client = replicas[i % 2].client
        command = {"commit": True, **({"upload": f"u{i}"} if i % 4 < 2 else {})}
        writer, results = client.open_put("d", table.schema, **command)
        with writer:
            writer.write_table(table)
            started.wait()
            writer.done_writing()
            results.read()

    for replica in replicas:
        replica.client.action("server_info")
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(write, range(64)))
    ids = ids_in(replicas[0], "d")
    assert sorted(ids) == list(range(64))
    assert len(versions_of(replicas[1], "d")) < 64
    theirs = replicas[0].root.lance("d")
    assert theirs.to_table(columns=["tags", "point"]).to_pylist() == [
        {"tags": [f"t{i}"], "point": {"x": i, "y": str(i)}} for i in ids
    ]
    assert [blob.read() for blob in theirs.take_blobs("blob", indices=list(range(64)))] == [b"%d" % i for i in ids]


def test_replicas_asked_for_the_same_commit_make_it_once(replicas):
    with ThreadPoolExecutor(6) as pool:
        for i in range(8):
            replicas[0].client.stage("d", plain(i), upload=str(i))
            calls = [pool.submit(r.client.action, "commit", "d", uploads=[str(i)]) for r in replicas * 3]
            results = [call.result() for call in calls]
            assert [result["replayed"] for result in results].count(False) == 1
            assert {result["version"] for result in results} == {i + 1}
    assert ids_in(replicas[1], "d") == list(range(8))


def test_pylance_gets_its_turn_beside_busy_replicas(replicas):
    root = replicas[0].root
    root.write("d", plain(-1))
    counter, acknowledged, stop = itertools.count(), [], threading.Event()

    def append_until_stopped(server):
        while not stop.is_set():
            i = next(counter)
            version = server.client.put("d", plain(i))["version"]
            assert replicas[i % 2].client.action("describe", "d")["version"] >= version
            acknowledged.append(i)

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(append_until_stopped, server) for server in replicas * 3]
        try:
            for i in range(2, 7):
                version = root.write("d", plain(-i), mode="append").version
                assert replicas[0].client.action("describe", "d")["version"] >= version
            root.lance("d").delete("id = -2")
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    assert sorted(ids_in(replicas[0], "d")) == [-6, -5, -4, -3, -1, *sorted(acknowledged)]
