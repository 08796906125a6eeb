"""File operations that stay correct when a process is killed, or runs twice at once."""

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import shutil
import stat
from typing import Any, Dict, Iterator, Sequence, Tuple


def to_json(value: Any) -> bytes:
    """Encodes as the file system does, so that paths and arguments keep their bytes in any locale."""
    return os.fsencode(json.dumps(value, ensure_ascii=False))


def from_json(data: bytes) -> Any:
    return json.loads(os.fsdecode(data))


def read_json(path: str, default: Any = None) -> Any:
    try:
        with open(path, "rb") as file:
            return from_json(file.read())
    except (FileNotFoundError, ValueError):
        return default


def write_json(path: str, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False))


def write_text(path: str, text: str, mode: int = 0o600) -> None:
    """Readers see the old file or the new one, never a part."""
    partial = f"{path}.{os.getpid()}.partial"
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(os.fsencode(text))
    os.replace(partial, path)


def write_launcher(path: str, command: Sequence[str]) -> str:
    """Writes a script that runs `command` with its own arguments added, and returns its path."""
    write_text(path, '#!/bin/sh\nexec {} "$@"\n'.format(" ".join(map(shlex.quote, command))), 0o755)
    return path


def sha256(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def short_hash(value: object) -> str:
    """Names any value that JSON can hold."""
    return hashlib.sha256(to_json(value)).hexdigest()[:20]


def weigh(path: str) -> int:
    """Bytes on disk. A file with several hard links is shared out between them."""
    return sum(it.st_blocks * 512 // _links(it) for it in _statuses(path))


class Freed:
    """Counts the bytes that removing one path after another frees. A file goes with its last hard link."""

    def __init__(self) -> None:
        self._links_left: Dict[Tuple[int, int], int] = {}

    def by(self, path: str) -> int:
        freed = 0
        for found in _statuses(path):
            file, links = (found.st_dev, found.st_ino), _links(found)
            left = min(links, self._links_left.pop(file, links)) - 1
            if left:
                self._links_left[file] = left
            else:
                freed += found.st_blocks * 512
        return freed


def _statuses(path: str) -> Iterator[os.stat_result]:
    """Of the path and of all below it."""
    left = [path]
    while left:
        path = left.pop()
        # A warm server removed it, or it is one of the sandbox's unreadable folders.
        with contextlib.suppress(OSError):
            found = os.lstat(path)
            yield found
            if stat.S_ISDIR(found.st_mode):
                left += (os.path.join(path, name) for name in os.listdir(path))


def _links(found: os.stat_result) -> int:
    return 1 if stat.S_ISDIR(found.st_mode) else max(1, found.st_nlink)


def link_or_copy(source: str, target: str) -> None:
    """Hard links do not cross file systems, and some have none."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


def remove(path: str) -> None:
    """Removes a file, a link or a tree, even with the read-only folders that Bazel leaves."""
    if os.path.isdir(path) and not os.path.islink(path):
        os.chmod(path, stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    os.chmod(folder, stat.S_IRWXU)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


@contextlib.contextmanager
def locked(path: str, shared: bool = False) -> Iterator[None]:
    with open(path, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def is_locked(path: str) -> bool:
    try:
        with open(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
