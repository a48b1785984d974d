"""Scaling photos that no one has asked for before, against Pillow in a client."""

import io
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

from arena import Arena
from measure import OURS, Contender, Rounds, Work
from PIL import Image

from harness import blob_table, noise
from harness.web import fetch

PHOTOS, SIZE, TILE = 8, (4000, 3000), 400


def _jpeg(image: Image.Image) -> bytes:
    out = io.BytesIO()
    image.save(out, "JPEG", quality=85)
    return out.getvalue()


def _with_pillow(photo: bytes) -> bytes:
    image = Image.open(io.BytesIO(photo))
    image.thumbnail((TILE, TILE))
    return _jpeg(image)


def scale(rounds: Rounds, arena: Arena, title: str) -> Work:
    ours = arena.servers[0]
    client = ours.connect()
    photo = _jpeg(Image.frombytes("RGB", (400, 300), noise(400 * 300 * 3)).resize(SIZE))
    client.put("photos", blob_table([photo] * PHOTOS))
    dataset = arena.root.lance("photos")
    squares = itertools.count(TILE)  # A size that was asked for before would be kept.
    tiles: list[bytes] = []

    def by_url() -> None:
        entries = client.action("signed_url", "photos", column="blob", thumbnail=next(squares))["urls"]
        with ThreadPoolExecutor(PHOTOS) as pool:
            tiles[:] = pool.map(lambda entry: fetch(entry["url"]).body, entries)

    def in_the_client() -> None:
        photos = [data for _, data in dataset.read_blobs("blob", indices=list(range(PHOTOS)))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            tiles[:] = pool.map(_with_pillow, photos)

    def check() -> None:
        assert [TILE <= Image.open(io.BytesIO(tile)).width < SIZE[0] for tile in tiles] == [True] * PHOTOS

    contenders = [Contender(OURS, by_url, check, ours.pid), Contender("pylance", in_the_client, check)]
    return rounds.run(Work(title, "photos/s", PHOTOS, PHOTOS * len(photo)), contenders)
