"""A client for lance-flight. It speaks only the protocol, so it needs no Lance library and no storage credentials.

pets = lance_flight.connect("grpc://127.0.0.1:8815").dataset("pets")
pets.put({"name": ["Rex"], "image": [jpeg_bytes]}, blobs=["image"])
"""

from . import errors
from ._blob import Blob, blob_array, blob_field
from ._blob_file import BlobFile
from ._client import Client, connect
from ._dataset import Dataset
from ._loader import Loader
from ._results import CommitResult, PutResult, Result
from .errors import LanceFlightError

__all__ = [
    "Blob",
    "BlobFile",
    "Client",
    "CommitResult",
    "Dataset",
    "LanceFlightError",
    "Loader",
    "PutResult",
    "Result",
    "blob_array",
    "blob_field",
    "connect",
    "errors",
]
