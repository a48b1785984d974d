"""What a loader needs of PyTorch, where that is installed."""

import collections
import functools
import importlib
import sys
from types import FrameType
from typing import Any, NamedTuple

_times_raised = collections.Counter[tuple[str, int]]()


class Worker(NamedTuple):
    """A DataLoader's worker process."""

    id: int
    num_workers: int
    base_seed: int
    """The same in the workers that were started together."""
    dataset: object


@functools.cache
def _data() -> Any:
    try:
        return importlib.import_module("torch.utils.data")
    except (ImportError, OSError):
        return None


def is_installed() -> bool:
    return _data() is not None


def declare_iterable(kind: type) -> None:
    """Has DataLoaders iterate over that class. If they indexed it, it could not tell where a pass begins."""
    if is_installed():
        _data().IterableDataset.register(kind)


def worker() -> Worker | None:
    info = _data().get_worker_info() if is_installed() else None
    return info and Worker(info.id, info.num_workers, info.seed - info.id, info.dataset)


def is_data_loader(caller: FrameType) -> bool:
    return str(caller.f_globals.get("__name__")).startswith("torch.utils.data.")


def first_answer(topic: str, rank: int, answer: str) -> str | None:
    """What the first rank to raise this topic answered, or None outside a process group.

    It goes through the group's store, since a collective would hang unless every process took part.
    """
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()) or worker():
        return None
    _times_raised[topic, rank] += 1
    store = distributed.distributed_c10d._get_default_store()
    return str(store.compare_set(f"lance_flight/{topic}/{_times_raised[topic, rank]}", "", answer).decode())
