"""Dropping and renaming columns changes only the manifest, and Lance agrees with the result."""

import pyarrow as pa
import pytest

from harness import blob_table, noise, refused


@pytest.fixture
def filled(client, name):
    where = pa.array([{"city": "Oslo", "zip": 1}, None])
    client.put(name, blob_table([noise(100_000), b"b"], a=["a0", "a1"], b=["b0", "b1"], where=where))


def data_files(server, name):
    return [path for path in server.root.files(name) if "data" in path.parts]


@pytest.mark.usefixtures("filled")
def test_rename_and_swap(server, name):
    before = data_files(server, name)
    renames = {"a": "b", "b": "a", "blob": "image", "where.zip": "code"}
    assert server.client.action("rename_columns", name, columns=renames) == {"version": 2}
    dataset = server.root.lance(name)
    dataset.validate()
    assert dataset.to_table().to_pylist() == server.client.scan(name).to_pylist()
    assert server.client.scan(name, columns=["a", "where.code"]).to_pydict() == {
        "a": ["b0", "b1"],
        "where.code": [1, None],
    }
    assert dataset.take_blobs("image", indices=[0])[0].read() == noise(100_000)
    assert server.client.payloads(name, "blob", version=1) == server.client.payloads(name, "image")
    assert data_files(server, name) == before


@pytest.mark.usefixtures("filled")
def test_a_dropped_column_does_not_come_back_under_its_name(server, name):
    assert server.client.action("drop_columns", name, columns=["blob", "where", "b"]) == {"version": 2}
    server.client.put(name, pa.table({"id": [2], "a": ["a2"]}))
    server.client.put(name, pa.table({"id": [1], "b": ["new"]}), mode="merge", on="id")
    expected = {"id": [0, 1, 2], "a": ["a0", "a1", "a2"], "b": [None, "new", None]}
    server.root.lance(name).validate()
    assert server.root.lance(name).to_table().to_pydict() == expected
    assert server.client.scan(name).to_pydict() == expected


@pytest.mark.usefixtures("filled")
def test_an_index_goes_with_its_column_and_follows_a_rename(server, name):
    for column in ("a", "b"):
        server.root.lance(name).create_scalar_index(column, "BTREE")
    server.client.action("drop_columns", name, columns=["a", "where.city"])
    server.client.action("rename_columns", name, columns={"b": "c"})
    dataset = server.root.lance(name)
    dataset.validate()
    assert server.client.action("describe", name)["indexes"] == ["b_idx"]
    assert "ScalarIndexQuery" in dataset.scanner(filter="c = 'b0'").explain_plan()
    assert dataset.to_table(filter="c = 'b0'", columns=["where"]).to_pylist() == [{"where": {"zip": 1}}]


@pytest.mark.usefixtures("filled")
@pytest.mark.parametrize(
    ("action", "columns", "mention"),
    [
        ("drop_columns", [], "at least one"),
        ("drop_columns", ["blub"], "did you mean"),
        ("drop_columns", ["id", "blob", "a", "b", "where"], "no columns"),
        ("drop_columns", ["blob.uri"], "no column"),
        ("rename_columns", {"a": "b"}, "already"),
        ("rename_columns", {"a": "_rowid"}, "reserved"),
        ("rename_columns", {"a": "x.y"}, "dot"),
    ],
)
def test_mistakes_change_nothing(client, name, action, columns, mention):
    with refused("BAD_REQUEST", mention):
        client.action(action, name, columns=columns)
    assert client.action("describe", name)["version"] == 1


def test_a_packed_struct_keeps_its_children(server, name):
    point = pa.field("p", pa.struct({"x": pa.int32(), "y": pa.int64()}), metadata={"lance-encoding:packed": "true"})
    server.client.put(name, pa.table({"p": [{"x": 1, "y": 2}]}, pa.schema([point])))
    with refused("UNSUPPORTED", "packed"):
        server.client.action("drop_columns", name, columns=["p.x"])
    server.client.action("rename_columns", name, columns={"p.x": "z"})
    rows = [{"p": {"z": 1, "y": 2}}]
    assert server.root.lance(name).to_table().to_pylist() == server.client.scan(name).to_pylist() == rows


def test_fragments_whose_columns_are_all_dropped_can_be_compacted(server, name):
    for number in range(3):
        server.client.put(name, pa.table({"id": [number]}))
    server.client.put(name, pa.table({"id": [0], "b": [5]}), mode="merge", on="id")
    server.client.action("delete", name, filter="id = 0")
    server.client.action("drop_columns", name, columns=["id"])
    assert server.client.action("compact", name)["fragments_added"] == 1
    assert server.root.lance(name).to_table().to_pydict() == server.client.scan(name).to_pydict() == {"b": [None, None]}
