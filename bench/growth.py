"""Whether cost follows the work: the same call on a dataset, and on one ten times its size."""

import json
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from arena import Arena
from pyarrow import flight
from samples import KIB, blob_batches, payload

from harness import Server

MILLION = 1_000_000
TINY = 64
# "About the same", given how much single timings move.
ABOUT = 1.5


@dataclass
class Growth:
    title: str
    small_seconds: float
    large_seconds: float
    limit: float
    """The ratio not to pass."""


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _compare(
    title: str, seconds_for: Callable[[Any], float], small: Any, large: Any, limit: float = ABOUT, times: int = 60
) -> Growth:
    pairs = [(seconds_for(small), seconds_for(large)) for _ in range(times)]
    small_seconds, large_seconds = (statistics.median(side) for side in zip(*pairs, strict=True))
    return Growth(title, small_seconds, large_seconds, limit)


def measure(arena: Arena) -> Iterator[Growth]:
    client = arena.ours.connect()
    thousand = next(blob_batches(1000, TINY))
    for rows in (20_000, MILLION, 10 * MILLION):
        client.put(f"rows-{rows}", [thousand] * (rows // 1000), max_rows_per_file=1000)
    os.sync()

    def take(rows: int) -> float:
        chosen = random.sample(range(rows), 256)
        start = time.perf_counter()
        result = client.read_blobs(f"rows-{rows}", "blob", indices=chosen)
        seconds = time.perf_counter() - start
        assert result["data"].to_pylist() == [payload(row % 1000, TINY) for row in chosen]
        return seconds

    title = "256 random rows of 1M rows in 1,000 fragments, and of 10M in 10,000"
    yield _compare(f"{title}: the first 30 calls", take, MILLION, 10 * MILLION, times=30)
    for _ in range(600):
        take(MILLION)
        take(10 * MILLION)
    yield _compare(f"{title}: after 600 more", take, MILLION, 10 * MILLION)

    def ticket(rows: int, **selector: list[int]) -> flight.Ticket:
        return flight.Ticket(json.dumps({"op": "read_blobs", "dataset": f"rows-{rows}", "column": "blob", **selector}))

    def first_batch(read: flight.Ticket) -> float:
        start = time.perf_counter()
        stream = client.flight.do_get(read)
        stream.read_chunk()
        seconds = time.perf_counter() - start
        stream.cancel()
        time.sleep(0.02)  # The server's reading ahead must end before the next call is timed.
        return seconds

    yield _compare("First batch of 20,000 rows, and of 1M", first_batch, ticket(20_000), ticket(MILLION))
    listed = [ticket(MILLION, indices=random.sample(range(MILLION), rows)) for rows in (20_000, MILLION)]
    yield _compare(
        "The same, with the rows listed at random in the ticket", first_batch, listed[0], listed[1], times=15
    )

    def manifest_bytes(rows: int) -> int:
        return int(max(path.stat().st_size for path in (arena.direct.path / f"rows-{rows}.lance/_versions").iterdir()))

    def append(rows: int) -> float:
        return _timed(lambda: client.put(f"rows-{rows}", thousand.slice(0, 1)))

    growth = manifest_bytes(10 * MILLION) / manifest_bytes(MILLION)
    yield _compare("An append to 1,000 fragments, and to 10,000", append, MILLION, 10 * MILLION, limit=growth)
    yield from _latest_version(arena, client)
    yield _readers(arena, client)


def _latest_version(arena: Arena, client: Any) -> Iterator[Growth]:
    empty = pa.schema([("id", pa.int64())]).empty_table()
    with Server(arena.root) as replica:

        def commit(versions: int) -> Any:
            return replica.client.put(f"versions-{versions}", empty, mode="overwrite")

        for versions in (1000, 10_000):
            for _ in range(versions):
                commit(versions)

        def find(versions: int) -> float:
            newest = commit(versions)["version"]
            start = time.perf_counter()
            assert client.action("describe", f"versions-{versions}")["version"] == newest
            return time.perf_counter() - start

        yield _compare(
            "The latest of 1,000 versions, and of 10,000, just after another replica's commit", find, 1000, 10_000
        )


def _readers(arena: Arena, client: Any) -> Growth:
    rows, calls = 8192, 192
    client.put("shared", list(blob_batches(rows, 16 * KIB)))
    clients = [arena.ours.connect() for _ in range(64)]

    def read(own: Any, count: int) -> None:
        for _ in range(count):
            own.read_blobs("shared", "blob", indices=random.sample(range(rows), 256))

    def together(readers: int) -> float:
        return _timed(lambda: list(threads.map(lambda own: read(own, calls // readers), clients[:readers]))) / calls

    with ThreadPoolExecutor(len(clients)) as threads:
        return _compare(
            "256 random 16 KiB blobs for one reader, and for each of 64 at once", together, 1, 64, limit=1, times=5
        )
