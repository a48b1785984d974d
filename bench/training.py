"""Shuffled epochs under PyTorch's DataLoader."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from arena import Arena
from measure import OURS, Contender, Rounds, Work
from reads import stored_blobs
from samples import KIB

from harness import REPO, Server
from harness.server import clean_environment

SIZE = 128 * KIB


@contextlib.contextmanager
def _trainer(name: str, *arguments: str) -> Iterator[Contender]:
    command = [REPO / ".tools/torch/bin/python", Path(__file__).with_name("trainer.py"), str(SIZE), *arguments]
    environment = clean_environment({"LANCE_LOG": "error", "PYTHONPATH": str(REPO / "python/src")})
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:

        def order(what: str) -> None:
            assert process.stdin and process.stdout
            print(what, file=process.stdin, flush=True)
            assert process.stdout.readline(), f"the trainer of {name} failed"

        yield Contender(name, partial(order, "read"), partial(order, "check"))


def epoch(rounds: Rounds, arena: Arena, title: str) -> Work:
    """The first round, which is not counted, fills the server's disk cache if the root is a bucket."""
    name, rows = stored_blobs(arena, SIZE)
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(arena.root, "--cache-dir", folder) as server,
        _trainer(OURS, "loader", server.location, name) as served,
        _trainer("pylance", "pylance", arena.root.uri(name), json.dumps(arena.root.storage_options)) as library,
    ):
        served.pid = server.process.pid
        # The work is spread over several processes, so no CPU is shown.
        return rounds.run(Work(title, "blobs/s", rows, 0), [served, library])
