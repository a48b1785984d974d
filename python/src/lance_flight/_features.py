"""Hugging Face's features, stored as docs/writing.md lays down."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._arrays import chunks_of, holds, is_list, with_children, with_items
from ._blob import as_blob_struct
from ._files import is_media
from ._hints import Hints

FEATURE_KEY = b"huggingface:feature"
_PLAIN = ("Value", "List", "LargeList", "Sequence")


def with_features(table: pa.Table) -> pa.Table:
    """Copies, from the schema's metadata to their columns', the features that say more than a type does."""
    described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for name, feature in (described.get("info", {}).get("features") or {}).items():
        if name in table.schema.names and any(part["_type"] not in _PLAIN for part in _parts(feature)):
            field = table.field(name)
            field = field.with_metadata({**(field.metadata or {}), FEATURE_KEY: json.dumps(feature)})
            table = table.set_column(table.schema.names.index(name), field, table[name])
    return table


def _parts(feature: Any) -> Iterator[dict[str, Any]]:
    """Yields a feature and those inside it, in an order that their names decide."""
    if isinstance(feature, dict):
        if isinstance(feature.get("_type"), str):
            yield feature
        feature = [feature[key] for key in sorted(feature)]
    if isinstance(feature, list):
        for inner in feature:
            yield from _parts(inner)


def _classes(field: pa.Field | None) -> list[list[str]]:
    feature = json.loads(((field and field.metadata) or {}).get(FEATURE_KEY, "null"))
    return [part["names"] for part in _parts(feature) if part["_type"] == "ClassLabel"]


class Classes:
    """Holds the class names of each column to those of the dataset, or else to the first that it was shown."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self._known: dict[str, list[list[str]]] = {}
        self._checked: set[tuple[str, bytes]] = set()

    def check(self, schema: pa.Schema) -> None:
        for field in schema:
            feature = (field.metadata or {}).get(FEATURE_KEY)
            if feature is not None and (field.name, feature) not in self._checked:
                self._checked.add((field.name, feature))
                self._check(field.name, _classes(field))

    def _check(self, name: str, given: list[list[str]]) -> None:
        if not given:
            return
        known = self._known.setdefault(name, _classes(self._hints.stored.get(name)) or given)
        if given != known:
            raise ValueError(
                f"column {name!r} has the class names {_shown(given)} in these rows and {_shown(known)} in others, so "
                "its numbers mean other classes; renumber them with align_labels_with_mapping, or use another dataset"
            )


def _shown(classes: list[list[str]]) -> str:
    text = ", ".join(map(str, classes))
    return text if len(text) <= 200 else f"{text[:200]}..."


def split_media(table: pa.Table, hints: Hints) -> pa.Table:
    """Makes blobs of each struct<bytes, path>, with the files' names after them."""
    names = table.schema.names
    is_alone = sum(map(is_media, table.schema.types)) == 1 and "path" not in names
    for field in [field for field in table.schema if holds(field.type, is_media)]:
        stored = None if is_media(field.type) else hints.stored.get(field.name)
        if stored is not None and holds(stored.type, is_media):
            continue  # The dataset has these as plain structs.
        blobs, paths = zip(*map(_split, chunks_of(table[field.name])), strict=True)
        place = table.schema.names.index(field.name)
        table = table.set_column(place, field.with_type(blobs[0].type), pa.chunked_array(blobs))
        if paths[0] is not None:
            name = "path" if is_alone and is_media(field.type) else _paths_name(field.name, names)
            table = table.add_column(place + 1, name, pa.chunked_array(paths))
    return table


def _paths_name(name: str, taken: Sequence[str]) -> str:
    name += "_path"
    while name in taken:
        name += "_"
    return name


def _split(values: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """Returns the values with blobs, and their paths unless a struct among them has taken those in."""
    if is_media(values.type):
        return _blobs_and_paths(values)
    if not holds(values.type, is_media):
        return values, None
    if is_list(values.type):
        items, paths = _split(values.flatten())
        return with_items(values, items), None if paths is None else with_items(
            values, paths, pa.field("item", paths.type)
        )
    if not pa.types.is_struct(values.type):
        return values, None
    fields, children = [], []
    for field, child in zip(values.type, values.flatten(), strict=True):
        blobs, paths = _split(child)
        fields.append(field)
        children.append(blobs)
        if paths is not None:
            fields.append(pa.field(_paths_name(field.name, values.type.names), paths.type))
            children.append(paths)
    return with_children(values, fields, children), None


def _blobs_and_paths(media: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A path whose file was not read is a URI for the server."""
    contents = pc.struct_field(media, "bytes")
    paths = pc.struct_field(media, "path").cast(pa.string())
    uris = pc.if_else(pc.and_(contents.is_null(), pc.not_equal(paths, "")), paths, None)
    is_null = pc.and_(contents.is_null(), uris.is_null())
    return as_blob_struct(pa.StructArray.from_arrays([contents, uris], ["data", "uri"], mask=is_null)), paths
