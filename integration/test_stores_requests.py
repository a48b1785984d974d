"""What reads cost on S3, counted by a proxy in front of it."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Server, blob_table, noise
from harness.proxy import Proxy

KIB, MIB = 1 << 10, 1 << 20
VIDEO = noise(32 * MIB)
IMAGES = [noise(16 * KIB, seed) for seed in range(512)]


@pytest.fixture(scope="module")
def proxied(s3):
    with Proxy(s3.address) as proxy, Server(s3.root(via=proxy.address)) as server:
        server.client.put("video", blob_table([VIDEO]))
        server.client.put("images", blob_table(IMAGES, inline=1))
        for dataset in ("video", "images"):
            server.client.scan(dataset)  # so that what follows is payload reads alone
        yield server, proxy


@pytest.fixture
def proxy(proxied):
    proxied[1].reset()
    return proxied[1]


@pytest.fixture
def server(proxied):
    return proxied[0]


def read_ranges(client, ranges, **keys):
    got = client.payloads("video", "blob", indices=[0] * len(ranges), ranges=ranges, **keys)
    assert got == [VIDEO[offset : offset + length] for offset, length in ranges]


def bytes_asked(requests):
    ends = (map(int, request.headers["range"].removeprefix("bytes=").split("-")) for request in requests)
    return sum(last - first + 1 for first, last in ends)


def test_adjacent_ranges_are_one_request(server, proxy):
    ranges = [[i * 8 * KIB, 8 * KIB] for i in range(256)]
    random.Random(1).shuffle(ranges)
    read_ranges(server.client, ranges)
    assert len(proxy.reads(".blob")) == 1


def test_far_apart_ranges_are_all_in_flight_at_once(server, proxy):
    proxy.delay = 1
    read_ranges(server.client, [[i * 512 * KIB, 64 * KIB] for i in range(64)])
    assert len(proxy.reads(".blob")) == 64
    assert proxy.most_in_flight in (64, 65), "the lone look for the latest version is hedged"


def test_max_concurrency_bounds_the_requests_in_flight(server, proxy):
    proxy.delay = 0.05
    read_ranges(server.client, [[i * MIB, KIB] for i in range(12)], max_concurrency=3)
    assert len(proxy.reads(".blob")) == 12
    assert proxy.most_in_flight <= 3


def test_clients_reading_the_same_range_share_requests(server, proxy):
    clients, together = [server.connect() for _ in range(32)], threading.Barrier(32)
    for client in clients:
        client.action("server_info")
    proxy.delay = 1

    def read(client):
        together.wait()
        read_ranges(client, [[MIB, 256 * KIB]])

    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(read, clients))
    assert len(proxy.reads(".blob")) <= 4


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"max_gap_bytes": 0},
        {"max_gap_bytes": 32 * KIB, "target_request_bytes": 100 * KIB},
        {"max_gap_bytes": 1 << 40, "batch_bytes": 64 * KIB},
        {"io_buffer_size": 256 * KIB, "batch_bytes": 64 * KIB, "preserve_order": False},
    ],
    ids=lambda keys: "+".join(keys) or "defaults",
)
def test_explain_says_what_the_store_is_asked(server, proxy, keys):
    indices = random.Random(2).choices(range(len(IMAGES)), k=100)
    ticket = {"column": "blob", "indices": indices, **keys}
    plan = server.client.action("explain", "images", op="read_blobs", **ticket)
    assert not proxy.reads(".blob")
    got = server.client.read_blobs("images", **ticket).sort_by("request_index")
    assert got["data"].to_pylist() == [IMAGES[i] for i in indices]
    reads = proxy.reads(".blob")
    assert (plan["requests"], plan["bytes_read"]) == (len(reads), bytes_asked(reads))
