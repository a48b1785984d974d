"""A long mixed load on two replicas that run upkeep, which must end with no wrong bytes and flat memory.

Writers append, retry and abort, and so does pylance append; readers take, slice, cancel and stall; an operator deletes,
purges and cleans up. Every payload follows from its row's id, so each byte that comes back is checked.
"""

import argparse
import functools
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

import lance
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

    def __init__(self, servers: list[Server]) -> None:
        self.servers = servers
        self.root = servers[0].root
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

    def append_with_lance(self, _: Client) -> None:
        first = next(self.first_ids)
        ids = range(first, first + ROWS_PER_PUT)
        schema = pa.schema([("id", pa.int64()), lance.blob_field("blob")])
        self.root.write(
            DATASET, pa.table([ids, lance.blob_array([payload(i) for i in ids])], schema=schema), mode="append"
        )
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
        leaving = random.choice(self.servers).connect()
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

    def prune(self, client: Client) -> None:
        with self.lock:
            old = sorted(self.live)[:-ROWS_KEPT]
            self.live.difference_update(old)
        if old:
            client.action("delete", DATASET, filter=f"id IN ({', '.join(map(str, old))})")
        client.action("compact", DATASET, purge_deleted=True)
        client.action("cleanup", DATASET, older_than_seconds=10 * STALL_SECONDS)

    def repeat(self, work: Callable[[Client], None], pause: float, stop: threading.Event) -> None:
        clients = [server.connect() for server in self.servers]
        try:
            while not stop.wait(random.uniform(0, 2 * pause)):
                work(random.choice(clients))
                with self.lock:
                    self.counts[work.__name__] += 1
        finally:
            stop.set()
            for client in clients:
                client.close()

    def check_everything(self, client: Client) -> None:
        rows = client.scan(DATASET, blobs="bytes")
        ids = rows["id"].to_pylist()
        self.check(rows["blob"].to_pylist(), [payload(i) for i in ids])
        self.counts["lost or repeated rows"] += len(self.live ^ set(ids)) + len(ids) - len(set(ids))
        self.counts["problems that verify found"] += len(client.action("verify", DATASET, deep=True)["problems"])
        self.root.lance(DATASET).validate()
        history = client.action("list_versions", DATASET)["versions"]
        self.counts["versions made by upkeep"] += sum(version["author"] == "upkeep" for version in history)

    def faults(self) -> int:
        return sum(
            self.counts[kind] for kind in ("wrong values", "lost or repeated rows", "problems that verify found")
        )


def run(load: Load, pauses: list[tuple[Callable[[Client], None], float]], seconds: float) -> list[float]:
    """Repeats each kind of work with its mean pause, and returns the larger replica's resident MiB at each second."""
    resident = []
    stop, deadline = threading.Event(), time.monotonic() + seconds
    load.append(load.servers[0].client)
    with ThreadPoolExecutor(len(pauses)) as pool:
        workers = [pool.submit(load.repeat, work, pause, stop) for work, pause in pauses]
        try:
            while time.monotonic() < deadline and not stop.wait(1):
                resident.append(max(metric(server, "process_resident_memory_bytes") for server in load.servers) / MIB)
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


def is_at_rest(server: Server, before: tuple[float, float]) -> bool:
    return is_idle(server) and all(now <= then + 2 for now, then in zip(handles(server), before, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--pace", type=float, default=1, help="2 halves the pauses between calls")
    options = parser.parse_args()

    flags = ["--memory-limit", MEMORY_LIMIT, "--stall-timeout", f"{STALL_SECONDS}s", "--upkeep-every", "1s"]
    with tempfile.TemporaryDirectory() as root, Server(root, *flags) as first, Server(root, *flags) as second:
        load = Load([first, second])
        for server in load.servers:
            server.client.action("server_info")
        at_start = {server: handles(server) for server in load.servers}
        pauses = [(load.append, 0.5)] * 3 + [(load.take, 0.2)] * 3 + [(load.append_with_lance, 2), (load.prune, 20)]
        pauses += [(load.take_chunks, 1), (load.follow_link, 0.5), (load.hang_up, 2), (load.stall, 5)]
        resident = run(load, [(work, pause / options.pace) for work, pause in pauses], options.seconds)
        load.check_everything(first.client)
        for server, before in at_start.items():
            eventually(functools.partial(is_at_rest, server, before))
            print(f"goroutines and descriptors at rest: {before} before, {handles(server)} after")
        peak = max(peak_resident_bytes(server) for server in load.servers)

    for name, count in sorted(load.counts.items()):
        print(f"{name}: {count:,}")
    print(f"peak resident MiB: {peak // MIB}")
    passed = is_flat(resident) and not load.faults() and peak <= 1.25 * MEMORY_LIMIT
    print("passed" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
