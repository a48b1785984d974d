import contextlib
import importlib
import itertools
import re

import pytest

from harness import Root, Server
from harness.cli import Cli

pytest_plugins = ["harness.store_fixtures", "harness.chromium"]

_names = itertools.count()


@pytest.fixture(scope="session")
def external_dir(tmp_path_factory):
    """The folder that the shared servers allow external blobs in."""
    return tmp_path_factory.mktemp("external")


@pytest.fixture
def external(external_dir, name):
    """An empty folder for this test's external blobs."""
    folder = external_dir / name
    folder.mkdir()
    return folder


@pytest.fixture
def name(request):
    """A dataset name that no other test uses."""
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', request.node.name)[:60]}_{next(_names)}"


@pytest.fixture(scope="session")
def server(tmp_path_factory, external_dir):
    """A server on disk that tests share, each under its own dataset names."""
    with Server(Root.on_disk(tmp_path_factory.mktemp("root")), "--allow-external", external_dir) as running:
        yield running


@pytest.fixture
def client(server):
    return server.client


@pytest.fixture
def cli(server, tmp_path):
    """The command line, run in the test's folder against the shared server."""
    return Cli(server.location, tmp_path)


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    """The library, kept off the network even if another test has imported it."""
    settings = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE")
    for variable, value in (dict.fromkeys(settings, "1") | {"HF_HOME": str(tmp_path / "hf")}).items():
        monkeypatch.setenv(variable, value)
    library = importlib.import_module("datasets")
    for setting in settings:
        monkeypatch.setattr(library.config, setting, True)
    return library


@pytest.fixture(params=["disk", "s3"])
def each_server(request):
    """The shared server on each store that pylance can read too."""
    return request.getfixturevalue({"disk": "server", "s3": "s3_server"}[request.param])


@pytest.fixture
def serve(tmp_path):
    """Starts servers of the test's own, by default all on one empty root, and stops them afterwards."""
    with contextlib.ExitStack() as running:

        def start(*flags, root=None, **options):
            return running.enter_context(Server(root or tmp_path / "root", *flags, **options))

        yield start
