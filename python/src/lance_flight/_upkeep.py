"""The actions that describe or maintain a dataset."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from . import _reading, errors
from ._connection import Connection, encode
from ._results import Result


class Upkeep:
    """The part of `Dataset` that is one action a method."""

    def __init__(self, connection: Connection, name: str, version: int | None, tag: str | None) -> None:
        self.name = name
        self._connection = connection
        self._version = version
        self._tag = tag

    def _at(self, version: int | None = None, tag: str | None = None) -> dict[str, Any]:
        if version is None and tag is None:
            version, tag = self._version, self._tag
        return {"dataset": self.name, "version": version, "tag": tag}

    def _act(self, action: str, /, **body: Any) -> Result:
        return Result(self._connection.action(action, {"dataset": self.name, **body}))

    def _act_once(self, action: str, /, **body: Any) -> Result:
        """For an action whose repeat could undo later work: only a refusal that did nothing is retried."""
        backoff = self._connection.backoff()
        with contextlib.suppress(errors.DatasetNotFound, errors.Corrupt, errors.Unsupported):
            self._act("describe")  # Waits for a server that is down.
        while True:
            try:
                return Result(self._connection.transport().action(action, encode({"dataset": self.name, **body})))
            except errors.Busy as error:
                backoff.wait_or_raise(error)

    def describe(self, version: int | None = None) -> Result:
        """The `version`, `rows`, `fragments`, `columns` and more."""
        return self._act("describe", **self._at(version))

    def list_versions(self) -> list[Result]:
        """Each `version` with its `timestamp` and `tags`, oldest first."""
        return [Result(version) for version in self._act("list_versions").versions]

    def delete(
        self,
        filter: str | None = None,
        *,
        indices: Iterable[int] | None = None,
        ids: Iterable[int] | None = None,
        addresses: Iterable[int] | None = None,
        version: int | None = None,
    ) -> Result:
        """Deletes the selected rows. Row numbers need the `version` that they came from, here or on the handle."""
        at = self._at(version)
        if filter is not None and at["version"] is None and at["tag"] is None:
            # Pinned, so that sending it again cannot delete rows that arrived in between.
            at = {key: value for key, value in self.describe().items() if key in ("version", "snapshot")}
        return self._act("delete", **at, **_reading.selector(indices, ids, addresses, filter))

    def compact(self, purge_deleted: bool = False) -> Result:
        """Merges small fragments. `purge_deleted` also rewrites every fragment that has a deleted row."""
        return self._act("compact", purge_deleted=purge_deleted)

    def cleanup(
        self, older_than_seconds: int | None = None, keep_versions: int | None = None, dry_run: bool = False
    ) -> Result:
        """Removes untagged versions older than 14 days, by default, and the files that only they use."""
        return self._act("cleanup", older_than_seconds=older_than_seconds, keep_versions=keep_versions, dry_run=dry_run)

    def verify(self, deep: bool = False, version: int | None = None) -> Result:
        """Checks that files and blobs exist and decode; if `deep`, also their checksums. See `ok` and `problems`."""
        return self._act("verify", **self._at(version), deep=deep)

    def tag(self, tag: str, version: int | None = None) -> Result:
        """Names a version, by default the one that the handle reads, and keeps it from cleanup."""
        return self._act("tag", tag=tag, version=self.describe().version if version is None else version)

    def untag(self, tag: str) -> Result:
        return self._act_once("untag", tag=tag)

    def restore(self, version: int) -> Result:
        """Makes an old version the latest again."""
        return self._act_once("restore", version=version)

    def drop(self) -> Result:
        """Removes the dataset and all its versions."""
        return self._act_once("drop")

    def drop_columns(self, columns: Iterable[str]) -> Result:
        return self._act_once("drop_columns", columns=[columns] if isinstance(columns, str) else list(columns))

    def rename_columns(self, columns: Mapping[str, str]) -> Result:
        """Renames `{old: new}`, all at once."""
        return self._act_once("rename_columns", columns=dict(columns))
