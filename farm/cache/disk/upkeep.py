"""`stats`, `gc` and `verify` for a cache folder. All are safe beside running servers."""

import contextlib
import hashlib
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from farm.cache.disk.entries import Disk
from farm.cache.disk.folder import scratch_folder
from farm.cache.limits import MIB
from farm.cache.names import is_result
from farm.cache.refusals import Damaged
from farm.errors import FleetError

# The pause between batches, in which running servers get to write.
_SERVERS_TURN = 0.01


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What `farm cache stats` says that a folder or a bucket holds."""

    place: str
    results: int
    blobs: int
    bytes: int
    oldest_use: float | None
    backlog_objects: int = 0
    backlog_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class Collected:
    """What `farm cache gc` did to a folder or a bucket."""

    place: str
    freed_bytes: int
    kept_bytes: int


@dataclass(frozen=True, kw_only=True)
class Verified:
    """What `farm cache verify` found in a folder or a bucket."""

    place: str
    checked: int
    damaged: list[str]


class FolderUpkeep:
    """Measures, trims and checks one cache folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def usage(self) -> Usage:
        with self._opened() as disk:
            totals = disk.totals()
            (results,) = disk.index.execute("SELECT count(*) FROM entries WHERE key >= 'r'").fetchone()
            (oldest,) = disk.index.execute("SELECT min(stamp) FROM entries WHERE queued = 0").fetchone()
        return Usage(
            place=str(self._folder),
            results=results,
            blobs=totals.entries - results,
            bytes=totals.cost,
            oldest_use=oldest and min(oldest, time.time()),
            backlog_objects=totals.queued_entries,
            backlog_bytes=totals.queued_bytes,
        )

    def collect(self, *, max_size: int | None, unused_for: float | None) -> Collected:
        """Spares what builds were promised and what is waiting for S3."""
        # What servers write from now on stays, or a busy one would keep gc going for ever.
        began = time.time()
        goals = [] if unused_for is None else [(0, began - unused_for)]
        goals += [] if max_size is None else [(max_size, began)]
        with self._opened() as disk:
            for down_to, unused_since in goals:
                while disk.evict(down_to=down_to, unused_since=unused_since):
                    time.sleep(_SERVERS_TURN)
            while disk.shrink(spare=MIB):
                time.sleep(_SERVERS_TURN)
            with scratch_folder(self._folder):  # Making one sweeps away those of dead servers.
                freed = disk.evicted_bytes + _remove_strays(disk)
            return Collected(place=str(self._folder), freed_bytes=freed, kept_bytes=disk.totals().cost)

    def verify(self) -> Verified:
        """Removes what is damaged, so that it is uploaded or fetched afresh."""
        checked, damaged = 0, []
        with self._opened() as disk:
            if (verdict := disk.index.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
            for key in _keys(disk):
                checked += 1
                if not _is_sound(disk, key) and not _was_evicted(disk, key):
                    disk.drop_damaged(key)
                    damaged.append(key)
        return Verified(place=str(self._folder), checked=checked, damaged=damaged)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Disk]:
        try:
            with contextlib.closing(Disk(self._folder)) as disk:
                yield disk
        except sqlite3.Error as error:
            remedy = (
                "Check the free disk space. If the index is damaged, stop its servers and delete the folder."
            )
            raise FleetError(f"the index failed: {error}", place=str(self._folder), remedy=remedy) from error


def _keys(disk: Disk) -> Iterator[str]:
    """In short reads, since a long one would keep SQLite from reusing its journal."""
    query, last = "SELECT key FROM entries WHERE key > ? ORDER BY key LIMIT 500", ""
    while rows := disk.index.execute(query, (last,)).fetchall():
        yield from (key for (key,) in rows)
        (last,) = rows[-1]


def _is_listed(disk: Disk, key: str) -> bool:
    return bool(disk.index.execute("SELECT 1 FROM entries WHERE key = ?", (key,)).fetchall())


def _was_evicted(disk: Disk, key: str) -> bool:
    """Takes the lock, since an eviction deletes the file before it commits."""
    with disk.transaction():
        return not _is_listed(disk, key)


def _is_sound(disk: Disk, key: str) -> bool:
    if (content := disk.get(key, as_use=False)) is None:
        return False
    try:
        return hash_of(content.chunks()) == key or is_result(key)
    except Damaged:
        return False


def hash_of(chunks: Iterable[bytes]) -> str:
    sha256 = hashlib.sha256()
    for chunk in chunks:
        sha256.update(chunk)
    return sha256.hexdigest()


def _remove_strays(disk: Disk) -> int:
    """A server killed between moving a file in and recording it leaves one."""
    freed = 0
    for path in disk.folder.glob("blobs/??/*"):
        if re.fullmatch("[0-9a-f]{64}", path.name) and not _is_listed(disk, path.name):
            with disk.transaction(), contextlib.suppress(FileNotFoundError):
                if not _is_listed(disk, path.name):
                    freed += path.stat().st_size
                    path.unlink()
    return freed
