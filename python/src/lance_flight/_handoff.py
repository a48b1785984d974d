"""Hands tables from a worker to its parent in shared memory. Pickled through a pipe, each is copied five times."""

import contextlib
import ctypes
import pickle
import sys
from multiprocessing import reduction
from typing import Any

import pyarrow as pa

# Below this, passing a file descriptor costs more than it saves.
_MIN_BYTES = 512 << 10
_CLOSE_ON_EXEC = 1


def share_tables() -> None:
    """Applies to every table that this process puts on a multiprocessing queue."""
    if sys.platform == "linux":
        reduction.register(pa.Table, _send)


def _send(table: pa.Table) -> Any:
    # A queue drops what it cannot pickle, so a lack of descriptors or memory must not raise.
    with contextlib.suppress(OSError):
        if table.get_total_buffer_size() >= _MIN_BYTES:
            return _receive, (_write(table),)
    return table.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _write(table: pa.Table) -> Any:
    """Unlike /dev/shm, a memfd has no small quota in a container. Conda's Python lacks `os.memfd_create`."""
    descriptor = ctypes.CDLL(None).memfd_create(b"lance-flight-batch", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError("memfd_create failed")
    with open(descriptor, "wb") as memory:
        with pa.ipc.new_stream(memory, table.schema) as writer:
            writer.write_table(table)
        return reduction.DupFd(descriptor)


def _receive(handle: Any) -> pa.Table:
    with open(handle.detach(), "rb") as memory, pa.memory_map(f"/proc/self/fd/{memory.fileno()}") as mapped:
        return pa.ipc.open_stream(mapped).read_all()
