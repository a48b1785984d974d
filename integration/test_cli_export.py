"""Exports, judged by `datasets` and `webdataset`, and by putting them back."""

import datetime
import decimal
import io
import json
import os
import resource
import signal
import subprocess
import tarfile
import wave

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image

from harness import blob_array, blob_field, blob_table, noise
from harness.cli import Cli, read_files, write_files, write_tar

each_format = pytest.mark.parametrize("form", ["parquet", "webdataset", "imagefolder"])


def picture(shade, kind="PNG"):
    encoded = io.BytesIO()
    Image.new("RGB", (shade + 1, 2)).save(encoded, kind)
    return encoded.getvalue()


def sound():
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(bytes(160))
    return encoded.getvalue()


@pytest.fixture
def round_trip(cli, client, server, name, tmp_path):
    """Exports the test's dataset to `out`, and requires that a put of that gives the same dataset."""

    def run(form, *flags):
        report = cli.json("export", name, "out", "--format", form, *flags)
        cli.run("put", f"{name}_back", "out")
        there, back = (client.scan(each, blobs="bytes") for each in (name, f"{name}_back"))
        assert repr(back.to_pylist()) == repr(there.to_pylist())  # NaN is not equal to itself.
        assert server.root.lance(f"{name}_back").schema.equals(server.root.lance(name).schema, check_metadata=True)
        assert report["rows"] == len(there)
        assert cli.json("put", f"{name}_back", "out", "--format", form)["added"] == 0
        return tmp_path / "out"

    return run


@pytest.fixture
def load(datasets, tmp_path):
    """Opens `out` as a folder, or with the builder of a format."""

    def run(form=None, **options):
        folder, cache = str(tmp_path / "out"), str(tmp_path / "hf")
        return datasets.load_dataset(form or folder, data_dir=form and folder, cache_dir=cache, **options)

    return run


def many_types():
    moment, point = (
        datetime.datetime(2024, 2, 29, 1, 2, 3),
        pa.struct([("x", pa.int8()), ("tags", pa.list_(pa.utf8()))]),
    )
    columns = {
        "big": pa.array([2**64 - 1, None, 2**53 + 1], pa.uint64()),
        "score": [float("nan"), None, float("-inf")],
        "half": pa.array([1.5, None, -0.0], pa.float32()).cast(pa.float16()),
        "flag": [True, None, False],
        "text": pa.array(["=1+1", None, ""], pa.large_string()),
        "raw": pa.array([b"\xff", None, b""], pa.large_binary()),
        "digest": pa.array([b"ab", None, b"cd"], pa.binary(2)),
        "price": pa.array([decimal.Decimal("1234567890123456789012.345"), None, 0], pa.decimal128(30, 3)),
        "seconds": pa.array([moment, None, moment], pa.timestamp("s", "Europe/Paris")),
        "nanos": pa.array([1_700_000_000_123_456_000, None, -1000], pa.timestamp("ns")),
        "day": pa.array([moment.date(), None, moment.date()], pa.date64()),
        "clock": pa.array([5, None, 0], pa.time32("s")),
        "lasts": pa.array([5, None, -5], pa.duration("ms")),
        "vector": pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2)),
        "words": pa.array([["a", None], None, []], pa.large_list(pa.utf8())),
        "points": pa.array([[{"x": 1, "tags": ["t"]}, None], None, [{"x": None, "tags": None}]], pa.list_(point)),
        "kind": pa.array(["a", None, "a"]).dictionary_encode(),
        "document": pa.array(['{"a":[1]}', None, "2"], pa.json_()),
        "file_name": ["x", None, "../y"],
    }
    table = blob_table([picture(0), None, b""], **columns)
    key = pa.field("id", pa.int64(), nullable=False, metadata={"lance-schema:unenforced-primary-key": "true"})
    return table.set_column(0, key, table["id"]).replace_schema_metadata({"licence": "CC0"})


@each_format
@pytest.mark.parametrize("flags", [(), ("--shard-size", "1")])
def test_every_type_comes_back(client, name, round_trip, load, form, flags):
    client.put(name, many_types())
    round_trip(form, *flags)
    cells = [row.get("json", row) for row in load()["train"].data.to_pylist()]
    assert [cell["vector"] for cell in cells] == [[1, 2], None, [3, 4]]
    assert [str(cell["big"]) for cell in cells] == [str(2**64 - 1), "None", str(2**53 + 1)]
    assert [str(cell["score"]) for cell in cells] == ["nan", "None", "-inf"]


@each_format
def test_nested_large_and_external_blobs_come_back(client, name, external, round_trip, load, form):
    outside = write_files(external, {"a.png": picture(7)}) / "a.png"
    views = pa.ListArray.from_arrays(
        [0, 2, 2, 2, 3],
        blob_array([picture(1), None, picture(2)]),
        pa.list_(blob_field("item")),
        mask=pa.array([False, True, False, False]),
    )
    pair = pa.StructArray.from_arrays(
        [blob_array([picture(3), None, b"", picture(4)]), pa.array([1, 2, 3, 4])],
        fields=[blob_field("left"), pa.field("n", pa.int64())],
    )
    table = blob_table([picture(0) + noise(5 << 20, 1), outside.as_uri(), None, picture(5)], views=views, pair=pair)
    frames = pa.StructArray.from_arrays(pair.flatten(), fields=pair.type, mask=pa.array([False, True, False, False]))
    table = table.append_column("frames", pa.ListArray.from_arrays([0, 4, 4, 4, 4], frames))
    table = table.append_column(blob_field("opaque"), blob_array([noise(9, 2), None, b"", noise(9, 3)]))
    client.put(name, table, allow_external_blob_outside_bases=True)
    round_trip(form)
    assert load()["train"][1]["blob.png" if form == "webdataset" else "blob"].width == 8


@each_format
def test_hub_parquet_keeps_images_classes_and_splits(cli, name, tmp_path, datasets, round_trip, load, form):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cat", "dog"]))
    for split, shades in {"test": [0], "train": range(1, 9)}.items():
        images = [{"bytes": picture(n, "JPEG" if n % 3 else "PNG"), "path": f"{n}.img"} for n in shades]
        part = datasets.Dataset.from_dict({"image": images, "label": [n % 2 for n in shades]}, features)
        part.to_parquet(tmp_path / "hub" / "data" / f"{split}-00000-of-00001.parquet")
    cli.run("put", name, "hub", "--format", "parquet")
    out = round_trip(form, "--shard-size", "12KB")
    assert form == "imagefolder" or list(out.glob("test-00000-of-00001.*"))
    for opened in (load(), load(form)):
        assert {split: len(part) for split, part in opened.items()} == {"train": 8, "test": 1}
        train = opened["train"]
        if form == "webdataset":
            found = [(row["jpg"].width, row["json"]["label_name"]) for row in train]
        else:
            found = [(row["image"].width, train.features["label"].int2str(row["label"])) for row in train]
        assert found == [(n + 1, ["cat", "dog"][n % 2]) for n in range(1, 9)]


@each_format
def test_content_gives_a_column_its_feature(client, name, round_trip, load, form):
    client.put(name, blob_table([sound(), sound()], label=["a", "b"], split=["my set", None]))
    round_trip(form)
    opened = load(streaming=True)  # To copy audio, the library would need PyTorch.
    assert set(opened) == {"my_set", "unassigned"}
    assert "Audio" in [type(feature).__name__ for feature in opened["my_set"].features.values()]


@each_format
def test_tars_come_back(cli, name, tmp_path, round_trip, load, form):
    members = {}
    for n in range(3):
        members |= {f"d/{n}.depth_map.png": picture(n), f"d/{n}.cls": b"%d" % n, f"d/{n}.json": b'{"n": %d}' % n}
    cli.run("put", name, write_tar(tmp_path / "in.tar", members))
    out = round_trip(form)
    assert len(load()["train"]) == len(load(form)["train"]) == 3
    if form == "webdataset":
        with tarfile.open(next(out.glob("*.tar"))) as tar:
            assert {member.name: tar.extractfile(member).read() for member in tar} == members


@pytest.mark.parametrize(
    ("widths", "met"),
    [
        ([1, None, 3], [1, None, 3]),
        ([None, None, 3, 4, None, 6], [3, 4, None, None, None, 6]),
        ([None, 2, 3, 4, 5, 6, None], [2, 3, 4, 5, 6, None, None]),
    ],
)
def test_a_missing_blob_does_not_stop_the_guessing_of_columns(cli, client, name, round_trip, load, widths, met):
    client.put(name, blob_table([width and picture(width - 1) for width in widths]))
    out = round_trip("webdataset")
    assert [row["png"] and row["png"].width for row in load("webdataset")["train"]] == met
    cli.run("put", f"{name}_shards", *sorted(out.glob("*.tar")))
    assert client.scan(f"{name}_shards", blobs="bytes").equals(client.scan(name, blobs="bytes"))


@pytest.mark.parametrize("cells", [[None] * 5 + ["a"], [[]] * 5 + [[1]]])
def test_a_column_that_starts_empty_is_noted(cli, client, name, load, cells):
    client.put(name, blob_table([picture(0)] * 6, sparse=cells))
    assert '"sparse" is empty' in cli.run("export", name, "out", "--format", "webdataset").stderr
    assert [row["json"]["sparse"] for row in load()["train"]] == cells


def test_a_split_without_a_member_is_noted(cli, client, name, load):
    client.put(name, blob_table([picture(0), None], split=["train", "test"]))
    assert "load_dataset(FOLDER)" in cli.run("export", name, "out", "--format", "webdataset").stderr
    assert load()["train"][0]["png"].width == 1


@each_format
def test_what_lance_wrote_comes_back(cli, client, server, name, form):
    rows = 3000
    legacy = pa.field("blob", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    box = pa.struct([pa.field("x", pa.int32(), nullable=False)])
    table = pa.table(
        {
            "split": pa.array(["test", "train"] * (rows // 2)).dictionary_encode(),
            "box": pa.array([{"x": n} if n % 3 else None for n in range(rows)], box),
            "vector": pa.array([[n] * 512 if n % 5 else None for n in range(rows)], pa.list_(pa.float32(), 512)),
        }
    ).append_column(legacy, pa.array([b"%d" % n for n in range(rows)], pa.large_binary()))
    server.root.write(name, table, data_storage_version="2.1")
    assert cli.json("export", name, "out", "--format", form)["splits"] == {"test": rows // 2, "train": rows // 2}
    cli.run("put", f"{name}_back", "out")
    back, expected = client.scan(f"{name}_back", blobs="bytes"), table.take([*range(0, rows, 2), *range(1, rows, 2)])
    assert back.equals(expected.cast(back.schema))


NAMES = [
    *("../up.png", "/abs.png", "..\\back.png", "nul\0.png", "x" * 300 + ".png", "d/" * 3000 + "deep.png", "猫.png"),
    *("a.png", "a.png", "A.png", "a.png/b.png", None, "", ".hidden", "__meta__", "v1.2/a.b", "test/0.png", "a::b.png"),
    *("metadata.jsonl", "metadata.parquet", "metadata.parquet/x.png", "x.zip", "s3://b/k.png"),
]


@each_format
def test_names_stay_inside_and_apart(client, name, tmp_path, round_trip, load, form):
    table = blob_table([picture(n) for n in range(len(NAMES))], path=NAMES, key=NAMES)
    member = table.field("blob").with_metadata(
        {**(table.field("blob").metadata or {}), "webdataset:extension": "/../png"}
    )
    client.put(name, table.set_column(1, member, table["blob"]))
    out = round_trip(form)
    assert os.listdir(tmp_path) == ["out"]
    widths = list(range(1, len(NAMES) + 1))
    column = {"parquet": "blob", "webdataset": "png", "imagefolder": "image"}[form]
    assert {split: [row[column].width for row in part] for split, part in load(form).items()} == {"train": widths}
    for tar in out.glob("*.tar"):
        samples = list(webdataset.WebDataset(str(tar), shardshuffle=False).decode("pil"))
        assert [sample["png"].width for sample in samples] == widths
        assert not any("." in sample["__key__"] or sample["__key__"].startswith("/") for sample in samples)


@each_format
def test_no_rows_come_back(client, name, round_trip, form):
    client.put(name, many_types().slice(0, 0))
    round_trip(form)


def test_a_table_without_blobs(cli, client, name, tmp_path, round_trip):
    client.put(
        name, pa.table({"n": [1, 1, None], "tags": pa.array([[("a", 1)], None, []], pa.map_(pa.utf8(), pa.int8()))})
    )
    assert "--format parquet" in cli.refusal("export", name, "out", "--format", "imagefolder")
    assert os.listdir(tmp_path) == []
    assert pq.read_table(round_trip("parquet"))["n"].to_pylist() == [1, 1, None]


@pytest.mark.parametrize("form", ["parquet", "webdataset"])
def test_rows_columns_version_and_shard_size(cli, client, name, tmp_path, form):
    blobs = [noise(20_000, n) for n in range(60)]
    client.put(name, blob_table(blobs, extra=range(60)))
    client.put(name, blob_table([b"later"], first_id=60, extra=[0]), mode="append")
    flags = ["--where", "id >= 10", "--columns", "blob,id", "--version", "1", "--shard-size", "200KB"]
    report = cli.json("export", name, "out", "--format", form, *flags)
    shards = [tmp_path / "out" / file for file in report["files"]]
    assert all(160_000 < shard.stat().st_size < 205_000 for shard in shards[:-1])
    cli.run("put", f"{name}_back", *shards)
    assert client.scan(f"{name}_back", blobs="bytes").to_pydict() == {"blob": blobs[10:], "id": list(range(10, 60))}
    shards[1].unlink()
    assert shards[1].name in cli.refusal("put", f"{name}_cut", "out")
    assert '"extra"' in cli.refusal("export", name, "other", "--columns", "extre")


def test_a_changed_export_is_read_as_it_is_now(cli, client, name, tmp_path):
    client.put(name, blob_table([picture(0)], label=["cat"]))
    (shard,) = cli.json("export", name, "tars", "--format", "webdataset")["files"]
    write_tar(tmp_path / "tars" / shard, {"a.png": picture(1)})
    cli.run("put", f"{name}_tars", "tars", "--format", "webdataset")
    assert client.scan(f"{name}_tars", blobs="bytes")["png"].to_pylist() == [picture(1)]

    (file,) = cli.json("export", name, "folder", "--format", "imagefolder")["files"]
    metadata = tmp_path / "folder" / file
    pq.write_table(pq.read_table(metadata).drop_columns("label").append_column("label", [["dog"]]), metadata)
    assert "--format imagefolder" in cli.refusal("put", f"{name}_folder", "folder")
    cli.run("put", f"{name}_folder", "folder", "--format", "imagefolder")
    assert client.scan(f"{name}_folder")["label"].to_pylist() == ["dog"]


def test_a_target_must_be_empty(cli, client, name, tmp_path):
    client.put(name, blob_table([b"x"]))
    (tmp_path / "out").mkdir()
    cli.run("export", name, "out")
    first = read_files(tmp_path)
    assert "not empty" in cli.refusal("export", name, "out", "--format", "webdataset")
    assert read_files(tmp_path) == first
    assert json.loads(first["out/.lance-flight-export"])["rows"] == 1


@each_format
def test_a_failed_export_leaves_nothing(cli, client, name, tmp_path, form):
    client.put(name, blob_table([b"x", noise(300_000, 0)]))

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    with cli.start("export", name, "out", "--format", form, preexec_fn=little_room, stderr=subprocess.PIPE) as process:
        assert b"too large" in process.stderr.read()
    assert (process.returncode, os.listdir(tmp_path)) == (1, [])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_export_leaves_nothing_that_looks_whole(cli, client, name, tmp_path, ending):
    client.put(name, blob_table([b"x"] * 3000))
    with cli.start("export", name, "out", "--shard-size", "1", stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/.2.partial")):
            os.sched_yield()
        process.send_signal(ending)
    assert process.returncode in (130, -signal.SIGKILL)
    assert not (tmp_path / "out").exists()
    assert not list(tmp_path.rglob("*.parquet"))
    notes = cli.run("export", name, "out").stderr
    assert ("was killed" in notes) == (ending == signal.SIGKILL)


def test_a_server_that_goes_away_leaves_nothing(serve, tmp_path):
    server, work = serve(), tmp_path / "work"
    work.mkdir()
    server.client.put("big", blob_table([noise(5 << 20)] * 12))
    with Cli(server.location, work).start("export", "big", "out", "--retry-for", "0") as process:
        while process.poll() is None and not os.listdir(work):
            os.sched_yield()
        server.kill()
    assert (process.returncode, os.listdir(work)) == (6, [])
