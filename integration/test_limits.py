"""Every limit is above what users bring, is published, and gives a quick, named refusal."""

import contextlib
import re

import grpc
import numpy as np
import pyarrow as pa
import pytest

from harness import REPO, blob_table, raw, refused
from harness.flight import encode
from harness.vitals import eventually, is_idle, metric, peak_resident_bytes

MIB = 1 << 20


@pytest.fixture(scope="module")
def limits(server):
    return server.client.action("server_info")["limits"]


def large_binary(payload):
    offsets = pa.array([0, len(payload)], pa.int64()).buffers()[1]
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(payload)])


def test_every_limit_is_listed_and_documented(limits):
    constants = re.findall(r"^\s*Max\w+ +=", (REPO / "wire" / "limits.go").read_text(), re.MULTILINE)
    assert len([name for name in limits if name.startswith("max_")]) >= len(constants)
    page = (REPO / "docs" / "operations.md").read_text()
    for name, value in limits.items():
        row = re.search(rf"^\| `{name}` \| ([^|]+) \|", page, re.MULTILINE)
        assert row, f"{name} is not in the table of limits"
        if row[1][0].isdigit():
            assert row[1] in (f"{value:,}", f"{value / 1024:g} KiB", f"{value / MIB:g} MiB"), name


def test_a_ticket_may_list_a_million_ids(client, name):
    client.put(name, blob_table([bytes([i]) for i in range(200)]))
    ids = np.random.default_rng(0).integers(0, 200, 1_000_000)
    payloads = client.read_blobs(name, "blob", ids=ids.tolist())["data"]
    assert payloads.cast(pa.binary(1)).combine_chunks().buffers()[1].to_pybytes() == ids.astype(np.uint8).tobytes()


def test_a_blob_of_256_mib_fits_one_message_each_way(serve):
    server = serve("--memory-limit", "512MiB")
    sent = large_binary(np.arange(32 * MIB, dtype=np.uint64))
    server.client.put("big", pa.table({"blob": sent}), blob_columns=["blob"])
    assert peak_resident_bytes(server) < 400 * MIB, "the message was held twice"
    assert server.client.read_blobs("big", "blob")["data"].chunk(0).equals(sent)


def test_larger_messages_are_refused_before_they_are_received(serve, limits):
    server = serve()
    with refused("TOO_LARGE", "put_blob"):
        server.client.put("a", pa.table({"blob": large_binary(bytes(limits["max_message_bytes"]))}))
    code, details = raw.refusal(server, "DoGet", [bytes(limits["max_request_bytes"] + MIB)])
    assert (code, details.split(":")[0]) == (grpc.StatusCode.RESOURCE_EXHAUSTED, "TOO_LARGE")
    assert metric(server, "lance_flight_received_bytes_total") < MIB


def test_selectors_and_filters_have_limits(server, client, name, limits):
    client.put(name, pa.table({"id": [1]}))
    ticket = (
        encode({"op": "scan", "dataset": name})[:-1] + b', "indices": [' + b"0," * limits["max_selector_rows"] + b"0]}"
    )
    assert raw.refusal(server, "DoGet", [raw.field(1, ticket)])[1].startswith("TOO_LARGE")
    assert client.scan(name, filter="(" * 50 + "id = 1" + ")" * 50).num_rows == 1
    for text in ("(" * 100_000 + "id = 1" + ")" * 100_000, "id = 1" + " " * limits["max_filter_bytes"]):
        with refused("TOO_LARGE"):
            client.scan(name, filter=text)


def test_schemas_have_limits(client, name, limits):
    def nested(depth):
        return 1 if depth == 1 else {"inner": nested(depth - 1)}

    def wide(count):
        return pa.Table.from_arrays([pa.array([1])] * count, [f"c{i}" for i in range(count)])

    client.put(f"{name}/deep", pa.table({"deep": [nested(limits["max_nesting"])]}))
    assert client.scan(f"{name}/deep")["deep"].to_pylist() == [nested(limits["max_nesting"])]
    client.put(f"{name}/wide", wide(2000))
    assert client.scan(f"{name}/wide").num_columns == 2000

    for table in (
        pa.table({"deep": [nested(limits["max_nesting"] + 1)]}),
        wide(limits["max_columns"] + 1),
        wide(1).replace_schema_metadata({"note": bytes(limits["max_schema_bytes"])}),
    ):
        with refused("TOO_LARGE"):
            client.put(name, table)


def test_puts_past_the_limit_are_busy_until_one_ends(serve, limits):
    server, table = serve(root="mem://"), pa.table({"id": [1]})
    writers = [server.client.open_put("a", table.schema)[0] for _ in range(limits["max_concurrent_puts"])]
    eventually(lambda: metric(server, "lance_flight_calls_running") == len(writers))
    with refused("BUSY", "concurrent puts"):
        server.client.put("a", table)
    assert server.client.action("server_info")["limits"]
    for writer in writers:
        with contextlib.suppress(pa.ArrowException):
            writer.close()
    eventually(lambda: is_idle(server))
    assert server.client.put("a", table)["rows"] == 1
