"""Servers that are killed, and stores that lose their replies."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from harness import refused
from harness.history import data_files, ids_in, plain, rows
from harness.proxy import Answer, Hang, LoseReply
from harness.vitals import eventually


def creates_manifest(request):
    return request.method == "PUT" and request.path.endswith(".manifest")


def send(client, i):
    """Commits row i under its own name, in one call or in two."""
    if client.stage("d", rows(i, size=2000), upload=str(i), commit=i % 2 == 0)["state"] == "staged":
        client.action("commit", "d", uploads=[str(i)])


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_kill_9_loses_and_repeats_no_row(request, serve, store):
    root = request.getfixturevalue("s3").root() if store == "s3" else None
    counter, acknowledged, unsure = itertools.count(), [], []

    def write_until_killed(client):
        with contextlib.suppress(pa.ArrowException, OSError):
            for i in counter:
                unsure.append(i)
                send(client, i)
                unsure.remove(i)
                acknowledged.append(i)

    def tidy_until_killed(client):
        with contextlib.suppress(pa.ArrowException, OSError):
            eventually(lambda: acknowledged)
            while True:
                client.action("compact", "d")

    for _ in range(3):
        server = serve(root=root)
        enough = len(acknowledged) + random.randint(5, 15)
        with ThreadPoolExecutor(5) as pool:
            for work in [write_until_killed] * 4 + [tidy_until_killed]:
                pool.submit(work, server.client)
            try:
                eventually(lambda enough=enough: len(acknowledged) >= enough)
            finally:
                server.kill()

    server = serve(root=root)
    present = ids_in(server, "d")
    assert len(present) == len(set(present))
    assert set(acknowledged) <= set(present) <= set(acknowledged + unsure)
    for i in unsure:
        send(server.client, i)
    server.client.action("cleanup", "d", older_than_seconds=0)
    assert sorted(ids_in(server, "d")) == sorted(acknowledged + unsure)


@pytest.mark.parametrize("command", [{}, {"upload": "u"}])
def test_a_manifest_that_was_saved_counts_once_whatever_the_store_answers(serve, s3, s3_proxy, command):
    server = serve(root=s3.root(via=s3_proxy.address))
    server.client.put("d", plain(0))
    for i, fault in enumerate([LoseReply(), LoseReply(500)], 1):
        faults = iter([fault])
        s3_proxy.fault = lambda request, faults=faults: next(faults, None) if creates_manifest(request) else None
        result = server.client.put("d", plain(i), **{key: f"{value}{i}" for key, value in command.items()})
        assert (result["version"], result["replayed"]) == (i + 1, False)
    assert ids_in(server, "d") == [0, 1, 2]


def test_an_unknown_outcome_is_settled_by_a_retry_on_another_replica(serve, s3, s3_proxy):
    cut_off = serve(root=s3.root("unknown-outcome", via=s3_proxy.address))
    other = serve(root=s3.root("unknown-outcome"))
    cut_off.client.stage("d", plain(0), upload="u")
    saved = threading.Event()

    def go_dark_after_the_manifest(request):
        if saved.is_set():
            return Answer(403)
        if creates_manifest(request):
            saved.set()
            return LoseReply()
        return None

    s3_proxy.fault = go_dark_after_the_manifest
    with refused("OUTCOME_UNKNOWN"):
        cut_off.client.action("commit", "d", uploads=["u"])
    assert other.client.action("commit", "d", uploads=["u"]) == {"version": 1, "rows": 1, "replayed": True}
    assert ids_in(other, "d") == [0]


@pytest.mark.parametrize("exists", [False, True])
def test_an_upload_whose_committer_died_can_be_aborted(serve, s3, s3_proxy, name, exists):
    doomed, other = serve(root=s3.root(name, via=s3_proxy.address)), serve(root=s3.root(name))
    if exists:
        other.client.put("d", plain(0))
    doomed.client.stage("d", plain(1), upload="u")
    s3_proxy.fault = lambda request: Hang() if creates_manifest(request) else None
    with ThreadPoolExecutor(1) as pool:
        pool.submit(doomed.client.action, "commit", "d", uploads=["u"])
        try:
            eventually(lambda: any(map(creates_manifest, s3_proxy.requests)))
        finally:
            doomed.kill()
    assert other.client.action("abort", "d", uploads=["u"])["aborted"] == ["u"]
    assert len(data_files(other.root, "d")) == exists
    if not exists:
        assert other.root.lance("d").count_rows() == 0
        other.client.put("d", plain(0), mode="create")
    other.root.write("d", plain(2), mode="append")
    assert ids_in(other, "d") == [0, 2]
