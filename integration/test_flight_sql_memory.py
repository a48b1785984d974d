"""Flight SQL under a memory limit."""

import concurrent.futures

import pyarrow as pa

from harness import blob_table, noise
from harness.flight_sql import connect, fetch, flight_info, sql_refused
from harness.vitals import eventually, is_idle, metric, peak_resident_bytes


def test_order_by_stays_within_the_memory_limit(serve):
    limit, count = 256 << 20, 400_000
    server = serve("--memory-limit", "256MiB")
    keys = pa.array([f"{(i * 7919) % count:07}" + "x" * 200 for i in range(count)])
    server.root.write("t", pa.table({"id": range(count), "key": keys}))
    with connect(server) as connection:
        best = fetch(connection, "SELECT key FROM t ORDER BY key DESC LIMIT 3 OFFSET 1")
        assert [key[:7] for key in best["key"].to_pylist()] == ["0399998", "0399997", "0399996"]
        assert fetch(connection, "SELECT id FROM t ORDER BY id DESC")["id"].to_pylist() == list(reversed(range(count)))
        with sql_refused("TOO_LARGE", "LIMIT"):
            fetch(connection, "SELECT id FROM t ORDER BY key")
    assert peak_resident_bytes(server) < 1.25 * limit
    (endpoint,) = flight_info(server.client, "SELECT key FROM t WHERE id > 0 ORDER BY id").endpoints
    reader = server.client.flight.do_get(endpoint.ticket)
    reader.read_chunk()
    assert metric(server, "lance_flight_budget_used_bytes") > 0
    reader.cancel()
    eventually(lambda: is_idle(server))


def test_statements_that_together_want_more_than_the_budget_all_finish(serve):
    server = serve("--memory-limit", "128MiB")
    payloads = [noise(400_000, i) for i in range(24)]
    server.client.put("t", blob_table(payloads, text=["x" * 100_000] * 24))
    statement = "SELECT blob, blob__blob_size FROM t WHERE text <> '' AND id > 0"
    infos = [flight_info(server.client, statement + order) for order in ("", " ORDER BY text, id")] * 20
    with concurrent.futures.ThreadPoolExecutor(len(infos)) as pool:
        right = pool.map(lambda info: server.client.read_endpoints(info)[0]["blob"].to_pylist() == payloads[1:], infos)
        assert all(right)
    eventually(lambda: is_idle(server))
