"""How to reach a server. This is all that a pickled handle holds of its connection."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    url: str
    token: str | None = field(repr=False)
    tls_ca: str | None
    tls_cert: str | None
    tls_key: str | None
    retry_seconds: float
    progress: bool = True

    @staticmethod
    def read(path: str | None) -> bytes | None:
        return Path(path).read_bytes() if path else None
