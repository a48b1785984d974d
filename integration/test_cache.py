"""The disk cache in front of S3: what it saves, what it survives and what it forgets. Every payload is distinct."""

import datetime
import os
import random
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import lance
import pyarrow as pa
import pytest
from lance.file import LanceFileWriter
from lance.fragment import DataFile, FragmentMetadata

import lance_flight
from harness import Server, binary, blob_table, noise, refused
from harness.cli import Cli
from harness.proxy import Proxy
from harness.server import clean_environment
from harness.vitals import eventually, metric
from harness.web import fetch, payload

KIB, MIB = 1 << 10, 1 << 20


def distinct(label, count=96):
    """Blobs that are stored inline, in packs and alone."""
    return [noise((2 * KIB, 16 * KIB, 40 * KIB)[row % 3] + row, f"{label}/{row}") for row in range(count)]


def put(server, name, blobs, **keys):
    server.client.put(name, blob_table(blobs, inline=8 * KIB, dedicated=40 * KIB + 80), **keys)
    return blobs


def epoch(server, name, blobs, **keys):
    order = random.sample(range(len(blobs)), len(blobs))
    for start in range(0, len(order), 25):
        rows = order[start : start + 25]
        assert server.client.payloads(name, "blob", indices=rows, **keys) == [blobs[row] for row in rows]


def files(cache):
    return list((cache / "lance-flight-cache").iterdir())


def kept(cache, blobs):
    """Those of the blobs that can be found in the cache's files."""
    try:
        everything = b"".join(path.read_bytes() for path in files(cache))
    except FileNotFoundError:
        return kept(cache, blobs)
    return [blob for blob in blobs if blob[:32] in everything or blob[-32:] in everything]


def disk_usage(cache):
    return sum(path.stat().st_blocks * 512 for path in [cache, *cache.rglob("*")])


@pytest.fixture(scope="module")
def proxy(s3):
    with Proxy(s3.address) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def root(s3, proxy):
    return s3.root(via=proxy.address)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def server(s3, root, shared):
    with Server(root, "--cache-dir", shared, "--allow-external", s3.uri("external")) as server:
        yield server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def replica(serve, root, cache):
    return lambda *flags, **options: serve("--cache-dir", cache, *flags, root=root, **options)


@pytest.fixture
def reads(proxy):
    """Returns how many ranged reads the store gets during a call."""

    def count(call, *arguments, **keys):
        proxy.reset()
        call(*arguments, **keys)
        return len(proxy.reads())

    return count


def test_a_second_epoch_asks_only_whether_its_version_stands(server, proxy, reads, name):
    blobs = put(server, name, distinct(name))
    assert reads(epoch, server, name, blobs) > 0
    for keys in ({}, {"version": 1}):
        assert reads(epoch, server, name, blobs, **keys) == 0
        assert len([r for r in proxy.requests if "_versions" in r.path + r.query]) == 4
    assert reads(server.client.payloads, name, "blob", indices=[1, 2], ranges=[[5000, 7], [9, 30_000]]) == 0
    assert metric(server, "lance_flight_disk_cache_hit_bytes_total") >= 2 * sum(map(len, blobs))


def test_readers_that_miss_together_fetch_the_blob_once_and_no_more(server, proxy, name):
    blobs = put(server, name, distinct(name))
    server.client.scan(name)
    proxy.reset()
    with ThreadPoolExecutor(16) as pool:
        got = list(pool.map(lambda _: server.client.payloads(name, "blob", indices=[7]), range(16)))
    assert got == [[blobs[7]]] * 16
    (request,) = proxy.reads(".blob")
    first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
    assert last - first + 1 == len(blobs[7])


def test_warm_from_the_action_the_command_and_python(server, reads, name, tmp_path):
    blobs = put(server, name, distinct(name))
    server.client.scan(name)
    warmed = server.client.action("warm", name, op="read_blobs", column="blob", indices=list(range(10)))
    assert warmed == {"bytes": sum(map(len, blobs[:10]))}
    assert reads(epoch, server, name, blobs[:10]) == 0
    with lance_flight.connect(server.location) as client:
        assert client.dataset(name).warm(filter="id < 30").bytes >= sum(map(len, blobs[:30]))
    assert reads(epoch, server, name, blobs[:30]) == 0
    assert Cli(server.location, tmp_path).json("warm", name)["bytes"] >= sum(map(len, blobs))
    assert reads(epoch, server, name, blobs) == 0
    with refused("BAD_REQUEST", "absent"):
        server.client.action("warm", name, op="read_blobs", column="absent")


def test_it_survives_a_stop_and_a_kill_and_shrinks(replica, cache, reads, name):
    cache.mkdir()
    (cache / "1.data").write_text("someone's own")
    server = replica()
    blobs = put(server, name, distinct(name, 150))
    epoch(server, name, blobs)
    for end in (Server.kill, Server.stop):
        end(server)
        server = replica()
        assert reads(epoch, server, name, blobs) == 0
    assert all(path.stat().st_mode & 0o077 == 0 for path in [files(cache)[0].parent, *files(cache)])
    server.stop()
    server = replica("--cache-size", "1MiB")
    assert disk_usage(cache) <= MIB + 4 * KIB
    epoch(server, name, blobs)
    assert MIB / 2 < disk_usage(cache) <= MIB + 4 * KIB
    assert (cache / "1.data").read_text() == "someone's own"


def flip(path):
    data = bytearray(path.read_bytes())
    for at in range(100, len(data), 5000):
        data[at] ^= 0x10
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip, lambda path: os.truncate(path, path.stat().st_size // 2), os.unlink])
def test_damage_is_a_miss(replica, cache, reads, name, damage):
    server = replica()
    blobs = put(server, name, distinct(name))
    epoch(server, name, blobs)
    for restart in (False, True):
        for path in files(cache):
            damage(path)
        if restart:
            server.kill()
            server = replica()
        assert reads(epoch, server, name, blobs) > 0
        epoch(server, name, blobs)
        assert reads(epoch, server, name, blobs) == 0


def test_reads_carry_on_when_the_disk_is_full_or_gone(server, replica, cache, reads, name):
    blobs = put(server, name, distinct(name))
    full = replica()
    resource.prlimit(full.process.pid, resource.RLIMIT_FSIZE, (100 * KIB, 100 * KIB))
    for _ in range(2):
        epoch(full, name, blobs)
    assert metric(full, "lance_flight_disk_cache_errors_total") > 0
    full.stop()

    server = replica()
    epoch(server, name, blobs)
    shutil.rmtree(cache)
    epoch(server, name, blobs)
    assert reads(epoch, server, name, blobs) == 0
    shutil.rmtree(cache)
    cache.write_text("no folder can be made here")
    epoch(server, name, blobs)


def test_verify_goes_past_it_and_upkeep_leaves_it_alone(server, root, shared, name):
    blobs = put(server, name, distinct(name)) + put(server, name, distinct(f"{name} more"), mode="append")
    server.client.action("create_index", name, column="id")
    server.client.action("compact", name)
    assert server.client.action("verify", name, deep=True)["ok"]
    assert kept(shared, blobs) == []
    epoch(server, name, blobs)
    for path in root.files(name):
        if path.suffix == ".blob":
            flip(path)
    assert not server.client.action("verify", name, deep=True)["ok"]


def test_an_erase_is_forgotten_here_on_a_running_replica_and_on_one_that_was_down(
    server, serve, root, shared, name, tmp_path
):
    blobs = put(server, name, distinct(name))
    running, down = (serve("--cache-dir", tmp_path / folder, root=root) for folder in ("running", "down"))
    for each in (server, running, down):
        epoch(each, name, blobs)
    links = running.client.action("signed_url", name, column="blob", indices=[0, 1])["urls"]
    assert list(map(payload, links)) == blobs[:2]
    down.kill()
    erased = [*blobs[:2], blobs[-1]]
    assert kept(shared, erased) == kept(tmp_path / "down", erased) == erased

    Cli(server.location, tmp_path).run("erase", name, "--where", f"id < 2 OR id = {len(blobs) - 1}", "--yes")
    assert kept(shared, erased) == []
    with refused("VERSION_NOT_FOUND"):
        running.client.payloads(name, "blob", version=1)
    assert fetch(links[1]["url"]).status == 404
    serve("--cache-dir", tmp_path / "down", root=root)
    assert kept(tmp_path / "down", erased) == []
    eventually(lambda: kept(tmp_path / "running", erased) == [], seconds=30)
    epoch(running, name, blobs[2:-1])


def test_what_pylance_cleans_up_is_forgotten(replica, root, cache, name):
    server = replica()
    blobs = put(server, name, distinct(name))
    epoch(server, name, blobs)
    server.kill()
    root.write(name, pa.table({"id": [1]}), mode="overwrite").cleanup_old_versions(datetime.timedelta(0))
    assert kept(cache, blobs) == blobs
    replica()
    assert kept(cache, blobs) == []


def test_a_dataset_that_is_dropped_and_made_again_shares_nothing(server, shared, name):
    old = put(server, name, distinct(name))
    epoch(server, name, old)
    server.client.action("drop", name)
    assert kept(shared, old) == []
    epoch(server, name, put(server, name, distinct(f"{name} again")), version=1)


def test_a_data_file_that_its_writer_named_may_come_back_with_other_bytes(replica, root, name):
    for seed in range(2):
        shutil.rmtree(root.path / f"{name}.lance", ignore_errors=True)
        table = pa.table({"value": [noise(100, seed)]})
        with LanceFileWriter(f"{root.uri(name)}/data/0.lance", storage_options=root.storage_options) as writer:
            writer.write_batch(table)
        fragment = FragmentMetadata(0, [DataFile("0.lance", [0], [0], 2, 2)], 1)
        operation = lance.LanceOperation.Overwrite(table.schema, [fragment])
        lance.LanceDataset.commit(root.uri(name), operation, storage_options=root.storage_options)
        server = replica()
        assert server.client.scan(name)["value"] == table["value"]
        server.stop()


def test_an_external_object_is_cached_under_its_etag_until_its_dataset_goes(server, s3, shared, proxy, reads, name):
    key = f"external/{name}"
    s3.put(key, noise(64 * KIB))
    members = [{"uri": s3.uri(key), "position": at * KIB, "size": KIB} for at in range(0, 64, 2)]
    server.client.put(name, blob_table([s3.uri(key), *members]), allow_external_blob_outside_bases=True)
    (link,) = server.client.action("signed_url", name, column="blob", indices=[2])["urls"]
    contents = [noise(64 * KIB, f"{name}/{turn}") for turn in range(3)]
    for content in contents:
        s3.put(key, content)
        expected = [content, *(content[at * KIB :][:KIB] for at in range(0, 64, 2))]
        assert payload(link) == expected[2]
        assert server.client.payloads(name, "blob", indices=[3, 1]) == [expected[3], expected[1]]
        assert server.client.payloads(name, "blob") == expected
        assert reads(server.client.payloads, name, "blob") == 0
        assert [request.method for request in proxy.requests if request.path.endswith(key)] == ["HEAD"]
        assert reads(payload, link) == 0
    assert kept(shared, contents) == contents[-1:]
    server.client.action("drop", name)
    assert kept(shared, contents) == []


def test_a_local_root_caches_its_external_bucket_and_an_erase_forgets_that(serve, s3, proxy, cache, reads, tmp_path):
    blobs = distinct("local root", 6)
    for row, blob in enumerate(blobs):
        s3.put(f"external/local-root/{row}", blob)
    server = serve("--cache-dir", cache, "--allow-external", s3.url("external", via=proxy.address), env=s3.env())
    uris = [s3.uri(f"external/local-root/{row}") for row in range(len(blobs))]
    server.client.put("local", blob_table(uris), allow_external_blob_outside_bases=True)
    assert [reads(epoch, server, "local", blobs) for _ in range(2)] == [len(blobs), 0]
    assert len(proxy.requests) == len(blobs)
    Cli(server.location, tmp_path).run("erase", "local", "--where", "id = 0", "--yes")
    assert kept(cache, blobs[:1]) == []


def test_two_servers_on_one_folder_and_then_another_root(replica, serve, s3, cache, name):
    first, second = replica(), replica()
    blobs = put(first, name, distinct(name))
    for server in (first, second):
        epoch(server, name, blobs)
        server.stop()
    assert "another server is using the folder" in second.log()
    serve("--cache-dir", cache, root=s3.root())
    assert files(cache) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--cache-dir", "file/cache"], "--cache-dir: cannot keep a cache in file/cache"),
        (["--cache-size", "1GiB"], "needs --cache-dir"),
        (["--cache-dir", "cache", "--cache-size", "200"], "with a unit"),
    ],
)
def test_bad_settings_are_refused(flags, cause, tmp_path):
    (tmp_path / "file").touch()
    command = [binary(), "serve", "--root", "mem://", "--listen", "127.0.0.1:0", "--http-listen", "off", *flags]
    ended = subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert cause in ended.stderr
