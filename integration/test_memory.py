"""--memory-limit holds under load, and calls give back all they took however they end.

With FULL_SIZE=1 (`make test-memory`) the blob is 3 GiB and the ingest 200 URIs, which takes 13 GiB of disk.
"""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from harness import REPO, blob_table, noise, refused
from harness.vitals import eventually, is_idle, metric, peak_resident_bytes

MIB = 1 << 20
LIMIT = 512 * MIB
FULL_SIZE = os.environ.get("FULL_SIZE") == "1"
PAYLOADS = [noise(MIB, seed) for seed in range(8)]
ENDLESS = {"op": "read_blobs", "dataset": "media", "column": "blob", "indices": list(range(8)) * 1000}


@pytest.fixture
def limited(serve, tmp_path):
    """Starts a server, and afterwards checks the most that it ever had resident."""
    servers = []

    def start(*flags):
        servers.append(serve("--memory-limit", "512MiB", *flags))
        servers[-1].client.put("media", blob_table([*PAYLOADS, b"small"]))
        return servers[-1]

    yield start
    for server in servers:
        peak = peak_resident_bytes(server)
        print(f"peak resident memory: {peak // MIB} MiB")
        assert peak <= 1.25 * LIMIT
        eventually(lambda server=server: is_idle(server))
    shutil.rmtree(tmp_path / "root")


def settle(server, name):
    """Waits until a counter stops moving."""
    readings = []

    def is_steady():
        readings.append(metric(server, name))
        return readings[-10:] == readings[-1:] * 10

    eventually(is_steady)


@pytest.mark.parametrize("batch_bytes", [MIB, 16 * MIB])
def test_stalled_readers_do_not_starve_a_small_read(limited, batch_bytes):
    server = limited("--stall-timeout", "1h")
    readers = [server.connect().get(**ENDLESS, batch_bytes=batch_bytes) for _ in range(64)]
    settle(server, "lance_flight_sent_bytes_total")
    assert server.client.payloads("media", "blob", indices=[8, 3]) == [b"small", PAYLOADS[3]]
    assert server.client.put("media", blob_table([b"another"]))["rows"] == 1
    assert metric(server, "lance_flight_calls_running") == len(readers)
    for reader in readers:
        reader.cancel()


def test_concurrent_uploads(limited):
    server = limited()
    batches = blob_table(PAYLOADS).to_batches() * (8 if FULL_SIZE else 1)
    with ThreadPoolExecutor(64) as pool:
        results = pool.map(lambda _: server.connect().put("uploads", batches), range(64))
        assert [result["rows"] for result in results] == [8 * len(batches)] * 64
    assert server.client.payloads("uploads", "blob", indices=[0, 511]) == [PAYLOADS[0], PAYLOADS[7]]


def test_a_blob_far_larger_than_memory_goes_in_and_out(limited):
    client = limited().client
    piece_bytes, count = 8 * MIB, 384 if FULL_SIZE else 96
    base = np.frombuffer(noise(piece_bytes), np.uint64)

    def piece(index):
        return (base + index).tobytes()

    schema = pa.schema({"piece": pa.large_binary()})
    pieces = pa.RecordBatchReader.from_batches(schema, (pa.record_batch([[piece(i)]], schema) for i in range(count)))
    uri = client.stage("huge", pieces, op="put_blob", upload="video", expect_bytes=count * piece_bytes)["uri"]
    client.put("huge", blob_table([uri]))

    with refused("TOO_LARGE", "chunk_bytes"):
        client.payloads("huge", "blob")
    chunks = client.get(op="read_blobs", dataset="huge", column="blob", chunk_bytes=piece_bytes).to_reader()
    values = (value for batch in chunks for value in batch["data"].to_pylist())
    assert [value == piece(index) for index, value in enumerate(values)] == [True] * count


def test_one_tiny_batch_may_ingest_many_large_files(limited, external):
    video, count = external / "video.bin", 200 if FULL_SIZE else 12
    video.write_bytes(b"".join(PAYLOADS) * 8)
    client = limited("--allow-external", external).client
    result = client.put("copies", blob_table([video.as_uri()] * count), external_blob_mode="ingest")
    video.unlink()
    assert result["blob_bytes"] == count * 64 * MIB
    assert client.payloads("copies", "blob", indices=[count - 1], ranges=[[63 * MIB, MIB]]) == [PAYLOADS[7]]


def test_stalled_streams_time_out(limited):
    server = limited("--stall-timeout", "2s")
    reader = server.client.get(**ENDLESS)
    table = blob_table(PAYLOADS)
    writer, results = server.client.open_put("abandoned", table.schema, commit=True)
    writer.write_table(table)
    eventually(lambda: metric(server, "lance_flight_stalled_calls_total") == 2 and is_idle(server))
    with refused("BUSY", "read nothing"):
        reader.read_all()
    with refused("BUSY", "sent nothing"), writer:
        results.read()
    assert server.root.files("abandoned") == []


BUSY_CLIENT = """
import sys, time
from harness import Client, blob_table
client, table = Client(sys.argv[1]), blob_table([bytes(1 << 20)] * 4)
readers = [client.get(op="read_blobs", dataset="media", column="blob", indices=[0] * 9999) for _ in range(8)]
writers = [client.open_put("abandoned", table.schema, commit=True) for _ in range(8)]
for writer, _ in writers:
    writer.write_table(table)
print("ready", flush=True)
time.sleep(600)
"""


def test_cancelled_calls_and_dead_connections_return_everything(limited):
    server = limited()
    server.client.payloads("media", "blob")

    def usage():
        return np.array([metric(server, "go_goroutines"), metric(server, "process_open_fds")])

    before = usage()
    for _ in range(50):
        reader = server.client.get(**ENDLESS)
        reader.read_chunk()
        reader.cancel()
    command = [sys.executable, "-c", BUSY_CLIENT, server.location]
    with subprocess.Popen(command, cwd=REPO / "integration", stdout=subprocess.PIPE) as doomed:
        try:
            assert doomed.stdout.readline() == b"ready\n"
            eventually(lambda: metric(server, "lance_flight_calls_running") == 16)
        finally:
            doomed.send_signal(signal.SIGKILL)

    eventually(lambda: is_idle(server))
    eventually(lambda: (usage() <= before + 2).all())
    assert server.root.files("abandoned") == []
