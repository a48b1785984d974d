"""The loader under PyTorch, for test_python_loader.py. One process runs every case, since importing torch is slow."""

import torch  # isort: skip  # First: it needs a newer C++ library than the one that pyarrow would load.

import copy
import itertools
import json
import multiprocessing
import random
import resource
import runpy
import sys
import threading
import warnings
from pathlib import Path

import pyarrow as pa
from torch.utils.data import DataLoader, IterableDataset, Subset
from torchdata.stateful_dataloader import StatefulDataLoader

import lance_flight


def numbers(batches, limit=None):
    return [batch["n"].to_pylist() for batch in itertools.islice(batches, limit)]


def flat(*runs):
    return sorted(n for batches in runs for batch in batches for n in batch)


def under(loader, workers, method="fork", kind=DataLoader, **options):
    context = method if workers else None
    return kind(loader, batch_size=None, num_workers=workers, multiprocessing_context=context, **options)


def new(ds, size=7, **options):
    return ds.loader(["n", "image"], size, seed=5, **options)


def raises(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


def epochs_follow_the_loader(ds, epochs):
    kinds = [(0, None, False), (3, "fork", False), (2, "fork", True), (2, "spawn", True), (2, "forkserver", True)]
    for workers, method, persistent in kinds:
        loader = new(ds)
        batches = under(loader, workers, method, persistent_workers=persistent)
        case = workers, method, persistent
        assert numbers(batches, 1) == epochs[0][:1], case
        torch.manual_seed(0)  # Which gives the next workers the same seeds as those after them.
        assert len(batches) == 8 and numbers(batches) == epochs[1], case
        torch.manual_seed(0)
        assert numbers(batches) == epochs[2], case
        for epoch in 2, 0, 0:
            loader.set_epoch(epoch)
            assert numbers(batches) == epochs[epoch], case
        assert numbers(loader) == epochs[1] and numbers(batches, 3) == epochs[2][:3], case

        loader.load_state_dict(loader.state_dict(batches_done=3))
        assert numbers(batches, 1) == epochs[2][3:4], case
        loader.set_epoch(2)
        assert len(batches) == 5 and numbers(batches) == epochs[2][3:], case
        assert len(batches) == 8 and numbers(batches) == epochs[3], case


def workers_that_are_never_asked_leave_the_epoch_alone(ds, epochs):
    loader = new(ds)
    batches = under(loader, 2)
    unused = iter(batches)
    loader.set_epoch(2)
    del unused
    assert numbers(batches) == epochs[2]
    assert "batches_done=n" in raises(UserWarning, loader.state_dict)
    assert numbers(copy.deepcopy(loader)) == numbers(under(loader, 2, "forkserver")) == epochs[3]


class Wrapper(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return itertools.islice(self.loader, torch.utils.data.get_worker_info().id, None, 2)


def wrappers_share_out_the_work_themselves(ds, epochs):
    loader = new(ds)
    wrapped = under(Wrapper(loader), 2)
    assert [numbers(wrapped), numbers(wrapped)] == epochs[:2]
    indexed = under(Subset(loader, range(8)), 2, persistent_workers=True, shuffle=True)
    for epoch in 0, 3:
        loader.set_epoch(epoch)
        assert sorted(numbers(indexed)) == sorted(epochs[epoch])


def a_job_resumes_on_other_ranks(ds, epochs):
    before = [new(ds, 3, rank=rank, world_size=4) for rank in range(4)]
    seen = [numbers(under(loader, 2), 2) for loader in before]
    state = json.loads(json.dumps(before[0].state_dict(batches_done=2)))
    for rank in range(3):
        loader = new(ds, 4, rank=rank, world_size=3)
        loader.load_state_dict(state)
        seen.append(numbers(under(loader, rank)))
    assert flat(*seen) == list(range(50))


def stateful_data_loaders_resume(ds, epochs):
    latest = lance_flight.connect(sys.argv[1]).dataset("d")
    latest.delete("n < 20")
    for workers, persistent in (0, False), (2, False), (2, True):

        def job(state=None, size=7, workers=workers, persistent=persistent, **ranks):
            loader = new(latest.checkout() if state else ds, size, **ranks)
            batches = under(loader, workers, kind=StatefulDataLoader, persistent_workers=persistent)
            batches.load_state_dict(copy.deepcopy(state or {}))
            return batches

        first = job()
        assert numbers(first) == epochs[0]
        ended = copy.deepcopy(first.state_dict())
        assert numbers(job(ended)) == epochs[1]
        assert numbers(first, 3) == epochs[1][:3]
        second = job(first.state_dict())
        assert numbers(second, 1) == epochs[1][3:4]
        third = job(second.state_dict())
        assert numbers(third) == epochs[1][4:]
        assert len(third) == 8 and numbers(third) == epochs[2] and third.dataset.version == 1
        rest = [numbers(job(first.state_dict(), 4, rank=rank, world_size=2)) for rank in range(2)]
        assert flat(epochs[1][:3], *rest) == list(range(50))


def thread_name(batch):
    return threading.current_thread().name


def without_descriptors(batch):
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
    return batch


def batches_arrive_whole(ds, epochs):
    blobs = [random.Random(n).randbytes(300_000) for n in range(9)]
    large = lance_flight.connect(sys.argv[1]).dataset("large")
    large.put({"label": pa.array(["a", None, "b"] * 3).dictionary_encode(), "blob": blobs}, blobs=["blob"])
    batches = under(large.loader(None, 2, shuffle=False), 1, persistent_workers=True)
    for kept in [list(batches) for _ in range(3)]:
        assert pa.concat_tables(kept).equals(large.scan(blobs="bytes"))
    (worker,) = batches._iterator._workers
    trays = [file for file in Path(f"/proc/{worker.pid}/fd").iterdir() if "lance-flight-batch" in str(file.resolve())]
    assert 1 <= len(trays) <= 4
    starved = under(large.loader(None, 4, shuffle=False, prefetch=0, transform=without_descriptors), 1)
    assert next(iter(starved))["blob"].to_pylist() == blobs[:4]
    opened = under(large.loader(["label"], 4, shuffle=False, files=["blob"]), 2)
    assert [file.read() for batch in opened for file in batch["blob"]] == blobs
    for workers in 0, 1:
        assert set(under(new(ds, transform=thread_name), workers)) == {"MainThread"}


def on_its_own(loader, started, expected):
    started.wait()
    batches = under(loader, 2)
    assert [numbers(batches), numbers(batches)] == expected


def other_processes_have_their_own_epochs(ds, epochs):
    started, loader, processes = multiprocessing.get_context("spawn").Event(), new(ds), []
    for epoch, method in enumerate(["fork", "forkserver"]):
        loader.set_epoch(epoch)
        arguments = loader, started, epochs[epoch : epoch + 2]
        processes.append(multiprocessing.get_context(method).Process(target=on_its_own, args=arguments))
        processes[-1].start()
    loader.set_epoch(3)
    started.set()
    assert exit_codes(processes) == [0, 0] and numbers(loader) == epochs[3]


def exit_codes(processes):
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def one_rank(rank, url, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    ds = lance_flight.connect(url).dataset("d")
    early = ds.describe().version
    torch.distributed.barrier()
    if rank == 0:
        loader = new(ds, rank=0, world_size=2)
        new(ds.checkout(), rank=0, world_size=2)
        ds.delete("n >= 40")
    torch.distributed.barrier()
    if rank == 1:
        loader = new(ds, rank=1, world_size=2)
        refusal = raises(ValueError, lambda: new(ds.checkout(), rank=1, world_size=2))
        assert f"another rank reads version {early}" in refusal
    assert loader.version == early
    batches = under(loader, 2 * rank)
    for _ in range(2):
        seen = [None, None]
        torch.distributed.all_gather_object(seen, numbers(batches))
        assert flat(*seen) == list(range(20, 50))
    torch.distributed.destroy_process_group()


def ranks_agree_on_a_version(ds, epochs):
    context = multiprocessing.get_context("forkserver")
    ranks = [context.Process(target=one_rank, args=(rank, *sys.argv[1:])) for rank in range(2)]
    for process in ranks:
        process.start()
    assert exit_codes(ranks) == [0, 0]


def main():
    warnings.filterwarnings("error", ".*(state_dict|Length of IterableDataset|torch.distributed)")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    multiprocessing.set_forkserver_preload(["torch", "torchdata.stateful_dataloader", "lance_flight"])
    ds = lance_flight.connect(sys.argv[1]).dataset("d", version=1)
    loader = new(ds)
    epochs = [numbers(loader) for _ in range(4)]
    for case in (
        epochs_follow_the_loader,
        workers_that_are_never_asked_leave_the_epoch_alone,
        wrappers_share_out_the_work_themselves,
        a_job_resumes_on_other_ranks,
        stateful_data_loaders_resume,
        batches_arrive_whole,
        other_processes_have_their_own_epochs,
        ranks_agree_on_a_version,
    ):
        case(ds, epochs)
    runpy.run_path(f"{sys.argv[2]}/training.py")


if __name__ == "__main__":
    main()
