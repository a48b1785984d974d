"""Knows whether this process may use Flight. gRPC hangs in the child of a process that had it running."""

import os
from pathlib import Path

_GRPC_THREADS = ("grpc", "event_engine", "default-executo", "timer_manager", "lifeguard")

_started = False
_started_at_fork = False
_inherited = False


def flight_would_hang() -> bool:
    return _inherited


def note_flight_use() -> None:
    global _started
    _started = True


def _grpc_runs() -> bool:
    """Also finds the Flight clients of other code, where the system names its threads."""
    for task in Path("/proc/self/task").glob("*/comm"):
        try:
            if task.read_text().startswith(_GRPC_THREADS):
                return True
        except OSError:
            continue  # The thread has ended.
    return False


def _before_fork() -> None:
    global _started_at_fork
    _started_at_fork = _started or _grpc_runs()


def _after_fork() -> None:
    global _inherited
    _inherited = _inherited or _started_at_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
