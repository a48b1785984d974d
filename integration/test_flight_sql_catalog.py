"""How Flight SQL names and lists datasets, and for whom."""

import pyarrow as pa

from harness import blob_table
from harness.access import token_of, write_tokens
from harness.flight_sql import connect, fetch, rows, sql_refused


def test_names_listings_and_grants(serve, tmp_path):
    tokens = write_tokens(
        tmp_path / "tokens", admin={"*": "admin"}, reader={"a/": "read", "Top": "read", "default/": "read"}
    )
    server = serve("--auth-file", tokens)
    for dataset in ("Top", "a/b/c", "a/d-e", "a/broken", "default/x", "secret", "z/secret"):
        server.connect(token=token_of("admin")).put(dataset, blob_table([b"x"], name=[dataset]))
    for manifest in (server.root.path / "a/broken.lance/_versions").glob("*.manifest"):
        manifest.write_bytes(b"not a manifest")
    server = serve("--auth-file", tokens)
    with connect(server, token_of("reader")) as connection:
        for dataset, spellings in {
            "Top": ["Top", "top", '"Top"', "default.Top", 'lance."default".TOP'],
            "a/b/c": ['"a/b".c', '"a/b/c"', "`a/b/c`", 'lance."a/b"."c"', 'default."a/b/c"'],
            "a/d-e": ['a."d-e"', 'A."d-e"'],
            "default/x": ['"default/x"'],
        }.items():
            for spelling in spellings:
                assert rows(connection, f"SELECT name FROM {spelling}") == [(dataset,)], spelling
        for table in ("secret", "SECRET", "z.secret", "absent"):
            with sql_refused("FORBIDDEN"):
                fetch(connection, f"SELECT count(*) FROM {table}")
        with sql_refused("DATASET_NOT_FOUND", '"a/b/c"'):
            fetch(connection, 'SELECT * FROM "a/b".cc')

        visible = [("a", "broken"), ("a", "d-e"), ("a/b", "c"), ("default", "Top"), ("default", "default/x")]
        listed = "SELECT table_schema, table_name FROM information_schema.tables WHERE table_type <> 'VIEW'"
        assert rows(connection, listed + " ORDER BY 1, 2") == visible
        schemas = fetch(connection, "SELECT schema_name FROM INFORMATION_SCHEMA.SCHEMATA")["schema_name"].to_pylist()
        assert schemas == ["a", "a/b", "default", "information_schema"]
        described = "SELECT column_name, data_type FROM information_schema.columns c WHERE c.table_name = ?"
        assert rows(connection, described + " AND ordinal_position > 1", "c") == [
            ("blob", "VARBINARY"),
            ("name", "VARCHAR"),
        ]
        assert rows(connection, "SELECT count(*) FROM information_schema.columns WHERE column_name = 'blob'") == [(4,)]

        (catalog,) = connection.adbc_get_objects(table_types_filter=["TABLE"]).read_all().to_pylist()
        tables = {
            (s["db_schema_name"], t["table_name"]): t
            for s in catalog["catalog_db_schemas"]
            for t in s["db_schema_tables"]
        }
        assert (catalog["catalog_name"], sorted(tables)) == ("lance", visible)
        assert [column["column_name"] for column in tables["a/b", "c"]["table_columns"]] == ["id", "blob", "name"]
        assert connection.adbc_get_table_schema("c", db_schema_filter="a/b").types == [
            pa.int64(),
            pa.binary(),
            pa.string(),
        ]
        assert connection.adbc_get_table_types() == ["TABLE", "VIEW"]
        assert connection.adbc_get_info()["vendor_name"] == "lance-flight"
        assert (connection.adbc_current_catalog, connection.adbc_current_db_schema) == ("lance", "default")

    with connect(server, token_of("admin")) as connection, connection.cursor() as cursor:
        (partition,), _ = cursor.adbc_execute_partitions("SELECT * FROM secret")
    with connect(server, token_of("reader")) as connection, connection.cursor() as cursor, sql_refused("FORBIDDEN"):
        cursor.adbc_read_partition(partition)
    with sql_refused("UNAUTHENTICATED"), connect(server) as connection:
        fetch(connection, "SELECT 1")
