"""Thumbnails by URL, as Pillow judges them."""

import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pytest
from PIL import ExifTags, Image, ImageOps

import lance_flight
from harness import blob_array, blob_field, blob_table, noise
from harness.cli import Cli
from harness.vitals import eventually, is_idle, metric, peak_resident_bytes
from harness.web import fetch, post

ANYWHERE = {"allow_external_blob_outside_bases": True}


def picture(width=803, height=601, mode="RGB", seed=0):
    """Smooth colours from black to white, with no symmetry."""
    cells = np.random.default_rng(seed).choice(np.array([0, 90, 255], np.uint8), (6, 8, 4))
    bands = [Image.fromarray(cells[..., i]).resize((width, height), Image.Resampling.BICUBIC) for i in range(4)]
    return Image.merge("RGBA", bands) if mode == "RGBA" else Image.merge("RGB", bands[:3]).convert(mode)


def saved(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def animated(kind, first, **options):
    return saved(first, kind, save_all=True, append_images=[picture(*first.size, seed=1)], **options)


def inset():
    """A picture in a transparent margin, which encoders leave out of a frame."""
    return ImageOps.expand(picture(200, 150, "RGBA"), (40, 60, 80, 10))


def links(client, dataset, thumbnail=200, **keys):
    entries = client.action("signed_url", dataset, column="blob", thumbnail=thumbnail, **keys)["urls"]
    return [entry and entry["url"] for entry in entries]


def opened(url):
    answer = fetch(url)
    assert answer.status == 200, answer.body[:300]
    image = Image.open(io.BytesIO(answer.body))
    assert answer.headers["Content-Type"] == image.get_format_mimetype()
    return image


def assert_shows(url, original, square=200):
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(original)))
    if expected.mode == "I;16":
        expected = Image.fromarray((np.asarray(expected) >> 8).astype(np.uint8))
    expected = expected.convert("RGBA").convert("RGBa")
    expected.thumbnail((square, square), Image.Resampling.LANCZOS, reducing_gap=None)
    image = opened(url)
    assert image.size == expected.size
    assert np.abs(np.asarray(image.convert("RGBA").convert("RGBa"), int) - np.asarray(expected, int)).mean() < 2.5
    assert not image.getexif()


def outcomes(server):
    return [metric(server, "lance_flight_thumbnails_total", outcome=outcome) for outcome in ("made", "kept", "passed")]


KINDS = {
    "jpeg": lambda: saved(picture(), "JPEG"),
    "progressive": lambda: saved(picture(), "JPEG", progressive=True, subsampling=0),
    "cmyk": lambda: saved(picture(mode="CMYK"), "JPEG"),
    "grey": lambda: saved(picture(mode="L"), "JPEG"),
    "long metadata": lambda: saved(picture(), "JPEG", icc_profile=noise(400_000)),
    "png": lambda: saved(picture(), "PNG"),
    "png alpha": lambda: saved(picture(mode="RGBA"), "PNG"),
    "png 16 bits": lambda: saved(Image.fromarray(np.asarray(picture(mode="L"), np.uint16) * 257), "PNG"),
    "png palette": lambda: saved(picture(mode="RGBA").quantize(), "PNG"),
    "fine stripes": lambda: saved(Image.fromarray(np.tile(np.array([0, 255], np.uint8), (900, 1051))), "PNG"),
    "gif": lambda: saved(picture().quantize(), "GIF", transparency=0),
    "animated gif": lambda: animated("GIF", picture(mode="L")),
    "webp": lambda: saved(picture(), "WEBP"),
    "webp lossless": lambda: saved(picture(mode="RGBA"), "WEBP", lossless=True, method=0),
    "webp alpha": lambda: saved(picture(mode="RGBA"), "WEBP", method=0),
    "animated webp": lambda: animated("WEBP", picture(400, 300)),
    "animated webp alpha": lambda: animated("WEBP", picture(400, 300, "RGBA")),
    "inset frame": lambda: animated("WEBP", inset()),
    "inset lossless frame": lambda: animated("WEBP", inset(), lossless=True),
    "small": lambda: saved(picture(90, 70), "PNG"),
    "one pixel": lambda: saved(picture(1, 1), "PNG"),
    "a thread": lambda: saved(picture(1, 5000), "PNG"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_image_is_scaled(client, name, kind):
    original = KINDS[kind]()
    client.put(name, blob_table([original]))
    assert_shows(links(client, name)[0], original)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_thumbnails_are_upright_and_tell_nothing(client, name, kind):
    originals = []
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: "a secret"})
        originals.append(saved(picture(400, 300), kind, exif=exif))
    client.put(name, blob_table(originals))
    for square in 200, 2048:
        for url, original in zip(links(client, name, square), originals, strict=True):
            assert_shows(url, original, square)
            assert b"a secret" not in fetch(url).body


def test_a_webp_may_start_its_exif_as_a_jpeg_does(client, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    original = saved(picture(400, 300), "WEBP", exif=b"Exif\0\0" + exif.tobytes())
    assert b"Exif\0\0" in original
    client.put(name, blob_table([original]))
    assert opened(links(client, name)[0]).size == (150, 200)


def blank_png(width, height):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 1, 3, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes((1 + (width + 7) // 8) * height))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"PLTE" + bytes(3), pixels, b"IEND"]))


def test_what_cannot_be_scaled_is_served_as_it_is(client, name):
    cut = [KINDS[kind]()[:length] for kind in ("jpeg", "png", "gif", "webp") for length in (20, 1500)]
    blobs = [b"plain words", noise(100_000), saved(picture(), "BMP"), blank_png(9000, 9000), blank_png(70_000, 1), *cut]
    client.put(name, blob_table([*blobs, b"", None]))
    *urls, empty, null = links(client, name)
    for url, blob in zip(urls, blobs, strict=True):
        assert fetch(url).body == blob
        part = fetch(url, Range="bytes=2-8")
        assert (part.status, part.body) == (206, blob[2:9])
    assert (fetch(empty).body, null) == (b"", None)


def test_a_video_is_not_read_to_find_that_it_is_no_image(server, name):
    server.client.put(name, blob_table([b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + noise(5_000_000)]))
    (url,) = links(server.client, name)
    before = metric(server, "lance_flight_scheduler_read_bytes_total")
    made, kept, passed = outcomes(server)
    assert fetch(url, Range="bytes=-100").headers["Content-Type"] == "video/mp4"
    assert metric(server, "lance_flight_scheduler_read_bytes_total") - before < 100_000
    assert outcomes(server) == [made, kept, passed + 1]


def test_every_way_to_a_url_takes_a_thumbnail(each_server, name, tmp_path):
    client, original = each_server.client, KINDS["jpeg"]()
    client.put(name, blob_table([original], inline=100, dedicated=1000))
    ticket = {"op": "scan", "dataset": name, "blobs": "urls", "thumbnail": 200}
    urls = [
        *links(client, name),
        *links(client, name, exact=False, content_type="image/png"),
        *client.scan(name, blobs="urls", thumbnail=200)["blob"].to_pylist(),
        post(f"{each_server.http}/v1/read", ticket).json()["rows"][0]["blob"],
        *client.read_endpoints(client.info(**ticket))[0]["blob"].to_pylist(),
        Cli(each_server.location, tmp_path).run("url", name, "--thumbnail", "200").stdout.strip(),
    ]
    with lance_flight.connect(each_server.location) as python:
        dataset = python.dataset(name)
        urls.append(dataset.url("blob", 0, thumbnail=200))
        urls.append(dataset.take_blobs("blob", indices=[0])[0].signed_url(thumbnail=200)[0])
        urls.append(dataset.scan(blobs="urls", thumbnail=200)["blob"][0].as_py())
    for url in urls:
        assert_shows(url, original)


def test_blobs_in_lists_and_structs_get_thumbnails(client, name):
    original = KINDS["jpeg"]()
    blobs, field = blob_array([original]), blob_field("blob")
    frames = pa.ListArray.from_arrays([0, 1], blobs, pa.list_(field))
    client.put(name, pa.table({"frames": frames, "clip": pa.StructArray.from_arrays([blobs], fields=[field])}))
    (row,) = client.scan(name, blobs="urls", thumbnail=200).to_pylist()
    for url in row["frames"][0], row["clip"]["blob"]:
        assert_shows(url, original)


@pytest.mark.parametrize("thumbnail", [0, 15, 2049, -1, 1.5, "big", 2**63])
def test_a_size_out_of_range_is_refused(server, name, thumbnail):
    server.client.put(name, blob_table([b"x"]))
    for path, body in [("actions/signed_url", {"column": "blob"}), ("read", {"op": "scan", "blobs": "urls"})]:
        answer = post(f"{server.http}/v1/{path}", {"dataset": name, "thumbnail": thumbnail, **body})
        assert answer.refusal == (400, "BAD_REQUEST")
        assert "thumbnail" in answer.json()["message"]


def test_a_thumbnail_needs_signed_urls(server, name, cli):
    assert "--thumbnail" in cli.refusal("url", name, "--thumbnail", "64", "--kind", "public", code=2)
    for body in {"op": "scan"}, {"op": "scan", "blobs": "bytes"}, {"op": "read_blobs", "column": "blob"}:
        answer = post(f"{server.http}/v1/read", {"dataset": name, "thumbnail": 64, **body})
        assert answer.json()["message"] == '"thumbnail" needs a scan with "blobs": "urls"'


def test_a_browser_can_cache_a_thumbnail(serve):
    server, replica = serve(), serve()
    server.client.put("d", blob_table([KINDS["jpeg"]()]))
    minted = [links(each.client, "d")[0] for each in (server, replica, server, replica)]
    assert len(set(minted)) <= 2, "one step of the expiry may fall between them"
    url = minted[0]
    head, whole = fetch(url, "HEAD"), fetch(url)
    etag = whole.headers["ETag"]
    assert (head.headers["ETag"], head.headers["Content-Length"]) == (etag, str(len(whole.body)))
    assert whole.headers["Cache-Control"] == "private, no-cache"
    assert fetch(url, Range="bytes=5-9", If_Range=etag).body == whole.body[5:10]
    assert fetch(url, If_None_Match=f'"other", W/{etag}').status == 304
    assert fetch(url, at=replica.http_address, If_None_Match=etag).status == 304
    assert outcomes(replica) == [0, 0, 0]
    for other in None, 201:
        assert fetch(links(server.client, "d", other)[0], If_None_Match=etag).status == 200
    assert fetch(url + "?thumbnail=400").body == whole.body


def test_a_kept_thumbnail_ends_with_its_blob_on_every_replica(serve, tmp_path):
    outside = tmp_path / "outside"
    one, other = serve("--allow-external", tmp_path), serve("--allow-external", tmp_path)
    for seed, ending in enumerate(["erase", "drop", "erase"]):
        original = saved(picture(seed=seed), "JPEG")
        outside.write_bytes(original)
        one.client.put("d", blob_table([original, str(outside)]), **ANYWHERE)
        urls = links(one.client, "d")
        for url in urls:
            assert_shows(url, original)
        etags = [fetch(url).headers["ETag"] for url in urls]
        if ending == "drop":
            other.client.action("drop", "d")
        else:
            other.client.action("delete", "d", filter="id >= 0")
            other.client.action("compact", "d", purge_deleted=True)
            other.client.action("cleanup", "d", older_than_seconds=0)
        for url, etag in zip(urls, etags, strict=True):
            assert [fetch(url).status, fetch(url, If_None_Match=etag).status] == [404, 404]


def test_a_page_of_photos_is_small_scaled_once_and_within_the_memory_limit(serve, tmp_path):
    grain = Image.frombytes("RGB", (400, 300), noise(360_000)).resize((4000, 3000), Image.Resampling.NEAREST)
    photos = [tmp_path / f"{i}.jpg" for i in range(50)]
    photos[0].write_bytes(saved(grain, "JPEG", quality=50))
    for photo in photos[1:]:
        photo.hardlink_to(photos[0])
    server = serve("--memory-limit", "512MiB", "--allow-external", tmp_path)
    server.client.put("d", blob_table(list(map(str, photos))), **ANYWHERE)
    urls = links(server.client, "d", 400)
    with ThreadPoolExecutor(100) as pool:
        tiles = [answer.body for answer in pool.map(fetch, urls + urls)]
    assert {Image.open(io.BytesIO(tile)).size for tile in tiles} == {(400, 300)}
    assert sum(map(len, tiles[:50])) < 2_000_000
    assert [fetch(url).body for url in links(server.client, "d", 400, expires_in_seconds=999)] == tiles[:50]
    assert outcomes(server) == [50, 100, 0]
    assert peak_resident_bytes(server) < 512 << 20
    eventually(lambda: is_idle(server))


def test_a_link_names_a_download(each_server, name):
    original = KINDS["jpeg"]()
    each_server.client.put(name, blob_table([original], inline=100, dedicated=1000))
    (url,) = each_server.client.scan(name, blobs="urls", presign=False)["blob"].to_pylist()
    names = {
        '猫 "1"; 100%41+.jpg': '猫 "1"; 100%41+.jpg',
        "../cats\\tabby/1.jpg": "1.jpg",
        "a\r\nSet-Cookie: b\u202egpj.exe": "a__Set-Cookie: b_gpj.exe",
    }
    for asked, given in names.items():
        answer = fetch(f"{url}?filename={quote(asked, safe='')}")
        assert (answer.headers.get_content_disposition(), answer.headers.get_filename()) == ("attachment", given)
        assert answer.body == original
