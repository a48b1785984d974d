"""Datasets go into the Python client as they are published, judged by `datasets`, `webdataset`, pandas and pyarrow."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image

import lance_flight
from harness.cli import write_files, write_tar
from lance_flight import _rows, _sources


@pytest.fixture
def ds(server, name):
    with lance_flight.connect(server.location) as client:
        yield client.dataset(name)


@pytest.fixture
def row_by_row(monkeypatch):
    monkeypatch.setattr(_rows, "_STEP_ROWS", 1)


def picture(shade, kind="PNG"):
    encoded = io.BytesIO()
    Image.new("RGB", (2, 2), (shade, 0, 0)).save(encoded, kind)
    return encoded.getvalue()


PICTURES = [picture(shade, "JPEG") for shade in (0, 100, 200)]


@pytest.fixture
def files(tmp_path):
    write_files(tmp_path, {f"{n}.jpg": content for n, content in enumerate(PICTURES)})
    return [tmp_path / f"{n}.jpg" for n in range(3)]


def rows(ds):
    return ds.scan(blobs="bytes").to_pylist()


def feature(ds, column):
    return json.loads(ds.schema.field(column).metadata[b"huggingface:feature"])


def pixels(image):
    return np.asarray(Image.open(io.BytesIO(image)) if isinstance(image, bytes) else image).tolist()


@pytest.fixture
def pets(datasets, files):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cat", "dog"]))
    return datasets.Dataset.from_dict({"image": list(map(str, files)), "label": [0, 1, 1]}, features)


def flipped(batch):
    return {**batch, "image": [image.point(lambda level: 255 - level) for image in batch["image"]]}


VIEWS = {
    "plain": lambda data: data,
    "shuffled": lambda data: data.shuffle(seed=1),
    "selected": lambda data: data.select([2, 0, 2]),
    "filtered": lambda data: data.filter(lambda row: row["label"] == 1),
    "empty": lambda data: data.select([]),
    "numpy": lambda data: data.with_format("numpy"),
    "transformed": lambda data: data.shuffle(seed=1).with_transform(flipped),
    "streamed": lambda data: data.to_iterable_dataset(),
    "streamed and shuffled": lambda data: data.to_iterable_dataset(3).shuffle(seed=1).take(2),
    "streamed and filtered": lambda data: data.to_iterable_dataset().filter(lambda row: row["label"] == 1),
    "streamed and mapped": lambda data: data.to_iterable_dataset().map(flipped, batched=True, features=data.features),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_dataset_gives_the_rows_that_its_library_reads(ds, pets, view):
    data = VIEWS[view](pets)
    ds.put(data)
    assert [(pixels(r["image"]), r["label"]) for r in rows(ds)] == [(pixels(r["image"]), r["label"]) for r in data]
    assert feature(ds, "label") == {"names": ["cat", "dog"], "_type": "ClassLabel"}
    assert ds.describe().blob_columns == ["image"]


def test_labels_that_a_transform_changes_lose_their_names(ds, pets):
    ds.put(pets.with_transform(lambda batch: {"label": [2 * label for label in batch["label"]]}))
    assert ds.scan().to_pydict() == {"label": [0, 2, 2]}
    assert not ds.schema.field("label").metadata


def test_a_stream_without_features_gives_rows(ds, datasets, pets):
    lists = [{"tokens": [1, 2]}, {"tokens": [3, 4]}]
    ds.put(datasets.IterableDataset.from_generator(lambda: iter(lists)))
    assert rows(ds) == lists
    ds.put(pets.to_iterable_dataset().map(lambda row: {"n": 1}), mode="overwrite")
    assert [row["image"] for row in rows(ds)] == PICTURES


def test_a_stream_whose_rows_differ_in_shape(ds, datasets, files):
    given = [{"image": PICTURES[0]}, {"boxes": [[1]], "image": str(files[1])}, {"image": Image.open(files[2])}]
    features = datasets.Features(image=datasets.Image(), boxes=datasets.List(datasets.List(datasets.Value("int8"))))
    ds.put(datasets.IterableDataset.from_generator(lambda: iter(given), features))
    assert ds.scan(["image", "boxes"], blobs="bytes").to_pydict() == {"image": PICTURES, "boxes": [None, [[1]], None]}


@pytest.mark.parametrize("streamed", [False, True])
def test_splits_become_a_column(ds, datasets, pets, streamed):
    splits = {"train": pets.select([0, 1]), "none": pets.select([]), "test": pets.select([2])}
    if streamed:
        ds.put(
            datasets.IterableDatasetDict({name: data.to_iterable_dataset() for name, data in splits.items() if data})
        )
    else:
        ds.put(datasets.DatasetDict(splits))
    assert [(row["split"], row["image"]) for row in rows(ds)] == list(
        zip(["train", "train", "test"], PICTURES, strict=True)
    )
    with pytest.raises(ValueError, match="rename_column"):
        ds.put(datasets.DatasetDict(train=pets.add_column("split", ["a", "b", "c"])))


@pytest.mark.parametrize("streamed", [False, True])
def test_media_and_classes_at_any_depth(ds, datasets, files, streamed):
    a, b, c = map(str, files)
    features = datasets.Features(
        views=datasets.List(datasets.Image()),
        pair=datasets.List(datasets.Image(), length=2),
        objects=datasets.List({"mask": datasets.Image(), "kind": datasets.ClassLabel(names=["x", "y"])}),
    )
    given = {
        "views": [[a, b], None, []],
        "pair": [[a, b], [b, c], [c, a]],
        "objects": [[{"mask": c, "kind": 1}], [], None],
    }
    data = datasets.Dataset.from_dict(given, features)
    ds.put(data.to_iterable_dataset() if streamed else data)
    assert ds.scan(blobs="bytes").to_pydict() == {
        "views": [PICTURES[:2], None, []],
        "views_path": given["views"],
        "pair": [PICTURES[:2], PICTURES[1:], PICTURES[::-2]],
        "pair_path": given["pair"],
        "objects": [[{"mask": PICTURES[2], "mask_path": c, "kind": 1}], [], None],
    }
    assert {name: feature(ds, name) for name in features} == features.to_dict()


@pytest.mark.parametrize("kind", ["Audio", "Video", "Pdf"])
def test_media_needs_no_decoder(ds, datasets, files, kind):
    media = pa.array([{"bytes": None, "path": str(files[0])}], datasets.Image().pa_type)
    ds.put(datasets.Dataset(pa.table({"file": media})).cast_column("file", getattr(datasets, kind)()))
    assert rows(ds) == [{"file": PICTURES[0], "path": str(files[0])}]
    assert feature(ds, "file")["_type"] == kind


@pytest.mark.parametrize("streaming", [False, True])
def test_an_imagefolder_in_a_zip(ds, datasets, tmp_path, streaming):
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        archive.writestr("cat/0.jpg", PICTURES[0])
        archive.writestr("dog/1.jpg", PICTURES[1])
    where = {"data_files": str(tmp_path / "pets.zip"), "cache_dir": str(tmp_path / "cache")}
    ds.put(datasets.load_dataset("imagefolder", streaming=streaming, drop_labels=True, **where))
    assert [row["image"] for row in rows(ds)] == PICTURES[:2]
    assert rows(ds)[1]["path"].startswith("zip://dog/1.jpg::")


def test_a_path_that_only_the_library_can_open(ds, datasets, tmp_path):
    path = f"tar://a.jpg::{write_tar(tmp_path / 'a.tar', {'a.jpg': PICTURES[0]})}"
    ds.put(datasets.Dataset.from_dict({"image": [path]}).cast_column("image", datasets.Image()))
    assert rows(ds) == [{"image": PICTURES[0], "path": path}]


READERS = {
    "table": pq.read_table,
    "batches": lambda path: pq.ParquetFile(path).iter_batches(1),
    "reader": lambda path: pq.read_table(path).to_reader(1),
    "dataset": pyarrow.dataset.dataset,
}


@pytest.mark.parametrize("reader", READERS)
def test_hub_parquet_is_stored_as_the_command_line_stores_it(ds, server, cli, name, pets, tmp_path, reader):
    pets.to_parquet(tmp_path / "pets.parquet")
    ds.put(READERS[reader](tmp_path / "pets.parquet"))
    cli.run("put", f"{name}-cli", tmp_path / "pets.parquet")
    theirs = lance_flight.connect(server.location).dataset(f"{name}-cli")
    assert rows(ds) == rows(theirs)
    assert [feature(ds, column) for column in pets.features] == [feature(theirs, column) for column in pets.features]


def test_other_class_names_are_refused(ds, datasets, pets, tmp_path):
    others = pets.cast_column("label", datasets.ClassLabel(names=["dog", "cat"]))
    for place, data in enumerate([pets, others]):
        data.to_parquet(tmp_path / "shards" / f"{place}.parquet")
    for mixed in (datasets.DatasetDict(a=pets, b=others), pyarrow.dataset.dataset(tmp_path / "shards")):
        with pytest.raises(ValueError, match="column 'label' has the class names"):
            ds.put(mixed)
    ds.put(pets)
    with pytest.raises(ValueError, match="align_labels_with_mapping"):
        ds.put(others)
    ds.put(others.align_labels_with_mapping({"cat": 0, "dog": 1}, "label"))
    assert ds.scan()["label"].to_pylist() == [0, 1, 1, 1, 0, 0]


def test_a_dataset_with_plain_structs_and_no_features_takes_more(ds, server, name, datasets, files):
    old = pa.table({"views": [[{"bytes": b"old", "path": "a"}]], "label": [0]})
    server.client.put(name, old)
    features = datasets.Features(views=datasets.List(datasets.Image()), label=datasets.ClassLabel(names=["a", "b"]))
    ds.put(datasets.Dataset.from_dict({"views": [[str(files[0])]], "label": [1]}, features))
    assert rows(ds) == [*old.to_pylist(), {"views": [{"bytes": PICTURES[0], "path": str(files[0])}], "label": 1}]


@pytest.mark.parametrize("holder", [list, iter, pd.DataFrame])
@pytest.mark.parametrize(("make", "blobs"), [(lambda path: path, []), (Image.open, []), (str, ["views"])])
def test_lists_of_files_are_lists_of_blobs(ds, files, holder, make, blobs):
    views = [[], list(map(make, files[:2])), None, [make(files[2])]]
    ds.put(holder([{"n": n, "views": each} for n, each in enumerate(views)]), blobs)
    assert [row["views"] for row in rows(ds)] == [[], PICTURES[:2], None, PICTURES[2:]]


def test_files_in_frames_and_structs(ds, files, monkeypatch):
    monkeypatch.chdir(files[0].parent)
    ds.put(pl.DataFrame({"views": [["0.jpg", "1.jpg"]], "text": ["2.jpg"]}), ["views"])
    assert rows(ds) == [{"views": PICTURES[:2], "text": "2.jpg"}]
    with pytest.raises(ValueError, match=r"column 'views' names a file that cannot be read.*gone\.jpg"):
        ds.put([{"views": ["gone.jpg"]}], ["views"])
    edited = Image.open(files[1])
    edited.putpixel((0, 0), (1, 2, 3))
    ds.put([{"clip": {"still": files[0], "edited": edited, "n": 1}}], mode="overwrite")
    (clip,) = (row["clip"] for row in rows(ds))
    assert (clip["still"], pixels(clip["edited"]), clip["n"]) == (PICTURES[0], pixels(edited), 1)


def test_paths_are_references_where_the_put_or_the_dataset_asks_for_those(ds, external):
    (external / "a b").write_bytes(b"outside")
    ds.put({"file": [external / "a b"]}, ["file"], bases={"home": external})
    ds.put({"file": [str(external / "a b")]}, ["file"])
    assert [blob["kind"] for blob in ds.scan()["file"].to_pylist()] == [3, 3]


def test_files_are_read_a_part_at_a_time(ds, files, monkeypatch):
    monkeypatch.setattr(_sources, "PART_BYTES", 1)
    assert len(ds.put({"image": files}).uploads) > 1
    assert [row["image"] for row in rows(ds)] == PICTURES


def test_a_webdataset_gives_its_samples(ds, server, cli, name, tmp_path):
    members = {"a.jpg": PICTURES[0], "a.cls": b"3", "a.json": b"{}", "b.jpg": PICTURES[1], "b.depth.png": picture(9)}
    shard = str(write_tar(tmp_path / "0.tar", members))
    ds.put(webdataset.WebDataset(shard, shardshuffle=False))
    cli.run("put", f"{name}-cli", shard)
    assert rows(ds) == rows(lance_flight.connect(server.location).dataset(f"{name}-cli"))
    assert ds.schema.field("depth_png").metadata[b"webdataset:extension"] == b"depth.png"
    with pytest.raises(TypeError, match="leave out to_tuple"):
        ds.put(webdataset.WebDataset(shard, shardshuffle=False).to_tuple("jpg"))


@pytest.mark.parametrize(
    ("given", "options"),
    [
        ([{"id": 1, "tokens": [1, 2]}, {"id": 2, "tokens": [3]}], {}),
        ([{"a": [1], "b": [2]}, {"a": [1, 2], "b": [3]}], {}),
        ([{"tokens": [1, 2]}, {"tokens": [3]}], {"types": {"tokens": pa.list_(pa.int8())}}),
        ([{"tokens": [1, 2]}, {"tokens": [3, 4]}], {"orient": "rows"}),
    ],
)
def test_a_generator_of_rows_gives_those_rows(ds, given, options):
    ds.put(iter(given), **options)
    ds.put(iter(given))  # Now the dataset tells.
    assert rows(ds) == given * 2


def test_dicts_that_may_be_rows_or_columns(ds):
    uneven = [{"n": [1, 2]}, {"n": [3]}]
    with pytest.raises(ValueError, match=r"only lists, in 'n', 'm'.*orient="):
        ds.put({**each, "m": each["n"]} for each in uneven)
    with pytest.warns(UserWarning, match="taken as columns"):
        ds.put(iter([uneven[0], *uneven]))
    ds.put(iter(uneven))
    assert ds.scan()["n"].to_pylist() == [1, 2, 1, 2, 3, 1, 2, 3]


def test_lists_of_uneven_lengths_in_one_column_are_rows(ds):
    given = [{"tokens": [1, 2]}, {"tokens": [3]}]
    with pytest.warns(UserWarning, match="taken as rows"):
        ds.put(iter(given))
    assert rows(ds) == given


def test_uneven_batches_of_bytes_are_columns(ds):
    ds.put(iter([{"id": [1], "data": [b"a"]}, {"id": [2, 3], "data": [b"b", b"c"]}]))
    assert ds.scan(columns=["id"])["id"].to_pylist() == [1, 2, 3]


def test_a_generator_may_use_its_row_again(ds):
    def generate():
        row = {"n": 0, "matrix": np.zeros((1, 2), "f4")}
        for n in range(3):
            row["n"] = row["matrix"][0, 0] = n
            yield row

    ds.put(generate())
    assert rows(ds) == [{"n": n, "matrix": [[n, 0]]} for n in range(3)]


BIG = 2**53 + 1
SHARDS = [
    {"id": 1.0, "boxes": [], "score": None, "hash": 1, "meta": {"tags": []}},
    {"id": BIG, "boxes": [{"x": 1}], "score": 1, "hash": 2**63, "meta": {"tags": ["a"]}},
    {"id": 3, "boxes": [{"x": 1.5}], "score": 0.5, "hash": None, "meta": None},
]


@pytest.mark.parametrize(
    "source",
    [
        list,
        iter,
        lambda shards: [[], *([row] for row in shards), pa.table({"score": pa.array([], pa.string())})],
        lambda shards: [pd.DataFrame(), *(pd.DataFrame([row]) for row in shards)],
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_shards_are_one_table(ds, row_by_row, source, order):
    ds.put(source(SHARDS[::order]))
    assert rows(ds) == SHARDS[::order]
    assert [str(ds.schema.field(name).type) for name in ("id", "score", "hash")] == ["int64", "double", "uint64"]


def test_an_empty_part_of_a_merge_nulls_nothing(ds):
    ds.put({"k": [1], "a": [1], "b": [1]})
    ds.merge([ds.scan(limit=0), pa.table({"k": [1], "a": [2]})], on="k")
    assert rows(ds) == [{"k": 1, "a": 2, "b": 1}]


def test_parquet_shards_are_one_table(ds, tmp_path):
    shards = [{"boxes": [], "score": None}, {"boxes": [{"x": 1}], "score": 0.5}]
    for place, row in enumerate(shards):
        pq.write_table(pa.Table.from_pylist([row]), tmp_path / f"{place}.parquet")
    ds.put(pyarrow.dataset.dataset(sorted(tmp_path.glob("*.parquet"))))
    assert rows(ds) == shards


@pytest.mark.parametrize("source", [list, iter])
@pytest.mark.parametrize("values", [(BIG, 0.5), (np.int64(BIG), 0.5), (2**63, -1), ([BIG], [0.5])])
def test_no_integer_is_rounded(ds, row_by_row, source, values):
    with pytest.raises(ValueError, match=r"column 'id'.*exactly"):
        ds.put(source([{"id": value, "n": 0} for value in values]))
    if not isinstance(values[0], list):
        ds.put(source([{"id": value} for value in values]), types={"id": "string"})
        assert ds.scan()["id"].to_pylist() == list(map(str, values))


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [
        ({"v": None}, 0.5, "double"),
        ({"v": []}, [1], pa.list_(pa.int8())),
        ({"v": 1}, 0.5, "double"),
        ({}, "a", "string"),
    ],
)
def test_a_type_that_shows_too_late_is_asked_for(ds, server, monkeypatch, row_by_row, first, later, kind):
    monkeypatch.setattr(_sources, "PART_BYTES", 1)
    given = [{"n": 1, **first}, {"n": 2, **first}, {"n": 3, "v": later}, {"n": 4}]
    with pytest.raises(ValueError, match=r"column 'v'.*types="):
        ds.put(iter(given))
    assert ds.put(iter(given), types={"v": kind}).version == 1
    ds.put(iter(given))
    assert rows(ds) == [{"v": None, **row} for row in given] * 2
    assert ds.list_uploads() == []


@pytest.mark.parametrize("first", [{}, {"views": []}])
def test_blobs_that_show_too_late_are_asked_for(ds, monkeypatch, row_by_row, files, first):
    monkeypatch.setattr(_sources, "PART_BYTES", 1)
    given = [{"n": 1, **first}, {"n": 2, "views": files}]
    with pytest.raises(ValueError, match=r"column 'views'.*blob_field"):
        ds.put(iter(given))
    ds.put(iter(given), types={"views": pa.list_(lance_flight.blob_field("").type)})
    assert [row["views"] for row in rows(ds)] == [first.get("views"), PICTURES]


DAYS = pd.date_range("2020-01-01", periods=2, tz="UTC", name="day")


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "b"], name="id"),
        pd.RangeIndex(5, 7, name="id"),
        pd.CategoricalIndex(["a", "b"], name="id"),
        DAYS,
        pd.MultiIndex.from_arrays([DAYS, [1, 2]], names=["day", "n"]),
    ],
)
def test_a_named_index_is_kept(ds, index):
    frame = pd.DataFrame({"x": [0.5, 1.5]}, index)
    ds.put(frame)
    assert rows(ds) == frame.reset_index().to_dict("records")


def test_an_index_that_has_no_place(ds):
    frame = pd.DataFrame({"id": [7, 8]})
    ds.put(frame.iloc[::-1])
    ds.put(frame.set_index("id", drop=False))
    with pytest.warns(UserWarning, match="no column 'row'"):
        ds.put(frame.rename_axis("row"))
    with pytest.raises(ValueError, match="both called 'id'"):
        ds.put(frame.rename_axis("id"))
    assert ds.scan().to_pydict() == {"id": [8, 7, 7, 8, 7, 8]}


EXTREMES = {"hash": [2**64 - 1, None], "n": [BIG, None], "kind": ["a", None]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(EXTREMES, dtype=object),
        pd.DataFrame(EXTREMES, dtype=object).astype({"hash": "UInt64", "n": "Int64", "kind": "category"}),
        pl.DataFrame(EXTREMES, {"hash": pl.Int128, "n": pl.Object, "kind": pl.Categorical}),
    ],
)
def test_frames_keep_their_values(ds, frame):
    ds.put([frame, pa.table({"kind": ["b"]})])
    assert ds.scan().to_pydict() == {
        name: [*values, "b" if name == "kind" else None] for name, values in EXTREMES.items()
    }
