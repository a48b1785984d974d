"""Requests at the stated limits, many at once, all succeed within 1.25 times --memory-limit.

Each load has a scale. At 1 it is five requests at once; at 10 it is fifty, or a table of ten times the size. The
ordinary suite runs the quick loads at 1, and FULL_SIZE=1 (`make test-memory`) runs all of them at both.
"""

import functools
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import lance
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import flight

from harness import Root, Server, blob_table, refused
from harness.flight import encode
from harness.flight_sql import command, connect, rows
from harness.vitals import eventually, is_idle, peak_resident_bytes
from harness.web import fetch, payload

MIB = 1 << 20
LIMIT = 512 * MIB
FULL_SIZE = os.environ.get("FULL_SIZE") == "1"
SELECTOR_ROWS, URL_ROWS, FILTER_BYTES, COLUMNS = 4 << 20, 1 << 18, 4 * MIB, 16384
FEW_ROWS = 1000


def loads(name, quick, slow=()):
    return pytest.mark.parametrize(name, [*quick, *slow] if FULL_SIZE else quick)


@pytest.fixture(params=[1, 10] if FULL_SIZE else [1])
def scale(request):
    return request.param


def numbers(count):
    return pa.table({"id": np.arange(count), "x": np.arange(count) * 2654435761 % count})


def floats(columns, count):
    values = np.random.default_rng(0).random(count + columns, np.float32)
    return pa.table({f"f{i}": values[i : i + count] for i in range(columns)})


def vectors(count, dimension):
    values = np.random.default_rng(0).integers(0, 10, count * dimension).astype(np.float32)
    return pa.table({"id": np.arange(count), "v": pa.FixedSizeListArray.from_arrays(values, dimension)})


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root")
    yield Root.on_disk(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def dataset(root):
    """Names a dataset, which another server makes the first time, so that this does not count."""
    made = {}
    with Server(root) as writer:

        def make(name, table):
            if name not in made:
                made[name] = writer.client.put(name, table().to_batches(1 << 14))
            return name

        yield make


@pytest.fixture
def limited(serve, root):
    public = f"{root.uri('media')}=https://cdn.example.com"
    server = serve("--memory-limit", "512MiB", "--public-base", public, root=root)
    yield server
    peak = peak_resident_bytes(server)
    print(f"peak resident memory: {peak // MIB} MiB")
    assert peak <= 1.25 * LIMIT
    eventually(lambda: is_idle(server))


def at_once(count, call):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: call(), range(count)))


def count_rows(server, ticket):
    client = server.connect()
    return sum(chunk.data.num_rows for chunk in client.flight.do_get(flight.Ticket(ticket)))


def describe(server, ticket):
    return server.connect().flight.get_flight_info(flight.FlightDescriptor.for_command(ticket))


def act(server, name, body):
    client = server.connect()
    (result,) = client.flight.do_action(flight.Action(name, body))
    return result.body.to_pybytes()


def post(server, path, body):
    answer = fetch(
        f"{server.http}/v1/{path}", "POST", body, Content_Type="application/json", Accept=ARROW, timeout=1800
    )
    assert answer.status == 200, answer.body[:300]
    return answer.body


ARROW = "application/vnd.apache.arrow.stream"
# Each way in gives the number of rows that a ticket selects.
WAYS = {
    "get": count_rows,
    "info": lambda server, ticket: describe(server, ticket).total_records,
    "explain": lambda server, ticket: json.loads(act(server, "explain", ticket))["rows"],
    "http": lambda server, ticket: pa.ipc.open_stream(post(server, "read", ticket)).read_all().num_rows,
}


@functools.cache
def shuffled(count):
    return np.random.default_rng(0).permutation(count).tolist()


@loads("load", ["indices info"], ["indices get", "indices explain", "indices http", "ids get", "addresses info"])
def test_the_longest_selectors(limited, dataset, scale, load):
    key, way = load.split()
    name, listed = dataset("long", lambda: numbers(SELECTOR_ROWS)), shuffled(SELECTOR_ROWS)
    if key != "indices":
        column = {"ids": "_rowid", "addresses": "_rowaddr"}[key]
        listed = limited.client.scan(name, columns=[column])[column].to_numpy()[listed].tolist()
    ticket = encode({"op": "scan", "dataset": name, "columns": ["id"], key: listed})
    assert set(at_once(5 * scale, lambda: WAYS[way](limited, ticket))) == {SELECTOR_ROWS}


def test_open_streams_of_the_longest_selector_leave_room_for_more(limited, dataset):
    name, listed = dataset("long", lambda: numbers(SELECTOR_ROWS)), shuffled(SELECTOR_ROWS)
    ticket = flight.Ticket(encode({"op": "scan", "dataset": name, "indices": listed}))
    clients = [limited.connect() for _ in range(5)]
    for reader in [client.flight.do_get(ticket) for client in clients]:
        assert reader.read_chunk().data["id"].to_pylist()[:100] == listed[:100]
        reader.cancel()


def test_many_scattered_takes(limited, dataset, scale):
    name, count = dataset("long", lambda: numbers(SELECTOR_ROWS)), 100_000
    ticket = encode({"op": "scan", "dataset": name, "indices": shuffled(SELECTOR_ROWS)[:count]})
    assert set(at_once(5 * scale, lambda: count_rows(limited, ticket))) == {count}


def media(count):
    return blob_table([b"%07d" % i for i in range(count)])


def longest(term, joiner):
    """As many terms as the limit on SQL allows."""
    terms, size = [], 200
    while (size := size + len(text := term(len(terms))) + len(joiner)) <= FILTER_BYTES:
        terms.append(text)
    return joiner.join(terms)


def balanced(low, high):
    middle = (low + high) // 2
    return f"id*1={2 * low}" if high - low == 1 else f"({balanced(low, middle)} OR {balanced(middle, high)})"


# Each passes the even ids.
FILTERS = {
    "list": lambda: f"id IN ({longest(lambda i: str(2 * i), ',')})",
    "repeats": lambda: f"id % 2 IN ({longest(lambda _: '0', ',')})",
    "decimals": lambda: f"CAST(id % 2 AS DECIMAL(9, 1)) IN ({longest(lambda _: '0', ',')})",
    "strings": lambda: f"CAST(id AS STRING) IN ({longest(lambda i: repr(str(2 * i)), ',')})",
    "equalities": lambda: longest(lambda i: f"id = {2 * i}", " OR "),
    "pairs": lambda: longest(lambda i: f"(id = {2 * i} AND x >= 0)", " OR "),
    "dense": lambda: f"id % 2 = 0 OR {longest(lambda _: 'x<0', ' OR ')}",
    "tree": lambda: balanced(0, 200_000),
    "case": lambda: f"CASE id {' '.join(f'WHEN {2 * i} THEN true' for i in range(130_000))} END",
}


@functools.cache
def long_filter(kind):
    return FILTERS[kind]()


@loads("load", ["list get"], [*(f"{kind} get" for kind in [*FILTERS][1:]), "list info", "list http", "list explain"])
def test_the_longest_filters(limited, dataset, scale, load):
    kind, way = load.split()
    ticket = encode({"op": "scan", "dataset": dataset("few", lambda: numbers(FEW_ROWS)), "filter": long_filter(kind)})
    assert set(at_once(5 * scale, lambda: WAYS[way](limited, ticket))) == {FEW_ROWS // 2}


def test_the_end_of_a_long_chain_selects_as_its_start_would(limited, dataset):
    labels = ["cat", "dog", None, "emu"] * 2500
    name = dataset("labels", lambda: numbers(len(labels)).append_column("label", pa.array(labels)))
    padding = " OR ".join(f"x < {-i}" for i in range(4000))
    for condition in ["label LIKE 'c%'", "(upper(label) = 'DOG' AND id <> 1 AND 10 / (id - 1) > 0)", "label IS NULL"]:
        wanted = limited.client.scan(name, filter=condition)
        assert wanted.num_rows > 0
        assert limited.client.scan(name, filter=f"{padding} OR {condition}") == wanted


@loads("load", ["equalities plain"], ["list plain", "pairs plain", "list prepared"])
def test_the_longest_statements(limited, dataset, scale, load):
    kind, way = load.split()
    statement = f"SELECT id FROM {dataset('few', lambda: numbers(FEW_ROWS))} WHERE ({long_filter(kind)})"

    def plain():
        (endpoint,) = describe(limited, command("CommandStatementQuery", statement.encode())).endpoints
        return count_rows(limited, endpoint.ticket.ticket)

    def prepared():
        with connect(limited) as connection:
            return len(rows(connection, f"{statement} AND id >= ?", 0))

    assert set(at_once(5 * scale, {"plain": plain, "prepared": prepared}[way])) == {FEW_ROWS // 2}


@loads("by", ["filter"], ["indices"])
def test_the_largest_deletes(limited, dataset, scale, by):
    count = FEW_ROWS if by == "filter" else SELECTOR_ROWS
    name = dataset(f"doomed_{by}_{scale}", lambda: numbers(count))
    body = encode({"dataset": name, "version": 1, by: long_filter("list") if by == "filter" else shuffled(count)[1:]})
    deleted = sum(at_once(5 * scale, lambda: json.loads(act(limited, "delete", body))["rows"]))
    assert deleted == (count // 2 if by == "filter" else count - 1)


@loads("load", ["signed_url flight"], ["public_url flight", "object_url flight", "signed_url http"])
def test_the_most_urls(limited, dataset, scale, load):
    action, way = load.split()
    body = encode({"dataset": dataset("media", lambda: media(URL_ROWS)), "column": "blob"})

    def call():
        return act(limited, action, body) if way == "flight" else post(limited, f"actions/{action}", body)

    assert set(at_once(5 * scale, lambda: call().count(b'"url":'))) == {URL_ROWS}
    if action == "signed_url":
        urls, some = json.loads(call())["urls"], [0, 1023, 1024, 100_000, URL_ROWS - 1]
        assert [payload(urls[i]) for i in some] == [b"%07d" % i for i in some]


@loads("load", ["urls"], ["ranges get", "ranges info"])
def test_long_reads_of_blobs(limited, dataset, scale, load):
    name = dataset("media", lambda: media(URL_ROWS))
    if load == "urls":
        way, count, ticket = "get", URL_ROWS, {"op": "scan", "blobs": "urls"}
    else:
        way, count = load.split()[1], SELECTOR_ROWS
        listed = shuffled(URL_ROWS) * (count // URL_ROWS)
        ticket = {"op": "read_blobs", "column": "blob", "indices": listed, "ranges": [(1, 2)] * count}
    ticket = encode({"dataset": name, **ticket})
    assert set(at_once(5 * scale, lambda: WAYS[way](limited, ticket))) == {count}


@loads("shape", [(4096, 128, 1)], [(4096, 4096, 1), (4096, 8, 256)])
def test_the_largest_searches(limited, dataset, scale, shape):
    queries, dimension, k = shape
    name = dataset(f"vectors_{dimension}", lambda: vectors(max(k, 16), dimension))
    nearest = {"column": "v", "k": k, "vectors": [[1] * dimension] * queries}
    ticket = encode({"op": "scan", "dataset": name, "columns": ["id"], "nearest": nearest})
    assert set(at_once(5 * scale, lambda: count_rows(limited, ticket))) == {queries * k}


@loads("way", ["all"], ["named", "sql"])
def test_the_longest_projections(limited, dataset, scale, way):
    name, columns = dataset("widest", lambda: floats(COLUMNS, 10)), [f"f{i}" for i in range(COLUMNS)]
    ticket = {
        "named": {"op": "scan", "dataset": name, "columns": columns},
        "all": {"op": "scan", "dataset": name},
        "sql": {"op": "sql", "query": f"SELECT {', '.join(f'{column} + 1' for column in columns)} FROM {name}"},
    }[way]
    assert set(at_once(5 * scale, lambda: count_rows(limited, encode(ticket)))) == {10}


@loads("shape", [(200, 100)], [(2000, 2), (200, 1000)])
def test_many_fragments_and_pages(limited, root, scale, shape):
    fragments, columns = shape[0] * scale, shape[1]
    name = f"fragments_{fragments}_{columns}"
    lance.write_dataset(floats(columns, 2 * fragments), root.uri(name), max_rows_per_file=2)
    ticket = encode({"op": "scan", "dataset": name})
    assert set(at_once(5, lambda: count_rows(limited, ticket))) == {2 * fragments}


@loads("way", ["binary"], ["blob"])
def test_the_largest_messages(limited, root, scale, way):
    value = pa.array([np.random.default_rng(0).bytes((256 if FULL_SIZE else 16) * MIB)], pa.large_binary())
    table, name = pa.table({"data": value}), f"largest_{way}_{scale}"
    settings = {"blob_columns": ["data"]} if way == "blob" else {}
    stored = at_once(5, lambda: limited.connect().put(name, table, **settings)["rows"])
    ticket = encode({"op": "scan", "dataset": name, "blobs": "bytes", "limit": 1})
    assert limited.client.scan(name, blobs="bytes", limit=1)["data"][0].as_py() == value[0].as_py()
    assert set(stored + at_once(5 * scale, lambda: count_rows(limited, ticket))) == {1}
    shutil.rmtree(root.uri(name))


@loads("way", ["info"], ["get"])
def test_the_largest_schema(limited, dataset, scale, way):
    name = dataset("annotated", lambda: numbers(10).replace_schema_metadata({"notes": "n" * (15 * MIB)}))
    ticket = encode({"op": "scan", "dataset": name, "columns": ["id"]})
    assert set(at_once(5 * scale, lambda: WAYS[way](limited, ticket))) == {10}


@loads("kind", ["sort"], ["groups"])
def test_ten_sorts_or_groupings(limited, dataset, scale, kind):
    count = 400_000 if kind == "groups" else 1_000_000
    name = dataset(f"numbers_{count}", lambda: numbers(count))
    query = {
        "sort": f"SELECT id FROM {name} ORDER BY x OFFSET {count - 10}",
        "groups": f"SELECT x, count(*) FROM {name} GROUP BY x OFFSET {count - 10}",
    }[kind]
    assert set(at_once(10 * scale, lambda: count_rows(limited, encode({"op": "sql", "query": query})))) == {10}


def test_what_could_not_be_bounded_is_refused(limited, dataset):
    name = dataset("few", lambda: numbers(FEW_ROWS))
    with refused("TOO_LARGE", "262144 names, values and operators"):
        limited.client.scan(name, filter=f"coalesce({longest(lambda _: 'x', ',')}) = 1")
    vector = b"[" + b"0," * 999_999 + b"0]"
    with refused("TOO_LARGE", "entries together"):
        count_rows(limited, b'{"nearest": {"vectors": [' + b",".join([vector] * 17) + b"]}}")
