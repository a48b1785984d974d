"""What cannot be read is refused by name, and damage is reported with its place."""

import struct

import lance
import pyarrow as pa
import pytest

from harness import refused

TABLE = pa.table({"id": range(100), "score": [-i / 3 for i in range(100)]})


def only(server, name, pattern):
    (path,) = (server.root.path / f"{name}.lance").glob(pattern)
    return path


def replace(path, old, new):
    data = path.read_bytes()
    assert data.count(old) == 1
    path.write_bytes(data.replace(old, new))


def test_the_unstable_format_is_refused(server, name):
    server.root.write(name, TABLE, data_storage_version="2.3")

    with refused("UNSUPPORTED", "2.3"):
        server.client.scan(name)
    with refused("UNSUPPORTED", "2.3"):
        server.client.put(name, TABLE)


def test_a_file_of_the_legacy_format_is_refused(server, name):
    server.root.write(name, TABLE)
    replace(only(server, name, "data/*.lance"), b"\x02\x00\x02\x00LANC", b"\x00\x00\x02\x00LANC")

    with refused("UNSUPPORTED", "0.1"):
        server.client.scan(name)


def test_an_unknown_codec_spoils_only_its_column(server, name):
    server.root.write(name, TABLE.set_column(0, "id", TABLE["id"].cast(pa.int8())))
    flat_doubles, codec_15 = b"\x1a\x04\x0a\x02\x08\x40", b"\x1a\x04\x7a\x02\x08\x40"
    replace(only(server, name, "data/*.lance"), flat_doubles, codec_15)

    with refused("UNSUPPORTED", "codec 15", "score"):
        server.client.scan(name)
    assert server.client.scan(name, columns=["id"])["id"].to_pylist() == list(range(100))


def test_an_unknown_blob_kind_is_refused(server, name):
    server.root.write(name, pa.table({"blob": lance.blob_array([b"seven b"])}))
    length, rest = struct.pack("<I", 25), struct.pack("<QQ", 0, 7)
    replace(only(server, name, "data/*.lance"), length + b"\x00" + rest, length + b"\x09" + rest)

    with refused("UNSUPPORTED", "kind 9"):
        server.client.payloads(name, "blob")


def test_row_ids_in_hidden_columns_are_refused(server, name):
    dataset = server.root.write(name, TABLE, enable_stable_row_ids=True, max_rows_per_file=50)
    dataset.update_config({"lance.row_lineage.spill": "true", "lance.row_lineage.inline_max_bytes": "0"})
    dataset.delete("id % 3 = 0")
    dataset.optimize.compact_files()

    with refused("UNSUPPORTED", "2048"):
        server.client.scan(name)
    assert server.client.scan(name, version=1).equals(TABLE)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
@pytest.mark.parametrize("damage", ["cut short", "no magic", "wild footer", "missing"])
def test_a_damaged_file_is_corrupt(server, name, version, damage):
    server.root.write(name, TABLE, data_storage_version=version)
    path = only(server, name, "data/*.lance")
    data = path.read_bytes()
    path.unlink()
    if damage != "missing":
        wild = data[:-40] + b"\xff" * 32 + data[-8:]
        path.write_bytes({"cut short": data[:-9], "no magic": data[:-4] + b"????", "wild footer": wild}[damage])

    place = " at " if damage in ("cut short", "missing") else f"footer at {len(data) - 40}"
    with refused("CORRUPT", f"data/{path.name}", place):
        server.client.scan(name)
    assert not server.client.action("verify", name, deep=True)["ok"]
