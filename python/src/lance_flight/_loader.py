"""Shuffled batches for training."""

import contextlib
import json
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import _handoff, _reading, _torch
from ._batches import BatchReader, prefetched
from ._connection import Connection
from ._passes import Board, Cursor, Passes
from ._schedule import Leg, Position, Schedule
from ._selection import Order, Selection

_UNPINNED = (
    "this rank reads the latest version of {dataset!r}, now {version}, and without torch.distributed it cannot know "
    "that the others do; give every rank the same one, as in client.dataset({dataset!r}, version={version})"
)
_UNCOUNTED = (
    "a DataLoader's workers run ahead of the job, so this state is that of the start of the pass; "
    "call state_dict(batches_done=n) with the number of batches used, or save a StatefulDataLoader's state"
)


class Loader:
    """One rank's batches of one version, each a `pyarrow.Table` with blobs as bytes. See `Dataset.loader`.

    Each pass is the next epoch, unless `set_epoch` or `load_state_dict` came before it. To PyTorch it is an iterable
    dataset: `DataLoader(loader, batch_size=None, num_workers=4)` gives the same order with any number of workers.
    """

    def __init__(
        self,
        connection: Connection,
        at: Mapping[str, Any],
        reader: BatchReader,
        order: Order,
        *,
        seed: int,
        rank: int,
        world_size: int,
        batch_size: int,
        prefetch: int,
        transform: Callable[[Any], Any] | None,
    ) -> None:
        if batch_size < 1 or prefetch < 0 or not 0 <= rank < world_size:
            raise ValueError("batch_size must be positive, prefetch not negative, and rank from 0 to world_size - 1")
        self._connection = connection
        self._dataset = at["dataset"]
        self._reader = reader
        self._order = order
        self._leg = Leg(operator.index(world_size), operator.index(batch_size))
        self._rank = operator.index(rank)
        self._prefetch = prefetch
        self._transform = transform
        pinned = self._pin(at)
        self._selection = Selection(connection, pinned, order)
        start = Position(pinned["version"], pinned["snapshot"], _reading.as_list(seed), 0, (self._leg,))
        self._passes = Passes(Board(start))
        self._cursor: Cursor | None = None  # After the last batch that this process gave.
        self._saved: Cursor | None = None  # What a StatefulDataLoader has brought back to this worker.
        _torch.declare_iterable(Loader)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _torch.declare_iterable(Loader)

    def _pin(self, at: Mapping[str, Any]) -> dict[str, Any]:
        """Ranks that ask for the latest version all take the one that the first of them found."""
        pinned = self._reader.pin(at)
        if self._leg.world_size == 1:
            return pinned
        agreed = self._agree("open", pinned, strictly=at.get("version") is not None)
        if agreed is None and at.get("version") is None and at.get("tag") is None:
            warnings.warn(_UNPINNED.format(**pinned), stacklevel=4)
        return agreed or pinned

    def _agree(self, occasion: str, at: Mapping[str, Any], strictly: bool) -> dict[str, Any] | None:
        topic = json.dumps([occasion, self._dataset, self._order.summary, self._leg])
        answer = _torch.first_answer(topic, self._rank, json.dumps(at))
        if answer is None:
            return None
        first: dict[str, Any] = json.loads(answer)
        if strictly and first["snapshot"] != at["snapshot"]:
            raise ValueError(
                f"rank {self._rank} would read version {at['version']} of {self._dataset!r} ({at['snapshot']}), "
                f"but another rank reads version {first['version']} ({first['snapshot']})"
            )
        return first

    def _at(self, position: Position) -> dict[str, Any]:
        return {"dataset": self._dataset, "version": position.version, "snapshot": position.snapshot, "tag": None}

    def _schedule(self, position: Position) -> Schedule:
        """Also moves to the position's version, which a state may have changed, even in another process."""
        if position.snapshot != self._selection.at["snapshot"]:
            self._selection = Selection(self._connection, self._reader.pin(self._at(position)), self._order)
        return Schedule.of(self._selection.rows, position.legs, self._order.drop_last)

    def _steps(self, position: Position) -> range:
        return range(position.step, self._schedule(position).steps)

    def _fetcher(self, position: Position) -> Callable[[int], Any]:
        schedule = self._schedule(position)
        selection = self._selection
        seed = f"{position.seed}/{position.epoch}"
        return lambda step: self._reader.read(selection.ticket(schedule.batch(step, self._rank), seed))

    def _transformed(self, batch: Any) -> Any:
        return self._transform(batch) if self._transform else batch

    @property
    def version(self) -> int:
        return self._passes.read().start.version

    def __len__(self) -> int:
        """How many batches the next pass has."""
        return len(self._steps(self._passes.read().next_start))

    def __getitem__(self, index: int) -> Any:
        """A batch of the current epoch, counted from where it is to resume. It begins no pass."""
        board = self._passes.read()
        start = board.start.at_epoch(board.start.epoch) if board.begun else board.start
        return self._transformed(self._fetcher(start)(self._steps(start)[index]))

    def __iter__(self) -> Iterator[Any]:
        worker = _torch.worker()
        self._cursor = self._passes.join(worker, self._saved) if worker else Cursor(self._passes.begin())
        self._saved = None
        return self._run(self._cursor, worker, under_torch=bool(worker) or _torch.is_data_loader(sys._getframe(1)))

    def _run(self, cursor: Cursor, worker: _torch.Worker | None, under_torch: bool) -> Iterator[Any]:
        if worker:
            _handoff.share_tables()
            agreed = self._passes.agreed_start(worker) or cursor
            cursor.position = agreed.position
            cursor.next_worker = agreed.next_worker
        elif not self._passes.read().begun:  # The epoch was set after `iter`.
            cursor = self._cursor = Cursor(self._passes.begin())
        start = cursor.position
        steps = self._steps(start)
        if worker and worker.dataset is self:
            steps = steps[(worker.id - cursor.next_worker) % worker.num_workers :: worker.num_workers]
        fetch = self._fetcher(start)
        # A DataLoader's transform may count on its thread: for the current device, or for seeded random numbers.
        work = fetch if under_torch else lambda step: self._transformed(fetch(step))
        with contextlib.closing(prefetched(work, steps, self._prefetch)) as batches:
            for step in steps:
                batch = self._transformed(next(batches)) if under_torch else next(batches)
                cursor.position = start.at_step(step + 1)
                cursor.next_worker = worker.id + 1 if worker else 0
                yield batch
        cursor.finished = not under_torch  # Workers run ahead, so they cannot know that the job got this far.

    def set_epoch(self, epoch: int) -> None:
        """Names the epoch of the next pass. Setting the epoch that was resumed keeps its place."""
        board = self._passes.read()
        start = board.start
        if epoch != start.epoch or board.by_workers:
            self._cursor = None
        stays = epoch == start.epoch and not (self._cursor and self._cursor.finished)
        self._passes.move_to(start if stays else start.at_epoch(int(epoch)))

    def state_dict(self, batches_done: int | None = None) -> dict[str, Any]:
        """What `load_state_dict` needs to go on after the last batch that was yielded. It is the same on every rank.

        A DataLoader's workers run ahead, in other processes, so there pass how many batches of this pass were used.
        """
        worker = _torch.worker()
        cursor = self._cursor_after(batches_done, in_worker=worker is not None)
        position = cursor.position
        *earlier, leg = position.legs
        state = {**self._at(position), **self._order.summary, "seed": position.seed, "epoch": position.epoch}
        state.update(leg._asdict(), earlier_legs=[list(before) for before in earlier])
        if worker and worker.dataset is self:
            state["next_worker"] = cursor.next_worker
        return state

    def _cursor_after(self, batches_done: int | None, in_worker: bool) -> Cursor:
        board = self._passes.read()
        if batches_done is not None:
            steps = self._steps(board.start)
            if not 0 <= batches_done <= len(steps):
                raise ValueError(f"batches_done is {batches_done}, but this pass has {len(steps)} batches")
            return Cursor(board.start.at_step(steps.start + int(batches_done)))
        if board.by_workers and not in_worker:
            warnings.warn(_UNCOUNTED, stacklevel=3)
            return Cursor(board.start)
        return self._cursor or Cursor(board.start)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Returns to the saved version, seed, epoch and place, on any number of ranks and with any size of batch."""
        if missing := [key for key in ("version", "snapshot", "seed", "epoch", *Leg._fields) if key not in state]:
            raise ValueError(f"this is not a loader's state: it has no {missing[0]!r}")
        ours = {"dataset": self._dataset, **self._order.summary}
        if changed := [key for key in ours if state.get(key) != ours[key]]:
            raise ValueError(f"the state was saved with another {' and '.join(changed)}, so its order would differ")
        legs = (*map(Leg._make, state.get("earlier_legs", ())), Leg._make(state[key] for key in Leg._fields))
        saved = Position(state["version"], state["snapshot"], state["seed"], state["epoch"], legs)
        position = saved.continued_on(self._leg.world_size, self._leg.batch_size)
        if self._leg.world_size > 1:
            self._agree("resume", self._at(position), strictly=True)
        self._schedule(position)  # Fails now if the version is gone.
        self._cursor = None
        if "next_worker" in state and _torch.worker():
            self._saved = Cursor(position, state["next_worker"])
        else:
            self._passes.move_to(position)
