"""Turns archives into the stream that `farm.agent.toolchains.unpack` reads.

Every format comes down to tar. It travels compressed if the node's Python has the codec, and plain if not.
"""

import io
import json
import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from farm.agent.protocol.operation import dumps
from farm.agent.protocol.sources import BLOCK_HEADER
from farm.agent.protocol.toolchains import ItemHeader, Relocation
from farm.compression import DAMAGE, codec_of, decompressed
from farm.errors import BadInput
from farm.toolchains.bundles import Archive

BLOCK = 1 << 20
AR_MAGIC = b"!<arch>\n"
PACKAGE_EXTRAS = "usr/(share|src)/"
UNWANTED = (
    r"(lib)?nvidia[-_](?!cuda)|[^/]*(nsight|drivers|xorg|samples|doc|demo|gdb|nvvp|sanitizer|compat|visual)"
)
"""The packages and folders of a full installer that no build needs."""


Item = tuple[ItemHeader, IO[bytes]]


def pack(
    archives: Sequence[tuple[Archive, Path]],
    codecs: Collection[str],
    key_of: Callable[[Archive], str] = lambda archive: "",
    lenders: Mapping[Archive, str] | None = None,
) -> Iterator[bytes]:
    """A node remembers an archive's files by its key, and takes them from its lender if it has one."""
    for archive, path in archives:
        if lender := (lenders or {}).get(archive):
            yield from _send(ItemHeader(archive.name, archive.file, key=key_of(archive), lender=lender))
            continue
        try:
            with path.open("rb") as file:
                for header, stream in _items(archive, file):
                    stream, codec = (stream, "") if header.file else _sniff(stream)
                    if codec and codec not in codecs:
                        stream, codec = decompressed(stream, codec), ""
                    # A package of packages becomes several items, none of which stands for all of it.
                    key = key_of(archive) if header.name == archive.name else ""
                    yield from _send(header._replace(codec=codec, key=key), stream)
        except DAMAGE as error:
            cause = f"it is damaged or cut short: {error}"
            raise BadInput(cause, place=archive.path or archive.name, remedy="Download it again.") from None
    yield b"null\n"


def _send(header: ItemHeader, stream: IO[bytes] | None = None) -> Iterator[bytes]:
    yield dumps(header) + b"\n"
    while stream and (block := stream.read(BLOCK)):
        yield BLOCK_HEADER.pack(len(block)) + block
    yield BLOCK_HEADER.pack(0)


def _items(archive: Archive, file: IO[bytes]) -> Iterator[Item]:
    start = file.read(8)
    file.seek(0)
    if archive.file:
        yield ItemHeader(archive.name, file=archive.file), file
    elif archive.name.endswith(".conda"):
        yield from _conda(archive.name, file)
    elif start == AR_MAGIC:
        yield from _deb(archive.name, file, archive.cuda)
    elif start.startswith(b"#!"):
        yield _runfile(archive.name, file)
    elif start.lstrip().startswith(b"<"):
        remedy = "The site probably wanted a login. Download the file in a browser, and give its path."
        raise BadInput("it is a web page, not an archive", place=archive.name, remedy=remedy)
    elif archive.name.endswith(".tar.bz2"):  # Perhaps conda's older format.
        relocate = _relocations(file)
        file.seek(0)
        yield ItemHeader(archive.name, skip="info/", relocate=relocate), file
    else:
        yield ItemHeader(archive.name), file


def _conda(name: str, file: IO[bytes]) -> Iterator[Item]:
    with zipfile.ZipFile(file) as package:
        members = {member.partition("-")[0]: member for member in package.namelist()}
        relocate = _relocations(package.open(members["info"]))
        yield ItemHeader(name, skip="info/", relocate=relocate), package.open(members["pkg"])


def _relocations(info: IO[bytes]) -> list[Relocation]:
    with _open_tar(info) as tar:
        for member in tar:
            if member.name == "info/paths.json" and (content := tar.extractfile(member)):
                return [
                    Relocation(
                        entry["_path"], entry["prefix_placeholder"], entry.get("file_mode") == "binary"
                    )
                    for entry in json.load(content)["paths"]
                    if entry.get("prefix_placeholder") and entry["path_type"] != "softlink"
                ]
    return []


def _deb(name: str, file: IO[bytes], cuda: int | None) -> Iterator[Item]:
    """A plain package, or one of NVIDIA's local repositories: a package of packages."""
    is_repository = re.search(rb"^Package: \S*-repo-", _control(file), re.MULTILINE)
    data = _ar_member(file, b"data.tar")
    if not is_repository:
        yield ItemHeader(name, skip=PACKAGE_EXTRAS), data
        return
    with _open_tar(data) as tar:
        for member in tar:
            inner = member.name.rpartition("/")[2]
            if member.isfile() and _is_wanted(inner, cuda) and (package := tar.extractfile(member)):
                package.read(len(AR_MAGIC))
                yield ItemHeader(inner, skip=PACKAGE_EXTRAS), _ar_member(package, b"data.tar")
        while tar.fileobj.read(BLOCK):  # A compressed stream's checksum is at its very end.
            pass


def _control(file: IO[bytes]) -> bytes:
    file.read(len(AR_MAGIC))
    with _open_tar(io.BytesIO(_ar_member(file, b"control.tar").read())) as tar:
        for member in tar:
            if member.name in ("control", "./control") and (content := tar.extractfile(member)):
                return content.read(1 << 16)
    return b""


def _is_wanted(package: str, cuda: int | None) -> bool:
    """A repository may hold a library's builds for several CUDAs, which have the same file names."""
    built_for = re.search(r"[-+]cuda-?(\d+)", package)
    fits = not (cuda and built_for) or int(built_for[1]) == cuda
    return package.endswith(".deb") and fits and not re.match(UNWANTED, package)


def _ar_member(file: IO[bytes], name: bytes) -> IO[bytes]:
    """The next member whose name starts so."""
    while True:
        header = file.read(60)
        if header.startswith(b"\n"):  # The member before was padded to an even size.
            header = header[1:] + file.read(1)
        size = header[48:58].strip()
        if not size.isdigit():
            raise EOFError(f"the package has no {name.decode()}")
        if header.startswith(name):
            return _limited(file, int(size))
        file.read(int(size))


def _runfile(name: str, file: IO[bytes]) -> Item:
    """A makeself script with a tar archive behind it. It is only read: running it would want root."""
    script = file.read(1 << 16)
    lines = re.search(rb'^skip="(\d+)"|offset=`head -n (\d+) ', script, re.MULTILINE)
    sizes = re.search(rb'^filesizes="(\d+)"', script, re.MULTILINE)
    if not lines or not sizes:
        remedy = "Use the runfile of CUDA 10.1 or later, or install it and give the folder."
        raise BadInput("it is a script, but not a runfile that farm can read", place=name, remedy=remedy)
    file.seek(0)
    for _ in range(int(lines[1] or lines[2])):
        file.readline()
    return ItemHeader(name, skip=f"builds/(?=[^/]*$|{UNWANTED})"), _limited(file, int(sizes[1]))


def _open_tar(stream: IO[bytes]) -> tarfile.TarFile:
    return tarfile.open(fileobj=decompressed(*_sniff(stream)), mode="r|")


def _sniff(stream: IO[bytes]) -> tuple[IO[bytes], str]:
    buffered = _limited(stream, None)
    return buffered, codec_of(buffered.peek(8))


def _limited(stream: IO[bytes], size: int | None) -> "io.BufferedReader[_Slice]":
    return io.BufferedReader(_Slice(stream, size), BLOCK)


class _Slice(io.RawIOBase):
    """The next `size` bytes of a stream, or all of them."""

    def __init__(self, stream: IO[bytes], size: int | None) -> None:
        self._stream, self._left = stream, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer) if self._left is None else min(len(buffer), self._left))
        if self._left and not data:
            raise EOFError(f"{self._left} bytes are missing")
        if self._left:
            self._left -= len(data)
        buffer[: len(data)] = data
        return len(data)
