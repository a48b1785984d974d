"""Which places of an epoch's order go into which batch. The order itself is the same for any number of ranks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple


class Leg(NamedTuple):
    """A stretch of an epoch that ran on one number of ranks, with one size of batch."""

    world_size: int
    batch_size: int
    batches_done: int = 0


@dataclass(frozen=True)
class Position:
    """How far a job has come. Each leg deals out what those before it left, and the last is the one that runs."""

    version: int
    snapshot: str
    seed: int
    epoch: int
    legs: tuple[Leg, ...]

    @property
    def step(self) -> int:
        return self.legs[-1].batches_done

    @property
    def progress(self) -> int:
        return sum(leg.batches_done for leg in self.legs)

    def at_step(self, step: int) -> "Position":
        return replace(self, legs=(*self.legs[:-1], self.legs[-1]._replace(batches_done=step)))

    def at_epoch(self, epoch: int) -> "Position":
        return replace(self, epoch=epoch, legs=self.legs[-1:]).at_step(0)

    def continued_on(self, world_size: int, batch_size: int) -> "Position":
        legs = [leg for leg in self.legs if leg.batches_done]
        if not legs or (legs[-1].world_size, legs[-1].batch_size) != (world_size, batch_size):
            legs.append(Leg(world_size, batch_size))
        return replace(self, legs=tuple(legs))


class Schedule:
    """Deals places out, so that every rank has the same number of batches.

    If too few are left for every rank to have one, they are left out. A resumed epoch gives empty batches instead,
    since it owes every row that it would have had without the break.
    """

    def __init__(self, places: Sequence[int], leg: Leg, drop_last: bool, is_resumed: bool) -> None:
        self._places = places
        self._ranks = leg.world_size
        self._size = leg.batch_size
        self._full, left = divmod(len(places), self._ranks * self._size)
        self.steps = self._full
        if left == 0 or drop_last:
            return
        if left >= self._ranks:
            self.steps += 1
        elif self._full > 0 and self._size > 1:
            # Too few are left for every rank to have one, so the last two steps share their rows.
            self.steps += 1
            self._full -= 1
        elif is_resumed:
            self.steps += 1

    @classmethod
    def of(cls, rows: int, legs: Sequence[Leg], drop_last: bool) -> "Schedule":
        """The schedule of the last leg."""
        schedule = cls(range(rows), legs[0], drop_last, is_resumed=False)
        for before, leg in pairwise(legs):
            schedule = cls(schedule._left_after(before.batches_done), leg, drop_last, is_resumed=True)
        return schedule

    def batch(self, step: int, rank: int) -> Sequence[int]:
        if step < self._full:
            first = (step * self._ranks + rank) * self._size
            return self._places[first : first + self._size]
        first = (self._full * self._size + step - self._full) * self._ranks + rank
        return self._places[first :: (self.steps - self._full) * self._ranks]

    def _left_after(self, steps: int) -> Sequence[int]:
        if steps >= self.steps:
            return ()
        if steps <= self._full:
            return self._places[steps * self._ranks * self._size :]
        return sorted(place for rank in range(self._ranks) for place in self.batch(steps, rank))
