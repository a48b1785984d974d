"""Hands tables from a worker to its parent through shared memory.

Pickled through a pipe, a table is copied five times. Here it is copied twice, through pages that are used again.
"""

import contextlib
import ctypes
import os
import pickle
import sys
import threading
from multiprocessing import reduction
from typing import Any

import pyarrow as pa

# Below this, passing a file descriptor costs more than it saves.
_MIN_BYTES = 512 << 10
_CLOSE_ON_EXEC = 1
# A tray is a file in memory: one of these bytes, and then an Arrow stream.
_EMPTY, _FULL = b"\0", b"\1"

_trays: list[int] = []
_filling = threading.Lock()


def share_tables() -> None:
    """Applies to every table that this process puts on a multiprocessing queue."""
    if sys.platform == "linux":
        reduction.register(pa.Table, _send)


def _send(table: pa.Table) -> Any:
    if table.get_total_buffer_size() >= _MIN_BYTES:
        # A queue drops what it cannot pickle, so a lack of descriptors or memory must not raise.
        with _filling, contextlib.suppress(OSError):
            return _receive, _fill(_empty_tray(), table)
    return table.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _empty_tray() -> int:
    for tray in _trays:
        if os.pread(tray, 1, 0) != _FULL:
            return tray
    # Unlike /dev/shm, a memfd has no small quota in a container. Conda's Python lacks `os.memfd_create`.
    tray = int(ctypes.CDLL(None).memfd_create(b"lance-flight-batch", _CLOSE_ON_EXEC))
    if tray < 0:
        raise OSError("memfd_create failed")
    _trays.append(tray)
    return tray


def _fill(tray: int, table: pa.Table) -> tuple[Any, int]:
    with open(tray, "r+b", closefd=False) as memory:
        memory.seek(1)
        with pa.ipc.new_stream(memory, table.schema) as writer:
            writer.write_table(table)
        size = memory.tell() - 1
    handle = reduction.DupFd(tray)
    os.pwrite(tray, _FULL, 0)
    return handle, size


def _receive(handle: Any, size: int) -> pa.Table:
    tray = handle.detach()
    try:
        # The worker shares this file's offset, and closing a buffered file may move it. So that comes first.
        with open(tray, "rb", closefd=False) as memory:
            memory.seek(1)
            stream = memory.read(size)
        os.pwrite(tray, _EMPTY, 0)
    finally:
        os.close(tray)
    return pa.ipc.open_stream(stream).read_all()
