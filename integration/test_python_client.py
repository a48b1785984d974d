"""The Python client's writes, reads and failures, against the real server."""

import io
import json
import pickle
import urllib.request

import av
import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from PIL import Image

import lance_flight
from harness import noise
from harness.access import self_signed, token_of, write_tokens
from harness.relay import Relay
from lance_flight import Blob, _sources, blob_array, blob_field, errors


@pytest.fixture
def ds(server, name):
    with lance_flight.connect(server.location) as client:
        yield client.dataset(name)


def payloads(ds, column="image", **keys):
    return [payload for _, payload in ds.read_blobs(column, **keys)]


COLUMNS = {"label": ["cat", None, "dog"], "image": [b"a", None, b""], "emb": [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]}
SOURCES = {
    "columns": lambda: COLUMNS,
    "rows": lambda: pa.table(COLUMNS).to_pylist(),
    "arrow": lambda: pa.table(COLUMNS),
    "reader": lambda: pa.table(COLUMNS).to_reader(2),
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 8, 9]),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "matrix": lambda: {**COLUMNS, "emb": np.array(COLUMNS["emb"])},
    "lance": lambda: {**COLUMNS, "image": lance.blob_array(COLUMNS["image"])},
}


@pytest.mark.parametrize("source", SOURCES)
def test_put_takes_data_as_people_hold_it(server, ds, source):
    result = ds.put(SOURCES[source](), blobs=["image"], types={"emb": pa.list_(pa.float32(), 2)})
    assert (result.state, result.version, result.rows) == ("committed", 1, 3)
    assert ds.take(np.arange(3)).to_pydict() == COLUMNS
    stored = server.root.lance(ds.name).schema
    assert stored.field("image").type.extension_name == "lance.blob.v2"
    assert stored.field("emb").type == pa.list_(pa.float32(), 2)


def test_hugging_face_media_keeps_its_paths(ds, tmp_path):
    (tmp_path / "b.png").write_bytes(b"from disk")
    media = [{"bytes": b"held", "path": "a.png"}, {"bytes": None, "path": str(tmp_path / "b.png")}, None]
    ds.put(pa.table({"image": media}))
    assert ds.scan(blobs="bytes").to_pydict() == {
        "image": [b"held", b"from disk", None],
        "path": ["a.png", str(tmp_path / "b.png"), None],
    }


@pytest.mark.parametrize("mode", ["reference", "ingest"])
def test_blob_values(server, ds, external, mode):
    (external / "a b").write_bytes(b"0123456789")
    shared = Blob.from_bytes(noise(500_000), source_id="same")
    values = [b"own", Blob.from_uri(external / "a b"), Blob.from_uri(str(external / "a b"), 2, 3), None, *[shared] * 5]
    table = pa.table([blob_array(values)], schema=pa.schema([blob_field("image")]))
    ds.put(table, external_blob_mode=mode, allow_external_blob_outside_bases=True)
    assert payloads(ds) == [b"own", b"0123456789", b"234", None, *[shared.data] * 5]
    assert [blob and blob.size() for blob in ds.take_blobs("image", indices=range(4))] == [3, 10, 3, None]
    assert list(ds.read_blobs("image", ids=[1, 1], ranges=[(1, 2), (0, 0)])) == [(1, b"12"), (1, b"")]
    assert server.root.size(ds.name) < 600_000
    with pytest.raises(ValueError, match="range needs"):
        Blob.from_uri("s3://bucket/key", position=1)


def test_blobs_that_were_taken_are_put_as_blobs(ds):
    ds.put(COLUMNS, blobs=["image"])
    taken = ds.take([2, 0])
    ds.drop()
    ds.put(taken)
    assert payloads(ds) == [b"", b"a"]


def test_stage_commit_and_abort(ds):
    first, second, spare = (ds.stage({"n": [n]}, mode="create") for n in range(3))
    assert {upload.upload for upload in ds.list_uploads()} == {first.upload, second.upload, spare.upload}
    assert ds.commit(pickle.loads(pickle.dumps([second, first]))) == {"version": 1, "rows": 2, "replayed": False}
    assert ds.abort([spare, first]) == {"aborted": [spare.upload], "committed": {first.upload: 1}}
    assert ds.scan()["n"].to_pylist() == [1, 0]


def test_a_long_stream_is_committed_whole_or_not_at_all(ds, monkeypatch):
    monkeypatch.setattr(_sources, "PART_BYTES", 100)

    def stream(fail):
        for start in range(0, 100, 20):
            yield {"n": list(range(start, start + 20))}
        if fail:
            raise OSError("the source broke")

    with pytest.raises(OSError, match="the source broke"):
        ds.put(stream(fail=True))
    assert ds.list_uploads() == []
    results = [ds.put(stream(fail=False), upload="job") for _ in range(2)]
    assert [(r.version, r.rows, len(r.uploads), r.replayed) for r in results] == [(1, 100, 5, False), (1, 100, 5, True)]
    assert ds.scan()["n"].to_pylist() == list(range(100))


def test_blobs_past_the_message_limit_move_in_pieces(server, ds):
    huge = noise(1 << 20) * 280
    ds.put({"n": [0, 1, 2], "image": [b"small", huge, None]}, blobs=["image"])
    assert payloads(ds) == [b"small", huge, None]
    taken = ds.take([2, 1, 0])
    assert taken["n"].to_pylist() == [2, 1, 0]
    assert taken["image"].to_pylist() == [None, huge, b"small"]
    assert server.root.size(ds.name) < len(huge) + 100_000
    ds.drop()


def test_oversized_blobs_inside_lists(ds):
    large = noise(1 << 20) * 33
    frames = pa.ListArray.from_arrays([0, 1, 3], blob_array([b"a", large, None]), pa.list_(blob_field("item")))
    ds.put(pa.table({"frames": frames}))
    assert ds.take([0, 1])["frames"].to_pylist() == [[b"a"], [large, None]]


def test_pillow_and_pyav_open_blob_files(ds):
    picture, movie = io.BytesIO(), io.BytesIO()
    pixels = np.frombuffer(noise(3 * 512 * 512), np.uint8).reshape(512, 512, 3)
    Image.fromarray(pixels).save(picture, "PNG")
    with av.open(movie, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=10, width=512, height=512)
        for frame in [av.VideoFrame.from_ndarray(np.roll(pixels, i * 50), "rgb24") for i in range(8)] + [None]:
            container.mux(stream.encode(frame))
    ds.put({"image": [picture.getvalue(), movie.getvalue()]}, blobs=["image"])
    picture_file, movie_file = ds.take_blobs("image", indices=[0, 1])
    ds.put({"image": [b"replaced"]}, blobs=["image"], mode="overwrite")
    assert np.array_equal(Image.open(picture_file), pixels)
    with av.open(movie_file) as container:
        assert len(list(container.decode(video=0))) == 8


def test_a_blob_file_behaves_as_a_file(ds):
    content = noise(1_000_000)
    ds.put({"image": [b"first", content]}, blobs=["image"])
    (file,), plain = ds.take_blobs("image", indices=[1]), io.BytesIO(content)
    assert isinstance(file, io.RawIOBase)
    for offset, whence, size in [(0, 0, 10), (0, 1, 300_000), (-5, 2, 50), (5, 2, 1), (262_000, 0, 999), (-9, 1, -1)]:
        assert (file.seek(offset, whence), file.read(size)) == (plain.seek(offset, whence), plain.read(size))
    file.seek(3)
    assert file.read_range(100, 5) == content[100:105]
    assert pickle.loads(pickle.dumps(file)).read(4) == content[3:7]
    with pytest.raises(errors.RangeOutOfBounds):
        file.read_range(999_999, 2)

    url, (offset, length) = file.signed_url(expires_in_seconds=60)
    assert urllib.request.urlopen(url).read()[offset : offset + length] == content
    assert urllib.request.urlopen(ds.url("image", 0)).read() == b"first"
    assert file.public_url() is None
    assert file.object_url()[0].startswith("file://")


def test_a_signed_url_opens_one_blob_unless_told_otherwise(s3_server, name):
    ds = lance_flight.connect(s3_server.location).dataset(name)
    ds.put({"image": [b"mine", b"another row's"]}, blobs=["image"])
    (file,) = ds.take_blobs("image", indices=[0])
    url, span = file.signed_url()
    assert (urllib.request.urlopen(url).read(), span) == (b"mine", (0, 4))
    assert b"another row's" in urllib.request.urlopen(file.signed_url(exact=False)[0]).read()


def test_upkeep(ds):
    for n in range(3):
        ds.put({"n": [n], "old": ["x"]})
    ds.tag("three")
    assert ds.delete("n = 1").rows == 1
    ds.merge({"n": [2], "label": ["two"]}, on="n")
    ds.rename_columns({"old": "older"})
    ds.drop_columns(["older"])
    ds.compact(purge_deleted=True)
    assert ds.scan().to_pydict() == {"n": [0, 2], "label": [None, "two"]}
    ds.cleanup(older_than_seconds=0)
    assert [version.tags for version in ds.list_versions()] == [["three"], []]
    assert ds.checkout(tag="three").scan().num_rows == 3
    ds.restore(3)
    ds.untag("three")
    assert ds.verify(deep=True).ok
    ds.drop()
    with pytest.raises(errors.DatasetNotFound) as caught:
        ds.describe()
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith("DATASET_NOT_FOUND: ")
    assert "gRPC" not in caught.value.message


def test_a_broken_put_is_sent_again_and_lands_once(server, name):
    values = [noise(300_000, i) for i in range(20)]
    with Relay(server.flight_address) as relay:
        ds = lance_flight.connect(relay.address).dataset(name)
        relay.cut_up += [1_000_000, 5_000_000]
        ds.put({"image": values}, blobs=["image"])
        assert relay.cut_up == []
    assert server.client.payloads(name, "image") == values


@pytest.mark.parametrize("port", ["grpc", "http"])
@pytest.mark.parametrize("read", ["scan", "listed", "unordered"])
def test_a_broken_read_resumes_at_its_version(server, ds, port, read):
    values = [noise(200_000, i) for i in range(40)]
    ds.put({"image": values}, blobs=["image"])
    with Relay(server.flight_address if port == "grpc" else server.http_address) as relay:
        relayed = lance_flight.connect(f"{port}://{relay.address}").dataset(ds.name)
        relay.cut_down += [2_500_000, 2_500_000]
        relay.before_cut = lambda: ds.put({"image": [b"other"]}, blobs=["image"], mode="overwrite")
        if read == "scan":
            assert relayed.scan(blobs="bytes", offset=1, limit=38)["image"].to_pylist() == values[1:39]
        elif read == "listed":
            assert payloads(relayed, indices=range(39, -1, -1)) == values[::-1]
        else:
            assert sorted(relayed.read_blobs("image", preserve_order=False)) == list(enumerate(values))
        assert relay.cut_down == []


def test_tokens_and_tls(serve, tmp_path):
    certificate, key = self_signed(tmp_path, "server")
    tokens = write_tokens(tmp_path / "tokens.json", etl={"raw/": "write"})
    server = serve("--auth-file", tokens, "--tls-cert", certificate, "--tls-key", key)
    client = lance_flight.connect(server.location, token_of("etl"), tls_ca=certificate)
    client.dataset("raw/a").put({"n": [1]})
    over_http = lance_flight.connect(f"https://{server.http_address}", token_of("etl"), tls_ca=certificate)
    assert client.datasets() == over_http.datasets() == ["raw/a"]
    for either in (client, over_http):
        with pytest.raises(errors.Forbidden):
            either.dataset("other").scan()
    with pytest.raises(errors.Forbidden):
        client.dataset("other").put({"n": [1]})
    with pytest.raises(errors.Unauthenticated):
        lance_flight.connect(server.location, "wrong", tls_ca=certificate).datasets()
    server.stop()
    with pytest.raises(errors.Unavailable):
        lance_flight.connect(server.location, tls_ca=certificate, retry_seconds=0.2).datasets()


def test_a_row_is_never_taken_for_columns(server, name):
    ds = lance_flight.connect(server.location).dataset(name)
    row = {"name": "Rex", "image": b"abc"}
    with pytest.raises(TypeError, match="column 'name' is one str"):
        ds.put(row)
    ds.put(iter([row]))
    assert ds.scan().to_pylist() == [row]


def test_blob_columns_whose_type_says_little(server, name):
    ds = lance_flight.connect(server.location).dataset(name)
    ds.put({"image": np.array([b"a", lance_flight.Blob.from_bytes(b"b")], object)}, blobs=["image"])
    ds.put(pd.DataFrame({"image": [np.nan]}), blobs=["image"])
    assert [payload for _, payload in ds.read_blobs("image")] == [b"a", b"b", None]

    pathless = pa.array([{"bytes": b"a", "path": None}])
    ds.put(pa.table({"image": pa.chunked_array([pathless, pathless[:0], pathless])}), mode="overwrite")
    assert ds.take([1]).to_pylist() == [{"image": b"a", "path": None}]


def test_blobs_inside_lists_and_structs_are_stored_as_blobs(ds):
    blobs = blob_array([b"a", None])
    ds.put(
        {
            "arrow_list": pa.ListArray.from_arrays([0, 2, 2], blobs),
            "arrow_struct": pa.StructArray.from_arrays([blobs], ["image"]),
            "of_blobs": [[Blob.from_bytes(b"a"), None], []],
            "named": [[b"a", None], None],
        },
        blobs=["named"],
    )
    assert all("blob_uri" in str(kind) for kind in ds.schema.types)
    assert ds.scan(blobs="bytes").to_pydict() == {
        "arrow_list": [[b"a", None], []],
        "arrow_struct": [{"image": b"a"}, {"image": None}],
        "of_blobs": [[b"a", None], []],
        "named": [[b"a", None], None],
    }


def test_arguments_as_people_write_them(ds, external):
    vector = pa.list_(pa.float32(), 2)
    frame = pd.DataFrame({"n": [1], "emb": [np.nan]})
    staged = ds.stage(frame, types={"n": "int32", "emb": vector}, blob_columns=None, bases={"home": external})
    ds.commit([json.loads(json.dumps(staged))])
    ds.put(pl.DataFrame({"n": [2]}).lazy())
    ds.put(pyarrow.dataset.dataset(pa.table({"n": [3]})))
    assert ds.schema.types == [pa.int32(), vector]
    assert ds.scan().to_pydict() == {"n": [1, 2, 3], "emb": [None] * 3}
    assert list(ds.describe().bases) == ["home"]
