"""Large calls do not hold each other up, and one token cannot starve another."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from harness import Server, blob_table, noise, refused
from harness.access import token_of, write_tokens
from harness.vitals import eventually, exposition, is_idle, peak_resident_bytes
from harness.web import payload, post

MIB = 1 << 20
ROWS = 1_000_000
KEYS = np.random.default_rng(1).permutation(ROWS)
# Without this, a client takes in many megabytes of a stream that it does not read.
SMALL_WINDOW = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sharing"), "--memory-limit", "512MiB", "--stall-timeout", "1h") as server:
        server.root.write("t", pa.table({"id": np.arange(ROWS), "key": KEYS}))
        yield server


def together(server, query, count):
    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(lambda _: server.connect().get(op="sql", query=query).read_all(), range(count)))
    eventually(lambda: is_idle(server))
    assert peak_resident_bytes(server) < 640 * MIB
    return results


def test_sorts_that_each_fit_and_together_do_not_all_finish(limited):
    order = np.argsort(KEYS)
    for result in together(limited, "SELECT id FROM t ORDER BY key LIMIT 1000 OFFSET 990000", 10):
        assert np.array_equal(result["id"], order[990_000:991_000])


def test_large_groupings_stay_within_the_limit(limited):
    query = "SELECT key % 500000 AS k, count(*) AS n FROM t GROUP BY k"
    for result in together(limited, query, 5):
        assert np.array_equal(np.sort(result["k"]), np.arange(500_000))
        assert result["n"].unique().to_pylist() == [2]


def test_sorts_finish_beside_those_that_nobody_reads(limited):
    def first_batch(_):
        reader = limited.connect(generic_options=SMALL_WINDOW).get(op="sql", query="SELECT id, key FROM t ORDER BY key")
        return reader, reader.read_chunk().data["key"][0].as_py()

    with ThreadPoolExecutor(8) as pool:
        readers, firsts = zip(*pool.map(first_batch, range(8)), strict=True)
    assert firsts == (0,) * 8
    for reader in readers:
        reader.cancel()


@pytest.fixture
def shared(serve, tmp_path):
    tokens = write_tokens(tmp_path / "auth.json", a={"*": "admin"}, b={"*": "admin"})
    return serve("--auth-file", tokens, "--memory-limit", "128MiB", "--stall-timeout", "1h")


def reading(server, name):
    lines = exposition(server.http, token_of("b")).splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"lance_flight_{name} "))


def test_a_token_that_holds_the_whole_budget_does_not_stop_another(shared):
    a, b = shared.connect(token=token_of("a"), generic_options=SMALL_WINDOW), shared.connect(token=token_of("b"))
    payloads = [noise(MIB, 1), noise(4 * MIB, 2)]
    a.put("media", blob_table(payloads))
    readers = [a.get(op="read_blobs", dataset="media", column="blob", indices=[0] * 500) for _ in range(200)]
    eventually(lambda: reading(shared, "budget_used_bytes") > 0.85 * reading(shared, "budget_limit_bytes"))

    assert b.payloads("media", "blob", indices=[1, 0]) == payloads[::-1]
    assert b.put("media", blob_table(payloads))["rows"] == 2
    (link,) = b.action("signed_url", "media", column="blob", indices=[1])["urls"]
    assert payload(link) == payloads[1]
    ticket = {"op": "read_blobs", "dataset": "media", "column": "blob", "indices": [1]}
    headers = {"Authorization": f"Bearer {token_of('b')}", "Accept": "application/vnd.apache.arrow.stream"}
    answer = post(f"{shared.http}/v1/read", ticket, **headers)
    assert pa.ipc.open_stream(answer.body).read_all()["data"].to_pylist() == [payloads[1]]
    assert reading(shared, "stalled_calls_total") == 0
    for reader in readers:
        reader.cancel()


def test_a_token_that_has_all_the_puts_does_not_stop_another(shared):
    a, b = shared.connect(token=token_of("a")), shared.connect(token=token_of("b"))
    table, limit = pa.table({"id": [1]}), a.action("server_info")["limits"]["max_concurrent_puts"]
    writers = [a.open_put("t", table.schema)[0] for _ in range(limit)]
    eventually(lambda: reading(shared, "calls_running") == limit)
    with refused("BUSY", "concurrent puts"):
        a.put("t", table)
    assert b.put("t", table)["rows"] == 1
    for writer in writers:
        with contextlib.suppress(pa.ArrowException):
            writer.close()
