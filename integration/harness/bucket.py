"""What the S3, GCS and Azure test servers have in common."""

from __future__ import annotations

import http.client
import os
import socket
import subprocess
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import quote

from .server import REPO, Root

TOOLS = REPO / ".tools"
START_SECONDS = 120


class Bucket(ABC):
    """A real object store on loopback, with one bucket. Use it as a context manager.

    Methods that take `via` name the store by another `host:port`, such as a proxy's.
    """

    scheme: str
    name = "lance"

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port: int = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    @abstractmethod
    def _launch(self) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    def _create_bucket(self) -> None: ...

    @abstractmethod
    def settings(self, via: str | None = None) -> str:
        """The query of a bucket URL."""

    @abstractmethod
    def env(self, via: str | None = None) -> dict[str, str]:
        """The environment that a server needs to reach the bucket."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None:
        """Stores an object, as another program would."""

    def __enter__(self) -> Self:
        self._process = self._launch()
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                self._create_bucket()
                return self
            except OSError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.__exit__()
                    raise
                time.sleep(0.05)

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def uri(self, key: str) -> str:
        """An object's or folder's URI, for pylance and for external blobs."""
        return f"{self.scheme}://{self.name}/{quote(key)}"

    def url(self, prefix: str, via: str | None = None) -> str:
        """A folder's URL with its settings, for `--root` and `--allow-external`."""
        return f"{self.uri(prefix)}?{self.settings(via)}".removesuffix("?")

    def root(self, prefix: str | None = None, via: str | None = None) -> Root:
        """A folder as a server's root; by default a new one."""
        prefix = prefix or f"root-{uuid.uuid4().hex[:12]}"
        return Root(self.url(prefix, via), self.env(via), self.uri(prefix), self.storage_options(), self.folder(prefix))

    def storage_options(self) -> dict[str, str] | None:
        """What pylance needs to reach the bucket."""
        return None

    def folder(self, prefix: str) -> Path | None:
        """Where the server keeps a folder's objects as files, if it does."""
        return None

    def _run(self, tool: str, args: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        if not (TOOLS / tool).exists():
            raise FileNotFoundError(f"{TOOLS / tool} is missing; `make tools` installs it")
        with (self.directory / "server.log").open("wb") as log:
            command = [str(TOOLS / tool), *args]
            return subprocess.Popen(command, cwd=self.directory, env={**os.environ, **env}, stdout=log, stderr=log)

    def _send(self, method: str, target: str, headers: Mapping[str, str], body: bytes = b"") -> bytes:
        connection = http.client.HTTPConnection(self.address, timeout=60)
        try:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise OSError(f"{method} {target}: {response.status} {answer!r}")
        return answer
