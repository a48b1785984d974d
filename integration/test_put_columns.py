"""Ordinary columns: what a new dataset stores, and how other libraries' spellings are converted."""

import datetime as dt
import decimal
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from harness import blob_table, refused
from harness.judge import lance_payloads

WHEN = dt.datetime(2024, 3, 4, 5, 6, 7, tzinfo=dt.timezone.utc)
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int32(), nullable=False),
        ("label", pa.string()),
        ("score", pa.float32()),
        ("count", pa.uint16()),
        ("tags", pa.list_(pa.string())),
        ("vector", pa.list_(pa.float32(), 2)),
        ("at", pa.timestamp("ms", "UTC")),
        ("box", pa.struct([("x", pa.int16()), ("note", pa.string())])),
        ("raw", pa.binary()),
    ]
)
FULL = {"id": 1, "label": "cat", "score": 0.5, "count": 3, "tags": ["a"], "vector": [1.0, 2.0], "at": WHEN, "raw": b"r"}
ROWS = [{**FULL, "box": {"x": 1}}, {"id": 2}]


def from_duckdb():
    return duckdb.sql(
        """select * from (values
        ('r'::blob, 1::hugeint, 'cat'::enum('cat', 'dog'), 0.5, 3, ['a'], [1, 2],
            timestamptz '2024-03-04 05:06:07Z', {x: 1}),
        (null, 2, null, null, null, null, null, null, null)
        ) rows(raw, id, label, score, count, tags, vector, "at", box)"""
    ).to_arrow_table()


def from_pandas():
    return pa.Table.from_pandas(pd.DataFrame(ROWS).astype({"label": "category", "at": "datetime64[ns, Etc/UTC]"}))


def from_polars():
    frame = pl.DataFrame(ROWS, schema_overrides={"label": pl.Categorical})
    return frame.to_arrow(compat_level=pl.CompatLevel.newest())


@pytest.mark.parametrize("source", [from_pandas, from_polars, from_duckdb])
def test_other_libraries_append_and_create(server, name, source):
    duckdb.sql("set timezone = 'UTC'")
    server.client.put(name, SCHEMA.empty_table())
    server.client.put(name, source())
    assert server.root.lance(name).to_table().equals(pa.Table.from_pylist(ROWS, SCHEMA))

    server.client.put(name, source(), mode="overwrite")
    created = server.root.lance(name).to_table()
    assert created.to_pylist() == source().to_pylist()
    assert not any(word in str(created.schema.types) for word in ("dictionary", "view"))


def test_every_type_is_stored_as_sent(each_server, name):
    values = {
        pa.bool_(): True,
        pa.int8(): -1,
        pa.uint64(): 2**64 - 1,
        pa.float16(): np.float16(1.5),
        pa.decimal128(12, 2): decimal.Decimal("-1.25"),
        pa.decimal256(50, 2): decimal.Decimal("1e40"),
        pa.date32(): WHEN.date(),
        pa.time64("us"): WHEN.time(),
        pa.duration("ms"): 5,
        pa.timestamp("ns", "Europe/Paris"): WHEN,
        pa.large_string(): "é",
        pa.binary(2): b"ab",
        pa.large_list(pa.list_(pa.int8())): [[1, None], None, []],
        pa.list_(pa.struct([("a", pa.string())])): [{"a": "x"}, None],
        pa.list_(pa.float64(), 3): [1.0, None, 3.0],
        pa.map_(pa.string(), pa.int32()): [("k", 1), ("n", None)],
    }
    table = pa.table({f"c{i}": pa.array([v, None, v, v], kind) for i, (kind, v) in enumerate(values.items())}).slice(1)
    each_server.client.put(name, table)
    dataset = each_server.root.lance(name)
    dataset.validate()
    assert dataset.to_table().equals(table)


def test_extension_types_are_kept(server, name):
    table = pa.table(
        {
            "uuid": pa.array([uuid.UUID(int=5).bytes], pa.uuid()),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2), np.float32)),
            "json": pa.array(['{"a":[1,null]}'], pa.json_()),
        }
    )
    server.client.put(name, table)
    server.client.put(name, pa.table({column: table[column].chunk(0).storage for column in table.column_names}))
    assert server.root.lance(name).to_table().equals(pa.concat_tables([table, table]))
    with refused("SCHEMA_MISMATCH", "row 1", '"json"'):
        server.client.put(name, pa.table({"json": ["1", "{"]}))


def test_appending_to_a_dictionary_column_that_lance_made(server, name):
    server.root.write(name, pa.table({"label": pa.array(["a", None]).dictionary_encode()}))
    server.client.put(name, pa.table({"label": ["b", "a", None, "b"]}))
    server.client.action("compact", name)
    assert server.root.lance(name).to_table()["label"].to_pylist() == ["a", None, "b", "a", None, "b"]


def test_metadata_is_kept_but_for_what_a_read_added(server, name):
    table = blob_table([b"x"]).replace_schema_metadata({"licence": "CC0"})
    table = table.set_column(0, pa.field("id", pa.int64(), metadata={"unit": "m"}), table["id"])
    server.client.put(name, table)
    server.client.put(name + "copy", server.client.scan(name, blobs="bytes"), blob_columns=["blob"])
    copy = server.root.lance(name + "copy")
    assert copy.schema.metadata == {b"licence": b"CC0"}
    assert copy.schema.field("id").metadata == {b"unit": b"m"}
    assert "lance_flight" not in repr(copy.lance_schema)
    assert lance_payloads(copy) == [b"x"]


@pytest.mark.parametrize(
    "columns, mentions",
    [
        ({"label": [1]}, ['"label"', "int64", "utf8"]),
        ({"raw": ["text"]}, ['"raw"', "utf8", "binary"]),
        ({"at": [dt.datetime(2024, 1, 1)]}, ['"at"', "timestamp[us]", "timestamp[ms, tz=UTC]"]),
        ({"lable": ["a"]}, ['"lable"', '"label"']),
        ({"box": [{"y": 1}]}, ['"box.y"']),
        ({"count": [1, -1]}, ['"count"', "row 1", "int64", "uint16"]),
        ({"count": [1.0, 1.5]}, ['"count"', "row 1"]),
        ({"vector": [[1, 2], [1, 2, 3]]}, ['"vector"', "row 1"]),
        ({"at": [WHEN, WHEN.replace(microsecond=1)]}, ['"at"', "row 1"]),
        ({"id": [1, None]}, ['"id"', "row 1", "null"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_what_does_not_convert_is_named(server, name, columns, mentions):
    server.client.put(name, SCHEMA.empty_table())
    before = server.root.files(name)
    rows = len(next(iter(columns.values())))
    with refused("SCHEMA_MISMATCH", name, *mentions):
        server.client.put(name, pa.table({"id": range(rows), **columns}).to_batches(1))
    assert server.root.files(name) == before


def test_a_column_that_is_not_nullable_must_be_sent(client, name):
    client.put(name, SCHEMA.empty_table())
    with refused("SCHEMA_MISMATCH", '"id"'):
        client.put(name, pa.table({"label": ["a"]}))


def test_what_a_new_dataset_refuses(server, name):
    for column in ("a.b", "", "_rowid", "a`b"):
        with refused("SCHEMA_MISMATCH", f'"{column}"'):
            server.client.put(name, pa.table({column: [1]}))
    with refused("SCHEMA_MISMATCH", "twice"):
        server.client.put(name, pa.table([[1], [2]], names=["a", "a"]))
    for nothing in ([None], [[]]):
        with refused("SCHEMA_MISMATCH", '"a"', "null"):
            server.client.put(name, pa.table({"a": nothing}))
    for kind in (pa.month_day_nano_interval(), pa.list_(pa.string(), 2)):
        with refused("UNSUPPORTED", '"a"'):
            server.client.put(name, pa.schema([("a", kind)]).empty_table())
    assert not (server.root.path / f"{name}.lance").exists()
