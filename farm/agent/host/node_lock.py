"""One job at a time on a node, whoever started it."""

import contextlib
import fcntl
import os
from typing import Iterator, List

from farm.agent.protocol.jobs import LockName
from farm.system.files import short_hash

SHARED_FOLDER = "/var/tmp"


def lock_paths(root: str, name: LockName) -> List[str]:
    """Two people have two roots on a node, so an SSH node has a second lock where both can find it."""
    paths = [os.path.join(root, "busy.lock")]
    if name.shared:
        port = os.environ.get("SSH_CONNECTION", "").split()[-1:]
        paths.append(os.path.join(SHARED_FOLDER, f"farm-busy-{short_hash([name.node, port])}.lock"))
    return paths


@contextlib.contextmanager
def held(paths: List[str], kind: int = fcntl.LOCK_EX) -> Iterator[bool]:
    """Tries to take the locks, without waiting, and says whether it has them."""
    with contextlib.ExitStack() as stack:
        free = True
        for path in paths:
            try:
                descriptor = _open(path)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            except BlockingIOError:
                free = False
            except OSError:
                if path == paths[0]:  # Only the shared lock is a courtesy.
                    raise
        yield free


def is_held(paths: List[str]) -> bool:
    """Those who only look do not keep one another out."""
    with held(paths, fcntl.LOCK_SH) as free:
        return not free


def _open(path: str) -> int:
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        # NFS locks only what is open for writing.
        return os.open(path, flags | (os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY))
    except FileNotFoundError:
        descriptor = os.open(path, flags | os.O_RDWR | os.O_CREAT)
        os.fchmod(descriptor, 0o644)
        return descriptor
