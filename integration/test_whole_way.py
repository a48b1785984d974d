"""One dataset goes the whole way: Spark writes it, Trino and ADBC query it, and pylance opens it."""

import pytest

from harness import flight_sql, spark
from harness.judge import descriptors, lance_payloads
from harness.trino import documented_catalog, trino_server
from harness.web import fetch

INLINE, PACKED, EXTERNAL = 0, 1, 3
QUERY = 'SELECT id, blob, blob__blob_size, blob__blob_url FROM "whole/way".media ORDER BY id'


def with_urls_fetched(rows):
    return [(number, data, size, url and fetch(url).body) for number, data, size, url in rows]


@pytest.mark.timeout(600)
def test_every_reader_gets_the_bytes_that_spark_wrote(server, external, tmp_path):
    payloads = spark.write_blobs(server, "whole/way/media", external)
    expected = [(n, data, None if data is None else len(data), data) for n, data in enumerate(payloads)]

    with trino_server(tmp_path, lance=documented_catalog(server)) as trino:
        assert with_urls_fetched(trino.rows(QUERY)) == expected

    with flight_sql.connect(server) as adbc:
        assert with_urls_fetched(flight_sql.rows(adbc, QUERY)) == expected

    dataset = server.root.lance("whole/way/media")
    ids = dataset.to_table(columns=["id"])["id"].to_pylist()
    assert dict(zip(ids, lance_payloads(dataset), strict=True)) == dict(enumerate(payloads))
    stored = dict(zip(ids, descriptors(dataset), strict=True))
    assert [stored[n][0] for n in range(4)] == [INLINE, PACKED, EXTERNAL, EXTERNAL]
    assert stored[3][2:] == (1000, 2000)
