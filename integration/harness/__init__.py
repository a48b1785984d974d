"""What the black-box tests share: the built server, a stock pyarrow client, and the real stores."""

from .flight import Client, refused
from .server import REPO, Root, Server, binary
from .tables import blob_array, blob_field, blob_table, noise

__all__ = ["REPO", "Client", "Root", "Server", "binary", "blob_array", "blob_field", "blob_table", "noise", "refused"]
