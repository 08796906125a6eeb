"""S3 as a tier behind the disk. Trouble there makes a miss, never an error or a long wait."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from farm.cache.content import CHUNK, Content, Staging
from farm.cache.disk.entries import Disk
from farm.cache.flights import Flights
from farm.cache.limits import WRITER_WAIT_SECONDS
from farm.cache.names import Digest
from farm.cache.refusals import Damaged, Invalid, NoRoom
from farm.cache.s3.backlog import Backlog
from farm.cache.s3.bucket import S3_ERRORS, Bucket, describe, is_outage
from farm.cache.s3.objects import Objects
from farm.cache.store import CacheStore, ResultCheck

log = logging.getLogger(__name__)
T = TypeVar("T")

# Up to here, fetching a blob costs about as much as asking whether it exists.
_SMALL = CHUNK
_LOOKUP_SECONDS = 20
_LOOKUPS_AT_ONCE = 64
_PROBE_SECONDS = 1


def connect(url: str) -> Objects:
    """Wrong settings are an error. An outage is not, since it must fail no build."""
    objects = Objects(Bucket(url, attempts=3, timeout=5))
    try:
        objects.check()
    except S3_ERRORS as error:
        if not is_outage(error):
            raise objects.bucket.explain(error) from error
        log.warning("%s does not answer, so uploads will wait on disk: %s", url, describe(error))
    return objects


class S3Store(CacheStore):
    """Asks S3 for what the disk lacks. Writes reach S3 through the disk's queue."""

    def __init__(self, disk: Disk, objects: Objects, scratch: str) -> None:
        super().__init__(disk)
        self.backlog = Backlog(disk, objects.bucket.url)
        self.errors = 0
        self.fetched_bytes = 0
        self.is_up = True
        self._objects = objects
        self._scratch = scratch
        self._closed = False
        self._queue_head = self._queue_moved = 0.0
        # Apart, so that a few huge blobs cannot hold up every lookup.
        self._quick = ThreadPoolExecutor(32)
        self._slow = ThreadPoolExecutor(8)
        self._blobs: Flights[Content | None] = Flights()
        self._heads: Flights[bool] = Flights()
        self._results: Flights[tuple[bytes, float] | None] = Flights()

    def close(self) -> None:
        self._closed = True
        for pool in (self._quick, self._slow):
            pool.shutdown(wait=False, cancel_futures=True)

    async def watch(self) -> None:
        """After a failure lookups skip S3, and this finds out when it is back, so that no client has to."""
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            if not self.is_up:
                with contextlib.suppress(*S3_ERRORS):
                    await asyncio.wrap_future(self._quick.submit(self._objects.head, "0" * 64))
                    log.info("S3 answers again")
                    self.is_up = True

    async def missing(self, digests: Collection[Digest], *, promise: bool = False) -> list[Digest]:
        absent = self.disk.missing(digests, promise=promise)
        return absent and await self._missing_in_s3(absent)

    async def get(self, digest: Digest) -> Content | None:
        """Tries S3 even when it seems down, since the client was promised this blob."""
        return self.disk.get(digest.hash) or await self._blobs.join(digest, partial(self._fetch, digest))

    async def size_of(self, hash_: str) -> int | None:
        if (size := await super().size_of(hash_)) is not None:
            return size
        stored = await self._ask(partial(self._objects.head, hash_))
        return stored.size if stored else None

    async def result(self, key: str, accept: ResultCheck, *, nearest_only: bool = False) -> bytes | None:
        stored = await super().result(key, accept)
        if stored is not None or nearest_only or not self.is_up:
            return stored
        found = await self._results.join(key, partial(self._ask, partial(self._objects.get_result, key)))
        # A copy that the disk has too was turned down a moment ago.
        if not found or found[0] == self.disk.read(key) or not await accept(found[0]):
            return None
        self._keep(key, Content.of(found[0]), date=found[1])
        return found[0]

    async def put(self, key: str, content: Content) -> None:
        """Waits a bounded time for the queue to make room."""
        deadline = time.monotonic() + WRITER_WAIT_SECONDS
        while True:
            try:
                return self.disk.put(key, content)
            except NoRoom:
                if time.monotonic() > deadline or not self._room_may_come():
                    raise
            await asyncio.sleep(0.1)

    async def gather(self, reads: Sequence[Awaitable[T]]) -> list[T]:
        return await asyncio.gather(*reads)

    def _room_may_come(self) -> bool:
        """False once the queue has stood still for a whole wait, so an outage slows a build only once."""
        if not (oldest := self.disk.oldest_queued()):
            return False
        if oldest != self._queue_head:
            self._queue_head, self._queue_moved = oldest, time.monotonic()
        return time.monotonic() - self._queue_moved < WRITER_WAIT_SECONDS

    def _keep(self, key: str, content: Content, *, date: float) -> None:
        """With no room to keep what came from S3, it is still served to those who are waiting."""
        with contextlib.suppress(NoRoom, sqlite3.OperationalError):
            self.disk.put(key, content, synced=date)

    async def _missing_in_s3(self, digests: list[Digest]) -> list[Digest]:
        """What cannot be found in time counts as missing, which at worst costs an upload or a rebuild."""
        unasked, found = iter(digests), set()

        async def ask_in_turn() -> None:
            for digest in unasked:
                if self.is_up and await self._has(digest):
                    found.add(digest)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                await asyncio.gather(*(ask_in_turn() for _ in digests[:_LOOKUPS_AT_ONCE]))
        return [digest for digest in digests if digest not in found]

    async def _has(self, digest: Digest) -> bool:
        if digest.size <= _SMALL:
            return await self._blobs.join(digest, partial(self._fetch, digest, insist=False)) is not None
        return await self._heads.join(digest, partial(self._head, digest))

    async def _head(self, digest: Digest) -> bool:
        stored = await self._ask(partial(self._objects.head, digest.hash))
        if stored is None or stored.size != digest.size:
            return False
        if stored.date < self.disk.stale_before():
            return bool(await self._ask(partial(self._objects.renew, *digest), slow=True))
        return True

    async def _fetch(self, digest: Digest, *, insist: bool = True) -> Content | None:
        fetched = await self._ask(partial(self._download, digest), slow=digest.size > _SMALL, insist=insist)
        if fetched is None:
            return None
        content, date = fetched
        self.fetched_bytes += content.size
        self._keep(digest.hash, content, date=date)
        return content

    def _download(self, digest: Digest) -> tuple[Content, float] | None:
        if (reply := self._objects.get(digest.hash)) is None:
            return None
        staging = Staging(self._scratch, digest.size)
        with contextlib.closing(reply["Body"]) as body:
            if reply["ContentLength"] != digest.size:
                return None
            for data in body.iter_chunks(CHUNK):
                if self._closed:
                    return None
                staging.write(data)
        try:
            return staging.finish(digest)[1], reply["LastModified"].timestamp()
        except Invalid as error:
            # Otherwise clients would be told that it is there, and never upload a good copy.
            with contextlib.suppress(*S3_ERRORS):
                self._objects.delete(digest.hash)
            raise Damaged(f"{self._objects.name(digest.hash)} is damaged in S3") from error

    async def _ask(
        self, call: Callable[[], T | None], *, slow: bool = False, insist: bool = False
    ) -> T | None:
        pool = self._slow if slow else self._quick
        try:
            # Calls that queued behind a failure do not each wait for their own.
            return await asyncio.wrap_future(pool.submit(lambda: call() if insist or self.is_up else None))
        except Damaged as error:
            self.errors += 1
            log.warning("%s", error)
        except S3_ERRORS as error:
            self.errors += 1
            if self.is_up:
                log.warning("S3 failed, so lookups use only the disk until it is back: %s", describe(error))
            self.is_up = False
        return None
