"""The servers that lance-flight is measured against. Run as a program, it serves one and prints its port."""

import functools
import json
import os
import sys
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from pyarrow import flight
from samples import MIB, SCANNED_TABLES, payload


def sync_tree(folder: str) -> None:
    """Lance syncs nothing, so this gives its writes the durability of ours."""
    for path in [Path(folder), *Path(folder).rglob("*")]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def blob_result(addresses: list[int], payloads: list[bytes]) -> pa.Table:
    return pa.table(
        {
            "request_index": pa.array(range(len(payloads)), pa.int64()),
            "row_address": pa.array(addresses, pa.uint64()),
            "data": pa.array(payloads, pa.large_binary()),
        }
    )


def in_batches(table: pa.Table) -> pa.Table:
    return pa.Table.from_batches(table.to_batches(max(MIB // len(table["data"][0].as_buffer()), 1)))


class Wrapper(flight.FlightServerBase):  # type: ignore[misc]
    """pylance behind pyarrow.flight, with open datasets kept and each read made in one call.

    Appends to a dataset take turns, which spares them Lance's retries.
    """

    def __init__(self, root: str, storage_options: dict[str, str] | None) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self._root = root
        self._storage_options = storage_options
        self._datasets: dict[str, Any] = {}
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def _uri(self, name: str) -> str:
        return f"{self._root}/{name}.lance"

    def do_get(self, _: Any, ticket: Any) -> Any:
        request = json.loads(ticket.ticket)
        name = request["dataset"]
        if name not in self._datasets:
            self._datasets[name] = lance.dataset(self._uri(name), storage_options=self._storage_options)
        if request["op"] == "scan":
            return flight.RecordBatchStream(self._datasets[name].scanner(filter=request.get("filter")).to_reader())
        found = self._datasets[name].read_blobs(request["column"], indices=request["indices"])
        return flight.RecordBatchStream(in_batches(blob_result(*map(list, zip(*found, strict=True)))))

    def do_put(self, _: Any, descriptor: Any, reader: Any, writer: Any) -> None:
        command = json.loads(descriptor.command)
        name = command["dataset"]
        with self._turns[name]:
            target = self._datasets.get(name, self._uri(name))
            written = lance.write_dataset(
                reader.to_reader(), target, mode="append", storage_options=self._storage_options
            )
            self._datasets[name] = written
        if command.get("mode") == "create":
            sync_tree(self._uri(name))
        writer.write(pa.py_buffer(json.dumps({"version": written.version}).encode()))


class Ceiling(flight.FlightServerBase):  # type: ignore[misc]
    """Arrow's C++ server, streaming ready-made batches of 1 MiB from memory. It ignores which rows are asked for."""

    def do_get(self, _: Any, ticket: Any) -> Any:
        request = json.loads(ticket.ticket)
        if request["op"] == "scan":
            return flight.RecordBatchStream(_ready_table(request["dataset"]))
        return flight.RecordBatchStream(_ready(int(request["dataset"].rpartition("-")[2]), len(request["indices"])))


@functools.lru_cache(1)
def _ready(size: int, rows: int) -> pa.Table:
    return in_batches(blob_result(list(range(rows)), [payload(row, size) for row in range(rows)]))


@functools.lru_cache(1)
def _ready_table(name: str) -> pa.Table:
    table = SCANNED_TABLES[name]()
    batches = table.to_batches(len(table) * MIB // table.nbytes)
    # A slice's offsets would be computed anew each time that it is sent.
    return pa.Table.from_batches([pa.concat_batches([batch]) for batch in batches])


if __name__ == "__main__":
    server = Wrapper(sys.argv[1], json.loads(sys.argv[2])) if sys.argv[1:] else Ceiling("grpc://127.0.0.1:0")
    print(server.port, flush=True)
    sys.stdin.read()
    os._exit(0)
