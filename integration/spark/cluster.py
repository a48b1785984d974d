"""Writes with tasks that fail or stall after staging, and reads. Arguments: the dataset."""

import sys
import time

from pyspark.sql import SparkSession
from pyspark.sql.types import StringType

(dataset,) = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
spark.udf.registerJavaFunction("after_staging", "AfterStaging", StringType())
while spark.sparkContext._jsc.sc().getExecutorIds().size() < 2:
    time.sleep(0.1)


def append(first_id, fault):
    rows = spark.range(first_id, first_id + 400, numPartitions=4).selectExpr(
        "id",
        "binary(repeat(string(id), 100)) AS blob",
        f"after_staging(IF(id % 400 = 150, '{fault}', '')) AS fault",
    )
    rows.write.format("lance-flight").option("blob_columns", "blob").mode("append").save(dataset)


append(0, "fail once")
append(400, "stall")  # Only a speculative attempt can end this job.
try:
    append(800, "fail always")
except Exception as error:
    assert "failed after staging" in str(error), error
else:
    raise AssertionError("the job did not fail")

written = spark.read.format("lance-flight").options(blobs="bytes", max_endpoints=4).load(dataset)
assert [(row.id, row.blob) for row in written.collect()] == [(i, str(i).encode() * 100) for i in range(800)]
