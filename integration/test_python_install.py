"""The Python client as users install it, with pyarrow alone, and the examples that they would start from."""

import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow
import pytest

from harness import REPO
from harness.docs import examples


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_client_runs_the_docs(serve, tmp_path, source):
    clone, site, pip = tmp_path / "clone", tmp_path / "site", [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(REPO / "python", clone / "python", ignore=shutil.ignore_patterns("__pycache__"))
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, clone / "python")
        (package,) = tmp_path.glob("*.whl")
    else:
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "python"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *step, cwd=clone)
        package = f"git+{clone.as_uri()}#subdirectory=python"
    run(*pip, "install", *offline, "--target", site, package)
    assert (site / "lance_flight/py.typed").exists()
    (site / "pyarrow").symlink_to(Path(pyarrow.__file__).parent)

    server = serve()
    script = "\n".join(examples("docs/python-client.md", "python", server))
    run(sys.executable, "-S", "-c", script, env={"PYTHONPATH": str(site)}, cwd=tmp_path)
    assert server.root.lance("frames").count_rows() == 400
    assert server.root.lance("pets").take_blobs("image", indices=[0])[0].read() == b"first picture"
