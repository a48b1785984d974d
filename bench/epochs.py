"""Epochs of random blobs from a bucket: through the disk cache, and past stalls."""

import contextlib
import itertools
import multiprocessing
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from arena import Arena
from measure import OURS, Contender, Rounds, Work
from reads import stored_blobs
from samples import KIB, MIB, payload

from harness import Client, Root, Server, blob_table, noise
from harness.s3 import S3
from harness.vitals import metric, peak_resident_bytes

SIZE, BATCH = 16 * KIB, 256

Read = Callable[[list[int], bool], None]
"""Reads some rows, and checks their bytes if told to."""


@contextlib.contextmanager
def _caching(root: Root) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, Server(root, "--cache-dir", folder) as server:
        yield server


def _through_server(location: str, name: str) -> Read:
    client = Client(location)

    def read(rows: list[int], check: bool) -> None:
        found = client.read_blobs(name, "blob", indices=rows)
        assert not check or found["data"].to_pylist() == [payload(row, SIZE) for row in rows]

    return read


def _through_pylance(root: Root, name: str) -> Read:
    dataset = root.lance(name)

    def read(rows: list[int], check: bool) -> None:
        found = dataset.read_blobs("blob", indices=rows)
        assert not check or [data for _, data in found] == [payload(row, SIZE) for row in rows]

    return read


def first(rounds: Rounds, arena: Arena, title: str) -> Work:
    name, rows = stored_blobs(arena, SIZE)

    def contender(label: str, server: Server) -> Contender:
        read, order = _through_server(server.location, name), iter(random.sample(range(rows), rows))

        def step(check: bool) -> None:
            unread = list(itertools.islice(order, BATCH))
            assert unread, "the epoch is over: ask for fewer or shorter rounds"
            read(unread, check)

        return Contender(label, partial(step, False), partial(step, True), server.process.pid)

    with _caching(arena.root) as cached, Server(arena.root) as plain:
        contenders = [contender(OURS, cached), contender("no cache", plain)]
        return rounds.run(Work(title, "blobs/s", BATCH, BATCH * SIZE), contenders)


def stalls(rounds: Rounds, arena: Arena, title: str) -> Work:
    """A call is many batches, so that its time is their mean."""
    batches, batch = 30, 64
    name, rows = stored_blobs(arena, SIZE)

    def contender(label: str, server: Server) -> Contender:
        read = _through_server(server.location, name)

        def step(count: int, check: bool) -> None:
            for _ in range(count):
                read(random.sample(range(rows), batch), check)

        return Contender(label, partial(step, batches, False), partial(step, 1, True), server.process.pid)

    with Server(arena.stalling) as stalled, Server(arena.root) as calm:
        contenders = [contender(OURS, stalled), contender("no stalls", calm)]
        return rounds.run(Work(title, "blobs/s", batches * batch, batches * batch * SIZE), contenders)


def _reader(orders: Connection, connect: Callable[[], Read], rows: int) -> None:
    read = connect()
    for batches, check in iter(orders.recv, None):
        for _ in range(batches):
            read(random.sample(range(rows), BATCH), check)
        orders.send(None)


@contextlib.contextmanager
def _readers(count: int, connect: Callable[[], Read], rows: int) -> Iterator[Callable[[int, bool], None]]:
    """Yields a function that has each of that many processes read some batches."""
    pipes: list[Any] = []
    processes = []
    for _ in range(count):
        ours, theirs = multiprocessing.Pipe()
        processes.append(multiprocessing.get_context("spawn").Process(target=_reader, args=(theirs, connect, rows)))
        processes[-1].start()
        theirs.close()
        pipes.append(ours)

    def read(batches: int, check: bool) -> None:
        for pipe in pipes:
            pipe.send((batches, check))
        for pipe in pipes:
            pipe.recv()

    try:
        yield read
    finally:
        for process in processes:
            process.kill()
            process.join()


def second(rounds: Rounds, arena: Arena, title: str, readers: int, batches: int) -> Work:
    name, rows = stored_blobs(arena, SIZE)
    with _caching(arena.root) as server, contextlib.ExitStack() as running:
        server.client.action("warm", name, op="read_blobs", column="blob")
        served = running.enter_context(_readers(readers, partial(_through_server, server.location, name), rows))
        library = running.enter_context(_readers(readers, partial(_through_pylance, arena.root, name), rows))
        contenders = [
            Contender(OURS, partial(served, batches, False), partial(served, 1, True), server.process.pid),
            Contender("pylance", partial(library, batches, False), partial(library, 1, True)),
        ]
        # The CPU of pylance's processes is not measured, so none is shown.
        return rounds.run(Work(title, "blobs/s", readers * batches * BATCH, 0), contenders)


def million_pieces() -> str:
    """Reads a million ranges, no two of which touch, before and after a restart."""
    pieces, length, at_once, limit = 1_000_000, 32, 20_000, 512 * MIB
    video = noise(2 * length * pieces)

    def epoch(server: Server) -> int:
        order = random.sample(range(pieces), pieces)
        for start in range(0, pieces, at_once):
            ranges = [[2 * length * piece, length] for piece in order[start : start + at_once]]
            found = server.client.payloads("video", "blob", indices=[0] * at_once, ranges=ranges)
            assert found == [video[offset : offset + length] for offset, _ in ranges]
        return int(peak_resident_bytes(server))

    with tempfile.TemporaryDirectory() as folder, S3(Path(folder)) as s3:
        root, cache = s3.root("bench"), Path(folder, "cache")
        flags = ("--cache-dir", cache, "--memory-limit", limit)
        with Server(root) as server:
            server.client.put("video", blob_table([video]))
        with Server(root, *flags) as server:
            peak = epoch(server)
        began = time.perf_counter()
        with Server(root, *flags) as server:
            seconds = time.perf_counter() - began
            peak = max(peak, epoch(server))
            assert metric(server, "lance_flight_disk_cache_misses_total") == 0
        files = sum(path.is_file() for path in cache.rglob("*"))
    return (
        f"A disk cache of a million pieces takes {files} files, and a server starts on it in {seconds:.1f} s. "
        f"Its peak memory is {peak >> 20} MiB, {peak / limit:.2f} times a limit of {limit >> 20} MiB."
    )
