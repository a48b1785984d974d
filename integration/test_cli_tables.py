"""`lance-flight put` of tables as they are published, judged by the libraries that write and read them."""

import contextlib
import io
import json
import re
import subprocess
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from harness import noise
from harness.cli import write_files

FEATURE = b"huggingface:feature"


def png(shade):
    encoded = io.BytesIO()
    Image.new("L", (2, 2), shade).save(encoded, "PNG")
    return encoded.getvalue()


def media(shade):
    return {"bytes": png(shade), "path": f"{shade}.png"}


def write_parquet(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


@pytest.fixture
def stored(client, name):
    return lambda: client.scan(name, blobs="bytes")


def hub_shard(path, shades, names=("cat", "dog")):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=list(names)))
    rows = {"image": [media(shade) for shade in shades], "label": [shade % 2 for shade in shades]}
    path.parent.mkdir(parents=True, exist_ok=True)
    datasets.Dataset.from_dict(rows, features).to_parquet(path)


CARD = b"""---
configs:
- config_name: default
  data_files:
  - split: learn
    path: data/train-*
  - split: exam
    path: [data/test-*]
---
"""


@pytest.mark.parametrize("card", [b"# Pets", CARD], ids=["names", "card"])
def test_a_hub_dataset_has_blobs_names_classes_and_splits(cli, server, name, tmp_path, stored, card):
    hub = write_files(tmp_path / "pets", {"README.md": card, ".gitattributes": b"*.parquet filter=lfs"})
    for shard, shades in {
        "test-00000-of-00001": [0],
        "train-00000-of-00002": [0, 1],
        "train-00001-of-00002": [3],
    }.items():
        hub_shard(hub / f"data/{shard}.parquet", shades)
    write_parquet(hub / "scores.parquet", {"score": [1]})
    assert [cli.json("put", name, "pets", "--format", "parquet")["added"] for _ in range(2)] == [4, 0]

    judged = datasets.load_dataset(str(hub), cache_dir=tmp_path / "cache")
    assert stored().to_pylist() == [
        {"image": row["image"]["bytes"], "path": row["image"]["path"], "label": row["label"], "split": split}
        for split, rows in reversed(judged.items())
        for row in rows.data.to_pylist()
    ]
    schema = server.root.lance(name).schema
    features = {column: json.loads(stored().schema.field(column).metadata[FEATURE]) for column in ("image", "label")}
    assert datasets.Features.from_dict(features) == next(iter(judged.values())).features
    assert FEATURE in schema.field("label").metadata


@pytest.mark.parametrize("names", ["{'1': 'no', '0': cat}", "[cat, 'no']"])
def test_class_names_come_from_the_card(cli, name, tmp_path, stored, names):
    features = f"[{{name: n, dtype: int64}}, {{name: label, dtype: {{class_label: {{names: {names}}}}}}}]"
    hub = write_files(tmp_path / "pets", {"README.md": f"---\ndataset_info:\n  features: {features}\n---\n".encode()})
    write_parquet(hub / "data/train-00000-of-00001.parquet", {"n": [5], "label": [1]})
    cli.run("put", name, "pets", "--format", "parquet")
    judged = datasets.load_dataset(str(hub), cache_dir=tmp_path / "cache")["train"].features["label"]
    assert json.loads(stored().schema.field("label").metadata[FEATURE])["names"] == judged.names == ["cat", "no"]


def test_numbers_that_mean_other_classes_are_refused(cli, name, tmp_path):
    hub_shard(tmp_path / "a.parquet", [0])
    hub_shard(tmp_path / "b.parquet", [1], names=("dog", "cat"))
    assert "other class names" in cli.refusal("put", name, "a.parquet", "b.parquet")
    cli.run("put", name, "a.parquet")
    assert "other class names" in cli.refusal("put", name, "b.parquet")


def test_configurations_are_not_mixed(cli, name, tmp_path, stored):
    write_files(tmp_path / "set", {"README.md": b"---\nconfigs:\n- config_name: en\n- config_name: fr\n---\n"})
    for shade, language in enumerate(["en", "fr"]):
        hub_shard(tmp_path / f"set/{language}/train-00000-of-00001.parquet", [shade])
    assert '["en" "fr"]' in cli.refusal("put", name, "set", "--format", "parquet")
    cli.run("put", name, "set/fr", "--format", "parquet")
    assert stored().select(["path", "split"]).to_pylist() == [{"path": "1.png", "split": "train"}]


def test_media_at_any_depth_and_by_path_alone(cli, name, tmp_path, stored):
    write_files(tmp_path, {"local.png": png(9)})
    local = {"bytes": None, "path": "local.png"}
    picture = datasets.Image()
    features = datasets.Features(
        one=picture,
        views=datasets.List(picture),
        pair=datasets.List(picture, length=2),
        turns=datasets.List({"said": datasets.Value("string"), "shown": picture}),
    )
    rows = [
        {"one": local, "views": [media(1), None, local], "pair": [media(2), media(3)], "turns": []},
        {"one": None, "views": None, "pair": [local, None], "turns": [{"said": "hi", "shown": media(4)}]},
    ]
    write_parquet(tmp_path / "m.parquet", pa.Table.from_pylist(rows, features.arrow_schema))
    assert [cli.json("put", name, "m.parquet")["added"] for _ in range(2)] == [2, 0]
    assert stored().to_pydict() == {
        "one": [png(9), None],
        "path": ["local.png", None],
        "views": [[png(1), None, png(9)], None],
        "views_path": [["1.png", None, "local.png"], None],
        "pair": [[png(2), png(3)], [png(9), None]],
        "pair_path": [["2.png", "3.png"], ["local.png", None]],
        "turns": [[], [{"said": "hi", "shown": png(4), "shown_path": "4.png"}]],
    }
    (tmp_path / "local.png").unlink()
    assert 'row 1, column "one": there is no file "local.png"' in cli.refusal("put", name, "m.parquet")


@pytest.mark.parametrize("flags", [(), ("--path-column", "views"), ("--blob-columns", "views"), ("--reference",)])
def test_a_list_of_paths_is_a_list_of_blobs(cli, name, external, stored, flags):
    files = {"a.png": noise(1 << 20), "b.png": noise(17 << 20 if not flags else 5), "c.png": b"c"}
    views = [[], ["a.png", "b.png"], None, ["a.png"], ["c.png", "a.png"], ["c.png"]]
    lines = [json.dumps({"id": i, "views": names}).encode() for i, names in enumerate(views)]
    write_files(external, {**files, "0.jsonl": lines[0], "1.jsonl": b"\n".join(lines[1:])})
    put = ["put", name, external / "0.jsonl", external / "1.jsonl", *flags]
    assert [cli.json(*put)["added"] for _ in range(2)] == [6, 0]
    assert stored()["views"].to_pylist() == [names and [files[file] for file in names] for names in views]
    if "--blob-columns" not in flags:
        assert stored()["views_path"].to_pylist() == views
    write_files(external, {"c.png": b"C"})
    assert cli.json(*put, "--on", "id", "--update")["updated"] == (0 if "--reference" in flags else 2)
    (external / "c.png").unlink()
    assert '1.jsonl: line 4, column "views": there is no file "c.png"' in cli.refusal(*put)


def test_shards_of_text_are_one_table(cli, name, tmp_path, stored):
    rows = [{"boxes": [], "score": None}, {"score": 0.5, "boxes": [{"x": 1}, {"x": 1.5, "tag": "a"}]}]
    write_files(tmp_path, {"a.jsonl": json.dumps(rows[0]).encode(), "b.jsonl": json.dumps(rows[1]).encode()})
    write_files(tmp_path, {"c.csv": b"id,score\n9007199254740993,1\n", "d.csv": b"score,id\n,1.0\n", "e.jsonl": b""})
    cli.run("put", name, "a.jsonl", "b.jsonl", "c.csv", "d.csv", "e.jsonl", "--no-blobs")
    table = stored()
    assert table.select(["boxes", "score"])[:2].to_pylist() == pa.Table.from_pylist(rows).to_pylist()
    assert table["id"].to_pylist() == [None, None, 9007199254740993, 1]


def test_parquet_shards_without_values_take_the_types_of_the_others(cli, name, tmp_path, stored):
    full = pa.table({"id": [2**53 + 1], "text": ["a"], "boxes": [[{"x": 1.5}]], "n": pa.array([1], pa.int8())})
    shards = [
        pa.table({"id": pa.array([], pa.string())}),
        {"n": [300], "text": [None], "boxes": [[]], "id": [1.0]},
        {"text": pa.array([None], pa.float64()), "boxes": pa.array([[]], pa.large_list(pa.string())), "id": [2]},
        full,
        {
            "text": pa.array(["b"]).dictionary_encode(),
            "boxes": pa.array([[{"x": 2}]], pa.large_list(pa.struct({"x": "i4"}))),
        },
    ]
    for i, shard in enumerate(shards):
        write_parquet(tmp_path / f"set/{i}.parquet", shard)
    cli.run("put", name, "set", "--format", "parquet")
    assert stored().to_pydict() == {
        "id": [1, 2, 2**53 + 1, None],
        "n": [300, None, 1, None],
        "text": [None, None, "a", "b"],
        "boxes": [[], [], [{"x": 1.5}], [{"x": 2.0}]],
    }


@pytest.mark.parametrize(("other", "text"), [("x", "x"), (0.5, "0.5")])
def test_parquet_shards_that_disagree_name_a_remedy(cli, name, tmp_path, stored, other, text):
    write_parquet(tmp_path / "a.parquet", {"id": [2**53 + 1]})
    write_parquet(tmp_path / "b.parquet", {"id": [other]})
    assert "--types id=text" in cli.refusal("put", name, "a.parquet", "b.parquet")
    cli.run("put", name, "a.parquet", "b.parquet", "--types", "id=text")
    assert stored()["id"].to_pylist() == [str(2**53 + 1), text]


def test_a_partitioned_folder_gives_its_columns(cli, name, tmp_path, stored):
    table = pa.table({"n": range(5), "label": ["cat", "a/b=c %20+é", None, "unit-test", "7"], "year": [1, 2, 2, 1, 2]})
    pq.write_to_dataset(table, tmp_path / "set", partition_cols=["label", "year"])
    litter = ["_SUCCESS", "._SUCCESS.crc", "label=cat/year=1/.0.parquet.crc", "_temporary/0/part.parquet", "_metadata"]
    write_files(tmp_path / "set", dict.fromkeys(litter, b"x"))
    assert "--format parquet" in cli.run("put", name, "set", "--dry-run").stderr
    assert [cli.json("put", name, "set", "--format", "parquet")["added"] for _ in range(2)] == [5, 0]
    assert stored().sort_by("n").to_pydict() == table.to_pydict()


@pytest.mark.parametrize("pattern", ["*", "*/*.parquet"])
def test_partitions_that_are_named_give_their_columns(cli, name, tmp_path, stored, pattern):
    for label in ("bird", "cat", "dog"):
        write_parquet(tmp_path / f"run=1/set/label={label}/0.parquet", {"n": [1]})
    first, *others = sorted((tmp_path / "run=1/set").glob(pattern))
    cli.run("put", name, *others, "--format", "parquet")
    cli.run("put", name, first, "--format", "parquet")
    assert stored().sort_by("label").to_pydict() == pq.read_table(tmp_path / "run=1/set").to_pydict()


def test_seconds_keep_their_zone(cli, name, tmp_path, stored):
    write_parquet(tmp_path / "m.parquet", {"at": pa.array([0], pa.timestamp("s", "Europe/Paris"))})
    cli.run("put", name, "m.parquet")
    assert stored()["at"] == pq.read_table(tmp_path / "m.parquet")["at"]


def test_a_column_without_values_says_that_it_is_text(cli, name):
    assert '"score"' in cli.run("put", name, "-", "--no-blobs", typed='{"id": 1, "score": null}').stderr


@pytest.mark.parametrize(
    ("index", "column"),
    [
        (pd.Index(["a", "b"], name="key"), "key"),
        (pd.RangeIndex(10, 14, 2, name="key"), "key"),
        (pd.Index(["a", "b"]), "__index_level_0__"),
        (pd.Index([3, 1]), None),
        (pd.RangeIndex(2), None),
    ],
)
def test_a_pandas_index_is_kept_unless_it_numbers_the_rows(cli, name, tmp_path, stored, index, column):
    pd.DataFrame({"n": [5, 6]}, index).to_parquet(tmp_path / "m.parquet")
    cli.run("put", name, "m.parquet")
    assert stored().to_pydict() == {"n": [5, 6], **({column: list(index)} if column else {})}


def test_the_types_of_a_frame_survive(cli, name, tmp_path, stored):
    lengths = pd.to_timedelta([1.5, None], "s")
    pd.DataFrame({"length": lengths, "laps": [[lengths[0]], []], "kind": pd.Categorical(["a", "b"])}).to_parquet(
        tmp_path / "m.parquet"
    )
    cli.run("put", name, "m.parquet")
    assert stored().to_pydict() == pq.read_table(tmp_path / "m.parquet").to_pydict()


def patched(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def test_parquet_of_other_writers_reads_as_pyarrow_reads_it(cli, client, name, tmp_path):
    table = pa.table(
        {"text": ["some text"] * 9, "none": pa.nulls(9, pa.float32()), "at": pa.array(range(9), "timestamp[ns]")}
    )
    path = tmp_path / "m.parquet"
    for i, (options, old, new) in enumerate(
        [
            ({"compression": "lz4"}, b"text\x15\x0e", b"text\x15\x0a"),  # The codec's number, from LZ4_RAW to LZ4.
            ({}, b"text\x25\x00\x4c\x1c\x00\x00", b"text\x6c\x0c\xa8\x13\x00\x00"),  # String, to a type to come.
            ({"data_page_version": "2.0", "use_dictionary": False}, b"", b""),
            ({"use_deprecated_int96_timestamps": True}, b"", b""),
        ]
    ):
        write_parquet(path, table, store_schema=False, **options)
        patched(path, old, new)
        cli.run("put", f"{name}-{i}", "m.parquet")
        assert client.scan(f"{name}-{i}").to_pydict() == pq.read_table(path).to_pydict()


def test_times_that_nanoseconds_cannot_hold_are_refused_with_a_remedy(cli, name, tmp_path, stored):
    table = pa.table({"at": pa.array([253402214400], "timestamp[s]")})
    write_parquet(tmp_path / "m.parquet", table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert "coerce_int96_timestamp_unit='us'" in cli.refusal("put", name, "m.parquet")
    write_parquet(tmp_path / "m.parquet", pq.read_table(tmp_path / "m.parquet", coerce_int96_timestamp_unit="us"))
    cli.run("put", name, "m.parquet")
    assert stored().to_pydict() == table.to_pydict()


def test_a_transcript_without_a_header_keeps_its_first_row(cli, name, tmp_path, stored):
    texts = ["Printing, in the only sense.", '"Forty-two lines, he said', 'of the "Bible" of Mentz"', "Yes."]
    lines = "".join(f"{key}|{text}\n" for key, text in zip("abcd", texts, strict=True))
    write_files(tmp_path, {"metadata.csv": lines.encode()})
    assert "--column-names" in cli.refusal("put", name, "metadata.csv", "--no-blobs")
    cli.run("put", name, "metadata.csv", "--no-blobs", "--column-names", "id,text")
    assert stored().to_pydict() == {"id": list("abcd"), "text": texts}


def write_manifest(path, rows, extra=""):
    path.write_text("path,n,caption\n" + "".join(f"{i}.jpg,{i},photo number {i}\n" for i in rows) + extra)


def test_a_long_table_is_compared_with_rows_that_lie_far_apart(cli, name, tmp_path, stored):
    rows = 100_000
    put = ["put", name, "m.csv", "--no-blobs", "--on", "path"]
    write_manifest(tmp_path / "m.csv", range(rows), "5.jpg,5,again\n")
    assert f'line {rows + 2} repeats the path "5.jpg" of line 7' in cli.refusal(*put)
    cli.run(*put[:-2])
    assert cli.json(*put[:-2])["unchanged"] == rows + 1

    cli.run("delete", name, "--where", "n = 5 OR n = 70000")
    write_manifest(tmp_path / "m.csv", range(rows - 1, 0, -1), "0.jpg,0,edited\n")
    report = cli.json(*put, "--update")
    assert (report["added"], report["updated"], report["unchanged"]) == (2, 1, rows - 3)
    table = stored().sort_by("n")
    assert table["n"].to_pylist() == list(range(rows))
    assert table["caption"][0].as_py() == "edited"


def peak_of(cli, *words):
    """The most that a command had resident. What wait4 reports would include the memory of this process."""
    peak = 0
    with cli.start(*words) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) << 10 if found else peak
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
    assert process.returncode == 0
    return peak


def test_memory_does_not_follow_the_length_of_a_manifest(cli, name, tmp_path):
    peaks = []
    for rows in (150_000, 450_000):
        write_manifest(tmp_path / "m.csv", range(rows))
        peaks.append(peak_of(cli, "put", f"{name}-{rows}", "m.csv", "--no-blobs", "--on", "n", "--jobs", 1))
    assert peaks[1] - peaks[0] < 100 * 300_000


def test_a_cell_that_lists_files_names_its_type(cli, name, tmp_path, stored):
    write_files(tmp_path, {"a.png": b"a", "b.png": b"b"})
    pd.DataFrame({"views": ['["a.png", "b.png"]']}).to_csv(tmp_path / "m.csv.xz", index=False)
    assert "--types COLUMN=text[]" in cli.refusal("put", name, "m.csv.xz")
    cli.run("put", name, "m.csv.xz", "--types", "views=text[]")
    assert stored()["views"].to_pylist() == [[b"a", b"b"]]
