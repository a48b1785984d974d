"""Scans and filters of enough rows to be decoded in parallel pieces, from dictionaries, and into reused memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

ROWS = 300_000
WORDS = ["x", "", "7", "straße", "a label that is longer than sixteen bytes"]


def columns():
    generator = np.random.default_rng(0)
    numbers = generator.integers(0, 1 << 20, ROWS)
    scores = generator.random(ROWS, np.float32)
    scores[::11] = np.nan
    return pa.table(
        {
            "id": np.arange(ROWS),
            "n": pa.array(numbers % 5, pa.int16(), mask=numbers % 7 == 0),
            "score": pa.array(scores, mask=numbers % 13 == 0),
            "path": pa.array([f"ü/{n % 1000:03}/{n:x}.jpg" if n % 17 else None for n in numbers.tolist()]),
            "label": pa.array(WORDS[:4]).take(numbers % 4),
            "note": pa.array([*WORDS, None], pa.large_string()).take(numbers % 6),
        }
    )


@pytest.fixture(scope="module", params=["pylance", "ours"])
def large(request, server):
    """A dataset's name. The first half of its rows has had some deleted."""
    name = f"large_scan_by_{request.param}"
    if request.param == "ours":
        server.client.put(name, columns())
    else:
        server.root.write(name, columns(), max_rows_per_file=ROWS // 3 + 1)
    server.root.lance(name).delete(f"id < {ROWS // 2} AND score < 0.1")
    return name


@pytest.mark.parametrize(
    "condition",
    [
        "label = 'x' AND id % 1000 = 2",
        "id % 1000 = 2 OR label <> 'x'",
        "note = '' OR note IS NULL",
        "NOT (note IN ('x', '7')) AND n > 1",
        "note LIKE '%ß%' OR label = note",
        "upper(label) = 'X' AND note >= 'a'",
        "path LIKE '%/007/%' OR path = 'ü/000/0.jpg'",
        "score > 0.5",
        "score <= 0.5 AND n <> 3",
        "NOT (score >= 0.25) OR 0.9 < score",
    ],
)
def test_a_filter_gives_the_rows_of_pylance(server, large, condition):
    wanted = {"columns": ["id", "n", "path", "label", "note"], "filter": condition, "with_row_address": True}
    expected = server.root.lance(large).to_table(**wanted)
    assert len(expected) > 0
    assert server.client.scan(large, **wanted).columns == expected.columns


def test_an_entry_that_no_needed_row_has_cannot_fail_a_filter(server, large):
    found = server.client.scan(large, columns=["id"], filter="(label = '7' OR id < 0) AND CAST(label AS INT) = 7")
    assert found.equals(server.root.lance(large).to_table(columns=["id"], filter="label = '7'"))


def test_scans_at_once_do_not_see_each_others_memory(server, large):
    def is_right(offset):
        wanted = {"columns": ["id", "n", "path", "label", "note"], "offset": offset}
        return server.connect().scan(large, **wanted).equals(server.root.lance(large).to_table(**wanted))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(0, 80_000, 10_001)))
