"""The uploads that a node made while its cache was away. Each is a file that holds one call's messages."""

import contextlib
import fcntl
import mmap
import os
import shutil
import tempfile
import time
from typing import IO

from farm.agent.net import methods
from farm.agent.net.grpc_client import Channel
from farm.agent.net.http2 import framed
from farm.agent.protocol.bazel import DELIVER_OUTBOX, Remote
from farm.agent.protocol.operation import Call
from farm.system import files

FOLDER = "outbox-1"
KINDS = {methods.WRITE: "blob", methods.WRITE_BATCH: "batch", methods.UPDATE_RESULT: "result"}
FREE_SHARE = 0.05
"""Of the disk. With less than this free, the build needs it more."""
KEPT_SECONDS = 7 * 24 * 3600
TIMEOUT = 20.0
SLOWEST_BYTES_PER_SECOND = 100_000


class Outbox:
    """Holds what is meant for one cache, until `deliver` gets it there."""

    def __init__(self, root: str, remote: Remote) -> None:
        self._remote, self._all = remote, os.path.join(root, FOLDER)
        self._folder = os.path.join(self._all, files.short_hash(remote.identity or remote.url))

    def draft(self) -> IO[bytes]:
        """A file for a call that is still arriving. It vanishes when it is closed, unless it was posted."""
        os.makedirs(self._folder, 0o700, exist_ok=True)
        return tempfile.NamedTemporaryFile(dir=self._folder, suffix=".draft")

    def post(self, method: str, draft: IO[bytes]) -> None:
        disk = shutil.disk_usage(self._folder)
        if disk.free > FREE_SHARE * disk.total and not self._remote.read_only:
            draft.flush()
            name = f"{time.time():020.6f}-{os.path.basename(draft.name)}.{KINDS[method]}"
            files.link_or_copy(draft.name, os.path.join(self._folder, name))

    def post_message(self, method: str, message: bytes) -> None:
        with contextlib.suppress(OSError), self.draft() as draft:
            draft.write(framed(message))
            self.post(method, draft)

    def deliver(self) -> None:
        """In order, so that a result follows its blobs. What the cache refuses is dropped."""
        with contextlib.suppress(OSError), open(os.path.join(self._folder, "lock"), "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with contextlib.closing(Channel(self._remote, TIMEOUT)) as channel:
                for name in sorted(os.listdir(self._folder)):
                    for method in (method for method, kind in KINDS.items() if name.endswith(kind)):
                        _send(channel, method, os.path.join(self._folder, name))

    def forget_stale(self) -> None:
        """For every cache, since one may never come back."""
        for folder, _, names in os.walk(self._all):
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(OSError):
                    if time.time() - os.path.getmtime(path) > KEPT_SECONDS:
                        os.unlink(path)


def _send(channel: Channel, method: str, path: str) -> None:
    with open(path, "rb") as file, contextlib.suppress(ValueError):  # A power cut can leave it empty.
        messages = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        channel.send(method, messages, longer=len(messages) / SLOWEST_BYTES_PER_SECOND)
    os.unlink(path)


@DELIVER_OUTBOX.serves
def deliver(remote: Remote, call: Call[None]) -> None:
    outbox = Outbox(call.root, remote)
    outbox.forget_stale()
    if not remote.read_only:
        outbox.deliver()
