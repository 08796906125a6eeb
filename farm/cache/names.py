"""How things in the cache are named. A blob's key is its SHA-256; a result's key is `r` and a SHA-256."""

import hashlib
import re
from typing import NamedTuple

from farm.cache.limits import MAX_RESOURCE_NAME
from farm.cache.refusals import Invalid

EMPTY_HASH = hashlib.sha256().hexdigest()

_is_hash = re.compile(r"[0-9a-f]{64}").fullmatch
_BLOB = r"(?:blobs|compressed-blobs/([^/]+))/(?:sha256/)?([^/]+)/([0-9]{1,18})"
_READ = re.compile(rf"(?:.*?/)??{_BLOB}")
_WRITE = re.compile(rf"(?:.*?/)??uploads/[^/]+/{_BLOB}(?:/.*)?")


class Digest(NamedTuple):
    """A blob is named by its SHA-256 and its size."""

    hash: str
    size: int

    def __str__(self) -> str:
        return f"{self.hash}/{self.size}"


def checked_digest(hash_: str, size: int) -> Digest:
    if not _is_hash(hash_):
        raise Invalid(f"{hash_[:80]!r} is not a SHA-256 hash of 64 lower-case hex digits")
    if size < 0 or (size == 0) != (hash_ == EMPTY_HASH):
        raise Invalid(f"the blob {hash_} cannot have size {size}")
    return Digest(hash_, size)


def result_key(*parts: str) -> str:
    return "r" + hashlib.sha256("".join([f"{len(part)}:{part}" for part in parts]).encode()).hexdigest()


def is_result(key: str) -> bool:
    return key[0] == "r"


def parse_read_name(name: str) -> tuple[Digest, bool]:
    """The blob that a ByteStream read names, and whether it is to travel compressed."""
    return _parse(_READ, name, "[INSTANCE/]blobs/HASH/SIZE")


def parse_write_name(name: str) -> tuple[Digest, bool]:
    return _parse(_WRITE, name, "[INSTANCE/]uploads/UUID/blobs/HASH/SIZE")


def _parse(pattern: re.Pattern[str], name: str, form: str) -> tuple[Digest, bool]:
    match = len(name) <= MAX_RESOURCE_NAME and pattern.fullmatch(name)
    if not match:
        raise Invalid(f"{name[:200]!r} is not a resource name of the form {form}, with a SHA-256 hash")
    compressor, hash_, size = match.groups()
    if compressor not in (None, "zstd"):
        raise Invalid(f"the compressor {compressor[:40]!r} is not supported; zstd is")
    return checked_digest(hash_, int(size)), compressor is not None
