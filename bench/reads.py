"""Random blob reads, and scans and filters of ordinary columns."""

import random
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
from arena import Arena, Peer
from measure import Contender, Rounds, Work
from samples import BLOB_SCHEMA, FRAGMENTS, MIB, SCANNED_TABLES, blob_batches, payload

# Far past any processor cache.
DATASET_BYTES = 512 * MIB


def _warm(arena: Arena, name: str) -> None:
    for path in arena.direct.files(name):
        Path(path).read_bytes()


def stored_blobs(arena: Arena, size: int) -> tuple[str, int]:
    """The name and the rows of a dataset of blobs of that size."""
    name, rows = f"blobs-{size}", DATASET_BYTES // size
    if not arena.direct.files(name):
        batches = pa.RecordBatchReader.from_batches(BLOB_SCHEMA, blob_batches(rows, size))
        arena.direct.write(name, batches, max_rows_per_file=rows // FRAGMENTS)
    _warm(arena, name)
    return name, rows


def random_blobs(rounds: Rounds, arena: Arena, title: str, size: int, count: int, streamed: bool = False) -> Work:
    """A streamed read drops each batch when the next arrives. pylance has no such call, and returns all at once."""
    name, rows = stored_blobs(arena, size)
    dataset = arena.root.lance(name)

    def contender(
        label: str, read: Callable[[list[int]], Iterable[Any]], unpack: Callable[[Any], list[bytes]], **process: int
    ) -> Contender:
        def call() -> None:
            deque(read(random.sample(range(rows), count)), maxlen=0 if streamed else None)

        def check() -> None:
            chosen = random.sample(range(rows), count) if label != "ceiling" else list(range(count))
            found = [data for part in read(chosen) for data in unpack(part)]
            assert found == [payload(row, size) for row in chosen], f"{label} gave wrong bytes"

        return Contender(label, call, check, **process)

    def served(peer: Peer) -> Contender:
        client = peer.connect()

        def read(chosen: list[int]) -> Iterable[Any]:
            stream = client.get(op="read_blobs", dataset=name, column="blob", indices=chosen)
            return (chunk.data for chunk in stream) if streamed else [stream.read_all()]

        return contender(peer.name, read, lambda part: part["data"].to_pylist(), pid=peer.pid)

    library = contender("pylance", lambda chosen: dataset.read_blobs("blob", indices=chosen), lambda pair: [pair[1]])
    ceiling = [served(arena.ceiling)] if arena.root is arena.direct else []
    work = Work(title, "blobs/s", count, count * size)
    return rounds.run(work, [*map(served, arena.servers), library, *ceiling])


def scan(rounds: Rounds, arena: Arena, title: str, name: str, condition: str | None = None) -> Work:
    """Reads all columns. With a condition, the rate is that of the rows tested, and no transport limits it."""
    if not arena.direct.files(name):
        table = SCANNED_TABLES[name]()
        arena.direct.write(name, table, max_rows_per_file=len(table) // FRAGMENTS)
    _warm(arena, name)
    dataset = arena.root.lance(name)
    expected = dataset.to_table(filter=condition)
    keys = {"filter": condition} if condition else {}

    def contender(label: str, read: Callable[[], Any], **process: int) -> Contender:
        def check() -> None:
            assert read().equals(expected), f"{label} gave wrong values"

        return Contender(label, read, check, **process)

    def served(peer: Peer) -> Contender:
        client = peer.connect()
        return contender(peer.name, lambda: client.scan(name, **keys), pid=peer.pid)

    library = contender("pylance", lambda: dataset.to_table(filter=condition))
    ceiling = [] if condition else [served(arena.ceiling)]
    work = Work(title, "million rows/s", dataset.count_rows() / 1e6, 0 if condition else expected.nbytes)
    return rounds.run(work, [*map(served, arena.servers), library, *ceiling])
