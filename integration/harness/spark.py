"""Real PySpark with the connector's jar, on loopback."""

import contextlib
import fcntl
import functools
import os
import re
import signal
import subprocess
import sys
import tempfile

import pytest

from .server import REPO, clean_environment
from .tables import noise
from .vitals import eventually

SPARK_4, SPARK_3 = "4.3.0", "3.5.10"
JOBS = REPO / "integration" / "spark"
JVM_FLAGS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@functools.cache
def jar():
    """Builds the jar if its sources have changed."""
    target = REPO / "java" / "spark" / "target"
    target.mkdir(exist_ok=True)
    with open(target / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "--silent", "spark"], cwd=REPO, check=True)
    return target / "lance-flight-spark-0.1.0.jar"


def packages(version):
    folder = REPO / ".tools" / "spark" / version
    assert (folder / ".installed").exists(), f"PySpark {version} is missing; run `make tools`"
    return folder


def environment(version):
    return {
        "SPARK_HOME": str(packages(version) / "pyspark"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LAUNCHER_OPTS": JVM_FLAGS,
        "SPARK_DAEMON_JAVA_OPTS": JVM_FLAGS,
        "PYSPARK_PYTHON": sys.executable,
    }


def settings(folder):
    return {
        "spark.master": "local[2,2]",
        "spark.jars": str(jar()),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.driver.extraJavaOptions": JVM_FLAGS,
        "spark.executor.extraJavaOptions": JVM_FLAGS,
    }


@contextlib.contextmanager
def process(version, program, *arguments, cwd, env=None):
    """Runs one of Spark's programs, whose log() is its output. Its whole process group ends with the block."""
    with tempfile.TemporaryFile("a+b") as log:
        running = subprocess.Popen(
            [str(word) for word in (packages(version) / "pyspark" / "bin" / program, *arguments)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env=clean_environment({**environment(version), **(env or {})}),
            start_new_session=True,
        )
        running.log = lambda: os.pread(log.fileno(), os.fstat(log.fileno()).st_size, 0).decode(errors="replace")
        try:
            yield running
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(running.pid, signal.SIGKILL)
            running.wait()


def submit(script, *arguments, server, version=SPARK_4, conf=None):
    """Runs a PySpark script to its end, with LANCE_FLIGHT_SERVER set to the given address, and returns its output."""
    with tempfile.TemporaryDirectory() as folder:
        chosen = {**settings(folder), "spark.local.dir": folder, "spark.log.level": "WARN", **(conf or {})}
        flags = [word for key, value in chosen.items() for word in ("--conf", f"{key}={value}")]
        env = {"LANCE_FLIGHT_SERVER": server}
        with process(version, "spark-submit", *flags, script, *arguments, cwd=folder, env=env) as job:
            assert job.wait() == 0, job.log()[-20000:]
            return job.log()


def write_blobs(server, dataset, external, version=SPARK_4):
    """Has Spark write `id`, `kind` and the blob column `blob`, and returns each row's payload in the order of `id`.

    The kinds are inline, packed, external, ranged, empty and null. `external` is a folder that the server allows.
    """
    whole, shard = noise(5000), noise(9000)
    (external / "whole.bin").write_bytes(whole)
    (external / "shard.bin").write_bytes(shard)
    submit(JOBS / "write_blobs.py", dataset, external.as_uri(), server=server.location, version=version)
    return [b"inline bytes", b"packed" * 20000, whole, shard[1000:3000], b"", None]


@contextlib.contextmanager
def session(folder, conf):
    """A Spark 4 session that this process drives."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages(SPARK_4))
        for key in [key for key in os.environ if key.startswith("LANCE_FLIGHT_") and key != "LANCE_FLIGHT_BINARY"]:
            patch.delenv(key)
        for key, value in environment(SPARK_4).items():
            patch.setenv(key, value)
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        spark = SparkSession.builder.config(map={**settings(folder), **conf}).getOrCreate()
        try:
            yield spark
        finally:
            spark.stop()
            gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
            gateway.shutdown()
            gateway.proc.stdin.close()
            gateway.proc.wait()


@contextlib.contextmanager
def standalone_master(folder):
    """A master and two workers of one core each. Yields the master's address."""
    (folder / "master.conf").write_text("spark.master.rest.enabled false\n")
    with contextlib.ExitStack() as running:

        def start(daemon, host, *arguments):
            command = [f"org.apache.spark.deploy.{daemon}", "--host", host, "--port", 0, "--webui-port", 0, *arguments]
            return running.enter_context(process(SPARK_4, "spark-class", *command, cwd=folder))

        def announced():
            assert master.poll() is None, master.log()
            return re.search(r"spark://127\.0\.0\.1:\d+", master.log())

        master = start("master.Master", "127.0.0.1", "--properties-file", "master.conf")
        address = eventually(announced, seconds=200).group()
        # Spark starts a speculative attempt only on a host of another name.
        for host in ("127.0.0.1", "localhost"):
            start("worker.Worker", host, "--cores", 1, "--memory", "1g", "--work-dir", folder / host, address)
        yield address
