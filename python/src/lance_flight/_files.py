"""Reads the files that rows name, a few at a time, so that their bytes go with the rows."""

import contextlib
import os
import re
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ._arrays import arrays_in, chunks_of, holds, in_steps, is_bytes, is_text, rewritten, with_children
from ._blob import BLOB_TYPE, Blob, as_blob_struct, blob_array
from ._hints import Hints

# Until it is read, a local file is a blob whose URI starts with this, which no data can contain.
_LOCAL = f"{uuid.uuid4().hex}:"
_URI = "^[A-Za-z][A-Za-z0-9+.-]+:/"
_ZIP_MEMBER = re.compile("zip://(?P<member>.+?)::(?P<archive>.+)")
# What a source's own library may have to fetch: a file on the web or the Hub, or inside an archive.
_FETCHED = "^(https?|hf)://|::"
_STEP_ROWS = 64
_OPEN_ARCHIVES = 64


def is_media(kind: pa.DataType) -> bool:
    """Whether a type is Hugging Face's struct of a file's bytes and its path."""
    if not pa.types.is_struct(kind) or sorted(child.name for child in kind) != ["bytes", "path"]:
        return False
    content, path = kind["bytes"].type, kind["path"].type
    return (is_bytes(content) or pa.types.is_null(content)) and (is_text(path) or pa.types.is_null(path))


def named_by(path: str | os.PathLike[str]) -> Blob:
    """The blob for a URI, or for a file that `Files` will read."""
    if not isinstance(path, str):
        return Blob(uri=f"{_LOCAL}{Path(path).absolute()}")
    return Blob(uri=path if not path or re.match(_URI, path) else _LOCAL + path)


class Files(contextlib.ExitStack):
    """As a context manager, it closes the archives that it opened."""

    def __init__(self, hints: Hints, fetch: Callable[[str], bytes] | None) -> None:
        super().__init__()
        self._hints = hints
        self._fetch = fetch
        self._archives: dict[str, zipfile.ZipFile] = {}

    def read_into(self, table: pa.Table) -> Iterator[pa.Table]:
        """Yields the table, in pieces if it names files."""
        table = _rewrite(table, self._hints.blob_holders.intersection(table.schema.names), self._text_as_blobs)
        unread = [field.name for field in table.schema if self._has_unread(field, table)]
        if not unread:
            yield table
            return
        yield from in_steps(
            table.num_rows, _STEP_ROWS, lambda start, end: _rewrite(table[start:end], unread, self._fill)
        )

    def _text_as_blobs(self, path: str, values: pa.Array) -> pa.Array | None:
        if path not in self._hints.blobs or not is_text(values.type):
            return None
        text = values.cast(pa.string())
        uris = pc.if_else(pc.match_substring_regex(text, f"{_URI}|^$"), text, pc.utf8_replace_slice(text, 0, 0, _LOCAL))
        return as_blob_struct(pa.StructArray.from_arrays([uris], ["uri"], mask=uris.is_null()))

    def _has_unread(self, field: pa.Field, table: pa.Table) -> bool:
        if not holds(field.type, lambda kind: kind == BLOB_TYPE or is_media(kind)):
            return False
        return any(self._names_files(array) for chunk in table[field.name].chunks for array in arrays_in(chunk))

    def _names_files(self, values: pa.Array) -> bool:
        if values.type == BLOB_TYPE:
            return bool(pc.any(pc.starts_with(pc.struct_field(values, "uri"), _LOCAL)).as_py())
        if not is_media(values.type):
            return False
        paths = pc.struct_field(values, "path").cast(pa.string()).filter(pc.struct_field(values, "bytes").is_null())
        is_local = pc.invert(pc.match_substring_regex(paths, _URI))
        return bool(pc.any(pc.or_(is_local, pc.match_substring_regex(paths, _FETCHED))).as_py())

    def _fill(self, column: str, values: pa.Array) -> pa.Array | None:
        if values.type != BLOB_TYPE and not is_media(values.type):
            return None
        rows = values.to_pylist()
        try:
            if values.type == BLOB_TYPE:
                return blob_array(row and self._blob(Blob(**row)) for row in rows)
            contents = pa.array([row and self._content(row["bytes"], row["path"]) for row in rows], pa.large_binary())
        except (OSError, KeyError, zipfile.BadZipFile) as cause:
            raise ValueError(f"column {column!r} names a file that cannot be read: {cause}") from cause
        children = [contents if field.name == "bytes" else values.field("path") for field in values.type]
        return with_children(values, list(values.type), children)

    def _blob(self, blob: Blob) -> Blob:
        if not blob.uri or not blob.uri.startswith(_LOCAL):
            return blob
        path = Path(blob.uri.removeprefix(_LOCAL))
        if path.is_absolute() and self._hints.takes_references:
            return Blob.from_uri(str(path))
        return Blob.from_bytes(path.read_bytes())

    def _content(self, content: bytes | None, path: str | None) -> bytes | None:
        """A path alone means that file, as it does to Hugging Face. None leaves the path to the server."""
        if content is not None or not path:
            return content
        if not re.match(_URI, path):
            is_servers = Path(path).is_absolute() and not Path(path).is_file() and self._hints.takes_references
            return None if is_servers else Path(path).read_bytes()
        # Hugging Face would read the archive's whole directory for each member.
        if (zipped := _ZIP_MEMBER.fullmatch(path)) and Path(zipped["archive"]).is_file():
            return self._archive(zipped["archive"]).read(zipped["member"])
        is_reference = path.startswith("http") and self._hints.takes_references
        return self._fetch(path) if self._fetch and re.search(_FETCHED, path) and not is_reference else None

    def _archive(self, path: str) -> zipfile.ZipFile:
        if path not in self._archives:
            if len(self._archives) == _OPEN_ARCHIVES:
                self.close()
                self._archives.clear()
            self._archives[path] = self.enter_context(zipfile.ZipFile(path))
        return self._archives[path]


def _rewrite(table: pa.Table, names: Iterable[str], change: Callable[[str, pa.Array], pa.Array | None]) -> pa.Table:
    for name in names:
        column = pa.chunked_array([rewritten(name, chunk, change) for chunk in chunks_of(table[name])])
        table = table.set_column(table.schema.names.index(name), table.field(name).with_type(column.type), column)
    return table
