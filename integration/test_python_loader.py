"""The Python client's loader: its order, its resumption, and its life in forked workers."""

import itertools
import json
import subprocess
import sys

import pytest

import lance_flight
from harness import REPO


def filled(server, name, rows):
    ds = lance_flight.connect(server.location).dataset(name)
    ds.put({"n": list(range(rows)), "image": [b"%d" % n for n in range(rows)]}, blobs=["image"], max_rows_per_file=40)
    return ds


def numbers(batches):
    return [batch["n"].to_pylist() for batch in batches]


@pytest.mark.parametrize(("rows", "ranks", "size"), [(100, 1, 32), (100, 3, 8), (97, 4, 8), (96, 4, 8), (5, 4, 8)])
def test_ranks_get_equal_counts_and_every_row_once(server, name, rows, ranks, size):
    ds = filled(server, name, rows)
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

    assert numbers(itertools.islice(loader, 2)) == first[:2]
    state = json.loads(json.dumps(loader.state_dict()))
    ds.delete("n < 50")
    resumed = ds.loader(["n"], 10, filter="n % 2 = 0")
    resumed.load_state_dict(state)
    resumed.set_epoch(0)
    assert numbers(resumed) == first[2:]
    assert numbers(resumed) == first
    resumed.set_epoch(1)
    assert numbers(resumed) != first
    with pytest.raises(ValueError, match="batch_size"):
        ds.loader(["n"], 5, filter="n % 2 = 0").load_state_dict(state)


def run(python, script, *arguments):
    environment = {"PYTHONPATH": str(REPO / "python/src")}
    return subprocess.run([python, "-c", script, *arguments], env=environment, check=True, timeout=200)


IN_PYTORCH = """
from torch.utils.data import DataLoader  # First: it needs a newer C++ library than the one that pyarrow would load.
import sys, lance_flight
loader = lance_flight.connect(sys.argv[1]).dataset(sys.argv[2]).loader(["n", "image"], 7, seed=5)
expected = [batch.to_pydict() for batch in loader]
assert len(expected) == 8
for workers, method in (0, None), (1, "fork"), (3, "fork"), (1, "spawn"):
    batches = DataLoader(loader, batch_size=None, num_workers=workers, multiprocessing_context=method)
    assert [batch.to_pydict() for batch in batches] == expected, (workers, method)
loader.load_state_dict(loader.state_dict(batches_done=3))
assert [batch.to_pydict() for batch in DataLoader(loader, batch_size=None, num_workers=2)] == expected[3:]
"""


def test_inside_pytorch_the_order_ignores_the_workers(server, name):
    filled(server, name, 50)
    run(REPO / ".tools/torch/bin/python", IN_PYTORCH, server.location, name)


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
    run(sys.executable, FORKED, server.location, how)
