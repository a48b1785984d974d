"""A real Trino server on loopback, which loads the packaged plugin through its own class loader."""

import contextlib
import fcntl
import functools
import socket
import subprocess

import pytest
from trino import dbapi
from trino.exceptions import TrinoQueryError

from .docs import examples
from .server import REPO, clean_environment
from .vitals import eventually

TARGET = REPO / "java" / "trino" / "target"
JVM_FLAGS = ["--add-modules=jdk.incubator.vector", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms1g", "-Xmx2g"]


@functools.cache
def java():
    """Packages the plugin if its sources have changed, and returns the Java that runs it."""
    TARGET.mkdir(exist_ok=True)
    with open(TARGET / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        made = subprocess.run(
            ["make", "--silent", "--no-print-directory", "trino"], cwd=REPO, capture_output=True, text=True
        )
    assert made.returncode == 0, made.stdout + made.stderr
    home = subprocess.check_output(["make", "--silent", "--no-print-directory", "trino-java-home"], cwd=REPO, text=True)
    return f"{home.strip()}/bin/java"


def documented_catalog(server):
    """The catalog file of the docs, aimed at a server."""
    return examples("docs/trino.md", "properties", server)[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Trino:
    def __init__(self, port):
        self.connection = dbapi.connect("127.0.0.1", port, user="test", catalog="lance", schema="default")

    def rows(self, statement, *parameters):
        cursor = self.connection.cursor()
        cursor.execute(statement, parameters or None)
        return [tuple(row) for row in cursor.fetchall()]

    def column(self, statement, *parameters):
        return [row[0] for row in self.rows(statement, *parameters)]

    def refuses(self, statement, error_name, *mentions):
        with pytest.raises(TrinoQueryError) as caught:
            self.rows(statement)
        assert caught.value.error_name == error_name, caught.value
        for mention in mentions:
            assert mention in caught.value.message

    def can_run_tasks(self):
        with contextlib.suppress(TrinoQueryError):
            return self.rows("SELECT 1 FROM system.runtime.nodes WHERE state = 'active'")


@contextlib.contextmanager
def trino_server(folder, **catalogs):
    """Starts Trino with catalogs, each given as the text of its file, and with the JVM flags of the docs."""
    command = [java(), *JVM_FLAGS, *examples("docs/trino.md", "text")[0].split()]
    (folder / "etc" / "catalog").mkdir(parents=True)
    for name, text in catalogs.items():
        (folder / "etc" / "catalog" / f"{name}.properties").write_text(text)
    port = free_port()
    settings = {
        "node.environment": "test",
        "node.bind-ip": "127.0.0.1",
        "node.internal-address": "127.0.0.1",
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://127.0.0.1:{port}",
        "plugin.dir": TARGET / "plugin",
    }
    (folder / "etc" / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    class_path = f"{TARGET / 'test-classes'}:{(TARGET / 'server.classpath').read_text()}"
    command += ["-Dconfig=etc/config.properties", "-cp", class_path, "io.lanceflight.trino.TrinoLauncher"]
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=clean_environment()
        )

    def started():
        assert process.poll() is None, log.read_text()[-8000:]
        return "SERVER STARTED" in log.read_text()

    try:
        eventually(started, seconds=240)
        trino = Trino(port)
        eventually(trino.can_run_tasks)
        yield trino
    finally:
        process.kill()
        process.wait()
