"""A store that misbehaves, is down, or was named wrongly."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Server, blob_table, noise, refused
from harness.proxy import Answer, Cut, Hang, Proxy, Reset

PAYLOADS = [noise(size) for size in (10, 100_000, 9 << 20)]


def test_a_flaky_store_is_retried(serve, s3, s3_proxy):
    server = serve(root=s3.root(via=s3_proxy.address))
    faults = itertools.cycle([Answer(503), None, Reset(), None, Answer(500), None, None])
    s3_proxy.fault = lambda _: next(faults)
    server.client.put("clips", blob_table(PAYLOADS))
    assert server.client.payloads("clips", "blob") == PAYLOADS
    assert server.root.lance("clips").count_rows() == len(PAYLOADS)


def test_a_failed_put_waits_for_its_objects_before_it_removes_them(serve, s3, s3_proxy):
    server = serve(root=s3.root(via=s3_proxy.address))
    s3_proxy.fault = lambda request: time.sleep(0.3) if request.method == "PUT" else None
    with refused("UPLOAD_MISMATCH"):
        server.client.put("clips", blob_table([noise(100_000)] * 3), max_rows_per_file=1, expect_rows=4)
    time.sleep(1)  # Long enough for a request that was only cut off to land.
    assert server.root.files("clips") == []


def test_bodies_that_are_cut_short_are_resumed(serve, s3, s3_proxy):
    client = serve(root=s3.root(via=s3_proxy.address)).client
    client.put("clips", blob_table(PAYLOADS))
    s3_proxy.fault = lambda _: Cut(300_000)
    assert client.payloads("clips", "blob") == PAYLOADS
    assert 30 <= len(s3_proxy.reads(".blob")) <= 40


def test_a_store_that_stays_down_is_unavailable_until_it_is_back(s3):
    """The cases run side by side, since each takes the server's whole patience."""

    def read(client):
        client.payloads("clips", "blob")

    def put(client):
        client.put("clips", blob_table(PAYLOADS))

    def outage(fault, affected, call):
        with Proxy(s3.address) as proxy, Server(s3.root(via=proxy.address)) as server:
            put(server.client)
            proxy.fault = lambda request: fault if request.path.endswith(affected) else None
            start = time.monotonic()
            with refused("STORE_UNAVAILABLE", "s3://lance"):
                call(server.client)
            took = time.monotonic() - start
            proxy.reset()
            assert server.client.payloads("clips", "blob") == PAYLOADS
            return took

    cases = [(Answer(503), "", read), (Hang(), ".blob", read), (Reset(), "", put), (Hang(), (".blob", ".lance"), put)]
    with ThreadPoolExecutor(len(cases)) as pool:
        seconds = list(pool.map(lambda case: outage(*case), cases))
    assert max(seconds) < 30, seconds


@pytest.mark.parametrize("store", ["s3", "gcs", "azure"])
def test_a_wrong_bucket_stops_the_server(request, serve, store):
    root = request.getfixturevalue(store).root()
    root.url = root.url.replace("://lance/", "://misspelt/")
    with pytest.raises(RuntimeError, match=r"exit code [1-9](.|\n)*misspelt is a bucket that does not exist"):
        serve(root=root)


@pytest.mark.parametrize(
    ("store", "variable"),
    [("s3", "AWS_ACCESS_KEY_ID"), ("s3", "AWS_SECRET_ACCESS_KEY"), ("azure", "AZURE_STORAGE_KEY")],
)
def test_a_wrong_credential_stops_the_server(request, serve, store, variable):
    with pytest.raises(
        RuntimeError, match=r"exit code [1-9](.|\n)*://lance refuses the server's credentials"
    ) as caught:
        serve(root=request.getfixturevalue(store).root(), env={variable: "mistaken"})
    assert "mistaken" not in str(caught.value)


def test_a_read_only_bucket_serves(serve, s3, s3_proxy):
    root = s3.root(via=s3_proxy.address)
    root.write("labels", blob_table([b""]).drop_columns("blob"))
    s3_proxy.fault = lambda request: None if request.method in ("GET", "HEAD") else Answer(403)
    client = serve(root=root).client
    assert client.scan("labels").to_pydict() == {"id": [0]}
    with refused("FORBIDDEN", "credentials"):
        client.put("clips", blob_table([b"bytes"]))


def test_a_failed_put_leaves_no_object_and_no_multipart_upload(serve, s3):
    root = s3.root("failed-put")
    client = serve(root=root).client
    before = root.files()
    with refused("UPLOAD_MISMATCH"):
        client.put("clips", blob_table([noise(1 << 20, seed) for seed in range(20)]), expect_rows=1)
    assert root.files() == before
    assert b"failed-put/" not in s3.request("GET", query="uploads=")


def test_an_external_store_that_is_down_costs_only_its_rows(serve, s3, s3_proxy, name):
    client = serve("--allow-external", s3.url(name, via=s3_proxy.address), env=s3.env()).client
    references = [s3.uri(f"{name}/{number}") for number in range(200)]
    client.put("clips", blob_table([*references, b"owned"]), allow_external_blob_outside_bases=True)
    s3_proxy.fault = lambda _: Answer(503)
    result = client.read_blobs("clips", "blob", on_error="null")
    assert result["data"].to_pylist() == [None] * 200 + [b"owned"]
    assert all(cause.startswith("STORE_UNAVAILABLE") for cause in result["error"].to_pylist()[:200])
    assert 0 < len({request.path for request in s3_proxy.requests}) < 100, "it stops asking"
