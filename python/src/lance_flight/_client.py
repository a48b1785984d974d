"""The entry point."""

import os

import pyarrow as pa

from ._connection import Connection
from ._dataset import Dataset
from ._results import Result
from ._settings import Settings

_SCHEMES = ("grpc", "grpc+tcp", "grpc+tls", "http", "https")


class Client:
    """A connection to a server. It is safe for threads, and it and all that comes from it pickle, token included."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def dataset(self, name: str, version: int | None = None, tag: str | None = None) -> Dataset:
        """A handle on a dataset, which need not exist yet. It reads the latest version, unless given one."""
        return Dataset(self._connection, name, {"version": version, "tag": tag})

    def datasets(self, prefix: str = "") -> list[str]:
        """The names of the datasets that the token may read, or those that start with a prefix."""
        return list(self._connection.action("list_datasets", {"prefix": prefix})["datasets"])

    def sql(self, query: str) -> pa.Table:
        """The result of a SELECT, as Flight SQL would give it."""
        return self._connection.read_whole({"op": "sql", "query": query})

    def server_info(self) -> Result:
        """The server's version and limits."""
        return Result(self._connection.action("server_info", {}))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self._connection.settings.url!r})"


def connect(
    url: str | None = None,
    token: str | None = None,
    *,
    tls_ca: str | os.PathLike[str] | None = None,
    tls_cert: str | os.PathLike[str] | None = None,
    tls_key: str | os.PathLike[str] | None = None,
    http_url: str | None = None,
    retry_seconds: float = 30,
    progress: bool = True,
) -> Client:
    """Connects to `grpc://HOST:PORT` or `grpc+tls://HOST:PORT`; or, for all but puts, to the server's HTTP address.

    Args:
        url: By default `LANCE_FLIGHT_SERVER`, or else the server's default address.
        token: By default `LANCE_FLIGHT_TOKEN`.
        tls_ca: A PEM file of the authorities to trust. It turns TLS on.
        tls_cert: With `tls_key`, the PEM files of a client certificate.
        http_url: Where forked processes read from. By default the server says.
        retry_seconds: How long an unavailable server is tried again.
        progress: Whether long puts and reads show how far they are, in a terminal or a notebook.
    """
    url = url or os.environ.get("LANCE_FLIGHT_SERVER") or "grpc://127.0.0.1:8815"
    scheme, _, address = url.rpartition("://")
    scheme = scheme or "grpc"
    if scheme not in _SCHEMES:
        raise ValueError(f"a server's address starts with one of {', '.join(s + '://' for s in _SCHEMES)}")
    if scheme.startswith("grpc") and (tls_ca or tls_cert):
        scheme = "grpc+tls"
    ca, cert, key = (os.path.abspath(path) if path else None for path in (tls_ca, tls_cert, tls_key))
    token = token or os.environ.get("LANCE_FLIGHT_TOKEN")
    settings = Settings(f"{scheme}://{address}", token, ca, cert, key, retry_seconds, progress)
    connection = Connection(settings, http_url)
    connection.transport()
    return Client(connection)
