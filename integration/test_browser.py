"""The dataset browser, in a real Chromium."""

import io
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from playwright.sync_api import expect

from harness import Server, blob_table
from harness.access import token_of, write_tokens
from harness.browsing import HOSTILE, png
from harness.chromium import decoded_width
from harness.web import fetch


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    """A server whose first dataset has 100 pictures, each 10 pixels wider than its id, and then a second version."""
    folder = tmp_path_factory.mktemp("zoo")
    with Server(folder / "root", "--allow-external", folder) as server:
        client = server.client
        labels = [f"{'cat' if i % 10 == 3 else 'dog'} {i}" for i in range(100)]
        client.put("animals/all", blob_table([png(10 + i) for i in range(100)], label=labels))
        client.action("tag", "animals/all", tag="first", version=1)
        client.put("animals/all", blob_table([png(110)], first_id=100, label=["newcomer"]))
        client.put("empty", blob_table([]))
        client.put(
            "odd",
            blob_table(
                [HOSTILE.encode(), b"say " + HOSTILE.encode(), None, str(folder / "gone")],
                label=[HOSTILE] * 4,
                **{"<script>window": [[HOSTILE[:20]]] * 4, "big": [2**63 - 1] * 4, "thumbnail": [png(7)] * 4},
            ),
            allow_external_blob_outside_bases=True,
        )
        yield server


def test_a_gallery_shows_pictures_and_asks_nobody_else(page, zoo):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    policy = page.goto(zoo.http).headers["content-security-policy"]
    expect(page.get_by_role("heading", level=1)).to_have_text("animals/all")
    assert [decoded_width(page.locator(".card").nth(i).locator("img")) for i in range(3)] == [10, 11, 12]
    assert all(url.startswith(zoo.http + "/") for url in requested)
    assert "script-src 'self';" in policy


def test_filter_paging_and_view_live_in_the_address_bar(page, zoo):
    page.goto(zoo.http)
    status, cards = page.locator("#shown"), page.locator(".card")
    page.get_by_role("button", name="Next", exact=True).click()
    expect(status).to_have_text("Rows 49–96 of 101")
    expect(cards.first).to_contain_text("dog 48")

    page.get_by_label("Filter").fill("label LIKE 'cat%'")
    page.keyboard.press("Enter")
    expect(cards).to_have_count(10)
    page.get_by_role("link", name="Table", exact=True).click()
    page.reload()
    expect(status).to_have_text("Rows 1–10 of 10 that match")
    assert decoded_width(page.locator("tbody tr").first.locator("img")) == 13

    page.go_back()
    page.go_back()
    expect(status).to_have_text("Rows 49–96 of 101")
    expect(page.get_by_label("Filter")).to_have_value("")


def test_versions_tags_and_schema(page, zoo):
    page.goto(zoo.http)
    page.get_by_label("Version", exact=True).select_option(label="Version 1 · first")
    expect(page.locator("#shown")).to_have_text("Rows 1–48 of 100")
    assert "version=1" in page.url
    page.get_by_role("link", name="Schema", exact=True).click()
    expect(page.get_by_role("row", name="label utf8")).to_be_visible()
    page.get_by_role("link", name="Versions", exact=True).click()
    expect(page.get_by_role("row", name="Version 1")).to_contain_text("first")
    page.get_by_role("link", name="Version 2").click()
    expect(page.locator("#shown")).to_have_text("Rows 1–48 of 101")


def test_the_history_and_the_key_are_shown_as_text(page, server, name):
    server.client.put(name, blob_table([b"a", b"b"]), primary_key=["id"])
    server.client.action("delete", name, filter="id = 0", message=HOSTILE)
    page.goto(f"{server.http}/#dataset={name}&view=versions")
    cells = page.get_by_role("row", name="Version 2").get_by_role("cell")
    expect(cells).to_have_text(["Version 2", re.compile(r"\d"), "delete", "1", "", HOSTILE, ""])
    assert page.evaluate("window.ran") is None
    page.get_by_role("link", name="Schema", exact=True).click()
    expect(page.get_by_role("row").filter(has_text="primary key")).to_have_text(re.compile("^id"))


def test_a_row_downloads_and_copies_its_link_on_every_store(page, each_server, name):
    pictures = [png(20), png(2000)]  # the second is a whole object, which a bucket presigns
    each_server.client.put(name, blob_table(pictures, inline=1000, dedicated=10_000))
    page.goto(f"{each_server.http}/#dataset={name}")
    dialog = page.get_by_role("dialog")
    for row, picture in enumerate(pictures, 1):
        page.get_by_role("link", name=f"Row {row}").click()
        assert decoded_width(dialog.locator("img")) == Image.open(io.BytesIO(picture)).width
        dialog.get_by_role("button", name="Copy link").click()
        expect(dialog).to_contain_text("Copied")
        assert fetch(page.evaluate("navigator.clipboard.readText()")).body == picture
        with page.expect_download() as download:
            dialog.get_by_role("link", name="Download").click()
        assert Path(download.value.path()).read_bytes() == picture
        dialog.get_by_role("button", name="Close").click()


def test_the_keyboard_is_enough(page, zoo):
    page.goto(zoo.http)
    expect(page.locator(".card")).to_have_count(48)
    page.keyboard.press("]")
    expect(page.locator("#shown")).to_contain_text("49–96")
    for key in "ArrowRight", "Enter":
        page.keyboard.press(key)
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("dog 48")
    page.keyboard.press("ArrowLeft")
    expect(dialog).to_contain_text("dog 47")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="dog 47")).to_be_focused()

    page.keyboard.press("/")
    page.keyboard.type("id = 7\n")
    expect(page.locator(".card")).to_have_count(1)


def test_text_stays_text_and_one_bad_row_hides_no_other(page, zoo):
    page.goto(f"{zoo.http}/#dataset=odd")
    cards = page.locator(".card")
    expect(cards.first.get_by_role("link")).to_have_text(HOSTILE)
    expect(cards.locator(".media")).to_contain_text(["BINARY", "say " + HOSTILE, "null", "EXTERNAL_UNAVAILABLE"])
    page.get_by_label("Column to show").select_option("thumbnail")
    assert decoded_width(cards.first.locator("img")) == 7

    page.get_by_role("link", name="Table", exact=True).click()
    expect(page.get_by_role("columnheader", name="<script>window")).to_be_visible()
    page.get_by_role("cell", name=str(2**63 - 1)).first.click()
    expect(page.get_by_role("dialog")).to_contain_text(HOSTILE)
    assert page.evaluate("window.ran") is None
    assert page.locator("body script, img[src=x]").count() == 0


def test_empty_and_error_states_say_what_to_do(page, zoo, serve):
    for address, title, way_out in [
        ("dataset=empty", "No rows", None),
        ("dataset=absent", "No such dataset", None),
        ("dataset=odd&version=9", "No such version", "Show the latest version"),
        ("dataset=odd&filter=id%3C0", "No rows match", "Clear the filter"),
        ("dataset=odd&filter=lable%3D1", "That filter does not work", "Clear the filter"),
        ("dataset=odd&page=9", "Past the last row", "Go to the first page"),
    ]:
        page.goto(f"{zoo.http}/#{address}")
        expect(page.locator(".notice h2")).to_have_text(title)
        if way_out:
            page.get_by_role("link", name=way_out).click()
            expect(page.locator(".card")).to_have_count(4)

    page.goto(serve().http)
    expect(page.locator(".notice")).to_contain_text("lance-flight demo")
    page.context.set_offline(True)
    page.evaluate("location.hash = 'dataset=d'")
    expect(page.locator(".notice h2")).to_have_text("The server does not answer")


def test_it_asks_for_a_token(page, serve, tmp_path):
    server = serve("--auth-file", write_tokens(tmp_path / "auth.json", admin={"*": "admin"}, guest={"shown": "read"}))
    for dataset in "hidden", "shown":
        server.connect(token=token_of("admin")).put(dataset, blob_table([png(12)]))
    page.goto(server.http)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("did not accept")
    page.get_by_label("Token").fill(token_of("guest"))
    page.keyboard.press("Enter")
    assert decoded_width(page.locator(".card img")) == 12
    expect(page.locator("#datasets a")).to_have_text(["shown"])
    assert token_of("guest") not in page.url

    page.get_by_role("button", name="Forget token").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_dark_mode_follows_the_system_until_switched(page, zoo):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    page.goto(zoo.http)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.get_by_role("button", name="Switch theme").click()
    page.reload()
    assert not is_dark()


def test_a_million_rows_cost_one_page(page, server, name):
    server.client.put(name, pa.table({"n": np.arange(1_000_000)}))
    with page.expect_response("**/v1/read"):
        page.goto(f"{server.http}/#dataset={name}")
    page.get_by_label("Page", exact=True).fill("20834")
    with page.expect_response(lambda response: '"scan"' in (response.request.post_data or "")) as answer:
        page.keyboard.press("Enter")
    expect(page.locator("#shown")).to_have_text("Rows 999,985–1,000,000 of 1,000,000")
    expect(page.locator("tbody tr").last).to_contain_text("999999")
    assert len(answer.value.json()["rows"]) == 16
