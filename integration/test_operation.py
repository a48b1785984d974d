"""Starting, watching and stopping a server."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
import time

import grpc
import pyarrow as pa
import pytest
from pyarrow import flight

from harness import binary, blob_table, noise, raw, refused
from harness.flight import encode
from harness.server import clean_environment
from harness.vitals import eventually, exposition, metric
from harness.web import fetch

MIB = 1 << 20
TABLE = blob_table([noise(MIB)])
ENDLESS = {"op": "read_blobs", "dataset": "a", "column": "blob", "indices": [0] * 100_000}


def test_every_flag_is_also_an_environment_variable(serve, tmp_path):
    allowed = [tmp_path / "one", tmp_path / "two"]
    for folder in allowed:
        folder.mkdir()
    environment = {
        "LANCE_FLIGHT_MEMORY_LIMIT": "1.5GiB",
        "LANCE_FLIGHT_UPLOAD_TTL": "90m",
        "LANCE_FLIGHT_STALL_TIMEOUT": "1s",
        "LANCE_FLIGHT_ALLOW_EXTERNAL": ", ".join(folder.as_uri() for folder in allowed),
        "LANCE_FLIGHT_PUBLIC_URL": "https://blobs.example/",
        "LANCE_FLIGHT_AUTH_FILE": "",
    }
    client = serve("--stall-timeout", "7m", env=environment).client
    limits = client.action("server_info")["limits"]
    assert (limits["memory_limit_bytes"], limits["upload_ttl_seconds"]) == (1536 * MIB, 5400)
    assert limits["stall_timeout_seconds"] == 420, "a flag wins over its variable"
    uris = [(folder / "x").as_uri() for folder in allowed]
    client.put("a", blob_table([b"x", *uris]), allow_external_blob_outside_bases=True)
    assert client.action("signed_url", "a", column="blob", indices=[0])["urls"][0]["url"].startswith(
        "https://blobs.example/"
    )


def test_http_can_be_off(serve):
    server = serve("--http-listen", "off", root="mem://")
    server.client.put("a", TABLE)
    assert server.http_address == "off"
    assert server.client.action("signed_url", "a", column="blob", indices=[0])["urls"] == [None]


@pytest.mark.parametrize(
    ("flags", "environment", "code", "mention"),
    [
        (["--memory-limit", "lots"], {}, 2, "such as 512MiB"),
        (["--memory-limit", "512"], {}, 1, "--memory-limit"),
        ([], {"LANCE_FLIGHT_UPLOAD_TTL": "0s"}, 1, "LANCE_FLIGHT_UPLOAD_TTL"),
        (["--tls-cert", "cert.pem"], {}, 1, "go together"),
        (["--auth-file", "absent.json"], {}, 1, "--auth-file"),
        (["--signing-key-file", os.devnull], {}, 1, "32 bytes"),
        (["--log-format", "xml"], {}, 1, "text or json"),
        (["--listen", "8815"], {}, 1, "--listen"),
    ],
)
def test_a_bad_setting_stops_the_start_and_is_named(serve, flags, environment, code, mention):
    with pytest.raises(RuntimeError, match=rf"(?s)exit code {code}.*{re.escape(mention)}"):
        serve(*flags, env=environment)


def test_a_port_in_use_is_named(server, serve):
    with pytest.raises(RuntimeError, match=r"--http-listen.*address already in use"):
        serve("--http-listen", server.http_address)


def test_the_help_gives_the_documented_defaults():
    text = subprocess.run(
        [binary(), "serve", "--help"], check=True, capture_output=True, text=True, env=clean_environment()
    ).stdout
    for flag, default in {
        "root": "./data",
        "listen": "127.0.0.1:8815",
        "http-listen": "127.0.0.1:8816",
        "upload-ttl": "72h",
    }.items():
        assert re.search(rf'--{flag} .*\(default "?{re.escape(default)}', text)


def test_the_command_and_the_server_give_one_version(client):
    text = subprocess.run([binary(), "--version"], check=True, capture_output=True, text=True).stdout
    assert text.split()[-1] == client.action("server_info")["version"]


def test_generic_clients_can_list_describe_and_read(serve):
    client = serve().client
    for dataset in ("b", "a/one", "a/two"):
        client.put(dataset, blob_table([b"x", b"y"]))
    infos = list(client.flight.list_flights())
    assert [info.descriptor.path for info in infos] == [[b"a", b"one"], [b"a", b"two"], [b"b"]]
    assert len(list(client.flight.list_flights(b"a/"))) == 2
    for info in infos:
        (table,) = client.read_endpoints(info)
        assert table.num_rows == info.total_records == 2
        assert table.schema == info.schema == client.flight.get_schema(info.descriptor).schema
        assert client.flight.get_flight_info(info.descriptor).descriptor == info.descriptor
        assert info.ordered
        assert info.endpoints[0].locations == []
    assert all(action.description for action in client.flight.list_actions())


def test_polling_completes_at_once_and_endpoints_renew_but_do_not_cancel(server, client, name):
    client.put(name, TABLE)
    descriptor = flight.FlightDescriptor.for_path(name)
    (polled,) = raw.call(server, "PollFlightInfo", [descriptor.serialize()])
    assert polled.endswith(b"\x19" + pa.array([1.0]).buffers()[1].to_pybytes()), (
        "progress is 1, with nothing more to poll"
    )

    info = client.flight.get_flight_info(descriptor)
    (endpoint,) = info.endpoints
    (result,) = client.flight.do_action(flight.Action("RenewFlightEndpoint", raw.field(1, endpoint.serialize())))
    renewed = flight.FlightEndpoint.deserialize(result.body.to_pybytes())
    assert renewed.ticket == endpoint.ticket
    assert renewed.expiration_time.value >= endpoint.expiration_time.value
    (result,) = client.flight.do_action(flight.Action("CancelFlightInfo", raw.field(1, info.serialize())))
    assert result.body.to_pybytes() == b"\x08\x03", "not cancellable"


def test_health_and_reflection_are_served(server):
    for service in (b"", b"arrow.flight.protocol.FlightService"):
        assert raw.call(server, "/grpc.health.v1.Health/Check", [raw.field(1, service)]) == [b"\x08\x01"]
    assert raw.refusal(server, "/grpc.health.v1.Health/Check", [raw.field(1, b"other")])[0] == grpc.StatusCode.NOT_FOUND
    list_services, describe = raw.field(7, b"*"), raw.field(4, b"arrow.flight.protocol.FlightService")
    services, described = raw.call(
        server, "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", [list_services, describe]
    )
    assert b"arrow.flight.protocol.FlightService" in services
    assert b"DoGet" in described


def test_profiles_are_behind_a_flag(server, serve):
    assert fetch(f"{server.http}/debug/pprof/heap").status == 404
    assert b"goroutine profile" in fetch(f"{serve('--pprof').http}/debug/pprof/goroutine?debug=1").body


def test_metrics_count_calls_under_bounded_labels(serve):
    server = serve()
    client = server.client
    client.put("private-name", TABLE)
    client.payloads("private-name", "blob")
    with refused("DATASET_NOT_FOUND"):
        client.action("describe", "private-absent")
    with pytest.raises(pa.ArrowException):
        client.action("private-action")

    def calls(**labels):
        return metric(server, "lance_flight_calls_total", **labels)

    assert calls(method="DoGet", reason="OK") == calls(method="DoPut", reason="OK") == 1
    assert calls(action="describe", reason="DATASET_NOT_FOUND") == 1
    assert metric(server, "lance_flight_call_duration_seconds_count") == calls() == 4
    for name in ("sent_bytes_total", "received_bytes_total", "scheduler_returned_bytes_total"):
        assert MIB <= metric(server, f"lance_flight_{name}") < 2 * MIB
    assert metric(server, "lance_flight_commits_total") == 1
    assert "private" not in exposition(server.http)


@pytest.mark.parametrize("level", ["info", "debug"])
def test_calls_are_logged_with_a_request_id_and_a_caller(serve, level):
    server = serve("--log-format", "json", "--log-level", level)
    server.client.put("a", TABLE)
    server.client.scan("a")
    ticket = raw.field(1, encode({"op": "scan", "dataset": "absent"}))
    raw.refusal(server, "DoGet", [ticket], metadata=[("x-request-id", "from-the-proxy")])

    calls = [line for line in map(json.loads, server.log().splitlines()) if line["msg"] == "call"]
    put, failure = ("DoPut", "a", "OK"), ("DoGet", "absent", "DATASET_NOT_FOUND")
    expected = [put, failure] if level == "info" else [put, ("DoGet", "a", "OK"), failure]
    assert [(call["method"], call["dataset"], call["outcome"]) for call in calls] == expected
    assert {call["caller"] for call in calls} == {"anonymous"}
    assert len({call["request_id"] for call in calls}) == len(calls)
    assert calls[-1]["request_id"] == "from-the-proxy"


def test_keepalive_pings_do_not_cut_a_silent_call(server, name):
    schema, batch = raw.ipc_messages(TABLE)

    def slowly():
        yield raw.command(dataset=name) + raw.data(*schema)
        time.sleep(5)  # The client pings once a second at most, and gRPC's default policy hangs up at the fourth.
        yield raw.data(*batch)

    eager = [
        ("grpc.keepalive_time_ms", 100),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    with raw.channel(server, *eager) as connection:
        (result,) = connection.stream_stream(raw.SERVICE + "DoPut")(slowly())
    assert b'"rows":1' in result


def accepts_connections(address):
    host, port = address.rsplit(":", 1)
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_new_calls_and_lets_running_ones_finish(serve, stop):
    server = serve()
    server.client.put("a", TABLE)
    reader = server.client.get(**{**ENDLESS, "indices": [0] * 40})
    writer, results = server.client.open_put("a", TABLE.schema, commit=True)
    writer.write_table(TABLE)
    eventually(lambda: metric(server, "lance_flight_calls_running") == 2)

    server.process.send_signal(stop)
    eventually(lambda: not accepts_connections(server.flight_address) and not accepts_connections(server.http_address))
    with pytest.raises(flight.FlightUnavailableError):
        server.connect().action("server_info")
    with writer:
        writer.write_table(TABLE)
        writer.done_writing()
        assert json.loads(results.read().to_pybytes())["version"] == 2
    assert reader.read_all()["data"].to_pylist() == [noise(MIB)] * 40
    assert server.process.wait(15) == 0
    assert server.root.lance("a").count_rows() == 3


def test_calls_that_outlast_the_deadline_are_cut_and_leave_nothing(serve):
    server = serve("--shutdown-timeout", "300ms")
    server.client.put("a", TABLE)
    reader = server.client.get(**ENDLESS)
    writer, _ = server.client.open_put("unfinished", TABLE.schema, commit=True)
    writer.write_table(blob_table([noise(8 * MIB)]))
    eventually(lambda: server.root.files("unfinished"))

    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(15) == 0
    for finish in (reader.read_all, writer.close):
        with pytest.raises(flight.FlightError):
            finish()
    assert server.root.files("unfinished") == []


@pytest.mark.parametrize("blob_bytes", [1000, 100_000, 6 * MIB], ids=["inline", "packed", "dedicated"])
def test_a_full_disk_fails_the_put_and_harms_nothing(serve, blob_bytes):
    server = serve()
    server.client.put("a", TABLE)
    before = server.root.files()
    too_much = blob_table([noise(blob_bytes)] * (12 * MIB // blob_bytes))

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (2 * MIB, resource.RLIM_INFINITY))
    with pytest.raises(pa.ArrowException, match=r"(STORE_UNAVAILABLE|TOO_LARGE): .*(full|space|too large)"):
        server.client.put("a", too_much, upload="big")
    assert server.root.files() == before
    assert server.client.action("verify", "a", deep=True)["ok"]

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert server.client.put("a", too_much, upload="big")["version"] == 2
    assert server.root.lance("a").count_rows() == 1 + too_much.num_rows
