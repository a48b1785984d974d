"""Tars and folders as they are published, judged by `webdataset`, `datasets` and tarfile."""

import bz2
import gzip
import io
import json
import lzma
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from webdataset.tariterators import group_by_keys, tar_file_expander

from harness import blob_table, noise
from harness.cli import read_files, write_files, write_tar
from harness.judge import lance_payloads


def picture(shade, kind="PNG"):
    encoded = io.BytesIO()
    Image.new("RGB", (2, 2), (shade, 0, 0)).save(encoded, kind)
    return encoded.getvalue()


def samples_of(*tars):
    """What webdataset reads from tars, as key, jpg and json."""
    members = tar_file_expander({"url": "", "stream": io.BytesIO(tar)} for tar in tars)
    return [(sample["__key__"], sample["jpg"], sample["json"].decode()) for sample in group_by_keys(members)]


@pytest.fixture
def stored(server, name):
    def read():
        dataset = server.root.lance(name)
        cells = dataset.to_table(columns=["key", "json"]).to_pydict()
        return list(zip(cells["key"], lance_payloads(dataset, "jpg"), cells["json"], strict=True))

    return read


@pytest.fixture
def tar(tmp_path):
    def make(*keys, seed=0, document=b"{}"):
        members = {}
        for key in keys:
            members |= {f"{key}.jpg": noise(700, f"{key}{seed}"), f"{key}.json": document}
        return write_tar(tmp_path / "made.tar", members).read_bytes()

    return make


COMPRESSIONS = {
    "tar": bytes,
    "tgz": gzip.compress,
    "tar.bz2": bz2.compress,
    "tar.xz": lzma.compress,
    "tar.zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "tar.lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_joined_tars_are_all_read_and_cut_ones_refused(cli, name, tmp_path, tar, stored, suffix):
    tars = [tar("a", "b", document=b'{"boxes": []}'), tar(), tar("b", "c", seed=1, document=b'{"boxes": [{"x": 1}]}')]
    joined = b"".join(map(COMPRESSIONS[suffix], tars))
    write_files(tmp_path, {f"all.{suffix}": joined, f"cut.{suffix}": COMPRESSIONS[suffix](tars[0])[:1000]})
    assert "cut short" in cli.refusal("put", name, f"cut.{suffix}")
    assert [cli.json("put", name, f"all.{suffix}")["added"] for _ in range(2)] == [4, 0]
    assert stored() == samples_of(*tars)


def test_a_tar_without_its_end_is_refused_until_it_is_given_one(cli, name, tmp_path, tar, stored):
    whole = tar("a", "b")
    with tarfile.open(fileobj=io.BytesIO(whole)) as made:
        between = made.getmember("b.jpg").offset
    for length in (between + 600, between + 512, between + 100, between - 100):
        write_files(tmp_path, {"0.tar": whole[:length]})
        assert "cut short" in cli.refusal("put", name, "0.tar")
    write_files(tmp_path, {"0.tar": whole[:between], "1.tar": whole + whole[:300], "2.tar": b""})
    assert "truncate -s +1024" in cli.refusal("put", name, "0.tar")
    assert "follows the tar's end" in cli.refusal("put", name, "1.tar")
    assert "no bytes" in cli.refusal("put", name, "2.tar")
    os.truncate(tmp_path / "0.tar", between + 1024)
    cli.run("put", name, "0.tar")
    assert stored() == samples_of(whole)[:1]


def test_empty_and_padded_shards_load_with_the_rest(cli, name, tmp_path, tar, stored):
    write_files(tmp_path / "set", {"0.tar": tar(), "1.tgz": gzip.compress(tar("a")) + bytes(5000), "2.tar": tar("b")})
    write_files(tmp_path / "set", {"3.tar.lzma": lzma.compress(tar("c"), lzma.FORMAT_ALONE)})
    assert "no rows" in cli.refusal("put", name, "set/0.tar")
    assert "0.tar: the tar is empty" in cli.run("put", name, "set", "--format", "webdataset").stderr
    assert stored() == samples_of(tar(), tar("a"), tar("b"), tar("c"))


def test_a_hard_link_has_its_targets_bytes_and_metadata_is_no_sample(cli, name, tmp_path, stored):
    files = {"a.jpg": b"a", "a.json": b"1", "b.json": b"2", "._a.jpg": b"fork", "__meta__/x.json": b"3"}
    os.link(write_files(tmp_path / "files", files) / "a.jpg", tmp_path / "files/b.jpg")
    with tarfile.open(tmp_path / "0.tar", "w") as made:
        made.add(tmp_path / "files", ".")
    cli.run("put", name, "0.tar")
    assert stored() == [("a", b"a", "1"), ("b", b"a", "2")]


def test_skip_existing_adds_another_shard_with_the_same_name_and_keys(cli, client, name, tmp_path, tar, stored):
    days = {f"{day}/0.tar": tar("a", "b", seed=day) for day in ("mon", "tue", "wed")}
    write_files(tmp_path / "days", days)
    sources = [["days/mon/0.tar"], ["days/tue/0.tar"], ["days/tue/0.tar"], ["days", "--format", "webdataset"]]
    assert [cli.json("put", name, *source, "--skip-existing")["added"] for source in sources] == [2, 2, 0, 2]
    assert stored() == samples_of(*days.values())
    assert client.scan(name)["shard"].to_pylist()[::2] == ["0.tar", "tue/0.tar", "wed/0.tar"]

    write_files(tmp_path, {"thu/0.tar": tar("a", seed="mon") + tar("b", seed="thu")})
    assert "--prefix" in cli.refusal("put", name, "thu/0.tar", "--skip-existing")
    assert cli.json("put", name, "thu/0.tar", "--skip-existing", "--on", "key,shard")["skipped"] == 1


def test_a_folder_that_was_put_alone_is_known_among_others(cli, client, name, tmp_path):
    write_files(tmp_path / "days/b", {"1.jpg": b"b1", "2.jpg": b"b2", "LICENSE": b"same"})
    cli.run("put", name, "days/b")
    write_files(tmp_path / "days/a", {"1.jpg": b"a1", "2.jpg": b"a2", "LICENSE": b"same"})
    assert [cli.json("put", name, *sources)["added"] for sources in (["days/a", "days/b"], ["days"])] == [3, 0]
    write_files(tmp_path / "days/b", {"2.jpg": b"new"})
    assert cli.json("put", name, "days", "--update")["updated"] == 1
    rows = dict(zip(client.scan(name)["path"].to_pylist(), client.payloads(name, "blob"), strict=True))
    assert rows == {path.removeprefix("b/"): content for path, content in read_files(tmp_path / "days").items()}


def test_a_folder_that_was_put_among_others_is_known_alone(cli, client, name, tmp_path):
    pets = write_files(tmp_path / "pets", {"cats/0.jpg": b"cat", "dogs/0.jpg": b"dog", "dogs/2.jpg": b"hound"})
    cli.run("put", name, "pets/cats", "pets/dogs")
    write_files(pets, {"dogs/1.jpg": b"puppy"})
    assert [cli.json("put", name, source)["added"] for source in ("pets/dogs", "pets/dogs", "pets")] == [1, 0, 0]
    rows = zip(client.scan(name)["path"].to_pylist(), client.payloads(name, "blob"), strict=True)
    assert dict(rows) == read_files(pets)
    assert cli.json("put", name, write_files(tmp_path / "other/dogs", {"0.jpg": b"wolf"}))["added"] == 1


@pytest.mark.parametrize("captions", [0, 1])
@pytest.mark.parametrize("sources", [("set", "set/train"), ("set/train", "set")])
def test_a_split_and_its_imagefolder_repeat_no_row(cli, client, name, tmp_path, sources, captions):
    for shade, split in enumerate(["train", "test"]):
        metadata = {"metadata.csv": b"file_name,text\n0.png,a\n1.png,b\n"} if captions else {}
        write_files(tmp_path / "set" / split, {"0.png": picture(shade), "1.png": picture(shade + 2), **metadata})
    for source in sources:
        cli.run("put", name, source, "--format", "imagefolder", "--update")
    rows = zip(client.scan(name)["split"].to_pylist(), client.payloads(name, "image"), strict=True)
    assert sorted(rows) == sorted((["train", "test"][shade % 2], picture(shade)) for shade in range(4))


def test_skip_existing_does_not_drop_another_folder_with_the_same_names(cli, name, tmp_path):
    for day in ("mon", "tue"):
        write_files(tmp_path / day, {f"{i}.jpg": f"{day}{i}".encode() for i in range(2)})
    cli.run("put", name, "mon")
    assert "--prefix" in cli.refusal("put", name, "tue", "--skip-existing")
    assert cli.json("put", name, "tue", "--skip-existing", "--on", "path")["skipped"] == 2
    assert cli.json("put", name, "tue", "--skip-existing", "--prefix", "tue/")["added"] == 2
    assert cli.json("put", name, "tue", "--skip-existing")["unchanged"] == 2


def test_a_missing_temporary_folder_is_named(cli, name, tmp_path):
    shard = write_tar(tmp_path / "0.tar.xz", {"a.jpg": b"a"}, "w:xz")
    cli.env["TMPDIR"] = str(tmp_path / "absent")
    assert "set TMPDIR" in cli.refusal("put", name, shard)


def test_members_come_back_under_their_names(cli, name, tmp_path):
    members = {"a.depth_map.png": b"1", "a.seg.left.png": b"2", "a.key": b"3"}
    cli.run("put", name, write_tar(tmp_path / "0.tar", members))
    added = {"a.right_eye.png": b"4"}
    cli.run("put", name, write_tar(tmp_path / "0.tar", members | added), "--update")
    cli.run("get", name, "out")
    assert read_files(tmp_path / "out") == members | added
    assert "share the column" in cli.refusal("put", name, write_tar(tmp_path / "1.tar", {"b.depth.map.png": b""}))


def test_nameless_blobs_get_their_extensions(cli, client, name, tmp_path):
    array = io.BytesIO()
    np.save(array, np.zeros(3))
    ogg = b"OggS\0\2" + bytes(20) + b"\1\x13"
    blobs = {
        "tiff": picture(1, "TIFF"),
        "avif": picture(1, "AVIF"),
        "jp2": picture(1, "JPEG2000"),
        "pdf": picture(1, "PDF"),
        "npy": array.getvalue(),
        "mp3": b"ID3\4\0\0\0\0\0\0\xff\xfb\x90\0" + bytes(400),
        "flac": b"fLaC\0\0\0\x22" + bytes(34),
        "ogg": ogg + b"\1vorbis" + bytes(20),
        "opus": ogg + b"OpusHead" + bytes(20),
        "mov": b"\0\0\0\x14ftypqt  " + bytes(20),
        "m4a": b"\0\0\0\x1cftypM4A " + bytes(20),
        "heic": b"\0\0\0\x18ftypheic" + bytes(20),
        "mkv": b"\x1a\x45\xdf\xa3\xa3\x42\x82\x88matroska" + bytes(20),
        "bin": bytes(range(7)),
    }
    client.put(name, blob_table(list(blobs.values())))
    cli.run("get", name, "out")
    assert read_files(tmp_path / "out") == {f"{i}.{suffix}": blob for i, (suffix, blob) in enumerate(blobs.items())}


@pytest.mark.parametrize(
    "labels",
    [
        {"n01/boxes.txt": "n01", "n01/images/a.jpg": "n01", "n02/images/b.jpg": "n02"},
        {"n01/images/a.jpg": "n01", "n01/masks/a.png": "n01"},
        {"n01/scans/a.jpg": "n01", "n02/scans/b.jpg": "n02"},
        {"test/cat/a.jpg": "cat", "train/cat/b.jpg": "cat"},
        {"photos/a.jpg": "photos", "videos/b.mp4": "videos"},
    ],
)
def test_a_label_is_the_folder_of_the_class(cli, client, name, tmp_path, labels):
    cli.run("put", name, write_files(tmp_path / "set", dict.fromkeys(labels, b"x")), "--label-from-dir")
    assert client.scan(name)["label"].to_pylist() == list(labels.values())


def test_a_label_that_says_nothing_is_refused(cli, client, name, tmp_path):
    write_files(tmp_path, {"n01/images/a.jpg": b"a"})
    assert "--label-depth 2" in cli.refusal("put", name, "n01", "--label-from-dir")
    cli.run("put", name, "n01", "--label-from-dir", "--label-depth", "2")
    assert client.scan(name)["label"].to_pylist() == ["n01"]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet(*rows):
    encoded = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(rows)), encoded)
    return encoded.getvalue()


def pictures(*names):
    return {name: picture(shade) for shade, name in enumerate(names)}


def captioned(suffix, encode):
    metadata = {f"{split}/metadata.{suffix}": encode(split) for split in ("train", "test")}
    return pictures("train/0.png", "train/unlisted.png", "test/0.png") | metadata


NESTED = {
    "file_name": "a.png",
    "mask_file_name": "./masks/a.png",
    "views_file_names": ["b.png", "a.png"],
    "parts": [{"file_name": "b.png", "area": 1}],
    "pair": {"left_file_name": "b.png"},
}
FOLDERS = {
    "jsonl": captioned("jsonl", lambda split: lines({"file_name": "0.png", "caption": split, "boxes": [[1.5]]})),
    "csv": captioned("csv", lambda split: f"file_name,caption,n\n0.png,{split},1\n0.png,again,2\n".encode()),
    "parquet": captioned("parquet", lambda split: parquet({"file_name": "0.png", "caption": split})),
    "nested": pictures("a.png", "b.png", "masks/a.png") | {"metadata.jsonl": lines(NESTED)},
    "classes": pictures("train/cat/0.png", "train/dog/0.PNG", "val/cat/0.png", "preview.png") | {"notes.txt": b""},
    "no splits": pictures("cat/0.png", "dog/0.png"),
    "uneven": pictures("cat/0.png", "dog/old/0.png"),
    "named": pictures("train_0.png", "my-test.1.png", "contest.png"),
}


def read_by_datasets(datasets, folder, cache):
    """The rows of an imagefolder, with bytes for images and names for classes."""

    def plain(value):
        if isinstance(value, dict) and set(value) == {"bytes", "path"}:
            return Path(value["path"]).read_bytes()
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, list) else value

    rows = []
    for split, part in datasets.load_dataset("imagefolder", data_dir=str(folder), cache_dir=str(cache)).items():
        for row in plain(part.data.to_pylist()):
            label = {"label": part.features["label"].int2str(row["label"])} if "label" in row else {}
            rows.append(row | label | {"split": split})
    return rows


def read_by_scan(client, name):
    """The same from a dataset, without what it keeps of each file beside its bytes."""

    def plain(value):
        if isinstance(value, dict):
            extra = ("path", "size", "content_type")
            return {key: plain(item) for key, item in value.items() if not key.endswith(extra)}
        return [plain(item) for item in value] if isinstance(value, list) else value

    return [{"split": "train"} | row for row in plain(client.scan(name, blobs="bytes").to_pylist())]


def in_order(rows):
    return sorted(rows, key=lambda row: json.dumps(row, sort_keys=True, default=repr))


@pytest.mark.parametrize("layout", FOLDERS)
def test_an_imagefolder_is_what_datasets_reads(cli, client, name, tmp_path, datasets, layout):
    folder = write_files(tmp_path / "set", FOLDERS[layout])
    expected = read_by_datasets(datasets, folder, tmp_path / "hf")
    cli.run("put", name, folder, "--format", "imagefolder")
    assert in_order(read_by_scan(client, name)) == in_order(expected)
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", folder)
    assert cli.json("put", name, zipped, "--format", "imagefolder")["unchanged"] == len(expected)


@pytest.mark.parametrize(("kind", "suffix"), [("image", "png"), ("audio", "flac"), ("video", "mp4")])
def test_a_folder_with_metadata_is_updated_and_synced(cli, client, name, tmp_path, kind, suffix):
    def write(split, **captions):
        files = {f"{stem}.{suffix}": f"{split} {stem}".encode() for stem in captions}
        rows = [{"file_name": file, "caption": text} for file, text in zip(files, captions.values(), strict=True)]
        write_files(tmp_path / "set" / split, files | {"metadata.jsonl": lines(*rows)})

    write("train", a="one", b="two")
    write("test", a=None)
    assert "--format imagefolder" in cli.run("put", name, "set", "--dry-run").stderr
    cli.run("put", name, "set", "--format", "imagefolder")
    write("test", a="three", c="four")
    words = (name, "set", "--format", f"{kind}folder")
    assert "--update" in cli.refusal("put", *words)
    assert cli.json("put", *words, "--update")["bytes"] == len("test c")
    write("train", a="one")
    assert cli.json("sync", *words, "--yes")["removed"] == 1
    assert in_order(client.scan(name, blobs="bytes").to_pylist()) == in_order(
        {"path": f"{split}/{stem}.{suffix}", "split": split, "caption": caption, kind: f"{split} {stem}".encode()}
        for split, stem, caption in [("train", "a", "one"), ("test", "a", "three"), ("test", "c", "four")]
    )


def test_metadata_names_only_the_files_of_its_folder(cli, server, name, tmp_path):
    write_files(tmp_path, pictures("other.png", "set/a.png"))
    (tmp_path / "set/link").symlink_to(tmp_path)
    outside = tmp_path / "other.png"
    causes = dict.fromkeys(["../other.png", r"..\other.png", str(outside), outside.as_uri()], "leads out")
    for listed, cause in (causes | {"link/other.png": "behind a link", "b.png": "missing"}).items():
        write_files(tmp_path, {"set/metadata.jsonl": lines({"file_names": ["a.png"]}, {"file_names": [listed]})})
        message = cli.refusal("put", name, "set", "--format", "imagefolder")
        assert "metadata.jsonl: line 2" in message and cause in message
    write_files(tmp_path, {"set/metadata.jsonl": lines({"image": "a.png"})})
    assert "file_name" in cli.refusal("put", name, "set", "--format", "imagefolder")
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as made:
        made.writestr("../a.png", b"a")
    assert "leads out" in cli.refusal("put", name, "set.zip", "--format", "imagefolder")
    assert not server.root.files(name)


def test_each_column_of_files_comes_back_under_its_own_names(cli, name, tmp_path):
    files = {"a.jpg": b"a", "a_mask.png": b"m"}
    write_files(tmp_path / "set", files | {"metadata.csv": b"file_name,mask_file_name\na.jpg,a_mask.png\n"})
    cli.run("put", name, "set", "--format", "imagefolder")
    cli.run("get", name, "out")
    assert read_files(tmp_path / "out") == {"image/a.jpg": b"a", "mask/a_mask.png": b"m"}
