"""The verify action finds damage, also in files that the server has cached."""

import pytest

from harness import blob_table, noise

PAYLOADS = [noise(2000), noise(100_000), noise(300_000), None, b""]


@pytest.fixture
def damaged(server, name):
    """Stores a blob of each owned kind, reads them, and changes the file that holds one."""

    def damage(row, change):
        server.client.put(name, blob_table(PAYLOADS, dedicated=200_000))
        assert server.client.payloads(name, "blob") == PAYLOADS
        report = server.client.action("verify", name, deep=True)
        assert (report["ok"], report["problems"], report["objects_checksummed"]) == (True, [], 3)
        (path,) = (path for path in server.root.files(name) if PAYLOADS[row] in path.read_bytes())
        change(path)
        return path

    return damage


def flip(path):
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("row", [0, 1, 2], ids=["inline", "packed", "dedicated"])
def test_only_a_deep_check_finds_a_flipped_byte(client, name, damaged, row):
    path = damaged(row, flip)
    assert client.action("verify", name)["ok"]
    report = client.action("verify", name, deep=True)
    assert not report["ok"]
    assert [path.name in problem and "checksum" in problem for problem in report["problems"]] == [True]


@pytest.mark.parametrize("row", [0, 1, 2], ids=["inline", "packed", "dedicated"])
@pytest.mark.parametrize("change", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:-1])])
def test_a_missing_or_short_file(client, name, damaged, row, change):
    path = damaged(row, change)
    report = client.action("verify", name)
    assert not report["ok"]
    assert all(problem.startswith("CORRUPT") and path.name in problem for problem in report["problems"])


def test_a_missing_external_object_matters_until_its_row_is_deleted(client, name, external):
    client.put(name, blob_table([b"own", (external / "gone").as_uri()]), allow_external_blob_outside_bases=True)
    (problem,) = client.action("verify", name)["problems"]
    assert problem.startswith("EXTERNAL_UNAVAILABLE")
    client.action("delete", name, filter="id = 1")
    assert client.action("verify", name)["ok"]


def test_a_dataset_that_lance_wrote_and_indexed(server, name):
    server.root.write(name, blob_table([b"x"] * 10).select(["id"])).create_scalar_index("id", "BTREE")
    assert server.client.action("verify", name, deep=True)["ok"]
    for path in server.root.files(name):
        if "_indices" in path.parts:
            path.unlink()
    assert "has no files" in server.client.action("verify", name)["problems"][0]
