"""Action results by key, for any protocol: what counts as a hit, who waits for whom, and the counts."""

from collections.abc import Callable
from functools import partial

from farm.cache.content import Content
from farm.cache.leases.gate import Claimant, LeaseGate
from farm.cache.names import Digest
from farm.cache.refusals import Missing
from farm.cache.results import named_blobs, needed_blobs
from farm.cache.store import CacheStore
from farm.cache.traffic import Traffic
from farm.cache.wire.cache_pb2 import ActionResult


class ActionCache:
    """Answers lookups from a store, and holds a miss open while another node runs that action."""

    def __init__(self, store: CacheStore, traffic: Traffic) -> None:
        self.leases = LeaseGate()
        self._store = store
        self._traffic = traffic

    async def look_up(self, key: str, claim: Callable[[], Claimant | None] = lambda: None) -> bytes:
        """The encoded result, or `Missing`. After a miss, `claim` says who would run the action for all."""
        result = await self.find(key)
        if result is None and (claimant := claim()):
            # What a lease holder makes arrives at this server, so there is no need to ask further tiers.
            look_again = partial(self._store.result, key, self._is_complete, nearest_only=True)
            result = await self.leases.after_miss(key.encode(), claimant, look_again)
        if result is None:
            self._traffic.misses += 1
            raise Missing("no result for this action")
        self._traffic.hits += 1
        self._traffic.bytes_out += len(result)
        return result

    async def look_up_for_wrapper(self, key: str, *, is_compile: bool) -> bytes:
        """A compiler's wrapper has leases of its own, and its lookups are counted apart from Bazel's."""
        result = await self.find(key)
        self._traffic.compiles["miss" if result is None else "hit"] += is_compile
        if result is None:
            raise Missing("no result for this compile")
        return result

    async def record(self, key: str, result: ActionResult) -> bytes:
        """Stores a result, hands it to the lookups that wait for it, and returns it encoded."""
        named_blobs(result)  # Refuses a malformed digest now, while the client is listening.
        encoded = result.SerializeToString()
        await self._store.put(key, Content.of(encoded))
        self.leases.stored(key.encode())
        self._traffic.bytes_in += len(encoded)
        return encoded

    async def find(self, key: str) -> bytes | None:
        """A result whose blobs are all there, which are then promised. Nothing is counted or held."""
        return await self._store.result(key, self._is_complete)

    async def _is_complete(self, result: bytes) -> bool:
        needed = await needed_blobs(result, self._read_if_found)
        return needed is not None and not await self._store.missing(needed, promise=True)

    async def _read_if_found(self, digest: Digest) -> bytes:
        """A lookup, unlike a read, does not wait for a tier that is down."""
        if await self._store.missing([digest]):
            raise Missing
        return await self._store.read(digest)
