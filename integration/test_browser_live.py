"""The dataset browser beside a dataset that changes, and with files of a camera's size."""

import io
import json
import re
import wave
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from playwright.sync_api import expect

from harness import blob_array, blob_field, blob_table, noise
from harness.browsing import HOSTILE, png, return_to, visit
from harness.chromium import decoded_width
from harness.cli import write_tar


def pets(count, label="cat"):
    return blob_table([png(10)] * count, label=[label] * count)


def test_latest_is_the_latest_on_coming_back_and_on_opening_a_view(page, server, name):
    client, cards, menu = server.client, page.locator(".card"), page.get_by_label("Version", exact=True)
    client.put(name, pets(3))
    visit(page, server, name)
    expect(cards).to_have_count(3)

    client.action("update", name, set={"label": "'猫'", "weight": "4"})
    client.action("delete", name, filter="id = 0")
    client.action("tag", name, tag="clean", version=3)
    client.put(f"{name}_new", pets(1))
    return_to(page)
    expect(cards.get_by_role("link")).to_have_text(["猫", "猫"])
    expect(menu.locator(":checked")).to_have_text("Latest (version 3) · clean")
    page.locator("#find").fill(name)  # The list is cut short on a server with many datasets.
    expect(page.locator("#datasets")).to_contain_text(f"{name}_new")

    client.action("rename_columns", name, columns={"weight": "kilos"})
    page.get_by_role("link", name="Schema", exact=True).click()
    expect(page.get_by_role("row", name="kilos")).to_be_visible()
    client.action("drop_columns", name, columns=["kilos"])
    page.get_by_role("link", name="Schema", exact=True).click()
    expect(page.get_by_role("row", name="kilos")).to_have_count(0)


def test_entering_an_address_never_passes_an_old_version_off_as_the_latest(page, server, name):
    server.client.put(name, pets(3))
    page.clock.install()
    page.clock.pause_at("2100-01-01")  # so the periodic check cannot help
    visit(page, server, name)
    expect(page.locator(".card")).to_have_count(3)
    server.client.action("delete", name, filter="id = 0")
    visit(page, server, name)
    expect(page.locator(".card")).to_have_count(2)
    server.client.action("delete", name, filter="id = 1")
    visit(page, server, name, row=1)
    expect(page.locator("#newer")).to_contain_text("A newer version is there: 3")


def test_a_dataset_that_is_made_again_is_not_mistaken_for_the_old_one(page, server, name):
    server.client.put(name, pets(1, "old"))
    visit(page, server, name)
    expect(page.locator(".card")).to_contain_text("old")
    server.client.action("drop", name)
    server.client.put(name, pets(1, "new"))
    return_to(page)
    expect(page.locator(".card")).to_contain_text("new")
    server.client.action("drop", name)
    return_to(page)
    expect(page.locator(".notice h2")).to_have_text("No such dataset")


def test_a_page_that_is_being_read_stays_and_tells_of_a_newer_version(page, server, name):
    status, news = page.locator("#shown"), page.locator("#newer")
    server.client.put(name, pets(100))
    page.clock.install()
    visit(page, server, name)
    expect(status).to_have_text("Rows 1–48 of 100")
    server.client.action("delete", name, filter="id < 10")
    page.clock.fast_forward(20_000)
    expect(news).to_contain_text("A newer version is there: 2")
    expect(page.get_by_label("Version", exact=True)).to_have_value("1")

    page.get_by_role("button", name="Next", exact=True).click()
    expect(page.locator(".card").first).to_contain_text("id 48")
    server.client.action("delete", name, filter="id < 20")
    return_to(page)
    expect(news).to_contain_text("A newer version is there: 3")
    expect(status).to_have_text("Rows 49–96 of 100")
    page.get_by_role("button", name="Show the latest").click()
    expect(status).to_have_text("Rows 49–80 of 80")
    expect(news).to_be_hidden()


def test_versions_say_what_changed(page, server, name):
    client = server.client
    client.put(name, pa.table({"path": ["it's.jpg", "b.jpg", "c.jpg"], "label": ["cat"] * 3}), primary_key=["path"])
    sent = pa.table({"path": ["it's.jpg", "c.jpg", "犬.jpg", "e.jpg"], "label": ["dog", "cat", "dog", "dog"]})
    client.put(name, sent, mode="upsert", delete_missing="true")
    client.action("rename_columns", name, columns={"label": HOSTILE[:8]})
    visit(page, server, name, view="versions")
    expect(page.locator("[data-version='3']")).to_contain_text("+column <script>−column label")
    changes = page.locator("[data-version='2']")
    expect(changes).to_contain_text("+1 row")
    changes.get_by_role("button", name="Which rows?").click()
    expect(changes).to_contain_text("1 changed, 1 removed, 2 added.")
    assert {"changed it's.jpg label", "removed b.jpg ", "added 犬.jpg "} < set(
        changes.locator("li").all_text_contents()
    )
    changes.get_by_role("link", name="it's.jpg").click()
    expect(page.locator(".rows tbody tr")).to_have_text(["1it's.jpgdog"])


def test_a_slow_comparison_does_not_replace_a_later_one(page, server, name):
    server.client.put(name, pa.table({"id": [0], "path": ["a.jpg"]}))
    server.client.put(name, pa.table({"id": [1], "path": ["b.jpg"]}))
    held = []
    page.route("**/v1/read", lambda route: route.continue_() if held else held.append(route))
    visit(page, server, name, view="versions")
    with page.expect_request("**/v1/read") as slow:
        page.get_by_role("button", name="Which rows?").click()
    page.get_by_label("Match rows by").select_option("path")
    expect(page.locator(".diff li")).to_have_text(["added b.jpg"])
    held[0].continue_()
    slow.value.response().finished()
    page.evaluate("fetch('v1/datasets').then(answer => answer.text())")  # a round trip, for the page to take it in
    expect(page.locator(".diff li")).to_have_text(["added b.jpg"])


def test_a_large_change_without_a_key_is_cut_short(page, server, name):
    server.client.put(name, pa.table({"id": [0]}))
    server.client.put(name, pa.table({"id": np.arange(1, 100_000)}))
    visit(page, server, name, view="versions")
    page.get_by_role("button", name="Which rows?").click()
    expect(page.locator(".diff")).to_contain_text("More than 10,000 differ")
    expect(page.locator(".diff li")).to_have_count(100)


def test_a_long_history_is_read_a_page_at_a_time_and_keeps_its_old_tags(page, server, name):
    for i in range(110):
        server.client.put(name, pa.table({"id": [i]}))
    server.client.action("tag", name, tag="early", version=2)
    limits = []
    page.on("request", lambda sent: sent.url.endswith("list_versions") and limits.append(sent.post_data_json["limit"]))
    visit(page, server, name, view="versions")
    links = page.locator(".history td a")
    expect(links).to_have_text([f"Version {version}" for version in range(110, 62, -1)])
    page.get_by_role("link", name="Older", exact=True).click()
    expect(links.first).to_have_text("Version 62")
    assert max(limits) <= 100
    page.get_by_label("Version", exact=True).select_option(label="Version 2 · early")
    expect(page.locator("#facts")).to_contain_text("2 rows")


def photo():
    """Twelve megapixels, with detail at the scale of a thumbnail."""
    out = io.BytesIO()
    Image.frombytes("RGB", (100, 75), noise(100 * 75 * 3)).resize((4000, 3000)).save(out, "JPEG", quality=98)
    return out.getvalue()


def count_bytes(page):
    """Returns a list that gains the size of everything that the page receives."""
    received, network = [], page.context.new_cdp_session(page)
    network.send("Network.enable")
    network.on("Network.dataReceived", lambda event: received.append(event["dataLength"]))
    return received


def test_a_page_of_photos_costs_under_two_megabytes_and_a_row_is_the_original(page, server, name):
    original = photo()
    shared = [{"data": original, "source_id": "one"}] * 48
    server.client.put(name, blob_table(shared, path=[f"cats/{i}.jpg" for i in range(48)], label=["cat"] * 48))
    page.set_viewport_size({"width": 1920, "height": 2400})
    received = count_bytes(page)
    visit(page, server, name)
    expect(page.locator(".card img")).to_have_count(48)
    assert {decoded_width(image) for image in page.locator(".card img").all()} == {384}
    assert 48 * 10_000 < sum(received) < 2_000_000 < len(original)

    page.get_by_role("link", name="Table", exact=True).click()
    assert decoded_width(page.locator("tbody img").first) == 384
    page.get_by_role("link", name="8", exact=True).click()
    assert decoded_width(page.get_by_role("dialog").locator("img")) == 4000


def test_the_first_tiles_show_while_others_are_made(page, server, name):
    server.client.put(name, blob_table([png(10 + i) for i in range(48)]))
    asked = []

    def answer_only_the_first_tile(route):
        asked.append(route.request.url)
        if route.request.url == asked[0]:
            route.continue_()

    page.route("**/v1/blobs/*", answer_only_the_first_tile)
    visit(page, server, name)
    assert decoded_width(page.locator(".card img")) >= 10
    page.get_by_role("link", name="Schema", exact=True).click()
    expect(page.get_by_role("row", name="File format")).to_be_visible()
    assert len(set(asked)) <= 5
    page.unroute_all(behavior="ignoreErrors")


def test_sound_and_video_are_not_fetched_until_played(page, server, name):
    sound = io.BytesIO()
    with wave.open(sound, "wb") as out:
        out.setparams((1, 2, 44100, 0, "NONE", ""))
        out.writeframes(noise(2 << 20))
    server.client.put(name, blob_table([sound.getvalue(), b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + noise(2 << 20)]))
    fetched = []
    page.on("request", lambda sent: "/v1/blobs/" in sent.url and sent.method == "GET" and fetched.append(sent.url))
    visit(page, server, name)
    expect(page.locator(".card :is(audio, video)")).to_have_count(2)
    page.wait_for_load_state("networkidle")
    assert fetched == []
    page.locator("h1").click()
    page.locator("audio").evaluate("audio => audio.play()")
    assert len(set(fetched)) == 1


def test_cards_and_downloads_have_the_names_of_their_files_on_every_store(page, each_server, name):
    pictures = [png(20), png(2000), png(30)]  # the second is a whole object, which a bucket could presign
    paths = ["cats/l'été 50%.png", "猫/三毛.png", "Rex"]
    feature = {"huggingface:feature": json.dumps({"names": ["cat", 'a "dog"'], "_type": "ClassLabel"})}
    table = blob_table(pictures, inline=1000, dedicated=10_000, path=paths)
    table = table.append_column(pa.field("label", pa.int64(), metadata=feature), [[0, 0, 1]])
    each_server.client.put(name, table.append_column(blob_field("mask"), blob_array([png(5)] * 3)))
    visit(page, each_server, name)
    expect(page.locator(".card").get_by_role("link")).to_have_text(["cat", "cat", 'a "dog"'])
    expect(page.locator(".card .path")).to_have_text(paths)
    assert decoded_width(page.locator(".card").nth(1).locator("img")) == 384

    def download(row, figure):
        visit(page, each_server, name, row=row)
        expect(page.locator("#row-title")).to_have_text(re.compile(f"Row {row} "))
        page.locator("figure").nth(figure).scroll_into_view_if_needed()
        with page.expect_download() as saved:
            page.locator("figure").nth(figure).get_by_role("link", name="Download").click()
        return saved.value.suggested_filename, Path(saved.value.path()).read_bytes()

    names = ["l'été 50%.png", "三毛.png", "Rex.png"]
    assert [download(row, 0) for row in (1, 2, 3)] == list(zip(names, pictures, strict=True))
    assert download(2, 1) == ("三毛-mask.png", png(5))


def test_pictures_as_hugging_face_keeps_them_have_a_gallery(page, server, name):
    server.root.write(name, pa.table({"image": [{"bytes": png(20), "path": "rex.png"}], "label": ["dog"]}))
    visit(page, server, name)
    page.get_by_role("link", name="Gallery", exact=True).click()
    expect(page.locator(".card .path")).to_have_text("rex.png")
    assert decoded_width(page.locator(".card img")) == 20


def test_a_card_has_its_label_however_many_columns_come_before_it(page, server, name):
    others = {"path": ["a.png"], "owner_name": ["Ada"], "width": [10], "height": [10], "size": [99]}
    server.client.put(name, blob_table([png(10)], **others, label=["cat"], class_id=[7]))
    visit(page, server, name)
    expect(page.locator(".card").get_by_role("link")).to_have_text("cat")
    expect(page.locator(".card p > span").first).to_have_text("class_id 7")


def test_the_members_of_a_tar_are_saved_under_their_names(page, server, cli, name, tmp_path):
    members = {"s0.png": png(10), "s0.depth_map.png": png(20), "s0.txt": b"A cat"}
    cli.run("put", name, write_tar(tmp_path / "a.tar", members))
    visit(page, server, name)
    page.get_by_role("link", name="A cat").click()
    for link, member in enumerate(["s0.png", "s0.depth_map.png"]):
        expect(page.locator("#row figure a").nth(link)).to_have_attribute("download", member)
