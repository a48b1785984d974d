"""--upkeep-every: what it does, and that writers and readers do not notice it."""

import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from harness import REPO, Root, Server, blob_table, refused
from harness.access import token_of, write_tokens
from harness.cli import Cli
from harness.vitals import eventually, exposition, metric

sys.path.insert(0, str(REPO / "bench"))
import soak

OFTEN = ("--upkeep-every", "100ms")


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    root = Root.on_disk(tmp_path_factory.mktemp("kept"))
    with Server(root, *OFTEN) as first, Server(root, *OFTEN) as second:
        yield first, second


@pytest.fixture
def client(replicas):
    return replicas[0].client


@pytest.fixture
def root(replicas):
    return replicas[0].root


def rows(first, count=1):
    return blob_table([b"row %d" % i for i in range(first, first + count)], first_id=first, label=["a"] * count)


def scattered(client, name, count=8):
    """Makes one version of many fragments."""
    return client.put(name, rows(0, count), max_rows_per_file=1)["version"]


def settled(client, name):
    eventually(lambda: not client.action("describe", name)["needs_upkeep"])
    return client.action("describe", name)


def versions(client, name):
    return [entry["version"] for entry in client.action("list_versions", name)["versions"]]


def ids(client, name, **keys):
    return client.scan(name, columns=["id"], **keys)["id"].to_pylist()


def test_describe_and_the_metrics_show_the_need_without_the_flag(serve, tmp_path):
    server = serve()
    scattered(server.client, "secret")
    server.client.put("tidy", rows(0))
    described = server.client.action("describe", "secret")
    assert (described["needs_upkeep"], described["fragments_to_compact"]) == (True, 8)
    assert not server.client.action("describe", "tidy")["needs_upkeep"]
    assert "8 fragments to compact" in Cli(server.location, tmp_path).run("describe", "secret").stdout
    assert metric(server, "lance_flight_upkeep_due_datasets") == 1
    assert metric(server, "lance_flight_upkeep_due_fragments") == 8
    assert "secret" not in exposition(server.http)

    server.client.action("compact", "secret")
    assert metric(server, "lance_flight_upkeep_due_datasets") == 0
    scattered(server.client, "secret")
    assert metric(server, "lance_flight_upkeep_due_datasets") == 1
    server.client.action("drop", "secret")
    assert metric(server, "lance_flight_upkeep_due_datasets") == 0


def test_a_trickle_stays_compact_indexed_and_in_order(client, root, name):
    client.put(name, rows(0))
    client.action("create_index", name, column="id")
    for i in range(1, 120):
        client.put(name, rows(i))
    described = settled(client, name)
    assert described["fragments"] <= 20
    assert described["index_details"][0]["unindexed_rows"] == 0
    assert ids(client, name) == root.lance(name).to_table(["id"])["id"].to_pylist() == list(range(120))
    assert root.lance(name).to_table(["id"], filter="id = 90")["id"].to_pylist() == [90]
    root.lance(name).validate()
    history = client.action("list_versions", name)["versions"][2:]
    assert {(v["operation"], v["author"]) for v in history} - {("index", "upkeep")} == {
        ("append", None),
        ("compact", "upkeep"),
    }


def test_rows_keep_their_order_before_a_fragment_with_deleted_rows(serve):
    idle = serve()
    scattered(idle.client, "d")
    idle.client.put("d", rows(8, 5000))
    idle.client.put("d", rows(5008, 100))
    idle.client.action("delete", "d", filter="id < 5000 AND id >= 4000 OR id = 5050")
    want = ids(idle.client, "d")
    client = serve(*OFTEN).client
    assert settled(client, "d")["version"] > 4
    assert ids(client, "d") == want


def test_what_was_read_or_staged_before_still_works(client, name):
    client.put(name, rows(0, 3))
    client.stage(name, rows(100), upload="staged")
    read = client.put(name, rows(3, 8), max_rows_per_file=1, upload="named")["version"]
    client.action("tag", name, tag="before", version=read)
    addresses = client.scan(name, version=read, with_row_address=True)["_rowaddr"]
    (link,) = client.action("signed_url", name, column="blob", version=read, indices=[5])["urls"]
    assert settled(client, name)["version"] == read + 1

    assert client.action("commit", name, uploads=["staged"], if_version=read)["version"] == read + 2
    client.stage(name, rows(101), upload="late")
    with refused("COMMIT_CONFLICT", "if_version"):
        client.action("commit", name, uploads=["late"], if_version=read)
    assert client.put(name, rows(3, 8), max_rows_per_file=1, upload="named")["replayed"]
    for at, options in ((4, {"read_version": read}), (5, {})):
        patch = pa.table({"_rowaddr": addresses[at : at + 1], "label": ["b"]})
        assert client.put(name, patch, mode="merge", on="_rowaddr", **options)["updated"] == 1
    assert client.action("delete", name, version=read, addresses=[addresses[6].as_py()])["rows"] == 1

    assert ids(client, name, filter="label = 'b'") == [4, 5]
    assert ids(client, name) == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 100]
    assert ids(client, name, tag="before") == list(range(11))
    with urllib.request.urlopen(link["url"]) as response:
        assert response.read() == b"row 5"


def test_a_lance_writer_with_an_old_handle_gets_through(client, root, name):
    root.write(name, pa.table({"id": range(8)}), max_rows_per_file=1)
    appending, deleting = root.lance(name, version=1), root.lance(name, version=1)
    assert settled(client, name)["fragments"] == 1
    appending.insert(pa.table({"id": [8]}))
    deleting.delete("id = 3")
    assert ids(client, name) == [0, 1, 2, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable ids"])
def test_a_late_index_build_of_lances_is_told_to_retry(serve, stable):
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(3308 * 8, np.float32), 8)
    table, idle = pa.table({"id": range(3308), "vector": vectors}), serve()
    idle.client.put("d", table[:3000], stable_row_ids=stable)
    idle.client.action("create_index", "d", column="vector", type="ivf_flat")
    idle.client.put("d", table[3000:3300])
    late = idle.root.lance("d")
    idle.client.put("d", table[3300:], max_rows_per_file=1)
    client = serve(*OFTEN).client
    settled(client, "d")
    with pytest.raises(Exception, match=r"(?i)retryable"):
        late.optimize.optimize_indices()

    client.action("delete", "d", filter="id >= 3100 AND id < 3200")
    for version in range(late.version, settled(client, "d")["version"] + 1):
        nearest = {"column": "vector", "q": vectors[3005].as_py(), "k": 5, "nprobes": 100}
        dataset = idle.root.lance("d", version=version)
        indexed, exact = (dataset.to_table(nearest={**nearest, "use_index": use})["id"] for use in (True, False))
        assert indexed == exact


def test_a_token_named_upkeep_is_a_writer_like_any_other(serve, tmp_path):
    server = serve("--auth-file", write_tokens(tmp_path / "auth.json", upkeep={"*": "admin"}))
    client = server.connect(token=token_of("upkeep"))
    read = scattered(client, "d")
    client.action("compact", "d")
    client.stage("d", rows(8), upload="late")
    with refused("COMMIT_CONFLICT", "if_version"):
        client.action("commit", "d", uploads=["late"], if_version=read)


def test_a_tables_own_cleanup_settings_are_obeyed(client, root, name):
    # Version 3 has the settings and a tag. No version after it is Lance's, so Lance removes none.
    cases = {
        "unset": ({}, [1, 2, 3, 4, 5, 6, 7, 8]),
        "off": ({"older_than": "0s"}, [1, 2, 3, 4, 5, 6, 7, 8]),
        "young": ({"interval": "4", "older_than": "1h 30m"}, [1, 2, 3, 4, 5, 6, 7, 8]),
        "invalid": ({"interval": "4", "older_than": "soon"}, [1, 2, 3, 4, 5, 6, 7, 8]),
        "staged": ({"interval": "4", "older_than": "0s"}, [3, 5, 6, 7, 8]),
        "interval": ({"interval": "6", "older_than": "0s"}, [3, 6, 7, 8]),
        "retained": ({"interval": "4", "retain_versions": "2"}, [3, 7, 8]),
        "all": ({"interval": "4", "older_than": "1s", "delete_rate_limit": "100"}, [3, 8]),
    }
    table = pa.table({"id": [1]})
    for case, (settings, _) in cases.items():
        dataset = f"{name}/{case}"
        client.put(dataset, table)
        client.put(dataset, table, mode="overwrite")
        config = {f"lance.auto_cleanup.{key}": value for key, value in settings.items()}
        root.lance(dataset).update_config({"owner": "tests", **config})
        client.action("tag", dataset, tag="kept", version=3)
        for version in range(4, 9):
            client.action("rename_columns", dataset, columns={"id": "x"} if version % 2 == 0 else {"x": "id"})
            if (case, version) == ("staged", 5):
                client.stage(dataset, table, upload="waiting")
    want = {case: left for case, (_, left) in cases.items()}
    eventually(lambda: {case: versions(client, f"{name}/{case}") for case in cases} == want)
    assert client.action("commit", f"{name}/staged", uploads=["waiting"])["version"] == 9
    root.lance(f"{name}/all", version="kept").validate()


def test_a_put_that_runs_through_a_cleanup_can_be_committed(client, root, name):
    table = pa.table({"id": [1]})
    root.write(name, table, auto_cleanup_options={"interval": 1, "older_than_seconds": 0})
    writer, results = client.open_put(name, table.schema, upload="slow")
    with writer:
        writer.write_table(table)
        for _ in range(6):
            client.put(name, table)
        eventually(lambda: len(versions(client, name)) == 1)
        writer.done_writing()
        results.read()
    client.action("commit", name, uploads=["slow"])
    assert root.lance(name).count_rows() == 8


def test_a_table_that_cannot_be_written_is_left_alone(replicas, client, root, name):
    root.write(name, pa.table({"id": range(8)}), max_rows_per_file=1, data_storage_version="legacy")
    scattered(client, f"{name}-next")
    with refused("UNSUPPORTED"):
        client.action("describe", name)
    assert settled(client, f"{name}-next")["fragments"] == 1
    assert root.lance(name).version == 1
    assert not [line for server in replicas for line in server.log().splitlines() if "upkeep" in line and name in line]


def test_two_replicas_on_a_bucket_compact_each_dataset_once(serve, s3):
    root = s3.root()
    servers = [serve(*OFTEN, root=root) for _ in range(2)]
    names = [f"d{i}" for i in range(6)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: scattered(servers[0].client, name), names))
    assert [settled(servers[1].client, name)["version"] for name in names] == [2] * 6
    eventually(lambda: sum(metric(s, "lance_flight_upkeep_compacted_fragments_total") for s in servers) == 48)
    assert sum(metric(server, "lance_flight_commit_retries_total") for server in servers) == 0
    assert [server.stop() for server in servers] == [0, 0]
    assert not [file for file in root.files() if file.name == "upkeep.json"]


def test_a_short_soak(replicas, client):
    load = soak.Load(list(replicas))
    soak.run(load, [(load.append, 0.1)] * 2 + [(load.append_with_lance, 0.3), (load.take, 0.2), (load.prune, 1)], 4)
    settled(client, soak.DATASET)
    load.check_everything(client)
    assert load.faults() == 0
    assert load.counts["append_with_lance"] > 0
    assert load.counts["versions made by upkeep"] > 0
