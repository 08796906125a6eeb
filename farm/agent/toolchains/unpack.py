"""Reads what `farm.toolchains.packing` sends: per item, a JSON line, then blocks, each after its length."""

import contextlib
import io
import os
import re
import shutil
import tarfile
from typing import IO, Any, BinaryIO, Callable, Iterator, List, Optional, Set, Tuple

from farm.agent.protocol.operation import Refusal, loads
from farm.agent.protocol.sources import BLOCK_HEADER
from farm.agent.protocol.toolchains import ItemHeader, Relocation
from farm.agent.toolchains import lending
from farm.system import files

BLOCK = 1 << 20

Extractor = Callable[[IO[bytes], ItemHeader, str], List[str]]
"""Unpacks a tar archive into a folder, and returns the paths that it brought."""
Member = Tuple[tarfile.TarInfo, Optional[IO[bytes]]]


def unpack_upload(
    upload: BinaryIO, folder: str, extract: Optional[Extractor] = None
) -> List[lending.Unpacked]:
    items: List[lending.Unpacked] = []
    while True:
        line = upload.readline()
        if not line.endswith(b"\n"):
            raise Refusal("the upload was cut short", "Try again.")
        if line == b"null\n":
            return items
        item = loads(ItemHeader, line)
        body, tree = io.BufferedReader(_Blocks(upload), BLOCK), _Tree(folder, item.name)
        paths: List[str] = []
        relocate = item.relocate
        if item.lender:
            paths, relocate = _borrow(item, item.lender, tree)
        elif item.file:
            _write(body, tree.place(item.file), 0o755)
        else:
            paths = (extract or _extract)(body, item, folder)
        while body.read(BLOCK):  # Padding follows a tar archive.
            pass
        for path, placeholder, is_binary in relocate:
            _relocate(tree.inside(path), placeholder, folder, is_binary)
        relocated = {it.path: it.is_binary for it in relocate}
        items.append(lending.Unpacked(item, dict.fromkeys(paths, item.name), relocated))


class _Blocks(io.RawIOBase):
    """One item's blocks, as a stream."""

    def __init__(self, upload: BinaryIO) -> None:
        self._upload = upload
        self._left = 0
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left and not self._ended:
            (self._left,) = BLOCK_HEADER.unpack(self._exactly(BLOCK_HEADER.size))
            self._ended = not self._left
        size = min(self._left, len(buffer))
        buffer[:size] = self._exactly(size)
        self._left -= size
        return size

    def _exactly(self, size: int) -> bytes:
        data = self._upload.read(size)
        if len(data) < size:
            raise Refusal("the upload was cut short", "Try again.")
        return data


class _Tree:
    """A folder that an archive cannot write outside of, whether by `..` or through a link."""

    def __init__(self, folder: str, archive: str) -> None:
        self._folder = os.path.realpath(folder)
        self._archive = archive
        self._made: Set[str] = set()

    def inside(self, name: str) -> str:
        path = os.path.realpath(os.path.join(self._folder, name))
        if not (path + "/").startswith(self._folder + "/"):
            cause = f"{self._archive} has a member outside its own folder: {name}"
            raise Refusal(cause, "Get the archive again from its maker.", bad_input=True)
        return path

    def make_folder(self, name: str) -> None:
        if name not in self._made:
            os.makedirs(self.inside(name), exist_ok=True)
            self._made.add(name)

    def place(self, name: str) -> str:
        """The path for a new file or link, with nothing there."""
        name = os.path.normpath(name)
        if os.path.basename(name) in ("", ".", ".."):
            raise Refusal(f"{self._archive} has a file named {name}", bad_input=True)
        self.make_folder(os.path.dirname(name))
        path = os.path.join(self._folder, name)
        if os.path.lexists(path):
            files.remove(path)
            self._made.clear()
        return path


def _borrow(item: ItemHeader, lender: str, tree: _Tree) -> Tuple[List[str], List[Relocation]]:
    """Links an archive's files from the installation that has them. Those that name its path are copied."""
    entry = lending.read_ledger(lender).get(item.key)
    if not entry or not entry.is_whole(lender):
        raise Refusal(f"{lender} was removed while {item.name} was taken from it", "Try again.")
    for path, state in entry.files.items():
        source = os.path.join(lender, path)
        if state == lending.FOLDER:
            tree.make_folder(path)
        elif state == lending.LINK:
            os.symlink(os.readlink(source), tree.place(path))
        elif path in entry.relocate:
            shutil.copy(source, tree.place(path))
        else:
            files.link_or_copy(source, tree.place(path))
    return list(entry.files), [
        Relocation(path, lender, is_binary) for path, is_binary in entry.relocate.items()
    ]


def _extract(body: IO[bytes], item: ItemHeader, folder: str) -> List[str]:
    names, tree = [], _Tree(folder, item.name)
    skip = re.compile(item.skip or "(?!)")
    with members(body, item) as found:
        for member, content in found:
            if skip.match(os.path.normpath(member.name)):
                continue
            names.append(os.path.normpath(member.name))
            if content:
                _write(content, tree.place(member.name), 0o755 if member.mode & 0o100 else 0o644)
            elif member.isdir():
                tree.make_folder(member.name)
            elif member.islnk():
                shutil.copy(tree.inside(member.linkname), tree.place(member.name))
            elif member.issym() and not os.path.isabs(member.linkname):
                os.symlink(member.linkname, tree.place(member.name))
    return names


@contextlib.contextmanager
def members(body: IO[bytes], item: ItemHeader) -> Iterator[Iterator[Member]]:
    """Those of a tar archive, each with its content if it is a file. Damage to it is refused in words."""

    def each(tar: tarfile.TarFile) -> Iterator[Member]:
        for member in tar:
            member.name, member.linkname = _as_path(member.name), _as_path(member.linkname)
            yield member, tar.extractfile(member) if member.isfile() else None

    try:
        with tarfile.open(fileobj=_decompress(body, item.codec), mode="r|", bufsize=BLOCK // 16) as tar:
            yield each(tar)
            while tar.fileobj.read(BLOCK):  # A compressed stream's checksum is at its very end.
                pass
    except Exception as error:
        # Each decompressor has an error class of its own, and some use an OSError with no number.
        if isinstance(error, Refusal) or getattr(error, "errno", None):
            raise
        cause = f"{item.name} is damaged or cut short: {error}"
        raise Refusal(cause, "Download it again.", bad_input=True) from None


def _as_path(name: str) -> str:
    """Names in newer archives are UTF-8, whatever the node's locale."""
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def _decompress(body: IO[bytes], codec: str) -> IO[bytes]:
    stream: IO[bytes] = __import__(codec).open(body) if codec else body
    return stream


def _write(content: IO[bytes], path: str, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        shutil.copyfileobj(content, file, BLOCK)


def _relocate(path: str, placeholder: str, prefix: str, is_binary: bool) -> None:
    """Conda packages hold the path that they were built in. In a binary, each string keeps its length."""
    old, new = os.fsencode(placeholder), os.fsencode(prefix)
    if is_binary and len(new) > len(old):
        raise Refusal(f"{prefix} is too long a path for a conda package", "Choose a shorter toolchain store.")
    with open(path, "r+b") as file:
        data = file.read()
        if is_binary:
            string = re.escape(old) + b"[^\0]*\0"
            data = re.sub(string, lambda found: found[0].replace(old, new).ljust(len(found[0]), b"\0"), data)
        else:
            data = data.replace(old, new)
        file.seek(0)
        file.write(data)
        file.truncate()
