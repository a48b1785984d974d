"""Reads and actions over HTTP, and the rules about who may send them."""

import base64
import datetime
import decimal
import http.client
import json

import pyarrow as pa
import pytest

from harness import blob_table, noise
from harness.access import token_of, write_tokens
from harness.web import fetch, post

ARROW = "application/vnd.apache.arrow.stream"


def read(server, dataset, accept=None, **keys):
    return post(f"{server.http}/v1/read", {"op": "scan", "dataset": dataset, **keys}, Accept=accept)


def test_arrow_over_http_is_what_flight_sends(server, name):
    server.client.put(name, blob_table([noise(300_000, i) for i in range(8)] + [None, b""]))
    for keys in {}, {"blobs": "bytes"}, {"indices": []}, {"op": "read_blobs", "column": "blob", "indices": [9, 1, 8]}:
        answer = read(server, name, ARROW, **keys)
        assert answer.headers["Content-Type"] == ARROW
        through_flight = server.client.get(**{"op": "scan", "dataset": name, **keys}).read_all()
        assert pa.ipc.open_stream(answer.body).read_all().equals(through_flight, check_metadata=True)


def test_json_keeps_every_value(server, name):
    instant = datetime.datetime(2026, 3, 1, 12, 0, 0, 5, datetime.timezone.utc)
    columns = {
        "big": (pa.array([2**63 - 1, None]), 2**63 - 1),
        "row_address": (pa.array([2**64 - 1, None], pa.uint64()), 2**64 - 1),
        "nan": (pa.array([float("nan"), None]), "NaN"),
        "price": (pa.array([decimal.Decimal("-0.050"), None]), "-0.050"),
        'a "name"': (pa.array(["</script>\n日本", None]), "</script>\n日本"),
        "raw": (pa.array([b"\xff\x00", None]), "/wA="),
        "at": (pa.array([instant, None], pa.timestamp("us", "Asia/Tokyo")), "2026-03-01T12:00:00.000005Z"),
        "day": (pa.array([instant.date(), None]), "2026-03-01"),
        "vector": (pa.array([[0.1, float("inf")], None], pa.list_(pa.float32(), 2)), [0.1, "Infinity"]),
        "nested": (pa.array([{"tags": ["a", None]}, None]), {"tags": ["a", None]}),
        "map": (pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())), [{"key": "k", "value": 1}]),
    }
    server.client.put(name, pa.table({column: values for column, (values, _) in columns.items()}))
    answer = read(server, name, batch_bytes=1)
    assert answer.headers["Content-Type"] == "application/json"
    rows = [{column: value for column, (_, value) in columns.items()}, dict.fromkeys(columns)]
    assert answer.json() == {"version": 1, "rows": rows}
    assert read(server, name, indices=[]).json() == {"version": 1, "rows": []}


def test_json_row_numbers_are_strings_that_select_the_row(server, name):
    for data in b"first", noise(200_000):
        server.client.put(name, blob_table([data]))
    row = read(server, name, columns=["id"], with_row_id=True, with_row_address=True).json()["rows"][1]
    assert row["_rowid"] == row["_rowaddr"] == str(1 << 32)
    (blob,) = read(server, name, op="read_blobs", column="blob", ids=[row["_rowid"]]).json()["rows"]
    assert blob == {"request_index": 0, "row_address": str(1 << 32), "data": base64.b64encode(noise(200_000)).decode()}


@pytest.mark.parametrize("accept", [ARROW, "application/json"])
def test_a_read_that_fails_halfway_is_not_an_answer(server, name, external, accept):
    gone = {"uri": str(external / "gone"), "position": 1, "size": 100_000}
    table = blob_table([noise(200_000, i) for i in range(4)] + [gone])
    server.client.put(name, table, allow_external_blob_outside_bases=True)
    with pytest.raises(http.client.IncompleteRead) as cut:
        read(server, name, accept, blobs="bytes", batch_bytes=1)
    assert b"EXTERNAL_UNAVAILABLE" in cut.value.partial[-1000:]
    with pytest.raises((ValueError, OSError)):
        pa.ipc.open_stream(cut.value.partial).read_all() if accept == ARROW else json.loads(cut.value.partial)
    assert read(server, name, accept, blobs="bytes", indices=[4]).refusal == (409, "EXTERNAL_UNAVAILABLE")


def test_actions_and_listings(server, name):
    upload = server.client.stage(name, blob_table([b"x"]))["upload"]
    assert post(f"{server.http}/v1/actions/commit", {"dataset": name, "uploads": [upload]}).json()["version"] == 1
    assert post(f"{server.http}/v1/actions/describe", {"dataset": name}).json() == server.client.action(
        "describe", name
    )
    assert name in fetch(f"{server.http}/v1/datasets").json()["datasets"]
    assert fetch(f"{server.http}/healthz").status == 200


def test_errors_have_a_reason_and_its_status(server, name):
    server.client.put(name, blob_table([b"x"]))
    url, as_json = f"{server.http}/v1/read", {"Content_Type": "application/json"}
    ranged = {"op": "read_blobs", "column": "blob", "indices": [0], "ranges": [[0, 2]]}
    for answer, expected in [
        (read(server, "absent"), (404, "DATASET_NOT_FOUND")),
        (read(server, name, indices=[1]), (404, "ROW_NOT_FOUND")),
        (read(server, name, **ranged), (416, "RANGE_OUT_OF_BOUNDS")),
        (read(server, name, colums=[]), (400, "BAD_REQUEST")),
        (read(server, name, "text/csv"), (406, "BAD_REQUEST")),
        (fetch(url, "POST", "{", **as_json), (400, "BAD_REQUEST")),
        (fetch(url, "POST", Content_Length=str(1 << 40), **as_json), (413, "TOO_LARGE")),
        (fetch(url), (405, "BAD_REQUEST")),
        (post(f"{server.http}/v1/actions/describ", {}), (400, "BAD_REQUEST")),
        (fetch(f"{server.http}/assets/../handler.go"), (404, "BAD_REQUEST")),
        (fetch(f"{server.http}/debug/pprof/"), (404, "BAD_REQUEST")),
    ]:
        assert answer.refusal == expected
        assert answer.headers["X-Content-Type-Options"] == "nosniff"


def test_another_website_cannot_drive_the_server(serve):
    friend = "https://dashboard.test"
    server = serve("--allow-origin", friend)
    server.client.put("d", blob_table([b"x"]))
    drop, describe, body = f"{server.http}/v1/actions/drop", f"{server.http}/v1/actions/describe", {"dataset": "d"}

    for content_type in None, "text/plain", "application/x-www-form-urlencoded", "text/plain; application/json":
        assert post(drop, body, Content_Type=content_type).status == 415
    for headers in {"Origin": "https://other.test"}, {"Origin": "null"}, {"Host": "rebound.test"}:
        for answer in post(drop, body, **headers), fetch(drop, "OPTIONS", **headers):
            assert answer.refusal == (403, "FORBIDDEN")
            assert "Access-Control-Allow-Origin" not in answer.headers
        assert fetch(f"{server.http}/v1/datasets", **headers).status == 403

    assert fetch(describe, "OPTIONS", Origin=friend).status == 204
    for origin in friend, server.http:
        answer = post(describe, body, Origin=origin, Content_Type="application/json; charset=utf-8")
        assert (answer.json()["rows"], answer.headers["Access-Control-Allow-Origin"]) == (1, origin)


def test_tokens_and_grants_and_what_is_recorded(serve, tmp_path):
    tokens = write_tokens(tmp_path / "auth.json", admin={"*": "admin"}, reader={"open/": "read"})
    server = serve("--auth-file", tokens, "--pprof", "--log-level", "debug")
    for dataset in "open/a", "closed":
        server.connect(token=token_of("admin")).put(dataset, blob_table([b"x"]))

    def status(path, token, body=None):
        headers = {"Authorization": token and f"Bearer {token_of(token)}", "Host": "any.test"}
        return (post(server.http + path, body, **headers) if body else fetch(server.http + path, **headers)).status

    for path, body, statuses in [
        ("/healthz", None, [200, 200, 200, 200]),
        ("/", None, [200, 200, 200, 200]),
        ("/assets/app.js", None, [200, 200, 200, 200]),
        ("/metrics", None, [401, 401, 200, 200]),
        ("/debug/pprof/heap", None, [401, 401, 403, 200]),
        ("/v1/read", {"op": "scan", "dataset": "open/a"}, [401, 401, 200, 200]),
        ("/v1/read", {"op": "scan", "dataset": "absent"}, [401, 401, 403, 404]),
        ("/v1/actions/signed_url", {"dataset": "closed", "column": "blob"}, [401, 401, 403, 200]),
        ("/v1/actions/cleanup", {"dataset": "open/a"}, [401, 401, 403, 200]),
    ]:
        assert [status(path, token, body) for token in (None, "nobody", "reader", "admin")] == statuses, path

    reader = {"Authorization": f"Bearer {token_of('reader')}"}
    assert fetch(f"{server.http}/v1/datasets", **reader).json() == {"datasets": ["open/a"]}
    minted = post(f"{server.http}/v1/actions/signed_url", {"dataset": "open/a", "column": "blob"}, **reader)
    link = minted.json()["urls"][0]["url"]
    assert fetch(link).body == b"x"
    for misused in link + "x", link.replace("/blobs/", "/blob/"):
        assert link[-20:] not in fetch(misused).body.decode()

    metrics = fetch(f"{server.http}/metrics", **reader).body.decode()
    assert 'lance_flight_http_requests_total{reason="UNAUTHENTICATED",route="read"} 4' in metrics
    server.stop()
    assert any(minted.headers["X-Request-Id"] in line and "reader" in line for line in server.log().splitlines())
    for secret in token_of(""), link[-20:]:
        assert secret not in server.log() + metrics
