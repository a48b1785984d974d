"""Measures lance-flight beside a pyarrow.flight wrapper of pylance, pylance itself, and Arrow's own C++ server."""

import argparse
import os
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO / "integration"))
os.environ.setdefault("LANCE_LOG", "error")

import arena  # noqa: E402
import epochs  # noqa: E402
import growth  # noqa: E402
import lookups  # noqa: E402
import report  # noqa: E402
import thumbnails  # noqa: E402
import training  # noqa: E402
from measure import Rounds, Work  # noqa: E402
from reads import random_blobs, scan  # noqa: E402
from samples import KIB, MIB  # noqa: E402
from search import build_vector_index, search  # noqa: E402
from writes import appends, put, upsert  # noqa: E402

RESULTS_HEADING = "## Results\n\n"
GROWTH = "growth"
PIECES = "a million pieces"

Plan = dict[str, Callable[[Rounds, arena.Arena, str], Work]]

ON_DISK: Plan = {
    "One random 16 KiB blob per call": partial(random_blobs, size=16 * KIB, count=1),
    "256 random 16 KiB blobs": partial(random_blobs, size=16 * KIB, count=256),
    "256 random 128 KiB blobs": partial(random_blobs, size=128 * KIB, count=256),
    "256 random 128 KiB blobs, streamed": partial(random_blobs, size=128 * KIB, count=256, streamed=True),
    "16 random 8 MiB blobs": partial(random_blobs, size=8 * MIB, count=16),
    "16 random 8 MiB blobs, streamed": partial(random_blobs, size=8 * MIB, count=16, streamed=True),
    "A DataLoader's epoch of 128 KiB blobs": training.epoch,
    "Scan integers, strings and embeddings": partial(scan, name="columns"),
    "Scan an integer, a path and a label, 2 million rows": partial(scan, name="labelled"),
    "Filter them by `label = 'x' AND id % 1000 = 2`": partial(
        scan, name="labelled", condition="label = 'x' AND id % 1000 = 2"
    ),
    "Put, commit and sync 16 KiB blobs": partial(put, size=16 * KIB),
    "Put, commit and sync 128 KiB blobs": partial(put, size=128 * KIB),
    "Put, commit and sync 8 MiB blobs": partial(put, size=8 * MIB),
    "The same under an upload name, 128 KiB": partial(put, size=128 * KIB, named=True),
    "16 writers appending a row each time": partial(appends, each=10),
    "The same under upload names": partial(appends, each=10, named=True),
    "Upsert 1,000 rows into 2 million": partial(upsert, stored=2_000_000, sent=1000),
    "Upsert 10,000 rows into 2 million": partial(upsert, stored=2_000_000, sent=10_000),
    "One key in 2 million rows, by a BTREE": lookups.lookup,
    "Build a BTREE of 2 million keys": lookups.build,
    "Exact search of 100,000 x 384": search,
    "The same through IVF_SQ, 8 probes": partial(search, probes=8),
    "Build IVF_SQ on 100,000 x 384": build_vector_index,
    "Scale 12-megapixel photos, against pylance with Pillow": thumbnails.scale,
}
ON_S3: Plan = {
    "256 random 16 KiB blobs, S3 + 25 ms": partial(random_blobs, size=16 * KIB, count=256),
    "The same in a first epoch, with a disk cache": epochs.first,
    "The same in a second epoch": partial(epochs.second, readers=1, batches=1),
    "A second epoch of 8 readers": partial(epochs.second, readers=8, batches=4),
    "64 random 16 KiB blobs, when 1 request in 200 stalls for 2 s": epochs.stalls,
    "A DataLoader's second epoch, S3 + 25 ms": training.epoch,
    "16 writers appending, S3 + 25 ms": partial(appends, each=1),
    "The same under upload names, S3 + 25 ms": partial(appends, each=1, named=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "only", nargs="?", default="", help=f"a pattern for the titles to run, {GROWTH!r} or {PIECES!r}"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="the least time for each contender in each round")
    parser.add_argument("--publish", action="store_true", help="write the results and the chart into docs/")
    parser.add_argument("--baseline", type=Path, help="another build of the server, to measure in the same rounds")
    options = parser.parse_args()
    if options.rounds < 2 or (options.publish and options.only):
        parser.error("a spread needs two rounds, and only a whole run is published")

    rounds, works, growths = Rounds(options.rounds, options.seconds), list[Work](), list[growth.Growth]()
    for place, plan in ((arena.on_disk, ON_DISK), (arena.on_s3, ON_S3)):
        chosen = {title: entry for title, entry in plan.items() if re.search(options.only, title)}
        if not chosen:
            continue
        with tempfile.TemporaryDirectory() as folder, place(Path(folder), options.baseline) as running:
            for title, measure in chosen.items():
                works.append(measure(rounds, running, title))
                print(*report.rate_row(works[-1]), sep=" | ", file=sys.stderr)
    if re.search(options.only, GROWTH):
        growths = [*growth.measure(), lookups.growth()]
        if options.baseline:
            print(report.markdown([], growth.measure(options.baseline)), "of the baseline\n", file=sys.stderr)

    results = report.markdown(works, growths)
    if growths:
        results += f"\n{lookups.requests()}\n"
    if re.search(options.only, PIECES):
        results += f"\n{epochs.million_pieces()}\n"
    print(results)
    if options.publish:
        page = REPO / "docs/performance.md"
        page.write_text(page.read_text().partition(RESULTS_HEADING)[0] + RESULTS_HEADING + results)
        (REPO / "docs/images/performance.svg").write_text(report.chart(works))


if __name__ == "__main__":
    main()
