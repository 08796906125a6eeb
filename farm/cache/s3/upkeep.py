"""`stats`, `gc` and `verify` for a bucket. All are safe beside running servers."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from farm.cache.content import CHUNK
from farm.cache.disk.upkeep import Collected, Usage, Verified, hash_of
from farm.cache.limits import S3_SPARED_SECONDS
from farm.cache.names import is_result
from farm.cache.refusals import Damaged
from farm.cache.s3.bucket import Bucket
from farm.cache.s3.objects import Objects, StoredObject

T = TypeVar("T")


class BucketUpkeep:
    """Measures, trims and checks the cache in one bucket."""

    def __init__(self, url: str, clock: Callable[[], float] = time.time) -> None:
        self._bucket = Bucket(url)
        self._objects = Objects(self._bucket)
        self._clock = clock

    def usage(self) -> Usage:
        results = blobs = size = 0
        oldest = None
        with self._bucket.explained():
            for stored in self._objects.listing():
                results += is_result(stored.key)
                blobs += not is_result(stored.key)
                size += stored.size
                oldest = min(oldest or stored.date, stored.date)
        return Usage(place=self._bucket.url, results=results, blobs=blobs, bytes=size, oldest_use=oldest)

    def collect(self, *, max_size: int | None, unused_for: float | None) -> Collected:
        with self._bucket.explained():
            bytes_by_second: Counter[int] = Counter()
            for stored in self._objects.listing():
                bytes_by_second[int(stored.date)] += stored.size
            before = cutoff(bytes_by_second, self._clock(), max_size=max_size, unused_for=unused_for)

            def delete_if_still_old(listed: StoredObject) -> int:
                stored = self._objects.head(listed.key)
                if stored is None or stored.date >= before:
                    return 0
                self._objects.delete(stored.key)
                return stored.size

            old = (stored for stored in self._objects.listing() if stored.date < before)
            freed = sum(_in_parallel(delete_if_still_old, old))
            self._objects.abort_uploads(older_than=S3_SPARED_SECONDS)
        kept = bytes_by_second.total() - freed
        return Collected(place=self._bucket.url, freed_bytes=freed, kept_bytes=kept)

    def verify(self) -> Verified:
        """Downloads everything, and removes what is damaged."""
        with self._bucket.explained():
            verdicts = Counter(_in_parallel(self._remove_if_damaged, self._objects.listing()))
        damaged = [key for key in verdicts if key]
        return Verified(place=self._bucket.url, checked=verdicts.total(), damaged=damaged)

    def _remove_if_damaged(self, stored: StoredObject) -> str | None:
        """Returns the key of an object that was damaged."""
        with contextlib.suppress(Damaged):
            if is_result(stored.key):
                self._objects.get_result(stored.key)
                return None
            reply = self._objects.get(stored.key)
            if reply is None or hash_of(reply["Body"].iter_chunks(CHUNK)) == stored.key:
                return None
        self._objects.delete(stored.key)
        return stored.key


def cutoff(
    bytes_by_second: Mapping[int, int], now: float, *, max_size: int | None, unused_for: float | None
) -> float:
    """The date before which objects go. Never so late that a running build could be counting on one."""
    before = -math.inf if unused_for is None else now - unused_for
    kept = 0
    for second in sorted(bytes_by_second, reverse=True):
        kept += bytes_by_second[second]
        if max_size is not None and kept > max_size:
            before = max(before, second + 1)
            break
    return min(before, now - S3_SPARED_SECONDS)


def _in_parallel(work: Callable[[StoredObject], T], items: Iterable[StoredObject]) -> Iterator[T]:
    remaining = iter(items)
    with ThreadPoolExecutor(16) as pool:
        while some := list(islice(remaining, 256)):
            yield from pool.map(work, some)
