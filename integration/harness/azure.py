"""An Azure Blob Storage server for tests: Azurite."""

from __future__ import annotations

import base64
import hmac
import subprocess
from email.utils import formatdate
from urllib.parse import quote

from .bucket import Bucket

ACCOUNT = "test"
KEY = "dGVzdGtleQ=="


class Azure(Bucket):
    scheme = "az"  # as pylance spells it; the server takes `azblob` too

    def _launch(self) -> subprocess.Popen[bytes]:
        args = ["--blobHost", "127.0.0.1", "--blobPort", str(self.port), "--inMemoryPersistence"]
        args += ["--disableTelemetry", "--silent", "--skipApiVersionCheck"]
        return self._run("azurite/node_modules/.bin/azurite-blob", args, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"})

    def _create_bucket(self) -> None:
        self._put(f"/{ACCOUNT}/{self.name}", {"restype": "container"}, {}, b"")

    def settings(self, via: str | None = None) -> str:
        return f"protocol=http&localemu=true&domain={via or self.address}"

    def env(self, via: str | None = None) -> dict[str, str]:
        return {"AZURE_STORAGE_ACCOUNT": ACCOUNT, "AZURE_STORAGE_KEY": KEY}

    def storage_options(self) -> dict[str, str]:
        return {
            "account_name": ACCOUNT,
            "account_key": KEY,
            "azure_storage_endpoint": f"http://{self.address}/{ACCOUNT}",
            "allow_http": "true",
        }

    def put(self, key: str, data: bytes) -> None:
        self._put(f"/{ACCOUNT}/{self.name}/{quote(key)}", {}, {"x-ms-blob-type": "BlockBlob"}, data)

    def _put(self, path: str, query: dict[str, str], headers: dict[str, str], body: bytes) -> None:
        headers = {**headers, "x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-12-02"}
        lines = ["PUT", "", "", str(len(body) or ""), *[""] * 8]
        lines += [f"{name}:{value}" for name, value in sorted(headers.items())]
        lines += [f"/{ACCOUNT}{path}", *(f"{name}:{value}" for name, value in query.items())]
        signature = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{base64.b64encode(signature).decode()}"
        target = path + "".join(f"?{name}={value}" for name, value in query.items())
        self._send("PUT", target, headers, body)
