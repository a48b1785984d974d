"""An S3 server for tests: versitygw over a directory."""

from __future__ import annotations

import hashlib
import hmac
import os
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

from .bucket import Bucket

ACCESS_KEY = "testkey"
SECRET_KEY = "testsecret"
REGION = "us-east-1"


class S3(Bucket):
    scheme = "s3"
    backend_flags: tuple[str, ...] = ()

    def _launch(self) -> subprocess.Popen[bytes]:
        (self.directory / "buckets").mkdir()
        args = ["--port", self.address, "--keep-alive", "--quiet", "posix", *self.backend_flags]
        args.append(str(self.directory / "buckets"))
        return self._run("bin/versitygw", args, {"ROOT_ACCESS_KEY": ACCESS_KEY, "ROOT_SECRET_KEY": SECRET_KEY})

    def _create_bucket(self) -> None:
        self.request("PUT")

    def settings(self, via: str | None = None) -> str:
        return f"region={REGION}&endpoint=http://{via or self.address}&use_path_style=true"

    def env(self, via: str | None = None) -> dict[str, str]:
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def storage_options(self, via: str | None = None) -> dict[str, str]:
        return {
            "aws_access_key_id": ACCESS_KEY,
            "aws_secret_access_key": SECRET_KEY,
            "aws_region": REGION,
            "aws_endpoint": f"http://{via or self.address}",
            "allow_http": "true",
        }

    def put(self, key: str, data: bytes) -> None:
        self.request("PUT", key, body=data)

    def get(self, key: str) -> bytes:
        return self.request("GET", key)

    def delete(self, key: str) -> None:
        self.request("DELETE", key)

    def folder(self, prefix: str) -> Path:
        return self.directory / "buckets" / self.name / prefix

    def request(self, method: str, key: str = "", query: str = "", body: bytes = b"") -> bytes:
        """Sends a signed request. `query` is in canonical form, as in `policy=`."""
        path = f"/{self.name}/{quote(key)}" if key else f"/{self.name}"
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        headers = {"host": self.address, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": now}
        signed, scope = ";".join(headers), f"{now[:8]}/{REGION}/s3/aws4_request"
        lines = [method, path, query, *(f"{k}:{v}" for k, v in headers.items()), "", signed, "UNSIGNED-PAYLOAD"]
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        signature = f"AWS4{SECRET_KEY}".encode()
        for text in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"]:
            signature = hmac.digest(signature, text.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/{scope},SignedHeaders={signed},Signature={signature.hex()}"
        )
        return self._send(method, f"{path}?{query}".removesuffix("?"), headers, body)
