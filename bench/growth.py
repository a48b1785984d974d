"""Whether cost follows the work: the same call on a dataset, and on one ten times its size."""

import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import flight
from samples import KIB, blob_batches, payload
from search import ROWS, indexed_search_timer

from harness import Root, Server
from harness.vitals import peak_resident_bytes

MILLION = 1_000_000
TINY = 64


@dataclass
class Growth:
    title: str
    small_seconds: float
    large_seconds: float


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _compare(title: str, seconds_for: Callable[[Any], float], small: Any, large: Any, times: int = 60) -> Growth:
    pairs = [(seconds_for(small), seconds_for(large)) for _ in range(times)]
    small_seconds, large_seconds = (statistics.median(side) for side in zip(*pairs, strict=True))
    return Growth(title, small_seconds, large_seconds)


def measure(program: Path | None = None) -> list[Growth]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Root.on_disk(folder), program=program) as server,
        Server(server.root, program=program) as replica,
    ):
        return [
            *_rows(server.client),
            _latest_version(server.client, replica.client),
            _readers(server),
            _search(server.client),
            *_charts(server.root, program),
            _sorts(server.root, program),
        ]


def _search(client: Any) -> Growth:
    title = "An IVF_SQ search of 100,000 x 384 with no tuning, and of 1M"
    return _compare(title, indexed_search_timer(client), ROWS, 10 * ROWS)


def _rows(client: Any) -> Iterator[Growth]:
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

    def append(rows: int) -> float:
        return _timed(lambda: client.put(f"rows-{rows}", thousand.slice(0, 1)))

    yield _compare("An append to 1,000 fragments, and to 10,000", append, MILLION, 10 * MILLION)


def _latest_version(client: Any, replica: Any) -> Growth:
    empty = pa.schema([("id", pa.int64())]).empty_table()

    def commit(versions: int) -> Any:
        return replica.put(f"versions-{versions}", empty, mode="overwrite")

    for versions in (1000, 10_000):
        for _ in range(versions):
            commit(versions)

    def find(versions: int) -> float:
        newest = commit(versions)["version"]
        start = time.perf_counter()
        assert client.action("describe", f"versions-{versions}")["version"] == newest
        return time.perf_counter() - start

    title = "The latest of 1,000 versions, and of 10,000, just after another replica's commit"
    return _compare(title, find, 1000, 10_000)


def _readers(server: Any) -> Growth:
    rows, calls = 8192, 192
    server.client.put("shared", list(blob_batches(rows, 16 * KIB)))
    clients = [server.connect() for _ in range(64)]

    def read(own: Any, count: int) -> None:
        for _ in range(count):
            own.read_blobs("shared", "blob", indices=random.sample(range(rows), 256))

    def together(readers: int) -> float:
        return _timed(lambda: list(threads.map(lambda own: read(own, calls // readers), clients[:readers]))) / calls

    with ThreadPoolExecutor(len(clients)) as threads:
        return _compare("256 random 16 KiB blobs for one reader, and for each of 64 at once", together, 1, 64, times=5)


def _charts(root: Any, program: Path | None) -> Iterator[Growth]:
    sizes = MILLION, 10 * MILLION
    labels = [f"label-{row % 1000}" for row in range(100_000)]
    batch = pa.record_batch({"label": labels, "width": range(len(labels))})
    for rows in sizes:
        root.write(f"labels{rows}", pa.Table.from_batches([batch] * (rows // len(batch))))
    # Each size has a server of its own, so that the peak of its memory is that of the query.
    with Server(root, program=program) as small, Server(root, program=program) as large:
        servers = dict(zip(sizes, (small, large), strict=True))

        def thousand(rows: int, **ticket: object) -> float:
            start = time.perf_counter()
            assert servers[rows].client.get(**ticket).read_all().num_rows == 1000
            return time.perf_counter() - start

        def group(rows: int) -> float:
            return thousand(rows, op="sql", query=f"SELECT label, count(*), avg(width) FROM labels{rows} GROUP BY 1")

        def sample(rows: int) -> float:
            return thousand(rows, op="scan", dataset=f"labels{rows}", sample=1000)

        grouping = _compare("GROUP BY into 1,000 groups of 1M rows, and of 10M", group, *sizes, times=3)
        grouping.title += f"; peak memory {peak_resident_bytes(small) >> 20} and {peak_resident_bytes(large) >> 20} MiB"
        yield grouping
        yield _compare("A sample of 1,000 of 1M rows, and of 10M", sample, *sizes, times=15)


def _sorts(root: Any, program: Path | None) -> Growth:
    keys = random.sample(range(MILLION), MILLION)
    root.write("shuffled", pa.table({"key": keys}))
    with Server(root, "--memory-limit", "512MiB", program=program) as server, ThreadPoolExecutor(10) as threads:

        def sort(_: int) -> None:
            result = server.connect().get(op="sql", query="SELECT key FROM shuffled ORDER BY key LIMIT 1 OFFSET 999999")
            assert result.read_all()["key"].to_pylist() == [MILLION - 1]

        def together(sorts: int) -> float:
            return _timed(lambda: list(threads.map(sort, range(sorts))))

        return _compare("One sort of 1M rows in 512 MiB, and ten at once, which do not fit", together, 1, 10, times=3)
