"""The delete action, with pylance as the judge and as the other writer."""

import pyarrow as pa
import pytest

from harness import blob_table, noise, refused


def fill(client, name):
    client.put(name, blob_table([noise(50, i) for i in range(30)]), max_rows_per_file=10)


def assert_ids(server, name, expected):
    dataset = server.root.lance(name)
    dataset.validate()
    assert sorted(dataset.to_table()["id"].to_pylist()) == expected
    result = server.client.scan(name, blobs="bytes").sort_by("id")
    assert result["blob"].to_pylist() == [noise(50, i) for i in expected]
    assert server.client.action("verify", name, deep=True)["problems"] == []


def test_each_selector(each_server, name):
    client = each_server.client
    fill(client, name)
    assert client.action("delete", name, filter="id >= 10 AND id < 21") == {"version": 2, "rows": 11}
    assert client.action("delete", name, indices=[10, 0, 0], version=2) == {"version": 3, "rows": 2}
    assert client.action("delete", name, addresses=[2 << 32 | 9], version=3) == {"version": 4, "rows": 1}
    assert client.action("delete", name, ids=[], version=4) == {"version": 4, "rows": 0}
    assert_ids(each_server, name, [*range(1, 10), *range(22, 29)])
    assert client.action("describe", name)["fragments"] == 2
    assert client.scan(name, version=1).num_rows == 30
    with refused("ROW_NOT_FOUND", "deleted"):
        client.scan(name, ids=[0])


@pytest.mark.parametrize("body", [{}, {"indices": [0]}, {"indices": [0], "filter": "true", "version": 1}])
def test_a_delete_must_say_which_rows(client, name, body):
    fill(client, name)
    with refused("BAD_REQUEST"):
        client.action("delete", name, **body)
    assert client.action("describe", name)["version"] == 1


@pytest.mark.parametrize("compactor", ["lance", "server"])
def test_rows_of_an_old_version_are_followed_through_deletes_and_compaction(server, name, compactor):
    fill(server.client, name)
    server.root.lance(name).delete("id IN (1, 12, 14)")
    if compactor == "lance":
        server.root.lance(name).optimize.compact_files(target_rows_per_fragment=18)
    else:
        server.client.action("compact", name)
    server.client.put(name, blob_table([noise(50, 30)], first_id=30))
    assert server.client.action("delete", name, indices=[0, 12, 15, 29], version=1)["rows"] == 3
    assert_ids(server, name, [i for i in range(31) if i not in (0, 1, 12, 14, 15, 29)])


@pytest.mark.parametrize("change", ["overwrite", "update"])
def test_rows_that_were_replaced_are_a_conflict(server, name, change):
    server.client.put(name, pa.table({"id": range(5), "n": [0] * 5}))
    if change == "overwrite":
        server.client.put(name, pa.table({"id": range(5), "n": [1] * 5}), mode="overwrite")
    else:
        server.root.lance(name).update({"n": "1"}, where="id = 2")
    with refused("COMMIT_CONFLICT"):
        server.client.action("delete", name, indices=[2], version=1)
    assert server.client.scan(name).num_rows == 5


def test_a_late_lance_writer_does_not_revive_our_deleted_rows(server, name):
    fill(server.client, name)
    stale = server.root.lance(name)
    server.client.action("delete", name, filter="id = 3")
    stale.delete("id = 4")
    assert_ids(server, name, [i for i in range(30) if i not in (3, 4)])
