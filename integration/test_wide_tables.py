"""A table of 1,000 columns is read about once, and within the memory limit.

With FULL_SIZE=1 (`make test-memory`) the tables that are read at once have ten times the rows.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from harness.vitals import metric, peak_resident_bytes

MIB = 1 << 20
LIMIT = 512 * MIB
SCALE = 10 if os.environ.get("FULL_SIZE") == "1" else 1


def floats(rows, columns=1000):
    generator = np.random.default_rng(0)
    return pa.table({f"c{i}": generator.random(rows, np.float32) for i in range(columns)})


def counted(server, read):
    before = metric(server, "lance_flight_scheduler_read_bytes_total")
    return read(), metric(server, "lance_flight_scheduler_read_bytes_total") - before


@pytest.mark.parametrize("writer", ["pylance", "pylance in many fragments", "ours"])
def test_a_scan_reads_a_wide_table_about_once(each_server, name, writer):
    table = floats(6000)
    if writer == "ours":
        each_server.client.put(name, table)
    else:
        each_server.root.write(name, table, max_rows_per_file=6000 if writer == "pylance" else 700)
    found, read = counted(each_server, lambda: each_server.client.scan(name))
    assert found.equals(table)
    assert read <= 1.5 * each_server.root.size(name)


def test_a_scan_of_several_slabs_does_not_read_through_the_rest_of_each_column(each_server, name):
    table = floats(100_000, columns=100)
    each_server.root.write(name, table)
    found, read = counted(each_server, lambda: each_server.client.scan(name))
    assert found.equals(table)
    assert read <= 1.5 * each_server.root.size(name)


@pytest.mark.parametrize("fragments", [1, 20])
def test_five_scans_or_takes_at_once_stay_within_the_limit(serve, fragments):
    server = serve("--memory-limit", "512MiB")
    table = floats(20_000 * SCALE)
    server.root.write("wide", table, max_rows_per_file=len(table) // fragments)
    indices = np.random.default_rng(1).integers(0, len(table), 200 * SCALE).tolist()

    def scan(_):
        return sum(len(chunk.data) for chunk in server.connect().get(op="scan", dataset="wide"))

    def take(_):
        return server.connect().scan("wide", indices=indices).equals(table.take(indices))

    with ThreadPoolExecutor(5) as pool:
        scanned, read_by_scans = counted(server, lambda: list(pool.map(scan, range(5))))
        taken, read_by_takes = counted(server, lambda: list(pool.map(take, range(5))))
    assert scanned == [len(table)] * 5
    assert all(taken)
    assert max(read_by_scans, read_by_takes) <= 5 * 1.5 * server.root.size("wide")
    assert peak_resident_bytes(server) <= 1.25 * LIMIT
