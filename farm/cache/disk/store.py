"""The disk as a store, and the housekeeping that it needs while a server runs."""

import asyncio
import logging
import sqlite3
from collections.abc import Collection

from farm.cache.content import Content
from farm.cache.disk.entries import Disk
from farm.cache.names import Digest
from farm.cache.store import CacheStore, ResultCheck

log = logging.getLogger(__name__)


class DiskStore(CacheStore):
    """A store that has only the local disk, and so never waits."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk

    async def missing(self, digests: Collection[Digest], *, promise: bool = False) -> list[Digest]:
        return self.disk.missing(digests, promise=promise)

    async def get(self, digest: Digest) -> Content | None:
        return self.disk.get(digest.hash)

    async def size_of(self, hash_: str) -> int | None:
        content = self.disk.get(hash_)
        return content.size if content else None

    async def result(self, key: str, accept: ResultCheck, *, nearest_only: bool = False) -> bytes | None:
        stored = self.disk.read(key)
        return stored if stored is not None and await accept(stored) else None

    async def put(self, key: str, content: Content) -> None:
        self.disk.put(key, content)

    def drop_damaged(self, key: str) -> None:
        self.disk.drop_damaged(key)

    async def tidy(self) -> None:
        disk = self.disk
        try:
            disk.record_uses()
            while disk.evict(down_to=disk.limit) or disk.shrink(spare=disk.limit // 32):
                await asyncio.sleep(0.01)
        except (OSError, sqlite3.Error) as error:
            log.warning("cannot tidy the cache's disk: %s", error)
