"""`lance-flight put` of folders and WebDataset tars, read back by pylance."""

import os
import signal
import subprocess
import tarfile

import pytest

from harness import noise
from harness.cli import read_files, write_files, write_tar
from harness.judge import kinds, lance_payloads
from harness.relay import Relay

PNG = b"\x89PNG\r\n\x1a\n" + noise(50)
PHOTOS = {
    "007/a b.JPG": noise(100),
    "007/empty.txt": b"",
    "chat/été.wav": noise(70_000),
    "chat/été2": PNG,
    "x.mp4": b"x",
}


def test_a_folder_gives_paths_sizes_types_and_labels(cli, server, name, tmp_path):
    photos = write_files(tmp_path / "photos", {**PHOTOS, ".DS_Store": b"junk", ".git/config": b"junk"})
    (photos / "loop").symlink_to(photos)
    os.mkfifo(photos / "pipe")

    planned = cli.json("put", name, "photos", "--label-from-dir", "--dry-run")
    assert (planned["rows"], planned["bytes"], planned["version"]) == (5, sum(map(len, PHOTOS.values())), None)
    assert not server.root.files(name)
    notes = cli.run("put", name, "photos", "--label-from-dir").stderr
    assert ".DS_Store" in notes and "loop" in notes

    dataset = server.root.lance(name)
    assert dataset.to_table(columns=["path", "size", "content_type", "label"]).to_pydict() == {
        "path": list(PHOTOS),
        "size": [len(content) for content in PHOTOS.values()],
        "content_type": ["image/jpeg", "text/plain", "audio/wav", "image/png", "video/mp4"],
        "label": ["007", "007", "chat", "chat", None],
    }
    assert lance_payloads(dataset) == list(PHOTOS.values())


def test_several_folders_keep_their_names_apart(cli, server, name, tmp_path):
    write_files(tmp_path, {"cats/1.jpg": b"cat", "dogs/1.jpg": b"dog"})
    cli.run("put", name, "cats", "dogs/1.jpg", "cats/", "--label-from-dir", "--column", "image")
    cli.run("put", name, "dogs", "--label-from-dir")
    dataset = server.root.lance(name)
    assert dataset.to_table(columns=["path", "label"]).to_pydict() == {
        "path": ["cats/1.jpg", "dogs/1.jpg", "1.jpg"],
        "label": ["cats", "dogs", "dogs"],
    }
    assert lance_payloads(dataset, "image") == [b"cat", b"dog", b"dog"]


def test_running_again_adds_only_what_is_asked_for(cli, server, name, tmp_path):
    photos = write_files(tmp_path / "photos", {"a.jpg": b"a"})
    assert not cli.json("put", name, "photos")["replayed"]
    assert cli.json("put", name, photos, "--jobs", "1")["replayed"]
    write_files(photos, {"b.jpg": b"b"})
    assert cli.json("put", name, "photos", "--dry-run")["rows"] == 1
    assert [cli.json("put", name, "photos", "--skip-existing")["rows"] for _ in range(2)] == [1, 0]
    assert [cli.json("put", name, "photos", "--upload", "twice")["replayed"] for _ in range(2)] == [False, True]
    assert lance_payloads(server.root.lance(name)) == [b"a", b"b", b"a", b"b"]

    write_files(tmp_path / "other", {"c.jpg": b"c"})
    for source in ("photos", "other", "photos"):
        cli.run("put", name, source, "--mode", "overwrite")
    assert lance_payloads(server.root.lance(name)) == [b"a", b"b"]
    assert cli.json("put", name, "photos", "--mode", "create")["replayed"]
    assert "--mode append" in cli.refusal("put", name, "other", "--mode", "create", code=5)


@pytest.mark.parametrize("ending", ["killed", "interrupted", "aborted", "changed"])
def test_an_interrupted_put_is_finished_with_one_commit(cli, server, client, name, tmp_path, ending):
    files = {f"{i:02}.bin": noise(2 << 20, i) for i in range(12)}
    write_files(tmp_path / "big", files)
    with Relay(server.flight_address) as relay:
        relay.cut_up = [19 << 20]
        words = ("put", name, "big", "--jobs", "1", "--server", f"grpc://{relay.address}")
        with cli.start(*words, stderr=subprocess.DEVNULL) as process:
            relay.before_cut = lambda: process.send_signal(signal.SIGKILL if ending == "killed" else signal.SIGINT)
        assert process.returncode == (-9 if ending == "killed" else 130)
    (staged,) = cli.json("uploads", name)["uploads"]
    if ending == "aborted":
        cli.run("abort", name, staged["upload"])
    if ending == "changed":
        files["00.bin"] = noise(2 << 20, "other")
    write_files(tmp_path / "big", files)

    result = cli.json("put", name, "big")
    assert (result["version"], result["uploads"], result["uploads_resumed"]) == (
        1,
        2,
        int(ending in ("killed", "interrupted")),
    )
    assert cli.json("put", name, "big")["replayed"]
    assert lance_payloads(server.root.lance(name)) == list(files.values())
    assert client.action("list_uploads", name)["uploads"] == ([staged] if ending == "changed" else [])


LONG = "d.v2/" + "long" * 40
SAMPLES = {
    "./007.jpg": noise(70_000),
    f"{LONG}.JPG": noise(300),
    "./007.cls": b"3\n",
    "./007.txt": "0012 été".encode(),
    "./._007.jpg": b"resource fork",
    f"{LONG}.seg.png": b"",
}


@pytest.mark.parametrize("reference", [False, True])
def test_tar_members_are_grouped_by_stem(cli, server, name, external, reference):
    first = write_tar(external / "shard 0%.tar", SAMPLES)
    second = write_tar(external / "shard1.tar", {"b.json": b'{"n": 1}', "b.jpg": b"b"})
    cli.run("put", name, first, second, *["--reference"] * reference)

    dataset = server.root.lance(name)
    assert dataset.to_table(columns=["key", "shard", "cls", "txt", "json"]).to_pydict() == {
        "key": ["007", LONG, "b"],
        "shard": [first.name, first.name, second.name],
        "cls": [3, None, None],
        "txt": ["0012 été", None, None],
        "json": [None, None, '{"n": 1}'],
    }
    assert lance_payloads(dataset, "jpg") == [noise(70_000), noise(300), b"b"]
    assert lance_payloads(dataset, "seg_png") == [None, b"", None]
    assert (kinds(dataset, "jpg") == [3, 3, 3]) == reference == (server.root.size(name) < 20_000)

    cli.run("get", name, "out")
    assert read_files(cli.cwd / "out") == {
        "007.jpg": noise(70_000),
        f"{LONG}.jpg": noise(300),
        f"{LONG}.seg.png": b"",
        "b.jpg": b"b",
    }


@pytest.mark.parametrize("encoding", ["windows-1254", "utf-16le"])
def test_text_members_are_utf8_or_marked_or_named(cli, server, name, tmp_path, encoding):
    members = {"a.txt": "Işık".encode(encoding), "b.txt": "dağ".encode("utf-16"), "c.txt": "ş".encode("utf-8-sig")}
    shard = write_tar(tmp_path / "shard.tar", members)
    message = cli.refusal("put", name, shard)
    assert '"a.txt"' in message and "--encoding" in message
    cli.run("put", name, shard, "--encoding", encoding)
    assert server.root.lance(name).to_table()["txt"].to_pylist() == ["Işık", "dağ", "ş"]
    cli.run("put", f"{name}-bytes", shard, "--blob-columns", "txt")
    assert lance_payloads(server.root.lance(f"{name}-bytes"), "txt") == list(members.values())


def test_a_merge_of_a_tar_nulls_no_member_that_a_sample_lacks(cli, name, tmp_path):
    cli.run("put", name, write_tar(tmp_path / "old.tar", {"a.txt": b"a", "b.txt": b"b"}))
    patch = write_tar(tmp_path / "new.tar", {"a.txt": b"new", "b.cls": b"1"})
    assert 'sample "b" has no txt' in cli.refusal("merge", name, patch, "--on", "key")


def test_a_compressed_tar_can_be_copied_but_not_referenced(cli, server, name, external):
    shard = write_tar(external / "shard.tar.gz", {"a.jpg": b"a", "a.cls": b"007"}, "w:gz")
    assert "decompress" in cli.refusal("put", name, shard, "--reference")
    assert [cli.json("put", name, shard)["replayed"] for _ in range(2)] == [False, True]
    assert lance_payloads(server.root.lance(name), "jpg") == [b"a"]
    assert server.root.lance(name).to_table(columns=["cls"])["cls"].to_pylist() == ["007"]


def test_bad_sources_are_named_and_nothing_is_written(cli, server, name, tmp_path):
    whole = write_tar(tmp_path / "whole.tar", {"a.jpg": noise(5000)})
    write_files(tmp_path, {"cut.tar": whole.read_bytes()[:3000], "noise.tar": noise(2000), "list.xlsx": b"PK"})
    (tmp_path / "empty").mkdir()
    for source, cause in {
        "cut.tar": "cut short",
        "noise.tar": "invalid tar header",
        "list.xlsx": "save the workbook as CSV",
        "empty": "no files",
        "missing": "no such file",
    }.items():
        message = cli.refusal("put", name, "whole.tar", source)
        assert source in message and cause in message
    assert "EXTERNAL_NOT_ALLOWED" in cli.refusal("put", name, "whole.tar", "--reference", code=4)
    assert not server.root.files(name)


def test_a_folder_of_tars(cli, server, name, tmp_path):
    write_files(tmp_path, {"a.jpg": b"first", "b.jpg": b"second", "shards/README": b"about"})
    for stem in "ab":
        with tarfile.open(tmp_path / f"shards/{stem}.tar", "w") as tar:
            tar.add(tmp_path / f"{stem}.jpg", f"{stem}.jpg")
    assert "--format webdataset" in cli.run("put", f"{name}-whole", "shards").stderr
    assert "not tars: 1" in cli.run("put", name, "shards", "--format", "webdataset").stderr
    assert lance_payloads(server.root.lance(name), "jpg") == [b"first", b"second"]


def test_each_of_several_folders_is_a_class_though_it_has_folders_of_its_own(cli, server, name, tmp_path):
    write_files(tmp_path, {"cat/1.jpg": b"1", "cat/more/2.jpg": b"2", "dog/1.jpg": b"3"})
    cli.run("put", name, "cat", "dog", "--label-from-dir")
    assert server.root.lance(name).to_table(columns=["label"])["label"].to_pylist() == ["cat", "more", "dog"]
