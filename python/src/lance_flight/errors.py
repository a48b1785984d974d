"""One exception for each reason that the server gives."""

import re


class LanceFlightError(Exception):
    """A failed call. `reason` is the protocol's stable word for it, and `message` the rest."""

    reason = "INTERNAL"

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class BadRequest(LanceFlightError):
    """The request is malformed, or names a column that is not there."""

    reason = "BAD_REQUEST"


class BadBlob(LanceFlightError):
    """A blob value is not exactly one of bytes and a URI with a valid range."""

    reason = "BAD_BLOB"


class SchemaMismatch(LanceFlightError):
    """A column cannot be converted to the dataset's."""

    reason = "SCHEMA_MISMATCH"


class UploadMismatch(LanceFlightError):
    """The rows differ from those expected, or from those sent before under the same name."""

    reason = "UPLOAD_MISMATCH"


class DatasetNotFound(LanceFlightError):
    """No dataset has that name."""

    reason = "DATASET_NOT_FOUND"


class VersionNotFound(LanceFlightError):
    """The version or tag does not exist, or no longer does."""

    reason = "VERSION_NOT_FOUND"


class RowNotFound(LanceFlightError):
    """A listed row is absent or deleted."""

    reason = "ROW_NOT_FOUND"


class UploadNotFound(LanceFlightError):
    """No upload has that name."""

    reason = "UPLOAD_NOT_FOUND"


class DatasetExists(LanceFlightError):
    """The mode was create, and the dataset is there already."""

    reason = "DATASET_EXISTS"


class RangeOutOfBounds(LanceFlightError):
    """A range does not fit its blob."""

    reason = "RANGE_OUT_OF_BOUNDS"


class CommitConflict(LanceFlightError):
    """The dataset has changed in a way that this commit cannot follow."""

    reason = "COMMIT_CONFLICT"


class UploadAborted(LanceFlightError):
    """The upload was aborted, or has expired."""

    reason = "UPLOAD_ABORTED"


class ExternalUnavailable(LanceFlightError):
    """A referenced object is missing, or too short."""

    reason = "EXTERNAL_UNAVAILABLE"


class Unauthenticated(LanceFlightError):
    """The token is missing or unknown."""

    reason = "UNAUTHENTICATED"


class Forbidden(LanceFlightError):
    """The token has no grant for this."""

    reason = "FORBIDDEN"


class ExternalNotAllowed(LanceFlightError):
    """A URI lies outside the server's allowed prefixes, or the dataset's bases."""

    reason = "EXTERNAL_NOT_ALLOWED"


class TooLarge(LanceFlightError):
    """The request is past one of the server's limits."""

    reason = "TOO_LARGE"


class Unsupported(LanceFlightError):
    """The server does not do this, or cannot read this format."""

    reason = "UNSUPPORTED"


class Corrupt(LanceFlightError):
    """A stored file is damaged."""

    reason = "CORRUPT"


class ForkedProcess(LanceFlightError):
    """The call needs Flight, which would hang in this forked process."""

    reason = "FORKED_PROCESS"


class Unavailable(LanceFlightError):
    """The server cannot be reached. The client has retried this and its subclasses before it raises them."""

    reason = "UNAVAILABLE"


class Busy(Unavailable):
    """The server has no room for another call."""

    reason = "BUSY"


class StoreUnavailable(Unavailable):
    """The server cannot reach its store."""

    reason = "STORE_UNAVAILABLE"


class OutcomeUnknown(Unavailable):
    """The commit may have happened. Sending it again is safe, and tells."""

    reason = "OUTCOME_UNKNOWN"


_BY_REASON = {kind.reason: kind for kind in (*LanceFlightError.__subclasses__(), *Unavailable.__subclasses__())}
_REASON = re.compile(r"(?:^|message: )([A-Z]+(?:_[A-Z]+)*): (.*?)(?:\. Detail: |\. gRPC client debug|$)", re.DOTALL)


def _for_reason(reason: str, message: str) -> LanceFlightError:
    error = _BY_REASON.get(reason, LanceFlightError)(message)
    error.reason = reason
    return error


def _in_text(text: str) -> LanceFlightError | None:
    """Finds the server's error inside the text that pyarrow puts around it."""
    found = _REASON.search(text)
    return _for_reason(found[1], found[2]) if found else None
