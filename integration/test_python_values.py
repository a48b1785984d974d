"""What the Python client is given is what it stores, or it says why not."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import lance_flight
from lance_flight import _sources, errors


@pytest.fixture
def ds(server, name):
    with lance_flight.connect(server.location) as client:
        yield client.dataset(name)


BYTES = [b"\x89PNG\0\0\0\rIHDR", b"\0a", b""]
PADDED = [b"a\0b\0", b"\0\0\0\0"]
BYTE_STRINGS = {
    "S": (lambda: np.array(BYTES), BYTES),
    "strided": (lambda: np.array(BYTES)[::-2], BYTES[::-2]),
    "V": (lambda: np.array(PADDED, "V4"), PADDED),
    "masked": (lambda: np.ma.array(BYTES, mask=[0, 0, 1]), [*BYTES[:2], None]),
    "matrix": (lambda: np.array([BYTES, BYTES[::-1]]), [BYTES, BYTES[::-1]]),
    "masked matrix": (lambda: np.ma.array([BYTES], mask=[[1, 0, 0]]), [[None, *BYTES[1:]]]),
}
HOLDERS = {
    "columns": lambda values: {"value": values},
    "rows": lambda values: [{"value": value} for value in values],
    "stream": lambda values: iter([{"value": values}]),
}


@pytest.mark.parametrize("blobs", [[], ["value"]], ids=["plain", "blob"])
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", BYTE_STRINGS)
def test_numpy_bytes_keep_their_zeros(ds, kind, holder, blobs):
    make, expected = BYTE_STRINGS[kind]
    ds.put(HOLDERS[holder](make()), blobs)
    assert ds.scan(blobs="bytes")["value"].to_pylist() == expected
    assert ("blob_uri" in str(ds.schema.types)) == bool(blobs)


@pytest.mark.parametrize("blobs", [[], ["value"]], ids=["plain", "blob"])
@pytest.mark.parametrize(
    "data", [pd.Series(np.array(BYTES)).to_frame("value"), np.rec.fromarrays([BYTES], names="value")]
)
def test_frames_and_records_keep_their_zeros(ds, data, blobs):
    ds.put(data, blobs)
    assert ds.scan(blobs="bytes")["value"].to_pylist() == BYTES


RECORDS = np.array([(1, b"a\0b", "c\0d")], [("n", "i4"), ("raw", "S4"), ("text", "U4")])
RECORD = {"n": 1, "raw": b"a\0b", "text": "c\0d"}
MASKED = np.ma.array([1, 2], mask=[0, 1])
INSTANT = pd.Timestamp("2020-01-01 00:00:00.000000001")


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (np.array(["a\0b", "é"]), None, ["a\0b", "é"]),
        (np.array([["a\0b", "é"]]), None, [["a\0b", "é"]]),
        (np.array(PADDED), pa.binary(4), PADDED),
        (np.array(BYTES), pa.large_binary(), BYTES),
        (RECORDS, None, [RECORD]),
        (list(RECORDS), None, [RECORD]),
        (MASKED, None, [1, None]),
        (MASKED.reshape(1, 2), None, [[1, None]]),
        ([MASKED], None, [[1, None]]),
        ([{"inner": [MASKED]}], None, [{"inner": [[1, None]]}]),
        (map(int, "12"), "string", ["1", "2"]),
        ([2**64 - 1], "uint64", [2**64 - 1]),
        ([{"a": 1}, {"b": 2}], pa.map_(pa.string(), pa.int8()), [[("a", 1)], [("b", 2)]]),
        ([(1, "a")], pa.struct([("n", pa.int8()), ("s", pa.string())]), [{"n": 1, "s": "a"}]),
        ([[0.5, np.inf], None], pa.list_(pa.float16(), 2), [[0.5, np.inf], None]),
        ([INSTANT], pa.timestamp("ns"), [INSTANT]),
        (["a", b"b"], "binary", [b"a", b"b"]),
        ([np.float16(1.5), 2], None, [1.5, 2]),
        ([np.array([1.5], np.float16), [2]], None, [[1.5], [2]]),
        ([0, 1, None], "bool", [False, True, None]),
        ([dt.datetime(1960, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=9)))], "date32", [dt.date(1960, 1, 2)]),
    ],
)
def test_values_arrive_as_given(ds, values, kind, expected):
    ds.put({"value": values}, types=kind and {"value": kind})
    assert ds.scan()["value"].to_pylist() == expected


NOON = dt.datetime(2020, 1, 1, 12, 0, 0, 5)


@pytest.mark.parametrize(
    ("values", "kind", "cause"),
    [
        ([NOON.date(), NOON], None, "mixes date and datetime"),
        ([NOON, 5], None, "mixes datetime and number"),
        ([{"at": [NOON, NOON.replace(tzinfo=dt.UTC)]}], None, "some have none"),
        ([dt.time(1, tzinfo=dt.UTC)], None, "has no zone"),
        ([INSTANT], None, "nanoseconds"),
        (["text", b"bytes"], None, "mixes bytes and str"),
        (["text", bytearray(b"bytes")], None, "mixes bytes and str"),
        ([1.5, True], None, "mixes bool and number"),
        ([np.True_, 2], None, "mixes bool and number"),
        ([0, 2], "bool", "0 and 1"),
        ([NOON], "date32", "time of day"),
        ([{"a": 1}, {b"a": 2}], None, "mixes bytes and str"),
        ([2**64], None, "too large"),
        ({3, 1}, None, "is one set"),
        ([1.5], "int32", "truncated"),
        ([[1.5]], pa.list_(pa.int8(), 1), "truncated"),
        ([Decimal("1.5")], "int32", "data loss"),
        ([NOON], "timestamp[s]", "lose data"),
        (np.array([[1e6]]), pa.list_(pa.float16(), 1), "too large"),
        ([{"x": 1, "y": 2}], pa.struct([("x", pa.int8())]), "no place for 'y'"),
        ([["a"], "bc"], pa.list_(pa.string()), "put it in a list"),
    ],
)
def test_a_value_that_would_change_is_refused(ds, values, kind, cause):
    with pytest.raises((TypeError, ValueError), match=f"column 'value'.*{cause}"):
        ds.put({"value": values}, types=kind and {"value": kind})


@pytest.mark.parametrize(("first", "second"), [("s3://bucket/key", b"bytes"), ([Decimal("0.1")], [0.5])])
def test_parts_do_not_change_each_others_values(ds, first, second):
    with pytest.raises(ValueError, match=r"column 'value' is .* in one part and .* in another"):
        ds.put(pa.table({"value": [value]}) for value in (first, second))


def test_no_column_is_lost(ds):
    with pytest.raises(ValueError, match="same name"):
        ds.put(pd.DataFrame({1: ["a"], "1": ["b"]}))
    ds.put([{"k": 1}, {"k": 2, "late": {"x": 1}}, {"late": {"y": 2}}])
    assert ds.scan().to_pydict() == {"k": [1, 2, None], "late": [None, {"x": 1, "y": None}, {"x": None, "y": 2}]}


STORED = {"k": [1, 2], "label": ["a", "b"], "caption": ["c", "d"]}
UNEVEN = [{"k": 1, "label": "x"}, {"k": 2, "caption": "y"}]


@pytest.mark.parametrize("part_bytes", [1, 1 << 20])
@pytest.mark.parametrize(
    "source",
    [
        lambda: UNEVEN,
        lambda: [{"k": 1, "label": "x"}, {"k": 2}],
        lambda: iter([UNEVEN]),
        lambda: ([row] for row in UNEVEN),
        lambda: [pa.Table.from_pylist([row]) for row in UNEVEN],
        lambda: (pd.DataFrame([row]) for row in [UNEVEN[0], {"k": 2, "label": "x"}, UNEVEN[0], UNEVEN[1]]),
    ],
)
def test_a_merge_nulls_no_column_that_a_row_left_out(ds, monkeypatch, source, part_bytes):
    monkeypatch.setattr(_sources, "PART_BYTES", part_bytes)
    ds.put(STORED)
    with pytest.raises(ValueError, match=r"of the merge names '(label|caption)' and .* does not"):
        ds.merge(source(), on="k")
    assert ds.scan().to_pydict() == STORED
    assert ds.list_uploads() == []


def test_a_merge_sets_a_null_that_it_is_given(ds):
    ds.put(STORED)
    ds.merge([{"k": 1, "label": None}, {"label": "y", "k": 2}], on="k")
    assert ds.scan().to_pydict() == {**STORED, "label": [None, "y"]}


def test_a_checkout_never_reaches_a_dataset_made_anew(ds):
    ds.put({"n": [1]})
    pinned = ds.checkout()
    ds.drop()
    ds.put({"n": [2]})
    for call in (pinned.scan, lambda: pinned.delete(indices=[0]), lambda: pinned.tag("kept")):
        with pytest.raises(errors.VersionNotFound):
            call()
    assert ds.scan()["n"].to_pylist() == [2]
