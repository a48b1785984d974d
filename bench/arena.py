"""Starts the contenders, each in a process of its own, on one root."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import BASELINE, OURS

from harness import REPO, Client, Root, Server
from harness.s3 import S3
from harness.server import clean_environment

S3_DELAY_SECONDS = 0.025
STALLED_SHARE, STALL_SECONDS = 1 / 200, 2


@dataclass
class Peer:
    name: str
    location: str
    pid: int

    def connect(self) -> Any:
        return Client(self.location)


@dataclass
class Arena:
    root: Any
    """As the contenders reach it."""
    direct: Any
    """The same root without the added delay, for setting up and checking."""
    servers: list[Peer]
    """Ours, the wrapper, and the baseline if there is one."""
    ceiling: Peer
    stalling: Any = None
    """On S3, the same root with a delay and with stalls."""


@contextlib.contextmanager
def _python(script: Path, *arguments: str) -> Iterator[tuple[str, int]]:
    """Runs a program that prints one line once it serves, and ends when its input does."""
    environment = clean_environment({"LANCE_LOG": "error"})
    command = [sys.executable, str(script), *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stdout
        yield process.stdout.readline().strip(), process.pid


@contextlib.contextmanager
def _arena(root: Any, direct: Any, baseline: Path | None) -> Iterator[Arena]:
    rivals = Path(__file__).with_name("rivals.py")
    with (
        Server(root) as server,
        Server(root, program=baseline) if baseline else contextlib.nullcontext() as before,
        _python(rivals, root.lance_url, json.dumps(root.storage_options)) as (wrapper_port, wrapper_pid),
        _python(rivals) as (ceiling_port, ceiling_pid),
    ):
        servers = [
            Peer(OURS, server.location, server.process.pid),
            Peer("wrapper", f"grpc://127.0.0.1:{wrapper_port}", wrapper_pid),
            *([Peer(BASELINE, before.location, before.process.pid)] if before else []),
        ]
        yield Arena(root, direct, servers, Peer("ceiling", f"grpc://127.0.0.1:{ceiling_port}", ceiling_pid))


def on_disk(folder: Path, baseline: Path | None) -> contextlib.AbstractContextManager[Arena]:
    root = Root.on_disk(folder)
    return _arena(root, root, baseline)


@contextlib.contextmanager
def _proxy(s3: S3, *stalls: float) -> Iterator[str]:
    arguments = map(str, [S3_DELAY_SECONDS, *stalls])
    with _python(REPO / "integration/harness/proxy.py", s3.address, *arguments) as (address, _):
        yield address


@contextlib.contextmanager
def on_s3(folder: Path, baseline: Path | None) -> Iterator[Arena]:
    with S3(folder) as s3, _proxy(s3) as proxy, _proxy(s3, STALLED_SHARE, STALL_SECONDS) as stalling:
        root = s3.root("bench", via=proxy)
        root.storage_options = s3.storage_options(via=proxy)
        with _arena(root, s3.root("bench"), baseline) as arena:
            arena.stalling = s3.root("bench", via=stalling)
            yield arena
