"""A long mixed load on one server, which must end with no wrong bytes and flat memory.

Writers append, retry and abort; readers take, slice, cancel and stall; upkeep deletes, compacts and cleans up. Every
payload follows from its row's id, so each byte that comes back is checked.
"""

import argparse
import itertools
import random
import statistics
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "integration"))
from harness import Client, Server, blob_table
from harness.vitals import eventually, is_idle, metric, peak_resident_bytes

MIB = 1 << 20
MEMORY_LIMIT = 512 * MIB
STALL_SECONDS = 5
DATASET = "soak"
ROWS_PER_PUT = 8
ROWS_KEPT = 1000
NOISE = random.Random(0).randbytes(8 * MIB)
# Null, empty, inline, packed and dedicated. The count is prime, so that puts differ.
SIZES = [None, 0, *[300, 16_000] * 10, *[100_000] * 12, 900_000, 900_000, 5 * MIB]


def payload(row_id: int) -> bytes | None:
    size, start = SIZES[row_id * 7 % len(SIZES)], row_id * 4099 % (3 * MIB)
    return None if size is None else NOISE[start : start + size]


class Load:
    """The kinds of work, and what the dataset must hold after them."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.lock = threading.Lock()
        self.first_ids = itertools.count(0, ROWS_PER_PUT)
        self.live: set[int] = set()
        self.counts: Counter[str] = Counter()

    def check(self, got: list[bytes | None], want: list[bytes | None]) -> None:
        with self.lock:
            self.counts["bytes checked"] += sum(len(value or b"") for value in want)
            self.counts["wrong values"] += sum(a != b for a, b in zip(got, want, strict=True))

    def choose(self, client: Client, count: int) -> dict[str, Any]:
        """Returns the ticket keys of some random rows."""
        head = client.action("describe", DATASET)
        return {"version": head["version"], "indices": random.choices(range(head["rows"]), k=count)}

    def append(self, client: Client) -> None:
        first = next(self.first_ids)
        ids = range(first, first + ROWS_PER_PUT)
        table, upload = blob_table([payload(i) for i in ids], first_id=first), f"rows-{first}"
        client.stage(DATASET, table, upload=upload)
        if first and random.random() < 0.1:
            client.action("abort", DATASET, uploads=[upload])
            return
        client.action("commit", DATASET, uploads=[upload])
        if random.random() < 0.2:
            client.put(DATASET, table, upload=upload)
        with self.lock:
            self.live.update(ids)

    def take(self, client: Client) -> None:
        keys = self.choose(client, random.choice([1, 1, 8, 64]))
        rows = client.read_blobs(DATASET, "blob", columns=["id"], preserve_order=random.random() < 0.5, **keys)
        self.check(rows["data"].to_pylist(), [payload(i) for i in rows["id"].to_pylist()])

    def take_chunks(self, client: Client) -> None:
        rows = client.read_blobs(
            DATASET, "blob", columns=["id"], chunk_bytes=50_000, **self.choose(client, 8)
        ).to_pylist()
        wholes = [(payload(row["id"]), row["offset"]) for row in rows]
        self.check([row["data"] for row in rows], [whole and whole[at : at + 50_000] for whole, at in wholes])

    def follow_link(self, client: Client) -> None:
        (row,) = client.scan(DATASET, blobs="urls", **self.choose(client, 1)).to_pylist()
        if row["blob"] is not None:
            with urllib.request.urlopen(row["blob"]) as response:
                self.check([response.read()], [payload(row["id"])])

    def hang_up(self, client: Client) -> None:
        leaving = self.server.connect()
        reader = leaving.get(op="read_blobs", dataset=DATASET, column="blob", **self.choose(client, 2000))
        reader.read_chunk()
        reader.cancel()
        leaving.close()

    def stall(self, client: Client) -> None:
        reader = client.get(
            op="read_blobs", dataset=DATASET, column="blob", columns=["id"], **self.choose(client, 2000)
        )
        time.sleep(STALL_SECONDS * 1.5)
        try:
            for batch in reader.to_reader():
                self.check(batch["data"].to_pylist(), [payload(i) for i in batch["id"].to_pylist()])
        except (pa.ArrowException, OSError) as error:
            if "BUSY: the stream stalled" not in str(error):
                raise

    def upkeep(self, client: Client) -> None:
        with self.lock:
            old = sorted(self.live)[:-ROWS_KEPT]
            self.live.difference_update(old)
        if old:
            client.action("delete", DATASET, filter=f"id IN ({', '.join(map(str, old))})")
        client.action("compact", DATASET, purge_deleted=True)
        client.action("cleanup", DATASET, older_than_seconds=10 * STALL_SECONDS)

    def repeat(self, work: Callable[[Client], None], pause: float, stop: threading.Event) -> None:
        client = self.server.connect()
        try:
            while not stop.wait(random.uniform(0, 2 * pause)):
                work(client)
                with self.lock:
                    self.counts[work.__name__] += 1
        finally:
            stop.set()
            client.close()

    def check_everything(self, client: Client) -> None:
        rows = client.scan(DATASET, blobs="bytes")
        ids = rows["id"].to_pylist()
        self.check(rows["blob"].to_pylist(), [payload(i) for i in ids])
        self.counts["lost or repeated rows"] += len(self.live ^ set(ids)) + len(ids) - len(set(ids))
        self.counts["problems that verify found"] += len(client.action("verify", DATASET, deep=True)["problems"])
        self.server.root.lance(DATASET).validate()


def run(load: Load, seconds: float, pace: float) -> list[float]:
    """Runs the load, and returns the server's resident MiB at each second."""
    pauses = [(load.append, 0.5)] * 3 + [(load.take, 0.2)] * 3
    pauses += [(load.take_chunks, 1), (load.follow_link, 0.5), (load.hang_up, 2), (load.stall, 5), (load.upkeep, 20)]
    resident = []
    stop, deadline = threading.Event(), time.monotonic() + seconds
    load.append(load.server.client)
    with ThreadPoolExecutor(len(pauses)) as pool:
        workers = [pool.submit(load.repeat, work, pause / pace, stop) for work, pause in pauses]
        try:
            while time.monotonic() < deadline and not stop.wait(1):
                resident.append(metric(load.server, "process_resident_memory_bytes") / MIB)
        finally:
            stop.set()
        for worker in workers:
            worker.result()
    return resident


def is_flat(resident: list[float]) -> bool:
    """Compares the last quarter with the second, since caches fill during the first."""
    length = len(resident) // 4
    quarters = [statistics.median(resident[i * length : (i + 1) * length]) for i in range(4)]
    print(f"resident MiB, median by quarter: {', '.join(f'{value:.0f}' for value in quarters)}")
    return quarters[3] <= 1.2 * quarters[1]


def handles(server: Server) -> tuple[float, float]:
    """Under load these follow the calls in flight and the files lately read, so only counts at rest show a leak."""
    return metric(server, "go_goroutines"), metric(server, "process_open_fds")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--pace", type=float, default=1, help="2 halves the pauses between calls")
    options = parser.parse_args()

    flags = ["--memory-limit", MEMORY_LIMIT, "--stall-timeout", f"{STALL_SECONDS}s"]
    with tempfile.TemporaryDirectory() as root, Server(root, *flags) as server:
        load = Load(server)
        server.client.action("server_info")
        at_start = handles(server)
        resident = run(load, options.seconds, options.pace)
        load.check_everything(server.client)
        eventually(lambda: is_idle(server) and all(a <= b + 2 for a, b in zip(handles(server), at_start, strict=True)))
        print(f"goroutines and descriptors at rest: {at_start} before, {handles(server)} after")
        peak = peak_resident_bytes(server)

    for name, count in sorted(load.counts.items()):
        print(f"{name}: {count:,}")
    print(f"peak resident MiB: {peak // MIB}")
    faults = (
        load.counts["wrong values"] + load.counts["lost or repeated rows"] + load.counts["problems that verify found"]
    )
    passed = is_flat(resident) and not faults and peak <= 1.25 * MEMORY_LIMIT
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
