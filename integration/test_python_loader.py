"""The Python client's loader: its order, its resumption, and its life in forked workers."""

import collections
import itertools
import json
import os
import pickle
import random
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import lance_flight
from harness import REPO, noise
from harness.docs import examples
from harness.vitals import eventually, metric
from lance_flight import _handoff
from lance_flight._schedule import Leg, Position, Schedule


def filled(server, name, rows, **others):
    ds = lance_flight.connect(server.location).dataset(name)
    columns = {"n": list(range(rows)), "image": [b"%d" % n for n in range(rows)], **others}
    ds.put(columns, blobs=["image"], max_rows_per_file=40)
    return ds


def numbers(batches):
    return [batch["n"].to_pylist() for batch in batches]


def rows_of(*loaders):
    return [n for loader in loaders for batch in numbers(loader) for n in batch]


def saved(loader, **options):
    return json.loads(json.dumps(loader.state_dict(**options)))


@pytest.mark.parametrize(("rows", "ranks", "size"), [(100, 1, 32), (100, 3, 8), (97, 4, 8), (96, 4, 8), (5, 4, 8)])
def test_ranks_get_equal_counts_and_every_row_once(server, name, rows, ranks, size):
    ds = filled(server, name, rows).checkout()
    by_rank = [numbers(ds.loader(["n"], size, seed=1, rank=rank, world_size=ranks)) for rank in range(ranks)]
    batches = list(itertools.chain(*by_rank))
    assert len({len(own) for own in by_rank}) == 1
    assert all(0 < len(batch) <= size for batch in batches)
    assert sorted(itertools.chain(*batches)) == list(range(rows))


def test_order_follows_seed_and_epoch_and_survives_changes(server, name):
    ds = filled(server, name, 100)
    loader = ds.loader(["n", "image"], 10, filter="n % 2 = 0", seed=3)
    first = numbers(loader)
    assert sorted(itertools.chain(*first)) == list(range(0, 100, 2)) != list(itertools.chain(*first))
    assert numbers(ds.loader(["n"], 10, filter="n % 2 = 0", seed=4)) != first
    assert ds.loader("image", 10)[0].column_names == ["image"]
    assert loader[0]["image"].to_pylist() == [b"%d" % n for n in first[0]]

    loader.set_epoch(0)
    assert numbers(itertools.islice(loader, 2)) == first[:2]
    state = saved(loader)
    ds.delete("n < 50")
    resumed = ds.loader(["n"], 10, filter="n % 2 = 0")
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert numbers(resumed) == first[2:]
    resumed.set_epoch(0)
    assert numbers(resumed) == first
    resumed.set_epoch(1)
    assert numbers(resumed) != first


def test_a_pass_without_set_epoch_is_the_next_epoch(server, name):
    ds = filled(server, name, 30)
    told, untold = ds.loader(["n"], 10), ds.loader(["n"], 10)
    epochs = []
    for epoch in np.arange(4):
        told.set_epoch(epoch)
        epochs.append(numbers(told))
    assert len({str(order) for order in epochs}) == 4
    assert numbers(untold) == epochs[0]
    assert numbers(itertools.islice(untold, 1)) == epochs[1][:1]
    assert numbers(pickle.loads(pickle.dumps(untold))) == numbers(untold) == epochs[2]
    assert (saved(untold)["epoch"], saved(told)["epoch"]) == (2, 3)
    batches = iter(untold)
    untold.set_epoch(1)
    assert numbers(batches) == epochs[1]


def test_any_run_of_resumes_deals_each_place_once():
    draw = random.Random(0)
    for _ in range(3000):
        rows, drop_last, seen = draw.randrange(200), draw.random() < 0.2, []
        position = Position(1, "", 0, 0, (Leg(1, 1),))
        while True:
            ranks, size = draw.randint(1, 6), draw.randint(1, 12)
            position = position.continued_on(ranks, size)
            schedule = Schedule.of(rows, position.legs, drop_last)
            stop = max(position.step, draw.choice([draw.randint(0, schedule.steps), schedule.steps - 1]))
            for step, rank in itertools.product(range(position.step, stop), range(ranks)):
                batch = schedule.batch(step, rank)
                assert len(batch) == size if drop_last else len(batch) <= size
                assert batch or (len(position.legs) > 1 and step == schedule.steps - 1 and (size == 1 or step == 0))
                seen += batch
            position = position.at_step(stop)
            if stop == schedule.steps:
                break
        assert len(set(seen)) == len(seen)
        if drop_last:
            assert rows - len(seen) < ranks * size
        elif len(seen) < rows:
            assert len(position.legs) == 1 and rows - len(seen) < ranks and (size == 1 or stop == 0)


@pytest.mark.parametrize("options", [{}, {"filter": "n >= 0"}, {"weights": "w"}, {"files": ["image"]}], ids=str)
def test_a_resumed_epoch_with_fewer_rows_than_ranks_loses_none(server, name, options):
    ds = filled(server, name, 12, w=[1] * 12).checkout()
    before = ds.loader(["n", "image"], 10, **options)
    batches = [next(iter(before))]
    for rank in range(3):
        loader = ds.loader(["n", "image"], 16, rank=rank, world_size=3, **options)
        loader.load_state_dict(saved(before))
        batches += loader
    assert [len(batch["image"]) for batch in batches] == [10, 1, 1, 0]
    assert sorted(np.concatenate([batch["n"] for batch in batches])) == list(range(12))


def test_a_worker_may_refill_its_memory_as_soon_as_a_batch_is_taken(monkeypatch):
    tray, pwrite = _handoff._empty_tray(), os.pwrite
    os.ftruncate(tray, 90_000)  # As after a larger batch.
    table = pa.table({"blob": [noise(50_000)]})
    handed = _handoff._fill(tray, table)

    def release_and_refill(*arguments):
        pwrite(*arguments)
        os.lseek(tray, 20_000, os.SEEK_SET)

    monkeypatch.setattr(os, "pwrite", release_and_refill)
    assert _handoff._receive(*handed).equals(table)
    assert os.lseek(tray, 0, os.SEEK_CUR) == 20_000  # Or else the next batch would be written over itself.


@pytest.mark.parametrize(
    "options", [{}, {"filter": "n % 7 > 0", "indices": range(20, 331)}, {"weights": "w", "filter": "n > 4"}], ids=str
)
def test_a_state_resumes_on_other_ranks_and_batches(server, name, options):
    ds = filled(server, name, 331, w=[n % 3 for n in range(331)])

    def job(ranks, size, state=None, seed=0):
        pinned = ds.checkout()
        loaders = [pinned.loader(["n"], size, seed=seed, rank=r, world_size=ranks, **options) for r in range(ranks)]
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        return loaders

    (whole,) = job(1, 100, seed=9)
    epochs = [sorted(rows_of(whole)) for _ in range(2)]
    seen, state = [], None
    for ranks, size, steps in (4, 10, 2), (3, 16, 1), (2, 9, 3):
        loaders = job(ranks, size, state, seed=0 if state else 9)
        seen += rows_of(*(itertools.islice(loader, steps) for loader in loaders))
        state = saved(loaders[0])
        assert all(saved(loader) == state for loader in loaders)
        ds.put({"n": [1000], "image": [b""], "w": [1]})
    loaders = job(5, 8, state)
    promised = [len(loader) for loader in loaders]
    rest = [list(loader) for loader in loaders]
    assert promised == [len(batches) for batches in rest] == promised[:1] * 5
    assert sorted(seen + rows_of(*rest)) == epochs[0]

    after = job(2, 50, saved(loaders[0]))
    assert [len(loader) for loader in after] == [0, 0] and rows_of(*after) == []
    assert sorted(rows_of(*after)) == sorted(rows_of(*loaders)) == epochs[1]


def test_a_state_of_the_last_release_goes_on_with_the_rows_that_it_had_left(server, name):
    ds = filled(server, name, 26).checkout()
    at = {"dataset": name, "version": 1, "snapshot": ds.describe().snapshot, "tag": None}
    order = {"filter": None, "seed": 3, "shuffle": True, "drop_last": False, "batch_size": 4, "world_size": 3}
    left = [[16, 3], [21, 23], [11, 10]]  # The second of two steps that share their rows.

    def resumed(size, **ranks):
        loader = ds.loader(["n"], size, **ranks)
        loader.load_state_dict({**at, **order, "epoch": 2, "batches_done": 2})
        return loader

    assert [rows_of(resumed(4, rank=rank, world_size=3)) for rank in range(3)] == left
    assert sorted(rows_of(resumed(5))) == sorted(itertools.chain(*left))


def test_a_state_of_other_rows_is_refused(server, name):
    ds = filled(server, name, 10)
    loader = ds.loader(["n"], 2, indices=[1, 2, 3])
    state = saved(loader)
    for other, cause in [
        (ds.loader(["n"], 2, indices=[1, 2, 4]), "another indices"),
        (ds.loader(["n"], 2, indices=[1, 2, 3], weights="n", filter="n > 0"), "another filter and weights"),
        (filled(server, f"{name}_2", 10).loader(["n"], 2, indices=[1, 2, 3]), "another dataset"),
    ]:
        with pytest.raises(ValueError, match=cause):
            other.load_state_dict(state)
    with pytest.raises(ValueError, match="not a loader's state"):
        loader.load_state_dict({"loader": state})
    with pytest.raises(ValueError, match="this pass has 2 batches"):
        loader.state_dict(batches_done=3)
    ds.drop()
    remade = filled(server, name, 10).loader(["n"], 2, indices=np.array([1, 2, 3], np.uint8))
    with pytest.raises(lance_flight.errors.VersionNotFound):
        remade.load_state_dict(state)
    assert sorted(rows_of(remade)) == [1, 2, 3]


@pytest.mark.filterwarnings("error")
def test_ranks_that_cannot_compare_versions_are_told(server, name):
    ds = filled(server, name, 10)
    with pytest.warns(UserWarning, match="version=1") as told:
        ds.loader(["n"], 2, rank=1, world_size=2)
    assert told[0].filename == __file__
    assert ds.checkout(1).loader(["n"], 2, rank=1, world_size=2).version == ds.loader(["n"], 2).version == 1


def test_chosen_rows(server, name):
    ds = filled(server, name, 100)
    ds.delete("n < 10")
    assert rows_of(ds.loader(["n"], 3, indices=np.array([80, 0, 5, 5]), shuffle=False)) == [90, 10, 15, 15]
    assert sorted(rows_of(ds.loader(["n"], 3, indices=iter([80, 0, 5, 7]), filter="n % 5 = 0"))) == [10, 15, 90]
    assert rows_of(ds.loader(["n"], 3, indices=[], weights="n")) == []
    for bad in [-1], [1.5], [True, False], [1, None]:
        with pytest.raises(ValueError, match="indices must be positions"):
            ds.loader(["n"], 3, indices=bad)
    with pytest.raises(lance_flight.errors.RowNotFound):
        ds.loader(["n"], 3, indices=[90])


def test_rows_are_drawn_by_weight(server, name):
    rare = [9.0 if n % 10 == 0 else 1.0 for n in range(200)]
    faults = {"negative": -1.0, "nan": float("nan"), "infinite": float("inf")}
    others = {column: [1.0] * 199 + [value] for column, value in faults.items()}
    ds = filled(server, name, 200, w=rare, few=[0, None, 1e308, 1e308, 0] * 40, same=[3] * 200, **others)
    balanced = ds.loader(["n"], 100, weights="w")
    epochs = [rows_of(balanced) for _ in range(10)]
    assert {len(epoch) for epoch in epochs} == {200}
    drawn = collections.Counter(itertools.chain(*epochs))
    assert 950 < sum(drawn[n] for n in range(0, 200, 10)) < 1050 and len(drawn) > 190
    assert {n % 5 for n in rows_of(ds.loader(["n"], 100, weights="few"))} == {2, 3}
    assert sorted(rows_of(ds.loader(["n"], 100, weights="same"))) == list(range(200))
    assert rows_of(ds.loader(["n"], 100, weights="few", indices=[0, 1, 2, 7], filter="n < 7")) == [2, 2, 2]
    for column, cause in [*((column, "finite and not negative") for column in faults), ("image", "must be numbers")]:
        with pytest.raises(ValueError, match=f"{cause}.*'{column}'"):
            ds.loader(["n"], 10, weights=column)
    with pytest.raises(ValueError, match="name of a column"):
        ds.loader(["n"], 10, weights=rare)
    with pytest.raises(ValueError, match="zero or null"):
        ds.loader(["n"], 10, weights="few", filter="n < 2")


def test_files_cost_only_the_bytes_that_are_read(serve):
    server, video = serve(), noise(8 << 20)
    ds = lance_flight.connect(server.location).dataset("d")
    ds.put({"n": [0, 1, 2], "video": [video, None, b"v"], "cover": [b"a", b"b", b"c"]}, blobs=["video", "cover"])
    (batch,) = pickle.loads(pickle.dumps(list(ds.loader(None, 3, files=["video"], shuffle=False))))
    ds.delete("n = 0")
    long, null, short = batch.pop("video")
    assert batch == {"n": [0, 1, 2], "cover": [b"a", b"b", b"c"]}
    long.seek(5 << 20)
    assert (long.read(1000), null, short.read()) == (video[5 << 20 :][:1000], None, b"v")
    assert metric(server, "lance_flight_sent_bytes_total") < 512 << 10
    (batch,) = ds.loader(["n"], 3, files="cover", indices=[0, 1], filter="n = 2", weights="n")
    assert (batch["n"], batch["cover"][0].read()) == ([2], b"c")
    with pytest.raises(ValueError, match=r"'n' .* is not a blob column"):
        ds.loader(["n"], 3, files=["n"])


def test_it_prefetches_a_few_batches_and_stops_when_abandoned(server, name):
    fetched = []
    loader = filled(server, name, 100).loader(["n"], 5, prefetch=3, transform=fetched.append)
    batches = iter(loader)
    next(batches)
    eventually(lambda: len(fetched) == 4)
    assert saved(loader)["batches_done"] == 1
    del batches
    assert len(fetched) == 4
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("lance-flight-loader")]


def test_it_keeps_a_few_bytes_for_each_row(server, name):
    rows = 300_000
    ds = lance_flight.connect(server.location).dataset(name)
    ds.put({"n": np.arange(rows)})
    for options, bytes_per_row in ({}, 1), ({"filter": "n >= 0", "weights": "n"}, 18):
        before = pa.total_allocated_bytes()
        tracemalloc.start()
        loader = ds.loader(["n"], 10, **options)
        next(iter(loader))
        held = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
        tracemalloc.stop()
        assert held < rows * bytes_per_row


def run(python, *arguments):
    environment = {"PYTHONPATH": str(REPO / "python/src")}
    return subprocess.run([python, *arguments], env=environment, check=True, timeout=280)


def test_inside_pytorch(serve, tmp_path):
    server = serve()
    filled(server, "d", 50)
    (tmp_path / "training.py").write_text("\n".join(examples("docs/training.md", "python", server)))
    run(REPO / ".tools/torch/bin/python", REPO / "integration/in_pytorch.py", server.location, tmp_path)


FORKED = """
import multiprocessing, sys, lance_flight
from pyarrow import flight
url, how = sys.argv[1:]
if how == "foreign":
    other = flight.connect(url)
    other.list_actions()
else:
    inherited = lance_flight.connect(url).dataset("d")
    inherited.describe()

def refused(call):
    try:
        call()
    except lance_flight.errors.ForkedProcess as error:
        return "spawn" in str(error)

def child():
    if how != "http":
        assert refused(lambda: lance_flight.connect(url).dataset("d").scan())
        return
    for ds in inherited, lance_flight.connect(url).dataset("d"):
        assert ds.take_blobs("image", indices=[2])[0].read() == b"2"
        assert refused(lambda: ds.put({"n": [1]}))

process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
process.start()
process.join(100)
assert process.exitcode == 0
"""


@pytest.mark.parametrize("how", ["http", "no http", "foreign"])
def test_a_forked_process_reads_over_http_or_fails_with_advice(serve, how):
    server = serve(*(["--http-listen", "off"] if how == "no http" else []))
    filled(server, "d", 3)
    run(sys.executable, "-c", FORKED, server.location, how)
