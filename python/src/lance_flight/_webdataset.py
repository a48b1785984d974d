"""The samples of a WebDataset pipeline, in the columns that the command line gives a tar."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from ._blob import Blob
from ._hints import Hints
from ._rows import tables_of_rows

_EXTENSION_KEY = b"webdataset:extension"
_TEXT = ("txt", "text", "caption", "transcript", "json", "cls")
_NUMBER = re.compile(r"(0|-?[1-9][0-9]{0,17})\s*")


def tables_of(samples: Iterable[Any], hints: Hints) -> Iterator[pa.Table]:
    extensions: dict[str, str] = {}
    for table in tables_of_rows((_row(sample, extensions, hints) for sample in samples), hints):
        fields = [
            field.with_metadata({_EXTENSION_KEY: extensions[field.name]}) if field.name in extensions else field
            for field in table.schema
        ]
        yield pa.Table.from_arrays(table.columns, schema=pa.schema(fields))


def _row(sample: Any, extensions: dict[str, str], hints: Hints) -> dict[str, Any]:
    """Adds the sample's columns to `extensions`."""
    if not isinstance(sample, Mapping) or not isinstance(sample.get("__key__", ""), str):
        raise TypeError("a pipeline must give one dict for each sample; leave out to_tuple and batched")
    row = {}
    if "__key__" in sample:
        row["key"] = sample["__key__"].removeprefix("./")
    if "__url__" in sample:
        row["shard"] = sample["__url__"].partition("?")[0].rpartition("/")[2]
    for extension, value in sample.items():
        if extension.startswith("__"):
            continue
        name = f"{extension}_" if extension in ("key", "shard") else extension.replace(".", "_")
        if extensions.setdefault(name, extension) != extension:
            raise ValueError(f"{extensions[name]!r} and {extension!r} would both be the column {name!r}; rename one")
        row[name] = _member(name, value, hints) if isinstance(value, bytes) else value
    return row


def _member(name: str, content: bytes, hints: Hints) -> Blob | str | int:
    if name not in _TEXT or name in hints.blobs:
        return Blob.from_bytes(content)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        raise ValueError(f"column {name!r} is not UTF-8; decode it in the pipeline, or name it in blobs=") from cause
    return int(text) if name == "cls" and name not in hints.types and _NUMBER.fullmatch(text) else text
