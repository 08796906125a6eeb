"""Works through the disk's queue for S3: `python -m farm.cache.s3.uploader FOLDER URL`.

It is a process of its own because boto3 spends milliseconds on each request, and in the server would hold the
GIL against every lookup. It prints a line for each failure, and ends when its stdin closes. A server that
outlives an upgrade starts it by this name and with these arguments, so they stay.
"""

import asyncio
import fcntl
import os
import signal
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from farm.cache.content import Content
from farm.cache.disk.entries import Disk
from farm.cache.disk.folder import UPLOADER_LOCK
from farm.cache.flights import Flights
from farm.cache.names import Digest, is_result
from farm.cache.refusals import Damaged, Missing
from farm.cache.results import needed_blobs
from farm.cache.s3.bucket import S3_ERRORS, Bucket, describe
from farm.cache.s3.objects import Objects
from farm.system.threads import in_background

_THREADS = 16
_WINDOW = 32
_POLL_SECONDS = 0.1
_LONGEST_BACKOFF = 4


class Uploader:
    """Sends the oldest queued entries to S3, and tries each until it is there."""

    def __init__(self, disk: Disk, objects: Objects) -> None:
        self._disk = disk
        self._objects = objects
        self._sending: Flights[bool] = Flights()

    async def run(self) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        oldest = "SELECT key FROM entries WHERE queued > 0 ORDER BY queued LIMIT ?"
        while True:
            for (key,) in self._disk.index.execute(oldest, (_WINDOW,)).fetchall():
                self._sending.start(key, partial(self._send_until_done, key))
            if running := list(self._sending.running.values()):
                done, _ = await asyncio.wait(running, timeout=_POLL_SECONDS, return_when="FIRST_COMPLETED")
                for task in done:
                    task.result()
            else:
                await asyncio.sleep(_POLL_SECONDS)

    async def _send_until_done(self, key: str) -> bool:
        """Whether it is in S3 now. If it never can be, it leaves the queue all the same."""
        backoff = 0.25
        while True:
            try:
                return await self._send(key)
            except (*S3_ERRORS, OSError, sqlite3.OperationalError) as error:
                print(describe(error), flush=True)
            await asyncio.sleep(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    async def _send(self, key: str) -> bool:
        queued, synced = self._state(key)
        started = time.time()
        try:
            content = self._disk.get(key, as_use=False)
            if content is None:
                sent = False
            elif is_result(key):
                sent = await self._send_result(key, content.read())
            else:
                sent = await asyncio.to_thread(self._send_blob, key, content, was_there=synced > 0)
        except Damaged:
            self._disk.drop_damaged(key)
            return False
        # If the entry was replaced meanwhile, `queued` differs and it stays in the queue.
        leave = "UPDATE entries SET queued = 0, synced = ? WHERE key = ? AND queued = ?"
        if self._disk.index.execute(leave, (started if sent else 0, key, queued)).rowcount and queued:
            self._show_progress()
        return sent

    def _send_blob(self, key: str, content: Content, *, was_there: bool) -> bool:
        if not (was_there and self._objects.renew(key, content.size)):
            self._objects.put_blob(key, content, self._show_progress)
        return True

    async def _send_result(self, key: str, result: bytes) -> bool:
        """Only after its blobs. One whose blobs are nowhere is queued again when it is next used."""
        if (needed := await needed_blobs(result, self._read)) is None:
            return False
        blobs = [digest for digest in needed if digest.size]
        for start in range(0, len(blobs), _WINDOW):
            if not all(await asyncio.gather(*map(self._ensure, blobs[start : start + _WINDOW]))):
                return False
        await asyncio.to_thread(self._objects.put_result, key, result)
        return True

    async def _ensure(self, digest: Digest) -> bool:
        key = digest.hash
        if self._state(key)[1] >= self._disk.stale_before():
            return True
        if await self._sending.join(key, partial(self._send_until_done, key)):
            return True
        stored = await asyncio.to_thread(self._objects.head, key)
        return stored is not None and stored.size == digest.size

    async def _read(self, digest: Digest) -> bytes:
        return self._disk.read(digest.hash, as_use=False) or await asyncio.to_thread(self._download, digest)

    def _download(self, digest: Digest) -> bytes:
        reply = self._objects.get(digest.hash)
        if reply is None or reply["ContentLength"] != digest.size:
            raise Missing
        return reply["Body"].read()

    def _state(self, key: str) -> tuple[float, float]:
        query = "SELECT queued, synced FROM entries WHERE key = ?"
        return self._disk.index.execute(query, (key,)).fetchone() or (0, 0)

    def _show_progress(self) -> None:
        os.utime(self._disk.folder / UPLOADER_LOCK)


def main(folder: Path, url: str) -> None:
    # A service manager signals the whole group, just when the server needs us to drain.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    in_background(_end_with_server)
    with (folder / UPLOADER_LOCK).open("ab") as lock:
        # Of the servers that share a folder, one uploads for all.
        fcntl.flock(lock, fcntl.LOCK_EX)
        bucket = Bucket(url, attempts=1)
        asyncio.run(Uploader(Disk(folder, bucket=bucket.url), Objects(bucket)).run())


def _end_with_server() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
