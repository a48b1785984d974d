"""Erasing, compacting and upserting write about as much as they change."""

import contextlib
import datetime as dt

import lance
import pyarrow as pa
import pytest

from harness import blob_table, noise
from harness.cli import Cli
from harness.judge import fragment_rows, lance_payloads
from harness.tables import blob_array, blob_field
from harness.web import fetch

MIB = 1 << 20
THRESHOLDS = {"inline": (MIB, 2 * MIB), "packed": (100, MIB), "dedicated": (100, 1000)}


@contextlib.contextmanager
def writing_at_most(limit, server, name):
    """Counts the bytes of new files. A hard link is none, and a store's copy is."""
    before = {file: file.stat().st_ino for file in server.root.files(name)}
    yield
    new = {file.stat().st_ino: file.stat().st_size for file in server.root.files(name) if file not in before}
    assert sum(size for inode, size in new.items() if inode not in before.values()) <= limit


def write(server, name, writer, values, rows_per_file, kind="packed"):
    inline, dedicated = THRESHOLDS[kind]
    if writer == "server":
        server.client.put(name, blob_table(values, 0, inline, dedicated), max_rows_per_file=rows_per_file)
    else:
        field = lance.blob_field("blob", inline_size_threshold=inline, dedicated_size_threshold=dedicated)
        table = pa.table([range(len(values)), lance.blob_array(values)], pa.schema([("id", pa.int64()), field]))
        server.root.write(name, table, max_rows_per_file=rows_per_file)


def erase(server, name, tmp_path, row, secret):
    assert Cli(server.location, tmp_path).json("erase", name, "--where", f"id = {row}", "--yes")["complete"]
    assert not [file for file in server.root.files(name) if secret in file.read_bytes()]


def links(server, name, *indices):
    return [entry["url"] for entry in server.client.action("signed_url", name, column="blob", indices=indices)["urls"]]


@pytest.mark.parametrize("writer", ["server", "lance"])
@pytest.mark.parametrize("kind", THRESHOLDS)
def test_erasing_a_row_rewrites_its_fragment_alone(each_server, name, tmp_path, writer, kind):
    values = [noise(20_000, seed) for seed in range(18)]
    write(each_server, name, writer, values, 3, kind)
    others = links(each_server, name, 0, 17)
    with writing_at_most(3 * 20_000, each_server, name):
        erase(each_server, name, tmp_path, 7, values.pop(7))
    assert [fetch(url).body for url in others] == [values[0], values[-1]]
    assert lance_payloads(each_server.root.lance(name)) == values


@pytest.mark.parametrize("writer", ["server", "lance"])
def test_fragments_that_blobs_fill_well_are_left_alone(server, name, tmp_path, writer):
    values = [noise(MIB, seed) for seed in range(34)]
    write(server, name, writer, values, 17)
    (link,) = links(server, name, 20)
    for first in (34, 35):
        values.append(noise(500, first))
        server.client.put(name, blob_table(values[-1:], first))
    with writing_at_most(20_000, server, name):
        server.client.action("compact", name)
    assert fragment_rows(server.root.lance(name)) == [17, 17, 2]
    with writing_at_most(17 * MIB, server, name):
        erase(server, name, tmp_path, 3, values.pop(3))
    assert fetch(link).body == values[19]
    assert lance_payloads(server.root.lance(name)) == values


@pytest.mark.parametrize("writer", ["server", "lance"])
@pytest.mark.parametrize("kind", ["packed", "dedicated"])
def test_merged_fragments_take_their_blob_files_along(server, name, tmp_path, writer, kind):
    values = [noise(50_000, seed) for seed in range(24)]
    write(server, name, writer, values, 3, kind)
    with writing_at_most(20_000, server, name):
        assert server.client.action("compact", name)["fragments_added"] == 1
    with writing_at_most(3 * 50_000, server, name):
        erase(server, name, tmp_path, 7, values.pop(7))
    assert server.client.action("verify", name, deep=True)["ok"]

    server.client.put(name, blob_table([b"last"], 24))
    server.root.lance(name).optimize.compact_files()
    server.root.lance(name).cleanup_old_versions(dt.timedelta(0), delete_unverified=True)
    assert lance_payloads(server.root.lance(name)) == [*values, b"last"]


def test_a_bucket_copies_large_packs_itself_and_small_ones_are_packed_together(s3_server, name):
    values = [noise(size, seed) for size in (600_000, 1000) for seed in range(4)]
    write(s3_server, name, "server", values, 2)
    s3_server.client.action("compact", name)
    s3_server.client.action("cleanup", name, older_than_seconds=0)
    packs = [file.stat().st_size for file in s3_server.root.files(name) if file.suffix == ".blob"]
    assert sorted(packs) == [4000, 1_200_000, 1_200_000]
    assert lance_payloads(s3_server.root.lance(name)) == values
    assert s3_server.client.action("verify", name, deep=True)["ok"]


@pytest.mark.parametrize("size", [5000, 70_000], ids=["inline", "packed"])
def test_an_upsert_of_a_few_rows_does_not_copy_their_neighbours(each_server, name, size):
    kept = [noise(size, seed) for seed in range(60)]
    table = blob_table(kept).append_column(blob_field("preview"), blob_array([b"old"] * 60))
    each_server.client.put(name, table, max_rows_per_file=20)
    with writing_at_most(6 * size, each_server, name):
        previews = pa.table({"id": [0, 20, 40], "preview": [b"new"] * 3})
        each_server.client.put(name, previews, mode="upsert", on="id")
    dataset = each_server.root.lance(name)
    assert lance_payloads(dataset) == [kept[i] for i in dataset.to_table(columns=["id"])["id"].to_pylist()]
