"""Fixtures for the object stores. Each server starts on first use, and lasts the session."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pytest

from .azure import Azure
from .gcs import GCS
from .proxy import Proxy
from .s3 import S3
from .server import Server


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[S3]:
    with S3(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="session")
def gcs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[GCS]:
    with GCS(tmp_path_factory.mktemp("gcs")) as store:
        yield store


@pytest.fixture(scope="session")
def azure(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Azure]:
    with Azure(tmp_path_factory.mktemp("azure")) as store:
        yield store


@pytest.fixture
def s3_proxy(s3: S3) -> Iterator[Proxy]:
    with Proxy(s3.address) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def s3_server(s3: S3, external_dir: Path) -> Iterator[Server]:
    """A server on S3 that tests share. External blobs may be in `external_dir`, or under `s3.uri("external")`."""
    with Server(s3.root(), "--allow-external", external_dir, "--allow-external", s3.uri("external")) as running:
        yield running
