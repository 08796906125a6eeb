"""The entries on disk, under a size limit, with the least recently used going first.

Files are moved in and deleted only under the index's write lock, so processes that share a folder agree on
what it holds. An instance belongs to one thread.
"""

import contextlib
import logging
import math
import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from farm.cache.content import MAX_INLINE, Content, OpenFile
from farm.cache.disk.folder import open_index
from farm.cache.limits import DEFAULT_DISK, MIB, PROMISE_SECONDS, S3_RENEWAL_SECONDS
from farm.cache.names import Digest, is_result
from farm.cache.refusals import Damaged, NoRoom
from farm.units import format_size

log = logging.getLogger(__name__)

_PAGE = 4096
_ROW_COST = 256
_KEYS_PER_QUERY = 250
_RECOUNT_SECONDS = 30
# A promise is made for longer than needed, so that the hits that follow write nothing.
_PROMISED = PROMISE_SECONDS + 1800


class Totals(NamedTuple):
    """The running sums that the index keeps, so that nothing has to be counted."""

    entries: int
    cost: int
    queued_entries: int
    queued_bytes: int


class Victim(NamedTuple):
    """An entry that could be evicted."""

    used: float
    key: str
    cost: int


class Disk:
    """The blobs and results in one cache folder."""

    def __init__(self, folder: Path, limit: int = DEFAULT_DISK, *, bucket: str | None = None) -> None:
        """With a `bucket`, new entries join the queue for it and are not evicted until they are there."""
        self.folder = folder
        self.limit = limit
        self.evicted_bytes = 0
        self.damaged_entries = 0
        self.broken_promises = 0
        self.index = open_index(folder)
        self._blobs = str(folder / "blobs")
        self._has_bucket = bucket is not None
        self._bucket_since = self._bind(bucket) if bucket else 0.0
        self._crowded = (0.0, False)
        self._uses: dict[int, float] = {}
        journal = min(16 * MIB, max(limit // 32, 16 * _PAGE))
        self.index.execute(f"PRAGMA wal_autocheckpoint = {journal // _PAGE}")
        self.index.execute(f"PRAGMA journal_size_limit = {2 * journal}")

    def close(self) -> None:
        self.record_uses()
        self.index.close()

    def totals(self) -> Totals:
        query = "SELECT entries, cost, queued_entries, queued_bytes FROM totals"
        return Totals(*self.index.execute(query).fetchone())

    def oldest_queued(self) -> float | None:
        """Since when the head of the queue for S3 has waited."""
        since: float | None = self.index.execute(
            "SELECT min(queued) FROM entries WHERE queued > 0"
        ).fetchone()[0]
        return since

    def path(self, key: str) -> str:
        return f"{self._blobs}/{key[:2]}/{key}"

    def get(self, key: str, *, as_use: bool = True) -> Content | None:
        query = "SELECT id, size, sums, data FROM entries JOIN bodies USING (id) WHERE key = ?"
        try:
            row = self.index.execute(query, (key,)).fetchone()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CORRUPT:
                raise
            log.error("%s is lost to damage in the index; run `farm cache verify`", key)
            return None
        if row is None:
            return None
        id_, size, sums, data = row
        if as_use:
            self._uses[id_] = time.time()
        try:
            return Content(size, sums, data if data is not None else self._open(key))
        except FileNotFoundError:
            return None

    def read(self, key: str, *, as_use: bool = True) -> bytes | None:
        """All of a small entry."""
        try:
            content = self.get(key, as_use=as_use)
            return content.read() if content else None
        except Damaged:
            self.drop_damaged(key)
            return None

    def missing(self, digests: Collection[Digest], *, promise: bool = False) -> list[Digest]:
        """Those that are not here. The rest count as used, and with `promise` are safe from eviction."""
        now = time.time()
        rows = self._rows([digest[0] for digest in digests])
        lapsing = promise and [row[1] for row in rows.values() if row[3] < now + PROMISE_SECONDS]
        if lapsing and not self._promise(lapsing, now + _PROMISED):
            rows = self._rows(list(rows))  # Another process has evicted one since we looked.
        absent = []
        for digest in digests:
            key, size = digest
            row = rows.get(key)
            if row and row[2] == size and (size <= MAX_INLINE or self._has_file(key, size)):
                self._uses[row[1]] = now
            elif size:
                absent.append(digest)
        return absent

    def put(self, key: str, content: Content, *, synced: float = 0.0) -> None:
        """Stores or replaces an entry. `synced` is the date of its copy in S3, if it came from there."""
        now = time.time()
        size, sums, source = content
        inline = isinstance(source, bytes)
        cost = _ROW_COST + (size if inline else -(-size // _PAGE) * _PAGE)
        with self.transaction():
            stamp = now
            if old := self.index.execute(
                "SELECT id, stamp, synced FROM entries WHERE key = ?", (key,)
            ).fetchone():
                self.index.execute("DELETE FROM entries WHERE id = ?", old[:1])
                stamp = max(stamp, old[1])
                synced = synced if is_result(key) else max(synced, old[2])
            queued = now if self._has_bucket and synced < self.stale_before() else 0
            if not self._make_room(cost, now):
                raise NoRoom(self._why_full())
            row = (key, size, cost, stamp, queued, synced)
            id_ = self.index.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
            self.index.execute("INSERT INTO bodies VALUES (?, ?, ?)", (id_, sums, source if inline else None))
            if isinstance(source, OpenFile):
                source.keep_as(self.path(key))

    def drop_damaged(self, key: str) -> None:
        log.warning("%s is damaged on disk, and now counts as missing", key)
        self.damaged_entries += 1
        with contextlib.suppress(sqlite3.OperationalError), self.transaction():
            self._remove(key)

    def evict(self, *, down_to: int = 0, unused_since: float = math.inf) -> int:
        """Evicts one short batch, so that other writers never wait long. Returns the bytes freed."""
        if (excess := self.totals().cost - down_to) <= 0:
            return 0
        with self.transaction():
            self._write_uses()
            # S3 can keep a promise for us. Promised entries still go last: their stamps are in the future.
            until = min(unused_since, math.inf if self._has_bucket else time.time())
            return self._evict(self._victims(excess, -math.inf, until, 256))

    def shrink(self, *, spare: int) -> bool:
        """Gives some of the index's free space back, if it has more than `spare`. Whether it did."""
        if self.index.execute("PRAGMA freelist_count").fetchone()[0] * _PAGE <= spare:
            return False
        self.index.executescript("PRAGMA incremental_vacuum(1024)")
        return True

    def record_uses(self) -> None:
        """Uses gather in memory, since writing each would cost more than serving it."""
        if self._uses:
            with contextlib.suppress(sqlite3.OperationalError), self.transaction():
                self._write_uses()

    def stale_before(self) -> float:
        """A copy in S3 from before this time has to be renewed, or made again."""
        return max(time.time() - S3_RENEWAL_SECONDS, self._bucket_since)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.index.execute("BEGIN IMMEDIATE")
        with self.index:
            yield

    def _bind(self, bucket: str) -> float:
        """What was copied to an earlier bucket says nothing about this one."""
        self.index.execute(
            "UPDATE totals SET bucket_since = (bucket != '') * ?, bucket = ? WHERE bucket != ?",
            (time.time(), bucket, bucket),
        )
        return float(self.index.execute("SELECT bucket_since FROM totals").fetchone()[0])

    def _open(self, key: str) -> OpenFile:
        return OpenFile(os.open(self.path(key), os.O_RDONLY))

    def _has_file(self, key: str, size: int) -> bool:
        try:
            return os.stat(self.path(key)).st_size == size
        except FileNotFoundError:
            return False

    def _rows(self, keys: list[str]) -> dict[str, tuple[str, int, int, float]]:
        rows = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT key, id, size, stamp FROM entries WHERE key IN (?{',?' * (len(some) - 1)})"
            rows.update({row[0]: row for row in self.index.execute(query, some).fetchall()})
        return rows

    def _promise(self, ids: list[int], until: float) -> bool:
        """Whether all of them were still there."""
        try:
            with self.transaction():
                query = "UPDATE entries SET stamp = ? WHERE id = ?"
                return self.index.executemany(query, [(until, id_) for id_ in ids]).rowcount == len(ids)
        except sqlite3.OperationalError:
            # A full disk still serves hits. Nothing can be evicted from it either.
            return False

    def _write_uses(self) -> None:
        uses, self._uses = sorted(self._uses.items()), {}
        self.index.executemany("UPDATE entries SET stamp = ?2 WHERE id = ?1 AND stamp < ?2", uses)
        # A promise that is in force starts again, so that the one unused for longest is the first to break.
        query = f"UPDATE entries SET stamp = max(stamp, ?2 + {_PROMISED}) WHERE id = ?1 AND stamp > ?2 + 60"
        self.index.executemany(query, uses)
        if self._has_bucket:
            stale = self.stale_before()
            query = "UPDATE entries SET queued = ? WHERE id = ? AND queued = 0 AND synced < ?"
            self.index.executemany(query, [(when, id_, stale) for id_, when in uses])

    def _make_room(self, cost: int, now: float) -> bool:
        # A store over a lowered limit is trimmed in the background; a writer frees only its own share.
        excess = min(cost, self.index.execute("SELECT cost FROM totals").fetchone()[0] + cost - self.limit)
        if excess <= 0:
            return True
        self._write_uses()
        unpromised = self._victims(excess, -math.inf, now, -1)
        promised = [it._replace(used=it.used - _PROMISED) for it in self._victims(excess, now, math.inf, -1)]
        # Promises to builds that may be long over must not leave the one in hand to evict its own files.
        are_older = promised and unpromised and promised[0] < unpromised[-1]
        in_order = sorted if are_older and self._is_crowded_by_promises(now) else list
        victims = _enough(in_order(unpromised + promised), excess)
        if sum(it.cost for it in victims) < excess:
            return False
        if not self._has_bucket:
            self.broken_promises += len(set(victims).intersection(promised))
        self._evict(victims)
        return True

    def _is_crowded_by_promises(self, now: float) -> bool:
        """Adding them up reads them all, so the answer is kept for a while."""
        if now - self._crowded[0] > _RECOUNT_SECONDS:
            query = "SELECT total(cost) FROM entries WHERE queued = 0 AND stamp > ?"
            self._crowded = (now, self.index.execute(query, (now,)).fetchone()[0] > self.limit / 2)
        return self._crowded[1]

    def _victims(self, wanted: int, since: float, until: float, at_most: int) -> list[Victim]:
        query = "SELECT stamp, key, cost FROM entries WHERE queued = 0 AND stamp > ? AND stamp <= ? "
        rows = self.index.execute(query + "ORDER BY stamp LIMIT ?", (since, until, at_most))
        with contextlib.closing(rows):
            return _enough(map(Victim._make, rows), wanted)

    def _evict(self, victims: list[Victim]) -> int:
        for victim in victims:
            self._remove(victim.key)
        freed = sum(victim.cost for victim in victims)
        self.evicted_bytes += freed
        return freed

    def _remove(self, key: str) -> None:
        self.index.execute("DELETE FROM entries WHERE key = ?", (key,))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path(key))

    def _why_full(self) -> str:
        limit, backlog = format_size(self.limit), self.totals().queued_bytes
        if backlog:
            return f"the cache's {limit} of disk is taken up by {format_size(backlog)} waiting for S3"
        return f"the entry is larger than the cache's {limit} of disk"


def _enough(oldest_first: Iterable[Victim], wanted: int) -> list[Victim]:
    victims = []
    for victim in oldest_first:
        victims.append(victim)
        if (wanted := wanted - victim.cost) <= 0:
            break
    return victims
