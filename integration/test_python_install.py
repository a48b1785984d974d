"""The Python client as users install it, with pyarrow alone, and the examples that they would start from."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import PIL
import pyarrow
import pytest

from harness import REPO, binary
from harness.docs import DEFAULT_ADDRESS, examples


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


@pytest.fixture(scope="module", params=["wheel", "git"])
def site(request, tmp_path_factory):
    """A folder of packages outside the checkout, with the client and pyarrow."""
    tmp_path = tmp_path_factory.mktemp("installed")
    clone, site, pip = tmp_path / "clone", tmp_path / "site", [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(REPO / "python", clone / "python", ignore=shutil.ignore_patterns("__pycache__"))
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if request.param == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, clone / "python")
        (package,) = tmp_path.glob("*.whl")
    else:
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "python"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *step, cwd=clone)
        package = f"git+{clone.as_uri()}#subdirectory=python"
    run(*pip, "install", *offline, "--target", site, package)
    assert (site / "lance_flight/py.typed").exists()
    (site / "pyarrow").symlink_to(Path(pyarrow.__file__).parent)
    return site


def test_the_installed_client_runs_the_docs(serve, tmp_path, site):
    server = serve()
    script = "\n".join(examples("docs/python-client.md", "python", server))
    run(sys.executable, "-S", "-c", script, env={"PYTHONPATH": str(site)}, cwd=tmp_path)
    assert server.root.lance("frames").count_rows() == 400
    assert server.root.lance("pets").take_blobs("image", indices=[0])[0].read() == b"first picture"


def without_sizes(text):
    """They follow the machine's zlib."""
    return re.sub(r"[\d.]+ KiB", "some KiB", text)


def test_the_guide_prints_what_it_says(serve, tmp_path, site):
    extras = tmp_path / "extras"
    extras.mkdir()
    (extras / "PIL").symlink_to(Path(PIL.__file__).parent)
    (extras / "lance-flight").symlink_to(binary())
    server = serve()
    guide = (REPO / "docs/guide.md").read_text().replace(DEFAULT_ADDRESS, server.flight_address)
    steps = re.findall(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", guide, re.DOTALL | re.MULTILINE)
    assert len(steps) == guide.count("```python") + guide.count("```sh") > 10
    printed = subprocess.check_output(
        [sys.executable, "-S", REPO / "integration/follow_guide.py"],
        input=json.dumps([(language, code) for language, code, _ in steps]).encode(),
        env={
            "PYTHONPATH": f"{site}:{extras}",
            "PATH": f"{extras}:{os.defpath}",
            "LANCE_FLIGHT_SERVER": server.location,
        },
        cwd=tmp_path,
    )
    assert [without_sizes(text) for text in json.loads(printed)] == [without_sizes(text) for *_, text in steps]

    kept = server.root.lance("photos").to_table(columns=["path", "owner"]).to_pydict()
    assert 3 not in kept["owner"]
    exported = [picture.read_bytes() for picture in (tmp_path / "shared").rglob("*.png")]
    assert sorted(exported) == sorted((tmp_path / "photos" / path).read_bytes() for path in kept["path"])
