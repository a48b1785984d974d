"""`lance-flight put` of manifests. The many ways to save one are tested in internal/tabular."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import blob_table, noise
from harness.cli import write_files
from harness.judge import kinds, lance_payloads

IMAGES = {"img/a.jpg": noise(100), "img/é b.jpg": noise(70_000)}
ROWS = [{"code": "007", "picture": "img/a.jpg", "score": 0.5}, {"code": "012", "picture": "img/é b.jpg", "score": None}]
CSV = "code,picture,score\n007,img/a.jpg,0.5\n012,img/é b.jpg,\n"


def parquet(table):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()


MANIFESTS = {
    "clean.csv": CSV.encode(),
    "excel.CSV": ("Fotos 2024;;\n;;\n" + CSV.replace(",", ";").replace("0.5", "0,5") + ";;\n")
    .replace("\n", "\r\n")
    .encode("cp1252"),
    "unicode.tsv": CSV.replace(",", "\t").encode("utf-16"),
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)).encode("utf-8-sig"),
    "rows.parquet": parquet(pa.Table.from_pylist(ROWS)),
}


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_a_manifest_needs_no_flags(cli, server, name, tmp_path, manifest):
    write_files(tmp_path / "set", {**IMAGES, manifest: MANIFESTS[manifest]})
    assert [cli.json("put", name, f"set/{manifest}")["replayed"] for _ in range(2)] == [False, True]
    dataset = server.root.lance(name)
    assert dataset.to_table(columns=["code", "picture", "score"]).to_pylist() == ROWS
    assert lance_payloads(dataset) == list(IMAGES.values())


def test_parquet_keeps_its_types(cli, server, name, tmp_path):
    table = pa.table(
        {
            "path": pa.array(list(IMAGES)).dictionary_encode(),
            "emb": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
            "taken": pa.array([1, None], pa.timestamp("ms", "UTC")),
            "unused": [None, None],
            "box": [{"w": 1, "tags": ["x"]}, None],
        }
    )
    write_files(tmp_path, {**IMAGES, "m.parquet": parquet(table)})
    cli.run("put", name, "m.parquet")
    stored = server.root.lance(name).to_table(columns=table.column_names)
    assert stored.to_pylist() == table.to_pylist()
    assert stored.schema.field("emb").type.list_size == 2


def test_manifests_of_one_put_agree_on_types_and_share_files(cli, server, name, tmp_path):
    rows = "path,n,code\n" + "img/é b.jpg,1,7\n" * 5
    write_files(tmp_path, {**IMAGES, "a.csv": rows.encode(), "b.csv": b"code,n,path\n007,0.5,img\\a.jpg\n008,1,\n"})
    assert "line 3 has no path" in cli.run("put", name, "a.csv", "b.csv").stderr
    dataset = server.root.lance(name)
    assert dataset.to_table(columns=["n", "code"]).to_pylist()[4:6] == [
        {"n": 1, "code": "7"},
        {"n": 0.5, "code": "007"},
    ]
    assert lance_payloads(dataset) == [noise(70_000)] * 5 + [noise(100), None]
    assert server.root.size(name) < 100_000


def test_an_existing_dataset_gives_the_types_and_the_blob_column(cli, server, client, name, tmp_path):
    client.put(name, blob_table([b"first"], code=["x"], day=pa.array([None], pa.date32())))
    write_files(tmp_path, IMAGES)
    cli.run("put", name, "-", typed="ID,blob,code,day\n010,img/a.jpg,12,2024-01-31\n")
    dataset = server.root.lance(name)
    row = dataset.to_table(columns=["id", "code", "day"]).to_pylist()[1]
    assert (row["id"], row["code"], str(row["day"])) == (10, "12", "2024-01-31")
    assert lance_payloads(dataset) == [b"first", noise(100)]


@pytest.mark.parametrize(
    ("flags", "referenced"), [((), False), (("--reference",), True), (("--external-blob-mode", "ingest"), False)]
)
def test_uris_and_absolute_paths(cli, server, name, external, flags, referenced):
    write_files(external, IMAGES)
    first, second = (external / path for path in IMAGES)
    (cli.cwd / "m.csv").write_text(
        f"source,uri\nhttps://example.com/a,{first}\nhttps://example.com/b,{second.as_uri()}\n"
    )
    cli.run("put", name, "m.csv", *flags)
    assert lance_payloads(server.root.lance(name)) == list(IMAGES.values())
    assert (kinds(server.root.lance(name)) == [3, 3]) == referenced


def test_two_columns_of_paths_need_a_choice(cli, server, name, tmp_path):
    write_files(tmp_path, {**IMAGES, "m.csv": "image,mask\nimg/a.jpg,img/é b.jpg\n".encode()})
    assert "--blob-columns image,mask" in cli.refusal("put", name, "m.csv")
    cli.run("put", name, "m.csv", "--blob-columns", "image,mask")
    assert [lance_payloads(server.root.lance(name), column)[0] for column in ("image", "mask")] == list(IMAGES.values())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b"Title\r\n\r\npath,n\r\nimg/a.jpg,1\r\n\r\ngone.jpg,2\r\n",
            'line 6, column "path": there is no file "gone.jpg"',
        ),
        (b"path,n\nimg/a.jpg,1\nimg,2\n", 'line 3, column "path": "img": not a regular file'),
        (b"path,n\nimg/a.jpg,1,2\n", "line 2: the header has 2 cells and this row 3"),
        ("path,n\nimg/a.jpg,кошка\n".encode("cp1251"), "line 2 is not UTF-8"),
        (b"name,n\nann,1\n", 'none of the columns ["name" "n"] lists files'),
        (b"path,n\n", "there are no rows"),
    ],
)
def test_a_fault_is_named_with_its_line(cli, server, name, tmp_path, content, message):
    write_files(tmp_path, {**IMAGES, "m.csv": content})
    assert f"m.csv: {message}" in cli.refusal("put", name, "m.csv")
    assert not server.root.files(name)
