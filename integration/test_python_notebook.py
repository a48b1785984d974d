"""The Python handle as a table, and what it shows to someone who watches."""

import base64
import contextlib
import io
import multiprocessing
import re
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

import lance_flight
from harness import REPO, noise
from harness.access import token_of, write_tokens
from harness.relay import Relay
from lance_flight import _progress, errors

LABELS = ["cat", "dog", "cat", None]
READERS = {
    "duckdb": lambda ds: [label for (label,) in duckdb.sql("SELECT label FROM ds").fetchall()],
    "pyarrow": lambda ds: pa.table(ds)["label"].to_pylist(),
    "polars": lambda ds: pl.DataFrame(ds)["label"].to_list(),
    "pandas": lambda ds: pa.array(ds.to_pandas()["label"]).to_pylist(),
}


@pytest.fixture
def ds(server, name):
    with lance_flight.connect(server.location) as client:
        yield client.dataset(name)


@pytest.fixture(scope="module")
def long_table(server):
    ds = lance_flight.connect(server.location).dataset("notebook_long")
    ds.put({"id": np.arange(400_000), "emb": np.ones((400_000, 8), np.float32)}, max_rows_per_file=50_000)
    return ds


@pytest.mark.parametrize("reader", READERS)
def test_a_handle_is_the_table_of_its_version_without_payloads(server, ds, reader):
    read = READERS[reader]
    images = [noise(size) for size in (60_000, 300_000, 5 << 20)]
    columns = {"label": LABELS, "image": [*images, None], "views": [images[:2]] * 4, "emb": np.ones((4, 2), np.float32)}
    ds.put(columns, blobs=["image", "views"])
    first = ds.checkout()
    for scheme, address in (("grpc", server.flight_address), ("http", server.http_address)):
        with Relay(address) as relay:
            relay.cut_down.append(30_000)
            assert read(lance_flight.connect(f"{scheme}://{relay.address}").dataset(ds.name)) == LABELS
            assert 0 < relay.cut_down[0] < 30_000
    ds.put({"label": ["owl"]})
    ds.drop_columns(["emb"])
    assert (read(ds), read(first)) == ([*LABELS, "owl"], LABELS)


def test_duckdb_joins_a_handle_with_itself_and_follows_commits(serve, tmp_path):
    server = serve("--auth-file", write_tokens(tmp_path / "tokens.json", all={"*": "admin"}))
    for url in (server.location, server.http):
        writer = lance_flight.connect(server.location, token_of("all")).dataset(url[:4])
        writer.put({"id": [0, 1, 2, 3], "label": LABELS, "image": [b"a", b"bb", b"", None]}, blobs=["image"])
        ds = lance_flight.connect(url, token_of("all")).dataset(writer.name)
        pairs = "SELECT a.id, b.id FROM ds a JOIN ds b ON a.label = b.label AND a.id < b.id"
        assert duckdb.sql(pairs).fetchall() == [(0, 2)]
        assert duckdb.sql("SELECT image.size FROM ds").fetchall() == [(1,), (2,), (0,), (None,)]
        assert pa.table(ds).equals(ds.scan(), check_metadata=True)

        engine = duckdb.connect()
        engine.register("pets", ds)
        last = engine.sql("SELECT max(label) FROM pets")
        assert engine.sql("SELECT count(*) FROM pets").fetchall() == [(4,)]
        writer.put({"id": [4], "label": ["owl"]})
        writer.drop_columns(["id"])
        assert last.fetchall() == [("owl",)]
    with pytest.raises(errors.Unauthenticated):
        pa.table(lance_flight.connect(server.location).dataset("grpc"))


def test_a_table_survives_a_broken_connection_or_fails(server, long_table):
    with Relay(server.flight_address) as relay:
        ds = lance_flight.connect(f"grpc://{relay.address}").dataset(long_table.name)
        relay.cut_down.append(5 << 20)
        assert duckdb.sql("SELECT count(*), count(DISTINCT id) FROM ds").fetchall() == [(400_000, 400_000)]
        assert not relay.cut_down

        ds = lance_flight.connect(f"grpc://{relay.address}", retry_seconds=0).dataset(ds.name)
        relay.cut_down.append(5 << 20)
        with pytest.raises(duckdb.Error, match="Unavailable"):
            duckdb.sql("SELECT count(*) FROM ds").fetchall()


@pytest.mark.parametrize("port", ["location", "http"])
def test_a_program_ends_with_tables_half_read(server, long_table, port):
    program = f"""
import duckdb, lance_flight, pyarrow as pa
ds = lance_flight.connect({getattr(server, port)!r}).dataset({long_table.name!r})
duckdb.sql("SET threads = 8")
print(duckdb.sql("SELECT count(*) FROM ds a JOIN ds b USING (id)").fetchall())
print(duckdb.sql("SELECT id FROM ds LIMIT 1").fetchall())
reader = pa.RecordBatchReader.from_stream(ds)
reader.read_next_batch()
engine = duckdb.connect(config={{"threads": 8}})
engine.execute("SELECT * FROM ds").fetchone()
engine.close()
print(duckdb.execute("SELECT * FROM ds").fetchone()[0])
"""
    env = {"PYTHONPATH": str(REPO / "python/src")}
    ended = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=120)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "[(400000,)]\n[(0,)]\n0\n", "")


def test_pandas_gets_large_integers_unrounded(ds):
    ds.put({"id": [2**60 + 1, None], "small": [1, None], "image": [b"a", None]}, blobs=["image"])
    assert ds.to_pandas()["id"].tolist() == [2**60 + 1, None]
    assert ds.to_pandas(["small"])["small"].dtype == float
    assert ds.to_pandas(["image"], "small = 1", blobs="bytes")["image"].tolist() == [b"a"]


def test_a_handle_is_no_source_and_needs_no_server_to_be_true(serve):
    server = serve()
    client = lance_flight.connect(server.location, retry_seconds=0)
    ds, copy = client.dataset("pets"), client.dataset("copy")
    ds.put({"label": LABELS, "image": [b"a"] * 4}, blobs=["image"])
    assert (len(ds), ds.count_rows("label = 'cat'")) == (4, 2)
    with pytest.raises(TypeError, match='scan_batches\\(blobs="source"\\)'):
        copy.put(ds)
    with pytest.raises(TypeError):
        copy.put([ds])
    copy.put(ds.scan_batches(blobs="source"))
    assert copy.scan(blobs="bytes").to_pylist() == ds.scan(blobs="bytes").to_pylist()
    ds.delete("true")
    assert (len(ds), pa.table(ds).column_names, len(pl.DataFrame(ds))) == (0, ["label", "image"], 0)
    server.stop()
    assert ds
    assert client.dataset("absent")
    assert repr(ds) == "Dataset(dataset='pets')"


class Page(HTMLParser):
    def __init__(self, ds):
        super().__init__()
        self.source, self.tags, self.text, self.pictures = ds._repr_html_(), set(), "", []
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            embedded = re.fullmatch(r"data:image/\w+;base64,(.*)", dict(attributes)["src"])
            self.pictures.append(Image.open(io.BytesIO(base64.b64decode(embedded[1]))))

    def handle_data(self, data):
        self.text += data


def photo(width, height):
    encoded = io.BytesIO()
    Image.effect_noise((width, height), 20).save(encoded, "JPEG")
    return encoded.getvalue()


def test_a_notebook_shows_small_pictures_and_no_secret(serve, tmp_path):
    tokens = write_tokens(tmp_path / "tokens.json", all={"*": "write"})
    server = serve("--auth-file", tokens, "--public-url", "http://127.0.0.1:1")
    large, small, video = photo(4000, 3000), photo(20, 10), b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + noise(20 << 20)
    media = [large, video, None, b"", b"<svg onload=alert(1)>", large]
    with Relay(server.http_address) as relay:
        ds = lance_flight.connect(server.location, token_of("all"), http_url=f"http://{relay.address}").dataset("pets")
        ds.put({"media": media, "views": [[None, small], *[[]] * 5]}, blobs=["media", "views"])
        relay.cut_down.append(200_000)
        page = Page(ds)
        assert relay.cut_down
    assert [picture.size for picture in page.pictures] == [(128, 96), (20, 10)]
    for fact in ("pets: version 1, 6 rows", "mediablob", "viewsblob[]", "video/mp4 20.0 MiB", "null", "0 B"):
        assert fact in page.text
    assert len(page.source) < 20_000
    assert not re.search(f"{token_of('all')}|http|/v1/|svg", page.source)
    assert len(Page(lance_flight.connect(server.http, token_of("all")).dataset("pets")).pictures) == 2


def test_a_url_may_be_of_a_thumbnail(ds):
    ds.put({"image": [photo(400, 200)]}, blobs=["image"])
    with urllib.request.urlopen(ds.url("image", 0, thumbnail=100)) as response:
        assert Image.open(response).size == (100, 50)


def test_without_an_http_port_small_pictures_still_show(server, ds):
    ds.put({"image": [photo(20, 10), photo(1000, 1000)], "plain": [photo(8, 8), b"text"]}, blobs=["image"])
    page = Page(lance_flight.connect(server.location, http_url="http://127.0.0.1:1").dataset(ds.name))
    assert [picture.size for picture in page.pictures] == [(20, 10), (8, 8)]


def test_a_notebook_shows_references_even_if_one_is_gone(ds, external):
    (external / "a.jpg").write_bytes(photo(20, 10))
    paths = [str(external / "a.jpg"), str(external / "gone.jpg")]
    ds.put({"image": paths}, blobs=["image"], allow_external_blob_outside_bases=True)
    page = Page(ds)
    assert (len(page.pictures), page.text.count("external")) == (1, 2)


def test_in_a_notebook_text_stays_text(ds):
    markup = "<script>alert('&amp;')</script>"
    columns = {markup: [markup], "nested": [{"<u>": [markup]}], "bytes": [markup.encode()], "long": ["<" * 10**6]}
    columns.update(far=pa.array([2**62], pa.timestamp("us")), emb=np.ones((1, 512), np.float16))
    ds.put({**columns, **{f"c{n}": [n] for n in range(500)}})
    page = Page(ds)
    assert page.tags <= {"div", "b", "table", "tr", "th", "td", "br", "small"}
    assert page.text.count(markup) == 4
    assert "[1, 1, 1, 1, … 512 in all]" in page.text
    assert "466 more columns" in page.text
    assert len(page.source) < 10_000


def test_a_notebook_shows_why_there_are_no_rows(serve):
    server = serve()
    client = lance_flight.connect(server.location, retry_seconds=3600)
    ds = client.dataset("pets")
    assert "DATASET_NOT_FOUND" in Page(ds).text
    assert "u" not in Page(client.dataset("<u>")).tags
    ds.put({"image": [b"a"]}, blobs=["image"])
    ds.delete("true")
    assert "version 2, 0 rows" in Page(ds).text
    assert "version 1, 1 row" in Page(ds.checkout(1)).text
    server.stop()
    assert "table" not in Page(ds).tags


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def drawn_by(call, stream=Terminal):
    with contextlib.redirect_stderr(stream()) as drawn:
        call()
    return drawn.getvalue()


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_long_calls_show_progress(server, name, monkeypatch, stream):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    rows = {"image": [noise(1 << 20)] * 12}
    with Relay(server.flight_address) as relay:
        ds = lance_flight.connect(f"grpc://{relay.address}").dataset(name)
        relay.cut_up.append(8 << 20)
        put = drawn_by(lambda: ds.put(rows, blobs=["image"]), stream)
        assert re.fullmatch(rf"(\rput {name}: .*)+\rput {name}: 100%, 12 of 12 rows, \S+ MiB in \d+ s *\n", put)
        for read in (lambda: ds.scan(blobs="bytes"), lambda: list(ds.read_blobs("image"))):
            last = drawn_by(read, stream).split("\r")[-1]
            assert re.fullmatch(rf"read {name}: 100%, 12 of 12 rows, 12.0 MiB in \d+ s *\n", last)
        assert ": 12 rows" in drawn_by(lambda: ds.scan(filter="image IS NOT NULL"), stream)
        gathered = drawn_by(lambda: ds.put({"image": b"a"} for _ in range(3)), stream).split("\r")
        assert ": 1 items taken, 0 rows" in gathered[1]
        assert ": 3 items taken, 3 rows" in gathered[-1]


def test_progress_is_quiet_where_nobody_waits_for_it(server, ds, monkeypatch):
    ds.put({"id": [1, 2]})
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 3600)
    assert drawn_by(ds.scan) == ""
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    assert drawn_by(ds.scan) != ""
    assert drawn_by(ds.scan, io.StringIO) == ""
    assert drawn_by(lance_flight.connect(server.location, progress=False).dataset(ds.name).scan) == ""
    assert drawn_by(lambda: list(ds.loader(["id"], 1))) == ""
    with ThreadPoolExecutor() as threads:
        assert drawn_by(lambda: threads.submit(ds.scan).result()) == ""
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert workers.apply(drawn_by, [ds.scan]) == ""
