"""The compiled files in an artifact, however it is packed. Nothing is unpacked under its own name."""

import io
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from farm import compression
from farm.errors import FarmError
from farm.units import format_size

MAX_DEPTH = 6
"""Layers of packing that are opened. A `.tar.gz` is two."""
MAX_MEMBERS = 1_000_000
MAX_UNPACKED = 128 << 30

ELF = b"\x7fELF"
FAT_BINARY = b"\x50\xed\x55\xba"

# zipfile raises RuntimeError for an encrypted member and for a compression method that it lacks.
DAMAGE = (*compression.DAMAGE, ValueError, RuntimeError)


class Unreadable(FarmError):
    """The artifact is damaged, or past the limits."""


@dataclass(frozen=True)
class Compiled:
    """This ELF file, fat binary or PTX file was found in an artifact."""

    names: tuple[str, ...]
    """The way to it, below the artifact. A static library's objects bear the library's name."""
    file: IO[bytes]
    """Seekable, and open until the next one is asked for."""


def compiled_files(artifact: Path) -> Iterator[Compiled]:
    """ELF files, fat binaries and PTX. Damage is an error only in the artifact's own packing."""
    with artifact.open("rb") as file:
        try:
            yield from _Walk(artifact).open((), file, depth=0)
        except DAMAGE as error:
            raise Unreadable(f"it is damaged ({error})", place=artifact.name) from error


class _Walk:
    """A walk opens an artifact's nested archives, and counts what it unpacks against the limits."""

    def __init__(self, artifact: Path) -> None:
        self._artifact = artifact
        self._members = 0
        self._unpacked = 0

    def open(self, names: tuple[str, ...], source: IO[bytes], depth: int) -> Iterator[Compiled]:
        self._count(members=1)
        head = source.read(512)
        if depth == 0:
            source.seek(0)
        stream = source if depth == 0 else io.BufferedReader(_Rejoined(head, source, self._count), 1 << 16)
        if head.startswith((ELF, FAT_BINARY)) or (depth == 0 and self._artifact.suffix == ".ptx"):
            with _seekable(stream) as file:
                yield Compiled(names, file)
        elif depth < MAX_DEPTH:
            for inner_names, inner in _members(names, head, stream):
                # Packages do ship broken archives, as test data.
                with suppress(*DAMAGE) if inner_names else nullcontext():
                    yield from self.open(inner_names, inner, depth + 1)

    def _count(self, size: int = 0, members: int = 0) -> None:
        self._unpacked += size
        self._members += members
        if self._unpacked > MAX_UNPACKED or self._members > MAX_MEMBERS:
            cause = f"it holds more than {format_size(MAX_UNPACKED)} or {MAX_MEMBERS:,} files"
            raise Unreadable(cause, place=self._artifact.name)


def _members(
    names: tuple[str, ...], head: bytes, stream: IO[bytes]
) -> Iterator[tuple[tuple[str, ...], IO[bytes]]]:
    if head.startswith(b"PK\x03\x04"):
        with _seekable(stream) as file, zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as member:
                    yield (*names, entry.filename), member
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            for info in tar:
                if info.isfile() and (content := tar.extractfile(info)):
                    yield (*names, info.name), content
    elif head.startswith(b"!<arch>\n"):
        stream.read(8)
        while len(header := stream.read(60)) == 60:
            size = int(header[48:58])
            if size < 0:
                raise ValueError("a member has a negative size")
            yield names, io.BytesIO(stream.read(size))
            stream.read(size % 2)
    elif codec := compression.codec_of(head):
        yield names, compression.decompressed(stream, codec)


@contextmanager
def _seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    if stream.seekable():
        yield stream
        return
    with tempfile.SpooledTemporaryFile(32 << 20) as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
        copy.seek(0)
        yield copy


class _Rejoined(io.RawIOBase):
    """A stream with its sniffed head put back, which reports each byte that it unpacks."""

    def __init__(self, head: bytes, rest: IO[bytes], count: Callable[[int], None]) -> None:
        self._head, self._rest, self._count = io.BytesIO(head), rest, count

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        self._count(len(data))
        buffer[: len(data)] = data
        return len(data)
