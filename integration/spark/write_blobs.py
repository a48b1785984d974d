"""Writes a blob of each kind, and reads them back. Arguments: the dataset, and the URL of the external folder."""

import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

from pyspark.sql import SparkSession

dataset, external = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
rows = spark.sql(
    """
    SELECT id, kind, IF(kind = 'null', NULL, struct(binary(data) AS data, uri, position, size)) AS blob FROM VALUES
        (0L, 'inline', 'inline bytes', NULL, NULL, NULL),
        (1L, 'packed', repeat('packed', 20000), NULL, NULL, NULL),
        (2L, 'external', NULL, :external || '/whole.bin', NULL, NULL),
        (3L, 'ranged', NULL, :external || '/shard.bin', 1000, 2000),
        (4L, 'empty', '', NULL, NULL, NULL),
        (5L, 'null', NULL, NULL, NULL, NULL) AS t(id, kind, data, uri, position, size)
    """,
    {"external": external},
)
rows.write.format("lance-flight").options(blob_columns="blob", bases=f"media={external}").mode("append").save(dataset)

written = spark.read.format("lance-flight").option("blobs", "bytes").load(dataset)
ranged = written.where("kind = 'ranged'").limit(1)
shard = Path(unquote(urlparse(external).path), "shard.bin").read_bytes()
assert [bytes(row.blob) for row in ranged.collect()] == [shard[1000:3000]]
assert "`kind` = 'ranged'" in ranged._jdf.queryExecution().executedPlan().collectLeaves().head().scan().description()
