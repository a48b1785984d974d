"""What a question about one table costs on S3, among 300 datasets."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyarrow import flight

from harness import Server, refused
from harness.flight_sql import connect, rows
from harness.proxy import Proxy

ROW = pa.table({"id": [1]})
NAMES = [f"Set{i}" for i in range(260)] + [f"team{i}/Set{i}" for i in range(40)]
MOST_REQUESTS = 12


@pytest.fixture(scope="module")
def proxied(s3):
    with Server(s3.root("many")) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: writer.client.put(name, ROW), NAMES))
        writer.client.stage("team3/Staged", ROW, upload="u")
        writer.client.stage("unused/Staged", ROW, upload="u")
    with Proxy(s3.address) as proxy, Server(s3.root("many", via=proxy.address)) as server:
        yield server, proxy


@pytest.fixture
def server(proxied):
    """Fails the test if it has asked the store much."""
    server, proxy = proxied
    proxy.reset()
    yield server
    assert len(proxy.requests) <= MOST_REQUESTS, [request.query for request in proxy.requests]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("SELECT id FROM set7", [(1,)]),
        ("SELECT id FROM TEAM8.set8", [(1,)]),
        ("SELECT table_name FROM information_schema.tables WHERE table_schema = 'team3'", [("Set3",)]),
        ("SELECT schema_name FROM information_schema.schemata WHERE schema_name IN ('team3', 'unused')", [("team3",)]),
        (
            "SELECT column_name FROM information_schema.columns WHERE table_schema = 'default' AND table_name = 'Set9'",
            [("id",)],
        ),
    ],
)
def test_sql_about_one_name(server, statement, expected):
    with connect(server) as connection:
        assert rows(connection, statement) == expected


def test_a_table_that_is_absent(server):
    with refused("DATASET_NOT_FOUND", '"Set100"'):
        server.client.get(op="sql", query="SELECT * FROM Set1000").read_all()


@pytest.mark.parametrize(("schema", "table"), [("default", "Set10"), ("team11", "Set11")])
def test_catalog_calls_about_one_name(server, schema, table):
    with connect(server) as connection:
        objects = connection.adbc_get_objects(db_schema_filter=schema, table_name_filter=table)
        (catalog,) = objects.read_all().to_pylist()
    ((found,),) = (schema["db_schema_tables"] for schema in catalog["catalog_db_schemas"])
    assert (found["table_name"], found["table_columns"][0]["column_name"]) == (table, "id")


def test_listing_a_prefix(server):
    assert server.client.action("list_datasets", prefix="TEAM39/", ignore_case=True) == {"datasets": ["team39/Set39"]}
    assert server.client.action("list_datasets", prefix="TEAM39/") == {"datasets": []}
    listed = server.client.flight.list_flights(b"Set259")
    assert [info.descriptor for info in listed] == [flight.FlightDescriptor.for_path("Set259")]


def test_a_name_without_a_schema_costs_a_listing_of_each_folder(proxied):
    server, proxy = proxied
    proxy.reset()
    with connect(server) as connection:
        statement = "SELECT table_schema FROM information_schema.tables WHERE table_name = 'Set5' ORDER BY 1"
        assert rows(connection, statement) == [("default",), ("team5",)]
    assert len(proxy.requests) <= 41 + MOST_REQUESTS


def test_versions_and_tags_are_read_once_and_never_stale(proxied):
    server, proxy = proxied
    client = server.client
    for version in range(2, 22):
        client.put("Set0", ROW)
        client.action("tag", "Set0", tag=f"v{version}", version=version)
    first = client.action("list_versions", "Set0")
    proxy.reset()
    assert client.action("list_versions", "Set0") == first
    assert len(proxy.requests) <= 4

    client.action("untag", "Set0", tag="v2")
    client.action("tag", "Set0", tag="v2", version=1)
    assert [version["tags"] for version in client.action("list_versions", "Set0")["versions"][:2]] == [["v2"], []]
    client.action("drop", "Set0")
    client.put("Set0", pa.table({"id": [1, 2]}))
    assert [version["rows"] for version in client.action("list_versions", "Set0")["versions"]] == [2]
