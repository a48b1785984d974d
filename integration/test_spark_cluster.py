"""The connector's one jar through spark-submit: on a standalone cluster, and on the oldest Spark that it serves."""

import subprocess

from harness import spark
from harness.judge import kinds, lance_payloads
from harness.vitals import metric


def test_two_executors_and_two_replicas_with_tasks_that_fail_or_stall_after_staging(serve, tmp_path):
    replicas = [serve(), serve()]
    jars = spark.packages(spark.SPARK_4) / "pyspark" / "jars"
    javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", f"{jars}/*", "-d", tmp_path / "classes"]
    subprocess.run([*javac, spark.JOBS / "AfterStaging.java"], check=True)

    with spark.standalone_master(tmp_path) as master:
        conf = {
            "spark.master": master,
            "spark.executor.cores": 1,
            "spark.executor.memory": "600m",
            "spark.task.maxFailures": 2,
            "spark.speculation": "true",
            "spark.speculation.quantile": 0.75,
            "spark.speculation.minTaskRuntime": "2s",
            "spark.speculation.efficiency.enabled": "false",
            "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
            "spark.driver.extraClassPath": tmp_path / "classes",
            "spark.executor.extraClassPath": tmp_path / "classes",
        }
        addresses = ",".join(replica.location for replica in replicas)
        log = spark.submit(spark.JOBS / "cluster.py", "clips", server=addresses, conf=conf)

    assert "failed after staging" in log
    assert ["wrote a row" in output.read_text() for output in tmp_path.glob("*/app-*/*/stdout")] == [True, True]
    root, client = replicas[0].root, replicas[1].client
    written = root.lance("clips")
    assert written.to_table(columns=["id"])["id"].to_pylist() == list(range(800))
    assert lance_payloads(written, "blob") == [str(i).encode() * 100 for i in range(800)]
    assert written.version == 2, "the job that failed made a version"
    assert client.action("list_uploads", "clips")["uploads"] == []
    assert len([file for file in root.files("clips") if file.suffix == ".lance"]) == 8
    assert all(metric(replica, "lance_flight_uploads_total", state="staged") >= 2 for replica in replicas)
    assert sum(metric(replica, "lance_flight_uploads_total", state="aborted") for replica in replicas) >= 3


def test_spark_3_writes_and_reads_blobs_of_each_kind(server, name, external):
    payloads = spark.write_blobs(server, name, external, version=spark.SPARK_3)

    assert lance_payloads(server.root.lance(name), "blob") == payloads
    assert kinds(server.root.lance(name)) == [0, 1, 3, 3, 0, None]
