"""Lays an image's layers over one another, in a folder that none of them can write outside of."""

import os
import shutil
import tarfile
from typing import IO, List, Optional, Set

from farm.agent.protocol.operation import Refusal
from farm.agent.protocol.toolchains import ItemHeader
from farm.agent.toolchains.unpack import BLOCK, members
from farm.system import files

ROOT = "root"
"""In an image's installation, the folder that is its `/`."""
WHITEOUT, OPAQUE = ".wh.", ".wh..wh..opq"
MOST_LINKS = 40


def resolve(root: str, name: str) -> str:
    """Where `name` leads if `root` is `/`. Neither `..` nor a link can leave it."""
    reached: List[str] = []
    ahead, links = name.split("/")[::-1], 0
    while ahead:
        part = ahead.pop()
        path = os.path.join(root, *reached, part)
        if part in ("", ".", ".."):
            del reached[len(reached) - (part == "..") :]
        elif os.path.islink(path):
            links += 1
            if links > MOST_LINKS:
                raise Refusal(f"the image's links go round in a circle at {name}", bad_input=True)
            target = os.readlink(path)
            reached = [] if target.startswith("/") else reached
            ahead += target.split("/")[::-1]
        else:
            reached.append(part)
    return os.path.join(root, *reached)


def apply(body: IO[bytes], item: ItemHeader, folder: str) -> List[str]:
    """An extractor for `unpack_upload`. A later layer may change any file, so it offers none for lending."""
    layer = _Layer(os.path.join(folder, ROOT))
    with members(body, item) as found:
        for member, content in found:
            try:
                layer.add(member, content)
            except (FileNotFoundError, FileExistsError, NotADirectoryError, IsADirectoryError):
                cause = f"{item.name} has a member that fits nowhere in the image: {member.name}"
                raise Refusal(cause, "Build the image again.", bad_input=True) from None
    return []


class _Layer:
    """One layer's changes. Every file is the user's, and there are no devices or setuid programs."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._own: Set[str] = set()
        """A whiteout hides only what the layers below have, wherever in the archive it stands."""
        os.makedirs(root, exist_ok=True)

    def add(self, member: tarfile.TarInfo, content: Optional[IO[bytes]]) -> None:
        path = self._place(member.name)
        parent, name = os.path.split(path)
        if path == self._root:
            return
        os.makedirs(parent, exist_ok=True)
        if name == OPAQUE:
            self._keep(parent)
            self._hide(parent)
        elif name.startswith(WHITEOUT):
            if name[len(WHITEOUT) :] not in ("", ".", ".."):
                self._hide(os.path.join(parent, name[len(WHITEOUT) :]))
        else:
            self._keep(path)
            self._create(path, member, content)

    def _create(self, path: str, member: tarfile.TarInfo, content: Optional[IO[bytes]]) -> None:
        if member.isdir() and os.path.isdir(path) and not os.path.islink(path):
            return
        files.remove(path)
        if member.isdir():
            os.mkdir(path)
        elif member.issym():
            os.symlink(member.linkname, path)
        elif member.islnk():
            source = self._place(member.linkname)
            if os.path.isdir(source) and not os.path.islink(source):
                raise IsADirectoryError
            os.link(source, path, follow_symlinks=False)
        elif content:
            mode = 0o755 if member.mode & 0o111 else 0o644
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                shutil.copyfileobj(content, file, BLOCK)
            os.utime(path, (member.mtime, member.mtime))  # Python trusts its bytecode by these dates.

    def _place(self, name: str) -> str:
        """The last part of a name is not followed: it is what the member replaces."""
        parent, last = os.path.split(os.path.normpath("/" + name))
        return os.path.join(resolve(self._root, parent), last) if last else self._root

    def _keep(self, path: str) -> None:
        while path not in self._own:
            self._own.add(path)
            path = os.path.dirname(path)

    def _hide(self, path: str) -> None:
        if path not in self._own:
            files.remove(path)
        elif os.path.isdir(path) and not os.path.islink(path):
            for name in os.listdir(path):
                self._hide(os.path.join(path, name))
