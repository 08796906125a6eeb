"""The bytes of one entry, on their way in (checked against their hash) and out (against their checksums).

Every MiB has its own XXH3 checksum. That is ten times cheaper to check than SHA-256, and lets a read start
anywhere and still vouch for each byte before it is sent.
"""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_digest

from farm.cache.names import Digest
from farm.cache.refusals import Damaged, Invalid

CHUNK = 1 << 20
# Up to here a row in the index is cheaper than a file.
MAX_INLINE = 32 << 10
_SUM = 8


class OpenFile:
    """An open file that stays readable through eviction, and closes when its last reader lets go of it."""

    __slots__ = ("descriptor", "temporary_path")

    def __init__(self, descriptor: int, temporary_path: str | None = None) -> None:
        self.descriptor = descriptor
        self.temporary_path = temporary_path

    def keep_as(self, path: str) -> None:
        if self.temporary_path is None:
            return  # Two calls finished the same resumed upload.
        try:
            os.rename(self.temporary_path, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(self.temporary_path, path)
        self.temporary_path = None

    def __del__(self) -> None:
        os.close(self.descriptor)
        if self.temporary_path:
            with contextlib.suppress(OSError):
                os.unlink(self.temporary_path)


class Content(NamedTuple):
    """An entry's bytes, in memory or in a file, with a checksum for each chunk."""

    size: int
    sums: bytes
    source: bytes | OpenFile

    @classmethod
    def of(cls, data: bytes) -> "Content":
        sums = [xxh3_64_digest(data[start : start + CHUNK]) for start in range(0, len(data), CHUNK)]
        return cls(len(data), b"".join(sums), data)

    def chunk(self, number: int) -> bytes:
        start = number * CHUNK
        if isinstance(self.source, bytes):
            data = self.source[start : start + CHUNK]
        else:
            try:
                data = os.pread(self.source.descriptor, min(CHUNK, self.size - start), start)
            except OSError as error:
                raise Damaged(f"the stored copy is unreadable: {error.strerror}") from error
        if xxh3_64_digest(data) != self.sums[number * _SUM : (number + 1) * _SUM]:
            raise Damaged("the stored copy is damaged")
        return data

    def chunk_count(self) -> int:
        return -(-self.size // CHUNK)

    def chunks(self) -> Iterator[bytes]:
        return map(self.chunk, range(self.chunk_count()))

    def read(self) -> bytes:
        return b"".join(self.chunks())


class Staging:
    """Takes in content that is still arriving, and leaves nothing behind if it is dropped."""

    def __init__(self, scratch: str, max_size: int) -> None:
        self.size = 0
        self._scratch = scratch
        self._max_size = max_size
        self._sha256 = hashlib.sha256()
        self._chunk_sum = xxh3_64()
        self._sums: list[bytes] = []
        self._unwritten: list[bytes] = []
        self._written = 0
        self._file: OpenFile | None = None

    def write(self, data: bytes) -> int:
        if self.size + len(data) > self._max_size:
            raise Invalid(f"the data is longer than {self._max_size} bytes")
        self._sha256.update(data)
        self._unwritten.append(data)
        self.size += len(data)
        if self.size - self._written >= CHUNK // 8:
            self._spill()
        return len(data)

    def finish(self, expected: Digest | None = None) -> tuple[Digest, Content]:
        digest = Digest(self._sha256.hexdigest(), self.size)
        if expected and digest != expected:
            raise Invalid(f"the data has digest {digest}, not {expected}")
        if self.size <= MAX_INLINE:
            return digest, Content.of(b"".join(self._unwritten))
        file = self._spill()
        last_sum = self._chunk_sum.digest() if self.size % CHUNK else b""
        return digest, Content(self.size, b"".join(self._sums) + last_sum, file)

    def _spill(self) -> OpenFile:
        if self._file is None:
            path = f"{self._scratch}/{uuid.uuid4().hex}"
            self._file = OpenFile(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644), path)
        rest = memoryview(b"".join(self._unwritten))
        self._unwritten.clear()
        while rest:
            count = os.write(self._file.descriptor, rest[: CHUNK - self._written % CHUNK])
            self._chunk_sum.update(rest[:count])
            self._written += count
            rest = rest[count:]
            if self._written % CHUNK == 0:
                self._sums.append(self._chunk_sum.digest())
                self._chunk_sum.reset()
        return self._file
