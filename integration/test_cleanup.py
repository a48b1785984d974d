"""Cleanup and the sweeper free what nothing uses, and nothing else."""

import contextlib
import time

import lance
import pyarrow as pa

from harness import blob_table, noise, refused
from harness.history import data_files, ids_in, plain, rows, versions_of
from harness.vitals import eventually


def clean(client, dataset, **keys):
    return client.action("cleanup", dataset, older_than_seconds=0, **keys)


def holders(root, dataset, payload):
    return [path for path in root.files(dataset) if payload in path.read_bytes()]


def test_cleanup_keeps_what_is_young_newest_tagged_or_staged(each_server, name):
    client, root = each_server.client, each_server.root
    for i in range(5):
        client.put(name, rows(i, size=2000), mode="overwrite")
    client.action("tag", name, tag="kept", version=2)
    client.stage(name, rows(9, size=2000), upload="waiting")
    assert client.action("cleanup", name)["files_removed"] == 0
    assert client.payloads(name, "blob", version=1) == [noise(2000, 0)]

    files = root.files(name)
    planned = clean(client, name, keep_versions=2, dry_run=True)
    assert root.files(name) == files
    assert clean(client, name, keep_versions=2) == {**planned, "dry_run": False}
    assert (planned["versions_removed"], versions_of(each_server, name)) == ([1, 3], [2, 4, 5])
    assert len(data_files(root, name)) == 8
    with refused("VERSION_NOT_FOUND"):
        client.payloads(name, "blob", version=1)
    assert client.payloads(name, "blob", tag="kept") == [noise(2000, 1)]
    client.action("commit", name, uploads=["waiting"])
    assert ids_in(each_server, name) == [4, 9]


def test_erased_bytes_are_nowhere_under_the_root(server, client, name, external):
    secrets = [noise(size, "secret") for size in (50, 500, 5000, 6000)]
    (external / "theirs").write_bytes(b"external")
    sent = client.stage(name, pa.table({"piece": [secrets[3]]}), op="put_blob", upload="large")
    values = [b"kept" * 100, *secrets[:3], sent["uri"], str(external / "theirs")]
    table = blob_table(values, inline=100, dedicated=1000)
    client.put(name, table, upload="u", allow_external_blob_outside_bases=True)
    client.action("delete", name, filter="id > 0")
    client.action("compact", name, purge_deleted=True)
    clean(client, name)
    assert [holders(server.root, name, secret) for secret in secrets] == [[]] * 4
    assert (external / "theirs").exists()
    assert ids_in(server, name) == [0]


def test_a_blob_upload_outlives_the_cleanup_of_a_plain_compaction(client, name):
    table = blob_table([client.stage(name, pa.table({"piece": [b"video"]}), op="put_blob")["uri"]])
    client.put(name, table)
    client.put(name, table)
    client.action("compact", name)
    assert clean(client, name)["files_removed"] > 0
    client.put(name, table)
    assert client.payloads(name, "blob") == [b"video"] * 3


def test_a_tag_of_lances_with_letters_outside_ascii(each_server, name):
    client = each_server.client
    for i in range(2):
        client.put(name, plain(i))
    with refused("BAD_REQUEST", "ASCII"):
        client.action("tag", name, tag="été")
    each_server.root.lance(name).tags.create("été", 1)
    assert clean(client, name)["versions_removed"] == []
    assert client.action("list_versions", name)["versions"][0]["tags"] == ["été"]
    assert client.scan(name, tag="été").num_rows == 1
    client.action("untag", name, tag="été")
    assert clean(client, name)["versions_removed"] == [1]


def test_cleanup_of_what_lance_wrote_keeps_indexes_branches_and_uncommitted_files(server, client, name):
    theirs = server.root.write(name, plain(0, 1))
    branch = theirs.create_branch("experiment")
    branch.insert(plain(2))
    theirs = server.root.write(name, plain(3, 4, 5), mode="overwrite")
    for deleted in (3, 4):
        theirs.create_scalar_index("id", "BTREE", replace=True)
        theirs.delete(f"id = {deleted}")
    pending = lance.LanceOperation.Append(lance.fragment.write_fragments(plain(6), theirs))

    assert clean(client, name)["versions_removed"] == [2, 3, 4, 5]

    folder = server.root.path / f"{name}.lance"
    assert [len(list((folder / part).iterdir())) for part in ("_indices", "_deletions", "_transactions")] == [1, 1, 2]
    lance.LanceDataset.commit(theirs.uri, pending, read_version=theirs.version)
    assert ids_in(server, name) == [5, 6]
    assert server.root.lance(name).to_table(filter="id = 5").num_rows == 1
    assert server.root.lance(name).checkout_version(("experiment", None)).to_table()["id"].to_pylist() == [0, 1, 2]


def test_managed_blobs_live_as_long_as_a_descriptor_names_them(server, client, name):
    def managed(i):
        schema = pa.schema([("id", pa.int64()), lance.blob_field("blob")], {"lance.blob.managed": "true"})
        return pa.table({"id": [i], "blob": lance.blob_array([noise(100_000, i)])}, schema)

    server.root.write(name, managed(0))
    server.root.write(name, managed(1), mode="append")
    client.put(name, blob_table([noise(100_000, 2)], 2))
    server.root.lance(name).delete("id = 0")
    server.root.lance(name).optimize.compact_files()
    clean(client, name)
    assert ids_in(server, name) == [1, 2]
    assert client.payloads(name, "blob") == [noise(100_000, 1), noise(100_000, 2)]
    assert holders(server.root, name, noise(100_000, 0)) == []


def test_the_timer_sweeps_expired_uploads_and_crashed_puts_but_not_a_running_one(serve):
    crashing, running = serve("--upload-ttl", "2s"), serve("--upload-ttl", "2s")
    root = running.root
    dedicated = blob_table([noise(5 << 20)])
    slow, results = running.client.open_put("running", dedicated.schema, commit=True)
    with slow:
        slow.write_table(dedicated)
        eventually(lambda: data_files(root, "running"))
        started = time.monotonic()
        crashing.client.stage("expired", rows(0, size=2000), upload="u")
        crashing.client.stage("blob", pa.table({"piece": [b"bytes"]}), op="put_blob")
        doomed, _ = crashing.client.open_put("crashed", dedicated.schema)
        doomed.write_table(dedicated)
        eventually(lambda: data_files(root, "crashed"))
        crashing.kill()
        with contextlib.suppress(pa.ArrowException, OSError):
            doomed.close()

        eventually(lambda: not any((root.path / f"{name}.lance").exists() for name in ("crashed", "blob")))
        eventually(lambda: not (root.path / "expired.lance/data").exists())
        assert time.monotonic() - started > 2
        assert clean(running.client, "running")["files_removed"] == 0
        slow.done_writing()
        results.read()
    assert ids_in(running, "running") == [0]
    with refused("UPLOAD_ABORTED", "expired"):
        running.client.action("commit", "expired", uploads=["u"])
