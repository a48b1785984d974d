"""The server's answers."""

from typing import Any


class Result(dict[str, Any]):
    """A JSON answer, whose keys are also attributes."""

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(key) from None


class PutResult(Result):
    """What a put stored. It pickles, so a worker can hand it to whoever commits."""

    dataset: str
    upload: str
    uploads: list[str]
    """The names to commit: `upload` alone, unless a long stream was sent in parts."""
    mode: str
    state: str
    rows: int
    fragments: int
    blob_bytes: int
    version: int | None
    expires_at: str | None
    replayed: bool


class CommitResult(Result):
    """The first version that holds a commit's uploads."""

    version: int
    rows: int
    replayed: bool
