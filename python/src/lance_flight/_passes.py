"""Decides where each pass over a loader starts, for the process that owns it and its DataLoader's workers alike."""

import contextlib
import functools
import multiprocessing
import os
import pickle
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from multiprocessing.context import get_spawning_popen
from typing import Any

from . import _torch
from ._schedule import Position

_BOARD_BYTES = 64 << 10
_PASSES_KEPT = 8

_alive: "weakref.WeakSet[Passes]" = weakref.WeakSet()


@dataclass
class Cursor:
    position: Position
    next_worker: int = 0
    """Whose turn it is. A DataLoader takes a batch from each worker in turn."""
    finished: bool = False


@dataclass
class _Pass:
    """A pass by workers. The first of them to arrive begins it, and the rest find it by its key."""

    key: tuple[int, ...]
    start: Cursor
    workers: set[int] = field(default_factory=set)


@dataclass
class Board:
    start: Position
    """Where the latest pass started, or else the next one will."""
    begun: bool = False
    by_workers: bool = False
    moves: int = 0
    """How often the owner has set the start."""
    passes: list[_Pass] = field(default_factory=list)

    @property
    def next_start(self) -> Position:
        return self.start.at_epoch(self.start.epoch + 1) if self.begun else self.start

    def begin(self, start: Position, by_workers: bool) -> Position:
        self.start = start
        self.begun = True
        self.by_workers = by_workers
        return start

    def latest(self, key: tuple[int, ...]) -> _Pass | None:
        return next((found for found in reversed(self.passes) if found.key == key), None)


@functools.cache
def _lock() -> Any:
    """Only this context's locks reach children of every start method. It outlives loaders, as a child starts late."""
    return multiprocessing.get_context("spawn").RLock()


class Passes:
    """Keeps a `Board` in memory that it shares with its workers. Any other process, or a copy, gets its own."""

    def __init__(self, board: Board) -> None:
        self._joined = 0
        self._own(board)
        _alive.add(self)

    def _own(self, board: Board) -> None:
        self._owner = os.getpid()
        self._board = board  # As this process last saw it.
        self._last_move = board.moves, board.start
        self._shared: tuple[Any, Any] | None = None
        if _torch.is_installed() and not _torch.worker():
            with contextlib.suppress(OSError):  # Without shared memory, there are no workers either.
                memory = multiprocessing.RawArray("c", _BOARD_BYTES)
                memory.raw = pickle.dumps(board)
                self._shared = memory, _lock()

    def __reduce_ex__(self, protocol: Any) -> Any:
        board = self.read()
        return super().__reduce_ex__(protocol) if get_spawning_popen() else (Passes, (board,))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _alive.add(self)

    @contextlib.contextmanager
    def _edit(self, steering: bool = False) -> Iterator[Board]:
        if self._owner != os.getpid() and (steering or not _torch.worker()):
            self._own(self._board)
        if self._shared is None:
            yield self._board
            return
        memory, lock = self._shared
        with lock:
            board = self._board = pickle.loads(memory.raw)
            yield board
            memory.raw = pickle.dumps(board)

    def read(self) -> Board:
        with self._edit() as board:
            return replace(board)

    def move_to(self, start: Position) -> None:
        with self._edit(steering=True) as board:
            board.start = start
            board.begun = board.by_workers = False
            board.moves += 1
            self._last_move = board.moves, start

    def begin(self) -> Position:
        """Begins a pass in this process."""
        with self._edit(steering=True) as board:
            return board.begin(board.next_start, by_workers=False)

    def join(self, worker: _torch.Worker, saved: Cursor | None) -> Cursor:
        """Begins a pass in a worker. Workers that resume each bring their own last cursor, and the furthest holds."""
        self._joined += 1
        key = self._key(worker)
        with self._edit() as board:
            joined = board.latest(key)
            if joined is None or worker.id in joined.workers:
                joined = _Pass(key, saved or Cursor(self._start_for_workers(board)))
                board.passes = [*board.passes, joined][-_PASSES_KEPT:]
            joined.workers.add(worker.id)
            if saved and saved.position.progress >= joined.start.position.progress:
                joined.start = saved
                board.begin(saved.position, by_workers=True)
            return replace(joined.start)

    def agreed_start(self, worker: _torch.Worker) -> Cursor | None:
        """Final once a batch is asked for, since workers that resume have all joined by then."""
        joined = self.read().latest(self._key(worker))
        return joined.start if joined else None

    def _key(self, worker: _torch.Worker) -> tuple[int, ...]:
        return worker.base_seed, worker.num_workers, self._joined

    def _start_for_workers(self, board: Board) -> Position:
        moves, start = self._last_move
        if self._joined == 1 and moves != board.moves:
            return start  # The owner moved on while these workers were starting, and meant that for the next pass.
        return board.begin(board.next_start, by_workers=True)


def _before_fork() -> None:
    """Reading brings each board up to date for the child, and makes it this process's own to share."""
    for passes in list(_alive):
        passes.read()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
