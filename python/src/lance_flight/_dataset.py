"""Writing and reading one dataset."""

import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from . import _reading, _sources, _writing
from ._batches import BatchReader
from ._blob_file import BlobFile, blob_files
from ._hints import Hints, Orient
from ._loader import Loader
from ._preview import preview
from ._progress import Progress, known_rows
from ._results import CommitResult, PutResult, Result
from ._selection import Order, as_indices
from ._upkeep import Metric, Upkeep
from ._writing import Uploads

_POSITIONS = (["_rowid"], ["_rowaddr"])

Rows = Iterable[int] | None
BlobForm = Literal["descriptors", "bytes", "urls", "source", "sha256", "md5"]
Key = str | Iterable[str] | None


def _floats_would_round(column: pa.ChunkedArray) -> bool:
    """pandas makes floats of integers that have a null among them."""
    if column.type not in (pa.int64(), pa.uint64()) or column.null_count == 0:
        return False
    return any(abs(bound or 0) > 2**53 for bound in pc.min_max(column).as_py().values())


class Dataset(Upkeep):
    """A handle on a dataset, from `Client.dataset`.

    To DuckDB, polars and pyarrow it is the table that `scan` gives, in which a blob is its descriptor.

    Rows are selected by at most one of `indices` (positions among live rows), `ids` (`_rowid`), `addresses`
    (`_rowaddr`) and `filter` (SQL). A method's `**options` are the protocol's other keys for that call.

    `request` names a change: made again under that name, even by another process, it does nothing and returns its
    first result. By default each call makes up a name, which covers its own retries. `message` is up to 1 KiB of
    text to keep with the version that a change makes.
    """

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in self._at().items() if value is not None and key != "snapshot")
        return f"Dataset({', '.join(shown)})"

    def _repr_html_(self) -> str:
        return preview(self._connection, self._at())

    def __len__(self) -> int:
        return self.count_rows()

    def __bool__(self) -> bool:
        """A handle is true, whatever its dataset holds."""
        return True

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        stream = self._scan(self._scan_ticket(None, None, {}))
        return pa.RecordBatchReader.from_batches(next(stream), stream).__arrow_c_stream__(requested_schema)

    def to_pandas(self, columns: Sequence[str] | None = None, filter: str | None = None, **options: Any) -> Any:
        """As `scan`, into a pandas frame."""
        table = self.scan(columns, filter, **options)
        return table.to_pandas(integer_object_nulls=any(map(_floats_would_round, table.columns)))

    def count_rows(self, filter: str | None = None) -> int:
        """How many rows there are, or pass a filter."""
        counted = self.describe() if filter is None else self._act("explain", **self._at(), op="scan", filter=filter)
        return int(counted.rows)

    def checkout(self, version: int | None = None, tag: str | None = None) -> "Dataset":
        """A handle that reads one version: by default, the one that this handle reads now."""
        if version is None and tag is None:
            now = self.describe()
            return Dataset(self._connection, self.name, {"version": now.version, "snapshot": now.snapshot})
        return Dataset(self._connection, self.name, {"version": version, "tag": tag})

    def put(
        self,
        data: Any,
        blobs: Sequence[str] | None = None,
        types: Mapping[str, pa.DataType | str] | None = None,
        *,
        mode: Literal["append", "create", "overwrite", "merge", "upsert"] = "append",
        commit: bool = True,
        upload: str | None = None,
        expect_rows: int | None = None,
        primary_key: Key = None,
        stable_row_ids: bool = False,
        on: Key = None,
        read_version: int | None = None,
        delete_missing: str | None = None,
        message: str | None = None,
        orient: Orient = None,
        **options: Any,
    ) -> PutResult:
        """Uploads rows and commits them, all or none.

        Args:
            data: An Arrow table, batch or reader; a pandas or polars frame; a Hugging Face dataset; a WebDataset
                pipeline; a dict of columns; a list of rows; or an iterable of rows or of any of those.
            blobs: The columns of bytes, paths or URIs to store as blobs.
            types: Arrow types to give columns, such as `pa.list_(pa.float32(), 512)` for embeddings.
            upload: A name for this upload. Putting it again, even from another process, then adds nothing.
            primary_key: The columns that tell apart the rows of a dataset that the put creates or overwrites.
            stable_row_ids: Gives a dataset that the put creates row ids that outlast compactions and updates.
            on: The key of a `merge` or an `upsert`: a column or several. By default, the primary key.
            read_version: The version that the rows were worked out from.
            delete_missing: See `upsert`.
            orient: Whether each dict of a stream is one of the "rows", or a batch of "columns". It is needed only
                where they hold nothing but lists.
            options: Such as `external_blob_mode="ingest"`, `bases` and `max_rows_per_file`.
        """
        key = _reading.as_names(on)
        if key in _POSITIONS and read_version is None:
            read_version = self._pinned_version()
        named = [*(_reading.as_names(blobs) or ()), *(options.pop("blob_columns", None) or ())]
        command: dict[str, Any] = {"dataset": self.name, "mode": mode, "commit": commit, "upload": upload}
        command.update(expect_rows=expect_rows, blob_columns=named or None)
        command.update(on=key, primary_key=_reading.as_names(primary_key), stable_row_ids=stable_row_ids or None)
        command.update(read_version=read_version, delete_missing=delete_missing, message=message)
        kinds = {
            name: pa.type_for_alias(kind) if isinstance(kind, str) else kind for name, kind in (types or {}).items()
        }
        latest = Dataset(self._connection, self.name, {})
        hints = Hints(named, kinds, orient, {**options, **command}, lambda: latest.schema, latest.describe)
        with Progress(self._connection, f"put {self.name}", lambda: expect_rows or known_rows(data)) as progress:
            tables = _sources.tables_of(progress.taking(data) if isinstance(data, Generator) else data, hints)
            return _writing.put(progress.connection, tables, {**options, **command})

    def stage(self, data: Any, blobs: Sequence[str] | None = None, **options: Any) -> PutResult:
        """As `put`, but the rows stay invisible until the result is given to `commit`.

        `delete_missing` and `message` are arguments of that commit.
        """
        return self.put(data, blobs, commit=False, **options)

    def merge(self, data: Any, on: Key = None, **options: Any) -> PutResult:
        """Replaces or adds the other columns of `data` in the rows whose `on` matches. It takes `put`'s arguments.

        Every row must name the same columns, and None sets a null. `on` may also be `_rowid` or `_rowaddr`, which
        need the version that they came from: as `read_version`, or on the handle.
        """
        return self.put(data, mode="merge", on=on, **options)

    def upsert(self, data: Any, on: Key = None, delete_missing: str | None = None, **options: Any) -> PutResult:
        """As `merge`, and adds the rows whose key is new, in one version. It creates an absent dataset.

        `delete_missing` is a filter: rows that pass it, and whose key is not in `data`, are deleted.
        """
        return self.put(data, mode="upsert", on=on, delete_missing=delete_missing, **options)

    def commit(
        self,
        uploads: Uploads,
        *,
        mode: str | None = None,
        read_version: int | None = None,
        if_version: int | None = None,
        expect_rows: int | None = None,
        delete_missing: str | None = None,
        message: str | None = None,
        request: str | None = None,
    ) -> CommitResult:
        """Publishes staged uploads, given as results or names, together and at most once."""
        options = {"mode": mode, "read_version": read_version, "if_version": if_version, "expect_rows": expect_rows}
        options.update(delete_missing=delete_missing, message=message, request=request)
        return _writing.commit(self._connection, self.name, _writing.as_uploads(uploads), options)

    def abort(self, uploads: Uploads) -> Result:
        """Frees staged uploads. The result lists those `aborted`, and those `committed` already."""
        return self._act("abort", uploads=_writing.upload_names(_writing.as_uploads(uploads)))

    def list_uploads(self) -> list[PutResult]:
        """The uploads that are staged."""
        return [PutResult(upload, uploads=[upload["upload"]]) for upload in self._act("list_uploads").uploads]

    @property
    def schema(self) -> pa.Schema:
        """The columns as a scan gives them."""
        return self.scan(limit=0).schema

    def _scan_ticket(
        self, columns: Sequence[str] | None, filter: str | None, options: dict[str, Any]
    ) -> dict[str, Any]:
        chosen = _reading.selector(options.get("indices"), options.get("ids"), options.get("addresses"), filter)
        at = self._at(options.pop("version", None), options.pop("tag", None))
        # A scan is resumed by counting its rows, so they must be the same ones, in the same order.
        if options.get("sample") is not None and options.get("seed") is None:
            options["seed"] = secrets.randbits(53)
        return {**options, **at, **chosen, "columns": _reading.as_names(columns), "preserve_order": None}

    def _progress(self, ticket: Mapping[str, Any]) -> Progress:
        def total() -> int | None:
            given = {key: value for key, value in ticket.items() if value is not None}
            if given.keys() & {"filter", "nearest", "sample", "offset", "limit"}:
                return None
            listed = [len(given[key]) for key in _reading.SELECTORS if key in given]
            at = {key: given.get(key) for key in ("version", "tag", "snapshot")}
            return listed[0] if listed else int(self._act("describe", **at).rows)

        return Progress(self._connection, f"read {self.name}", total)

    def _scan(self, ticket: Mapping[str, Any]) -> Iterator[Any]:
        """Yields the schema, then the batches."""
        progress = self._progress(ticket)
        return progress.following(_reading.scan(progress.connection, ticket))

    def scan(
        self,
        columns: Sequence[str] | None = None,
        filter: str | None = None,
        *,
        blobs: BlobForm = "descriptors",
        **options: Any,
    ) -> pa.Table:
        """Reads rows into a table. Options include the selectors, `limit`, `offset`, `version` and `with_row_id`."""
        schema, *batches = self._scan(self._scan_ticket(columns, filter, {**options, "blobs": blobs}))
        return pa.Table.from_batches(batches, schema)

    def scan_batches(
        self,
        columns: Sequence[str] | None = None,
        filter: str | None = None,
        *,
        blobs: BlobForm = "descriptors",
        **options: Any,
    ) -> Iterator[pa.RecordBatch]:
        """As `scan`, a batch at a time."""
        stream = self._scan(self._scan_ticket(columns, filter, {**options, "blobs": blobs}))
        next(stream)
        return stream

    def warm(
        self,
        columns: Sequence[str] | None = None,
        filter: str | None = None,
        *,
        blobs: BlobForm = "bytes",
        **options: Any,
    ) -> Result:
        """Brings what that `scan` would read into one replica's disk cache. See `bytes`, which is 0 if it has none."""
        return self._act("warm", op="scan", **self._scan_ticket(columns, filter, {**options, "blobs": blobs}))

    def take(
        self, indices: Iterable[int], columns: Sequence[str] | None = None, *, blobs: BlobForm = "bytes", **options: Any
    ) -> pa.Table:
        """Reads the rows at those positions, in that order, with blobs as bytes."""
        return self.scan(columns, indices=indices, blobs=blobs, **options)

    def search(
        self,
        column: str,
        vector: Any,
        k: int = 10,
        filter: str | None = None,
        columns: Sequence[str] | None = None,
        *,
        metric: Metric | None = None,
        exact: bool = False,
        nprobes: int | None = None,
        refine: int | None = None,
        **options: Any,
    ) -> pa.Table:
        """The `k` rows nearest to a vector among those that pass `filter`, nearest first, with their `_distance`.

        Given several vectors, it does that for each, and `query_index` says which. Options are those of `scan`, such
        as `blobs="bytes"`.
        """
        numbers = _reading.as_list(vector)
        several = bool(numbers) and isinstance(numbers[0], list)
        nearest = {"column": column, "vectors" if several else "vector": numbers, "k": k, "metric": metric}
        nearest.update(exact=exact, nprobes=nprobes, refine=refine)
        return self.scan(columns, filter, nearest=nearest, **options)

    def sample(
        self,
        n: int,
        seed: int | None = None,
        filter: str | None = None,
        columns: Sequence[str] | None = None,
        **options: Any,
    ) -> pa.Table:
        """`n` of the rows that pass `filter`, drawn evenly. One `seed` gives the same rows of one version."""
        return self.scan(columns, filter, sample=n, seed=seed, **options)

    def diff(self, from_version: int, on: Key = None, *, version: int | None = None) -> pa.Table:
        """A row for each key that differs between `from_version` and the version that the handle reads.

        It has the key's columns, `change` ("added", "removed" or "changed") and `columns`, those that changed.
        """
        ticket = {"op": "diff", **self._at(version), "from": from_version, "on": _reading.as_names(on)}
        return self._connection.read_whole(ticket)

    def read_blobs(
        self,
        column: str,
        *,
        indices: Rows = None,
        ids: Rows = None,
        addresses: Rows = None,
        filter: str | None = None,
        ranges: Iterable[tuple[int, int]] | None = None,
        version: int | None = None,
        target_request_bytes: int | None = None,
        max_gap_bytes: int | None = None,
        max_concurrency: int | None = None,
        io_buffer_size: int | None = None,
        preserve_order: bool = True,
    ) -> Iterator[tuple[int, bytes | None]]:
        """Yields `(row_address, payload)` for each selected row as it arrives, and None for a null blob.

        `ranges` gives one `(offset, length)` for each listed row. The other settings tune the server's store requests.
        """
        ticket = {
            **self._at(version),
            **_reading.selector(indices, ids, addresses, filter),
            "column": column,
            "ranges": None if ranges is None else [list(pair) for pair in ranges],
            "target_request_bytes": target_request_bytes,
            "max_gap_bytes": max_gap_bytes,
            "max_concurrency": max_concurrency,
            "io_buffer_size": io_buffer_size,
            "preserve_order": preserve_order,
        }
        progress = self._progress(ticket)
        return progress.following(_reading.read_blobs(progress.connection, ticket))

    def take_blobs(
        self,
        column: str,
        *,
        indices: Rows = None,
        ids: Rows = None,
        addresses: Rows = None,
        filter: str | None = None,
        version: int | None = None,
    ) -> list[BlobFile | None]:
        """Opens each selected row's blob as a file, and gives None for a null. No payload is read yet."""
        chosen = _reading.selector(indices, ids, addresses)
        table = self.scan([column], filter, with_row_address=True, version=version, **chosen)
        return blob_files(self._connection, self.name, table, column)

    def url(
        self,
        column: str,
        index: int,
        *,
        expires_in_seconds: int = 3600,
        content_type: str | None = None,
        thumbnail: int | None = None,
    ) -> str | None:
        """A URL that serves exactly one blob, for an `<img>` tag or an inference API; None for a null blob.

        With `thumbnail`, an image is scaled to fit a square of that many pixels.
        """
        options = {"expires_in_seconds": expires_in_seconds, "content_type": content_type, "thumbnail": thumbnail}
        (entry,) = self._act("signed_url", **self._at(), column=column, indices=[index], exact=True, **options).urls
        return str(entry["url"]) if entry else None

    def loader(
        self,
        columns: Sequence[str] | None,
        batch_size: int,
        *,
        filter: str | None = None,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        prefetch: int = 2,
        transform: Callable[[Any], Any] | None = None,
        indices: Rows = None,
        weights: str | None = None,
        files: Sequence[str] | None = None,
    ) -> Loader:
        """Shuffled batches of the version that the handle reads now.

        Ranks with the same seed share no row and get the same number of batches; the last one or two may be short,
        unless `drop_last`. With several ranks and no `torch.distributed`, use a handle on one explicit version.

        Args:
            indices: The positions of the rows to use. With `filter`, those of them that pass it.
            weights: A column of numbers. An epoch draws as many rows as there are, each in proportion to its weight.
            files: Blob columns to give as `BlobFile`s. A batch is then a dict of lists, not a table.
        """
        return Loader(
            self._connection,
            self._at(),
            BatchReader(self._connection, columns, files),
            Order(filter, None if indices is None else as_indices(indices), weights, bool(shuffle), bool(drop_last)),
            seed=seed,
            rank=rank,
            world_size=world_size,
            batch_size=batch_size,
            prefetch=prefetch,
            transform=transform,
        )
