"""Counts, orders and code in the dataset browser."""

import datetime as dt
import json
import math
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect

from harness import REPO, Server, binary, blob_table
from harness.access import token_of, write_tokens
from harness.browsing import HOSTILE, facet, give_token, place_of, png, visit
from harness.server import clean_environment

ROWS = 120
ODD = 'l\'a "b" $c 名'
LABELS = ["it's", 'say "$HOME"', "back\\slash\\", "猫", HOSTILE, "two\nlines", "long " * 60, None]
FLOATS = [None, math.nan, math.inf, -math.inf, *(i / 10 for i in range(-6, 30))]
START = dt.datetime(2024, 3, 1, tzinfo=dt.UTC)
DATASET = "園/all pets"


def cycle(values, kind=None):
    return pa.array([values[i % len(values)] for i in range(ROWS)], kind)


COLUMNS = {
    ODD: cycle(LABELS),
    "kind": cycle(["cat", "cat", "dog"]).dictionary_encode(),
    "end": cycle([True, False, None]),
    "score": cycle(FLOATS, pa.float32()),
    "extreme": cycle([-1.7e308, 0.0, 5e-324, 1.7e308]),
    "big": cycle([2**63 - 1, 2**63 - 2, 2**63 - 3]),
    "wide": cycle([-(2**63), -1, 2**63 - 2, 2**63 - 1]),
    "unsigned": cycle([2**64 - 1 - i for i in range(60)], pa.uint64()),
    "price": cycle([Decimal(i) / 4 - 2 for i in range(30)], pa.decimal128(6, 2)),
    "day": cycle([START.date() + dt.timedelta(9 * i) for i in range(40)]),
    "taken": cycle(
        [START + dt.timedelta(hours=i, microseconds=i) for i in range(40)], pa.timestamp("us", "Asia/Tokyo")
    ),
    "instant": cycle([1_700_000_000_123_456_789 + i * 10**9 for i in range(40)], pa.timestamp("ns")),
    "nothing": cycle([None], pa.float64()),
    "camera": cycle([{"make": "Canon"}, {"make": "O'Neil"}, None]),
    "tags": cycle([["a'b", "c"], ["c"], []]),
    "vector": pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(ROWS * 8, np.float32), 8),
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server that needs a token, with a dataset whose second version lacks the first rows."""
    folder = tmp_path_factory.mktemp("guarded")
    tokens = write_tokens(folder / "auth.json", admin={"*": "admin"}, reader={"*": "read"})
    with Server(folder / "root", "--auth-file", tokens) as server:
        server.client = server.connect(token=token_of("admin"))
        feature = {"huggingface:feature": json.dumps({"names": ["owl", "jay's"], "_type": "ClassLabel"})}
        table = blob_table([png(10)] * ROWS, **COLUMNS)
        server.client.put(
            DATASET, table.append_column(pa.field("bird", pa.int64(), True, feature), cycle([1, 1, 0, -1]))
        )
        server.client.action("delete", DATASET, filter="id < 6")
        yield server


@pytest.fixture
def explore(page, guarded):
    visit(page, guarded, DATASET, view="schema")
    give_token(page, token_of("reader"))
    expect(page.get_by_role("heading", level=1)).to_have_text(DATASET)

    def open_view(**place):
        visit(page, guarded, DATASET, **place)
        settled(page)

    return open_view


def settled(page):
    page.evaluate("new Promise(setTimeout)")
    expect(page.locator("#content")).to_have_attribute("aria-busy", "false")


def ids_on_every_page(page):
    ids = []
    while True:
        settled(page)
        ids += map(int, page.locator(".rows tbody tr").evaluate_all(IDS))
        if page.locator("#next").is_disabled():
            return ids
        page.locator("#next").click()


IDS = """rows => {
    const names = [...document.querySelectorAll(".rows thead th")].map(heading => heading.firstChild.textContent);
    return rows.map(row => row.cells[names.indexOf("id")].textContent);
}"""


def test_every_bar_selects_exactly_the_rows_that_it_counts(page, guarded, explore):
    explore(version=1)
    counted = {}
    for column in [*(name for name in COLUMNS if name not in ("camera", "vector")), "camera.make", "bird", "id"]:
        bars = (
            facet(page, column)
            .locator("button")
            .evaluate_all("bars => bars.map(bar => [bar.dataset.focus, bar.ariaLabel ?? bar.lastChild.textContent])")
        )
        counts = [int(re.search(r"(\d+)( rows?)?$", text)[1]) for _, text in bars]
        selected = [guarded.client.scan(DATASET, version=1, filter=sql, columns=["id"]).num_rows for sql, _ in bars]
        assert counts == selected, column
        assert sum(counts) == ROWS, column
        counted[column] = len(bars)
    assert (counted[ODD], counted["big"], counted["extreme"]) == (len(LABELS), 3, 3)
    assert all(counted[column] >= 8 for column in ("score", "unsigned", "price", "day", "taken", "instant", "id"))
    expect(facet(page, "bird").get_by_role("button")).to_have_text(["jay's 60", "-1 30", "owl 30"])
    assert page.evaluate("window.ran") is None


def test_a_click_adds_to_the_filter_and_back_takes_it_out(page, explore):
    typed = 'kind = "dog" OR kind = "cat" -- either'
    explore(filter=typed)
    status = page.locator("#shown")
    expect(status).to_have_text("Rows 1–48 of 114 that match")
    facet(page, ODD).get_by_role("button", name="it's 14").press("Enter")
    expect(status).to_have_text("Rows 1–14 of 14 that match")
    expect(facet(page, "kind").get_by_role("button")).to_have_text(["cat 9", "dog 5"])
    expect(page.get_by_role("button", name="it's 14", pressed=True)).to_be_focused()
    facet(page, "kind").get_by_role("button", name="dog 5").click()
    expect(status).to_have_text("Rows 1–5 of 5 that match")
    page.reload()
    facet(page, ODD).get_by_role("button", name="it's 5").click()
    expect(status).to_have_text("Rows 1–38 of 38 that match")
    for _ in range(3):
        page.go_back()
    expect(page.get_by_label("Filter")).to_have_value(typed)


def test_sorting_and_shuffling_show_each_row_once(page, explore):
    explore(view="table", counts="off")
    for direction in "ascending", "descending":
        page.get_by_role("columnheader").get_by_role("button", name="big").click()
        expect(page.get_by_role("columnheader", name="big")).to_have_attribute("aria-sort", direction)
    assert ids_on_every_page(page) == sorted(range(6, ROWS), key=lambda i: i % 3)

    page.get_by_label("Order").select_option(label="Shuffled")
    shuffled = ids_on_every_page(page)
    assert shuffled != sorted(shuffled) == list(range(6, ROWS))
    seed = place_of(page)["shuffle"]
    page.get_by_role("button", name="Shuffle again").click()
    assert ids_on_every_page(page) != shuffled
    explore(view="table", counts="off", shuffle=seed)
    assert ids_on_every_page(page) == shuffled

    explore(sort="absent")
    page.get_by_role("link", name="Show the table's order").click()
    expect(page.locator(".card")).to_have_count(48)


def test_more_like_this_outlives_a_compaction_but_not_its_dataset(page, server, name):
    vectors = COLUMNS["vector"].flatten().to_numpy().reshape(ROWS, -1)
    server.client.put(name, pa.table({"id": range(ROWS), "vector": COLUMNS["vector"]}))
    visit(page, server, name, row=8)
    page.get_by_role("button", name="More like this").click()
    nearest = np.argsort(((vectors - vectors[7]) ** 2).sum(axis=1)).tolist()
    assert ids_on_every_page(page) == nearest

    server.client.action("delete", name, filter="id < 5")
    server.client.action("compact", name, purge_deleted=True)
    page.get_by_role("button", name="Filter").click()
    assert ids_on_every_page(page) == [i for i in nearest if i >= 5]

    server.client.action("drop", name)
    server.client.put(name, pa.table({"id": range(ROWS), "vector": COLUMNS["vector"][::-1]}))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("The row to compare with is gone")


FILTER = """`l'a "b" $c 名` IN ('it''s', 'say "$HOME"', 'back\\slash\\', '猫') AND kind <> "dog"; -- $(false) !"""


@pytest.mark.parametrize(
    "place",
    [
        {"version": 1, "filter": FILTER},
        {"sort": ODD, "order": "desc", "filter": "kind = 'cat'"},
        {"shuffle": "7'", "filter": FILTER, "version": 1},
        {"similar": "vector", "to": "2@1", "filter": FILTER},
    ],
    ids=["filter", "sort", "shuffle", "similar"],
)
def test_copied_code_gives_the_rows_of_the_view(page, explore, tmp_path, place):
    explore(view="table", counts="off", **place)
    shown = ids_on_every_page(page)
    assert len(shown) > 20
    (tmp_path / "lance-flight").symlink_to(binary())
    variables = {"PYTHONPATH": str(REPO / "python" / "src"), "LANCE_FLIGHT_TOKEN": token_of("reader")}
    environment = clean_environment({**variables, "PATH": str(tmp_path)})
    page.get_by_role("button", name="Code").click()

    def run(language, *program, then=""):
        page.get_by_role("button", name=f"Copy {language}").click()
        expect(page.locator("figure").filter(has_text=language)).to_contain_text("Copied")
        code = page.evaluate("navigator.clipboard.readText()")
        assert token_of("reader") not in code
        done = subprocess.run([*program, "-c", code + then], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    assert json.loads(run("Python", sys.executable, then="\nprint(rows['id'].to_pylist())")[-1]) == shown
    assert [json.loads(line)["id"] for line in run("Command line", "/bin/sh")] == shown


def test_counts_of_half_a_million_rows_do_not_hold_up_the_gallery(page, server, name):
    ids = np.arange(500_000)
    names = pa.array(ids).cast(pa.string())
    pictures = pa.concat_arrays([pa.array([png(10)] * 96), pa.nulls(len(ids) - 96, pa.binary())])
    server.client.put(
        name, pa.table({"path": names, "label": pa.array(["cat", "dog"]).take(ids % 2), "image": pictures})
    )
    held, statements = [], []

    def hold_statements(route):
        statement = route.request.post_data_json.get("query")
        if statement:
            statements.append(statement)
        if statement and not held:
            held.append(route)
        else:
            route.continue_()

    page.route("**/v1/read", hold_statements)
    visit(page, server, name, view="gallery")
    expect(page.locator(".card img").first).to_be_visible()
    page.get_by_role("button", name="Next", exact=True).click()
    expect(page.locator(".card").first).to_contain_text("48")
    held[0].continue_()
    expect(facet(page, "label").get_by_role("button")).to_have_text(["cat 250,000", "dog 250,000"])
    expect(facet(page, "path")).to_contain_text("Values hardly repeat")
    assert not any('GROUP BY "path"' in statement for statement in statements)
    page.get_by_role("button", name="Count anyway").click()
    expect(facet(page, "path").locator(".value")).to_have_count(1000)


def test_a_phone_shows_every_view_within_its_width(page, explore):
    page.set_viewport_size({"width": 360, "height": 740})
    for view in "versions", "schema", "table", "gallery":
        explore(view=view, sort="id")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#counts")).to_be_hidden()
    page.keyboard.press("c")
    facet(page, "kind").get_by_role("button", name="dog 38").click()
    expect(page.locator(".card")).to_have_count(38)
    expect(page.locator(".card").first).to_be_in_viewport()
