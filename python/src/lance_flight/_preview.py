"""A dataset as HTML for a notebook. Pictures are embedded, so a saved notebook holds no link and needs no server."""

import base64
import contextlib
import html
import itertools
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from . import errors
from ._connection import Connection
from ._progress import size_text
from ._reading import is_blob, pin_of, read_blobs, scan_table

_ROWS, _COLUMNS, _ITEMS, _CHARACTERS, _PICTURES = 5, 40, 4, 120, 20
_SQUARE = 128
_PICTURE_BYTES = 72 << 10  # A thumbnail of noise with transparency fits.
_MAGIC = {"jpeg": rb"\xff\xd8\xff", "png": rb"\x89PNG", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def preview(connection: Connection, at: Mapping[str, Any]) -> str:
    """Shows a failure in place of the rows, and does not wait for a server that is away."""
    with contextlib.closing(connection.without_retries()) as hasty, ThreadPoolExecutor(_ROWS) as threads:
        try:
            body = _Preview(hasty, at, threads).html()
        except errors.LanceFlightError as error:
            body = f": {html.escape(str(error))}"
    # The classes keep Jupyter from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{_text(at["dataset"])}</b>{body}</div>'


def _text(value: object) -> str:
    text = str(value)
    return html.escape(text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…")


def _has_blobs(field: pa.Field) -> bool:
    return is_blob(field) or any(_has_blobs(field.type.field(i)) for i in range(field.type.num_fields))


def _type_name(field: pa.Field) -> str:
    if is_blob(field):
        return "blob"
    if isinstance(field.type, _LISTS):
        return f"{_type_name(field.type.value_field)}[{getattr(field.type, 'list_size', '')}]"
    if pa.types.is_struct(field.type):
        return f"struct<{', '.join(f'{child.name}: {_type_name(child)}' for child in field.type)}>"
    return str(field.type)


def _picture(payload: bytes | None) -> str:
    if payload is None or len(payload) > _PICTURE_BYTES:
        return ""
    kind = next((kind for kind, magic in _MAGIC.items() if re.match(magic, payload)), None)
    if kind is None:
        return ""
    source = f"data:image/{kind};base64,{base64.b64encode(payload).decode()}"
    return f'<img src="{source}" style="max-width:{_SQUARE}px;max-height:{_SQUARE}px"><br>'


def _label(descriptor: Mapping[str, Any]) -> str:
    is_whole_object = descriptor["blob_uri"] and descriptor["size"] == 0
    return "external" if is_whole_object else size_text(descriptor["size"])


def _figure(content: str) -> str:
    return f'<span style="display:inline-block;margin:2px">{content}</span>'


def _plain(value: pa.Scalar) -> str:
    if pa.types.is_floating(value.type):
        return f"{value.as_py():.6g}"
    try:
        return _text(value.as_py())
    except (ValueError, OverflowError):  # Python's times are coarser and fewer than Arrow's.
        return _text(pa.repeat(value, 1).to_string(skip_new_lines=True)[1:-1])


class _Preview:
    def __init__(self, connection: Connection, at: Mapping[str, Any], threads: ThreadPoolExecutor) -> None:
        self._connection = connection
        self._threads = threads
        self._rows = scan_table(connection, {**at, "limit": _ROWS})
        self._at = {"dataset": at["dataset"], **pin_of(self._rows.schema)}
        self._pictures = itertools.count()

    def html(self) -> str:
        fields = list(self._rows.schema)
        shown, others = fields[:_COLUMNS], fields[_COLUMNS:]
        links = self._links([field.name for field in shown if _has_blobs(field)])
        total = self._connection.action("describe", self._at)["rows"]
        count = "1 row" if total == 1 else f"{total:,} rows"
        parts: list[str | Future[str]] = [f": version {self._at['version']}, {count}<table><tr>"]
        parts += (f"<th>{_text(field.name)}<br><small>{_text(_type_name(field))}</small></th>" for field in shown)
        for row, linked in enumerate(links):
            parts.append("</tr><tr>")
            for field in shown:
                cell = self._cell(field, self._rows[field.name][row], linked.get(field.name), row)
                parts += ["<td>", *cell, "</td>"]
        parts.append("</tr></table>")
        if others:
            parts.append(f"and {len(others):,} more columns: {_text(', '.join(field.name for field in others))}")
        return "".join(part if isinstance(part, str) else part.result() for part in parts)

    def _links(self, columns: list[str]) -> list[dict[str, Any]]:
        """Each row's links to thumbnails. A server without an HTTP port has none."""
        ticket = {**self._at, "columns": columns, "limit": _ROWS, "blobs": "urls", "thumbnail": _SQUARE}
        if columns:
            with contextlib.suppress(errors.LanceFlightError):
                return list(scan_table(self._connection, {**ticket, "on_error": "null"}).to_pylist())
        return [{}] * self._rows.num_rows

    def _cell(self, field: pa.Field, value: pa.Scalar, link: Any, row: int | None) -> Iterator[str | Future[str]]:
        """`link` has the shape of `value`. `row` is None inside a list or a struct."""
        if not value.is_valid:
            yield "<i>null</i>"
        elif is_blob(field):
            descriptor = value.as_py()
            if next(self._pictures) < _PICTURES:
                yield self._threads.submit(self._blob, field.name, row, descriptor, link)
            else:
                yield _figure(_label(descriptor))
        elif isinstance(field.type, _LISTS):
            yield "["
            for place in range(min(len(value), _ITEMS)):
                yield ", " if place else ""
                yield from self._cell(field.type.value_field, value[place], link and link[place], None)
            yield f", … {len(value):,} in all]" if len(value) > _ITEMS else "]"
        elif pa.types.is_struct(field.type):
            yield "{"
            for place, child in enumerate(list(field.type)[:_COLUMNS]):
                yield f"{', ' if place else ''}{_text(child.name)}: "
                yield from self._cell(child, value[place], link and link[child.name], None)
            yield ", …}" if field.type.num_fields > _COLUMNS else "}"
        elif field.type in (pa.binary(), pa.large_binary()):
            payload = value.as_py()
            picture = _picture(payload)
            is_shown = bool(picture) and next(self._pictures) < _PICTURES
            yield _figure(picture + size_text(len(payload))) if is_shown else _text(payload[:_CHARACTERS])
        else:
            yield _plain(value)

    def _blob(self, column: str, row: int | None, descriptor: Mapping[str, Any], link: str | None) -> str:
        """Where no link can be followed, a small picture is read as it is."""
        content_type, payload = "", None
        with contextlib.suppress(errors.LanceFlightError):
            if link:
                content_type, payload = self._connection.follow(link, _PICTURE_BYTES + 1)
        with contextlib.suppress(errors.LanceFlightError):
            if payload is None and row is not None and 0 < descriptor["size"] <= _PICTURE_BYTES:
                ((_, payload),) = read_blobs(self._connection, {**self._at, "column": column, "indices": [row]})
        return _figure((_picture(payload) or _text(content_type) + " ") + _label(descriptor))
