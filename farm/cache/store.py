"""Where blobs and results are kept. `disk` has the basic store, and `s3` one that wraps it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import TypeVar

from farm.cache.content import Content
from farm.cache.names import Digest
from farm.cache.refusals import Damaged, Missing

T = TypeVar("T")
ResultCheck = Callable[[bytes], Awaitable[bool]]


class CacheStore(ABC):
    """A place for blobs and encoded results, which may have further tiers behind it."""

    @abstractmethod
    async def missing(self, digests: Collection[Digest], *, promise: bool = False) -> list[Digest]:
        """Those that are not here. With `promise`, the rest stay for `PROMISE_SECONDS`."""

    @abstractmethod
    async def get(self, digest: Digest) -> Content | None:
        """What is stored under a blob's hash."""

    @abstractmethod
    async def size_of(self, hash_: str) -> int | None:
        """For a protocol that names a blob by its hash alone."""

    @abstractmethod
    async def result(self, key: str, accept: ResultCheck, *, nearest_only: bool = False) -> bytes | None:
        """The nearest tier's copy of a result that `accept` agrees to."""

    @abstractmethod
    async def put(self, key: str, content: Content) -> None:
        """Returns once the entry would survive kill -9."""

    @abstractmethod
    def drop_damaged(self, key: str) -> None:
        """Forgets the nearest tier's copy. A further tier may have a good one."""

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
