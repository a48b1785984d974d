"""`put` and `sync` of what is already in a bucket, which the server lists."""

import json

import pytest

from harness import refused
from harness.cli import Cli, write_files
from harness.judge import kinds

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)
OBJECTS = {"cat/100%.jpg": b"1", "cat/a b+c#d?.jpg": b"2", "cat/a%20b.jpg": b"", "猫/nameless": PNG}
COLUMNS = ["path", "size", "content_type", "label"]


@pytest.mark.parametrize("kind", ["s3", "gcs", "azure"])
def test_a_prefix_gives_the_rows_of_a_folder(request, serve, name, tmp_path, kind):
    store = request.getfixturevalue(kind)
    for key, content in {**OBJECTS, "cat/.hidden": b"h", "cat_$folder$": b""}.items():
        store.put(f"{name}/pets/{key}", content)
    store.put(f"{name}/pets-too/other.jpg", b"beside the prefix")
    if kind != "azure":
        store.put(f"{name}/pets/marker/", b"")
    server = serve("--allow-external", store.url(f"{name}/pets"), env=store.env())
    cli = Cli(server.location, tmp_path)
    cli.run("put", "local", write_files(tmp_path / "pets", OBJECTS), "--label-from-dir")
    for mode in ("reference", "ingest"):
        put = ("put", mode, store.uri(f"{name}/pets") + "/", "--label-from-dir", "--external-blob-mode", mode)
        assert ".hidden" in cli.run(*put).stderr
        assert server.client.scan(mode).select(COLUMNS) == server.client.scan("local").select(COLUMNS)
        assert server.client.payloads(mode, "blob") == list(OBJECTS.values())
        assert (kinds(server.root.lance(mode), "blob")[0] == 3) == (mode == "reference")
        assert cli.json(*put)["unchanged"] == len(OBJECTS)
    for outside in (name, f"{name}/pets-too", f"{name}/pets/../pets-too"):
        assert "EXTERNAL_NOT_ALLOWED" in cli.refusal("put", "outside", store.uri(outside), code=4)
    with refused("EXTERNAL_NOT_ALLOWED"):
        server.client.action("hash_external", "outside", uris=[store.uri(f"{name}/pets-too/other.jpg")])


@pytest.mark.parametrize("mode", ["reference", "ingest"])
def test_objects_with_one_name_and_size_are_told_apart(s3, s3_server, name, tmp_path, mode):
    cli = Cli(s3_server.location, tmp_path)
    for key, content in {"mon/a": b"a", "mon/b": b"b", "mon/gone": b"", "tue/a": b"a", "tue/b": b"B"}.items():
        s3.put(f"external/{name}/{key}", content)
    monday, tuesday = ((s3.uri(f"external/{name}/{day}"), "--external-blob-mode", mode) for day in ("mon", "tue"))
    cli.run("put", name, *monday)
    assert '"b" with other content' in cli.refusal("put", name, *tuesday)
    assert cli.json("put", name, *tuesday, "--skip-existing")["skipped"] == 1
    report = cli.json("sync", name, *tuesday, "--yes")
    assert (report["updated"], report["removed"], report["unchanged"]) == (1, 1, 1)
    assert s3_server.client.payloads(name, "blob") == [b"a", b"B"]
    assert "no objects under" in cli.refusal("put", name, s3.uri(f"external/{name}/mon/a"))
    assert "download" in cli.refusal("put", name, *monday, "--format", "webdataset")


@pytest.mark.parametrize("mode", ["reference", "ingest"])
def test_lists_of_uris_are_put_once(s3, s3_server, name, tmp_path, mode):
    cli = Cli(s3_server.location, tmp_path)
    for key in "abc":
        s3.put(f"external/{name}/{key}", key.encode())
    lines = [json.dumps({"views": [s3.uri(f"external/{name}/{key}") for key in keys]}) for keys in ("ab", "c")]
    put = ("put", name, "-", "--external-blob-mode", mode)
    assert [cli.json(*put, typed="\n".join(lines[:count]))["added"] for count in (1, 2, 2)] == [1, 1, 0]
    assert s3_server.client.scan(name, blobs="bytes")["views"].to_pylist() == [[b"a", b"b"], [b"c"]]


def test_a_long_listing_comes_in_pages_and_leaves_out_the_root(serve, s3, name, tmp_path):
    names = [f"day/{i // 500:02}/{i:04}.jpg" for i in range(8500)]
    write_files(s3.folder(name), dict.fromkeys(names, b"x"))
    server = serve("--allow-external", s3.uri(name), root=s3.root(f"{name}/root"))
    cli = Cli(server.location, tmp_path)
    day, whole = s3.uri(f"{name}/day"), s3.uri(name)
    assert cli.json("put", "d", f"{day}/00", day, "--label-from-dir")["added"] == len(names)
    assert cli.json("put", "d", whole, "--label-from-dir")["added"] == 0
    rows = server.client.scan("d")
    assert rows["path"].to_pylist() == [key.removeprefix("day/") for key in names]
    assert rows["label"].to_pylist() == [key.split("/")[1] for key in names]
    page = server.client.action("list_external", "d", prefix=whole)
    assert len(page["objects"]) == 1000 and page["cursor"]
