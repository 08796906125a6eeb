"""Blobs on their way in and out, for any protocol: zstd, uploads that can resume, and the bytes moved.

Blobs are stored plain, so that reads can start anywhere.
"""

import time
from typing import IO, cast

import zstandard

from farm.cache.content import Staging
from farm.cache.limits import MAX_ZSTD_WINDOW
from farm.cache.names import Digest
from farm.cache.refusals import Invalid
from farm.cache.traffic import Traffic
from farm.units import format_size

_MAX_RESUMABLE = 256
_RESUMABLE_SECONDS = 600

# Each call makes one whole frame. A stream of them is valid zstd, and costs no memory between messages.
compress = zstandard.ZstdCompressor(level=1).compress


class Upload:
    """One blob that a client is sending, plain or compressed."""

    def __init__(self, staging: Staging, compressed: bool, traffic: Traffic) -> None:
        self.staging = staging
        self.heard = 0.0
        self._traffic = traffic
        self._inflater = None
        if compressed:
            # It works in small steps, so `staging` stops it at the size that the client declared.
            decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_ZSTD_WINDOW)
            self._inflater = decompressor.stream_writer(cast(IO[bytes], staging), closefd=False)

    def write(self, data: bytes, offset: int = 0) -> None:
        if self._inflater is None:
            # A retry can overlap the call that it replaces. Each byte is taken once, from either.
            self.staging.write(data[self.staging.size - offset :])
        else:
            try:
                self._inflater.write(data)
            except zstandard.ZstdError as error:
                raise Invalid(f"the data is not valid zstd: {error}") from error
        self.heard = time.monotonic()
        self._traffic.bytes_in += len(data)


class Transfers:
    """Starts uploads, remembers the unfinished ones by name, and counts what goes out."""

    def __init__(self, scratch: str, max_blob: int, traffic: Traffic) -> None:
        self.max_blob = max_blob
        self.unfinished: dict[str, Upload] = {}
        self._scratch = scratch
        self._traffic = traffic

    def upload(self, digest: Digest, compressed: bool) -> Upload:
        if digest.size > self.max_blob:
            raise Invalid(f"the blob {digest} is over this cache's limit of {format_size(self.max_blob)}")
        return Upload(Staging(self._scratch, digest.size), compressed, self._traffic)

    def staging(self) -> Staging:
        """For a blob whose size is not known beforehand."""
        return Staging(self._scratch, self.max_blob)

    def outgoing(self, data: bytes) -> bytes:
        self._traffic.bytes_out += len(data)
        return data

    def forget_stale_uploads(self) -> None:
        newest = sorted(self.unfinished.items(), key=lambda item: -item[1].heard)[:_MAX_RESUMABLE]
        oldest = time.monotonic() - _RESUMABLE_SECONDS
        self.unfinished = {name: upload for name, upload in newest if upload.heard > oldest}
