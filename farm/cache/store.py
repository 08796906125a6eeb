"""Where blobs and results are kept: on disk, and with the store in `s3` in a bucket behind that too."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

from farm.cache.content import Content
from farm.cache.disk.entries import Disk
from farm.cache.names import Digest
from farm.cache.refusals import Damaged, Missing

T = TypeVar("T")
ResultCheck = Callable[[bytes], Awaitable[bool]]


class CacheStore:
    """Blobs and encoded results on the local disk. Only a store with a further tier ever waits."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk

    async def missing(self, digests: Collection[Digest], *, promise: bool = False) -> list[Digest]:
        """Those that are not here. With `promise`, the rest stay for `PROMISE_SECONDS`."""
        return self.disk.missing(digests, promise=promise)

    async def get(self, digest: Digest) -> Content | None:
        """What is stored under a blob's hash."""
        return self.disk.get(digest.hash)

    async def size_of(self, hash_: str) -> int | None:
        """For a protocol that names a blob by its hash alone."""
        content = self.disk.get(hash_)
        return content.size if content else None

    async def result(self, key: str, accept: ResultCheck, *, nearest_only: bool = False) -> bytes | None:
        """The nearest tier's copy of a result that `accept` agrees to."""
        stored = self.disk.read(key)
        return stored if stored is not None and await accept(stored) else None

    async def put(self, key: str, content: Content) -> None:
        """Returns once the entry would survive kill -9."""
        self.disk.put(key, content)

    def drop_damaged(self, key: str) -> None:
        """Forgets the disk's copy. A further tier may have a good one."""
        self.disk.drop_damaged(key)

    async def gather(self, reads: Sequence[Awaitable[T]]) -> list[T]:
        """Awaits many reads. By default they take turns, since tasks cost more than reading a disk does."""
        return [await read for read in reads]

    async def open(self, digest: Digest) -> Content:
        content = await self.get(digest) if digest.size else Content.of(b"")
        if content is None or content.size != digest.size:
            raise Missing(f"the blob {digest} is not in the cache")
        return content

    async def read(self, digest: Digest) -> bytes:
        """All of a small blob."""
        try:
            return (await self.open(digest)).read()
        except Damaged:
            self.drop_damaged(digest.hash)
            return (await self.open(digest)).read()
