"""The actions that describe or maintain a dataset."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _reading
from ._connection import Connection
from ._results import Result

Metric = Literal["l2", "cosine", "dot"]


class Upkeep:
    """The part of `Dataset` that is one action a method."""

    def __init__(self, connection: Connection, name: str, pin: Mapping[str, Any]) -> None:
        self.name = name
        self._connection = connection
        self._pin = pin

    def _at(self, version: int | None = None, tag: str | None = None) -> dict[str, Any]:
        pin = self._pin if version is None and tag is None else {"version": version, "tag": tag}
        return {"dataset": self.name, **pin}

    def _pinned_version(self) -> int | None:
        """The version that the handle names, if it names one."""
        return self.describe().version if any(value is not None for value in self._pin.values()) else None

    def _act(self, action: str, /, **body: Any) -> Result:
        return Result(self._connection.action(action, {"dataset": self.name, **body}))

    def _change(self, action: str, request: str | None, /, **body: Any) -> Result:
        """Runs an action under a name, so that it takes effect once however often it is sent."""
        return self._act(action, **body, request=request or uuid.uuid4().hex)

    def describe(self, version: int | None = None) -> Result:
        """The `version`, `rows`, `fragments`, `columns`, `primary_key`, `index_details`, `needs_upkeep` and more."""
        return self._act("describe", **self._at(version))

    def list_versions(self, limit: int | None = None) -> list[Result]:
        """Each `version`, or the newest `limit` of them, oldest first.

        It has a `timestamp` and `tags`; and `operation`, `rows`, `author` and `message`, each None if unknown.
        """
        return [Result(version) for version in self._act("list_versions", limit=limit).versions]

    def update(
        self,
        values: Mapping[str, str],
        filter: str | None = None,
        *,
        message: str | None = None,
        request: str | None = None,
    ) -> Result:
        """Sets or adds `{column: SQL expression}` in the rows that pass `filter`, by default all.

        Expressions see the values from before the update. Text is quoted in them, as in `{"label": "'cat'"}`.
        """
        return self._change("update", request, set=dict(values), filter=filter, message=message)

    def delete(
        self,
        filter: str | None = None,
        *,
        indices: Iterable[int] | None = None,
        ids: Iterable[int] | None = None,
        addresses: Iterable[int] | None = None,
        version: int | None = None,
        message: str | None = None,
        request: str | None = None,
    ) -> Result:
        """Deletes the selected rows. Row numbers need the `version` that they came from, here or on the handle."""
        rows = _reading.selector(indices, ids, addresses, filter)
        return self._change("delete", request, **self._at(version), **rows, message=message)

    def compact(self, purge_deleted: bool = False, *, message: str | None = None, request: str | None = None) -> Result:
        """Merges small fragments. `purge_deleted` also rewrites every fragment that has a deleted row."""
        return self._change("compact", request, purge_deleted=purge_deleted, message=message)

    def create_index(
        self,
        column: str,
        type: Literal["btree", "bitmap", "ivf_flat", "ivf_sq"] | None = None,
        *,
        metric: Metric | None = None,
        name: str | None = None,
        message: str | None = None,
        request: str | None = None,
    ) -> Result:
        """Builds an index, or takes into it the rows that it lacks. By default `ivf_sq` for vectors, else `btree`."""
        keys = {"column": column, "type": type, "metric": metric, "name": name, "message": message}
        return self._change("create_index", request, **keys)

    def drop_index(self, name: str, *, message: str | None = None, request: str | None = None) -> Result:
        return self._change("drop_index", request, name=name, message=message)

    def cleanup(
        self, older_than_seconds: int | None = None, keep_versions: int | None = None, dry_run: bool = False
    ) -> Result:
        """Removes untagged versions older than 14 days, by default, and the files that only they use."""
        return self._act("cleanup", older_than_seconds=older_than_seconds, keep_versions=keep_versions, dry_run=dry_run)

    def verify(self, deep: bool = False, version: int | None = None) -> Result:
        """Checks that files and blobs exist and decode; if `deep`, also their checksums. See `ok` and `problems`."""
        return self._act("verify", **self._at(version), deep=deep)

    def tag(self, tag: str, version: int | None = None, *, request: str | None = None) -> Result:
        """Names a version, by default the one that the handle reads, and keeps it from cleanup."""
        return self._change("tag", request, tag=tag, version=self._pinned_version() if version is None else version)

    def untag(self, tag: str, *, request: str | None = None) -> Result:
        return self._change("untag", request, tag=tag)

    def restore(self, version: int, *, message: str | None = None, request: str | None = None) -> Result:
        """Makes an old version the latest again."""
        return self._change("restore", request, version=version, message=message)

    def drop(self, *, request: str | None = None) -> Result:
        """Removes the dataset and all its versions."""
        return self._change("drop", request)

    def drop_columns(self, columns: Iterable[str], *, message: str | None = None, request: str | None = None) -> Result:
        return self._change("drop_columns", request, columns=_reading.as_names(columns), message=message)

    def rename_columns(
        self, columns: Mapping[str, str], *, message: str | None = None, request: str | None = None
    ) -> Result:
        """Renames `{old: new}`, all at once."""
        return self._change("rename_columns", request, columns=dict(columns), message=message)
