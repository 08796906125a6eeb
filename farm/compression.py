"""Tells how a stream is compressed by its first bytes, and reads it."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

import zstandard

DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError, EOFError),
)
"""What reading a damaged archive raises. A failing disk raises none of these."""


class _Bzip2(bz2.BZ2File):
    """This bzip2 reader tells damage from a failing disk. Python's raises a bare OSError for both."""

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except OSError as error:
            raise (error if error.errno else EOFError(error)) from None


def _zstandard(stream: IO[bytes]) -> IO[bytes]:
    """The window is that of `zstd --long=31`, which is more than the library accepts unasked."""
    return zstandard.ZstdDecompressor(max_window_size=1 << 31).stream_reader(stream, read_across_frames=True)


_CODECS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (b"\x1f\x8b\x08", gzip.open),
    "bz2": (b"BZh", _Bzip2),
    "lzma": (b"\xfd7zXZ\0", lzma.open),
    "zstandard": (b"\x28\xb5\x2f\xfd", _zstandard),
}


def codec_of(head: bytes) -> str:
    """The name of the Python module that reads a stream which begins so. It is empty for a plain one."""
    return next((name for name, (magic, _) in _CODECS.items() if head.startswith(magic)), "")


def decompressed(stream: IO[bytes], codec: str) -> IO[bytes]:
    return _CODECS[codec][1](stream) if codec else stream
