"""A GCS server for tests: fake-gcs-server, which checks no credential or signature."""

from __future__ import annotations

import json
import subprocess
from urllib.parse import quote

from .bucket import Bucket


class GCS(Bucket):
    scheme = "gs"

    def _launch(self) -> subprocess.Popen[bytes]:
        args = ["-scheme", "http", "-backend", "memory", "-log-level", "error"]
        args += ["-host", "127.0.0.1", "-port", str(self.port), "-public-host", self.address]
        return self._run("bin/fake-gcs-server", args, {})

    def _create_bucket(self) -> None:
        body = json.dumps({"name": self.name}).encode()
        self._send("POST", "/storage/v1/b", {"Content-Type": "application/json"}, body)

    def settings(self, via: str | None = None) -> str:
        return ""

    def env(self, via: str | None = None) -> dict[str, str]:
        return {"STORAGE_EMULATOR_HOST": via or self.address}

    def put(self, key: str, data: bytes) -> None:
        target = f"/upload/storage/v1/b/{self.name}/o?uploadType=media&name={quote(key, safe='')}"
        self._send("POST", target, {"Content-Type": "application/octet-stream"}, data)
