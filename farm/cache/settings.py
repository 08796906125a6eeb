"""Everything that a cache server is told."""

from dataclasses import dataclass, field
from pathlib import Path

from farm.cache.limits import DEFAULT_DISK


@dataclass(frozen=True)
class Address:
    """A host and a port to listen on."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, colon, port = text.strip().rpartition(":")
        if not (colon and port.isdecimal() and len(port) <= 5 and int(port) < 65536) or "/" in host:
            raise ValueError(f"{text!r} is not an address such as 127.0.0.1:9092 or [::]:9092")
        return cls(host.removeprefix("[").removesuffix("]") or "0.0.0.0", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Tls:
    """The PEM files with which a server proves itself and checks its clients."""

    certificate: Path
    key: Path
    client_ca: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Says where a cache server listens and stores, and whom it admits."""

    listen: Address
    folder: Path
    max_size: int = DEFAULT_DISK
    s3: str | None = None
    metrics_listen: Address | None = None
    http_listen: Address | None = None
    tls: Tls | None = None
    write_tokens: tuple[str, ...] = field(default=(), repr=False)
    read_tokens: tuple[str, ...] = field(default=(), repr=False)
    allow_insecure: bool = False
    download_hosts: tuple[str, ...] = ()
    idle_seconds: float | None = None
