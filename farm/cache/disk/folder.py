"""The layout of a cache folder, and opening it. Any number of processes may have one open.

format        the layout's version
index.sqlite  every entry, the bytes of small ones, and the queue for S3
blobs/ab/...  large blobs, named by hash
scratch/ID/   uploads in progress, a folder for each process
uploader.lock held by whoever works on that queue, and touched when something gets through
"""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from pathlib import Path

from farm.errors import BadInput, FleetError

FORMAT = "farm-cache 1\n"
INDEX = "index.sqlite"
UPLOADER_LOCK = "uploader.lock"

_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    cost INTEGER NOT NULL,  -- bytes of disk
    stamp REAL NOT NULL,    -- its last use, or the end of its promise if that is later
    queued REAL NOT NULL,   -- since when it has waited for S3, or 0
    synced REAL NOT NULL    -- the date of its copy in S3, or 0
);
CREATE INDEX evictable ON entries (stamp) WHERE queued = 0;
CREATE INDEX backlog ON entries (queued) WHERE queued > 0;
-- Apart from entries, so that recording a use does not rewrite the data.
CREATE TABLE bodies (id INTEGER PRIMARY KEY, sums BLOB NOT NULL, data BLOB);
-- One row, so that starting never counts anything.
CREATE TABLE totals (entries, cost, queued_entries, queued_bytes, bucket, bucket_since);
INSERT INTO totals VALUES (0, 0, 0, 0, '', 0);

CREATE TRIGGER added AFTER INSERT ON entries BEGIN
    UPDATE totals SET entries = entries + 1, cost = cost + new.cost,
        queued_entries = queued_entries + (new.queued > 0),
        queued_bytes = queued_bytes + (new.queued > 0) * new.size;
END;
CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
    DELETE FROM bodies WHERE id = old.id;
    UPDATE totals SET entries = entries - 1, cost = cost - old.cost,
        queued_entries = queued_entries - (old.queued > 0),
        queued_bytes = queued_bytes - (old.queued > 0) * old.size;
END;
CREATE TRIGGER requeued AFTER UPDATE OF queued ON entries BEGIN
    UPDATE totals SET queued_entries = queued_entries + (new.queued > 0) - (old.queued > 0),
        queued_bytes = queued_bytes + ((new.queued > 0) - (old.queued > 0)) * new.size;
END;
COMMIT;
"""


def stores_in(folder: Path) -> list[Path]:
    """The folder itself, or the stores that the embedded cache keeps in it, one for each bucket."""
    found = (
        [folder] if (folder / INDEX).exists() else sorted(path.parent for path in folder.glob(f"*/{INDEX}"))
    )
    if not found:
        remedy = "Name a cache with --dir or --s3, as `farm cache serve` was given it."
        raise BadInput("there is no cache here", place=str(folder), remedy=remedy)
    return found


def open_index(folder: Path) -> sqlite3.Connection:
    """Makes the folder a cache if it is new."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _locked(folder):
        _check_format(folder)
        try:
            return _connect(folder / INDEX)
        except sqlite3.Error as error:
            remedy = "Check the folder's permissions and free space. If it is damaged, delete the folder."
            cause = f"cannot open the cache's index: {error}"
            raise FleetError(cause, place=str(folder), remedy=remedy) from error


@contextlib.contextmanager
def scratch_folder(folder: Path) -> Iterator[str]:
    """This process's folder for uploads. Its lock tells others that the owner is alive."""
    path = folder / "scratch" / uuid.uuid4().hex
    with contextlib.ExitStack() as stack:
        with _locked(folder):
            for other in folder.glob("scratch/" + "[0-9a-f]" * 32):
                with contextlib.suppress(OSError), _locked(other, fcntl.LOCK_NB):
                    shutil.rmtree(other)
            path.mkdir(parents=True)
            stack.enter_context(_locked(path))
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        yield str(path)


def _check_format(folder: Path) -> None:
    marker = folder / "format"
    found = marker.read_text(errors="replace") if marker.exists() else ""
    if not found:
        marker.write_text(FORMAT)
    elif found != FORMAT:
        cause = f"its format is {found[:40].strip()!r}, and this farm reads {FORMAT.strip()!r}"
        raise BadInput(cause, place=str(folder), remedy="Upgrade farm, or choose another folder.")


def _connect(path: Path) -> sqlite3.Connection:
    index = sqlite3.connect(path, timeout=60, isolation_level=None, cached_statements=512)
    if not index.execute("SELECT 1 FROM sqlite_master").fetchall():
        index.execute("PRAGMA auto_vacuum = INCREMENTAL")
        index.execute("PRAGMA journal_mode = WAL")
        index.executescript(_SCHEMA)
    # A commit survives kill -9 without an fsync. A power cut can lose the last few, but not the index.
    index.execute("PRAGMA synchronous = NORMAL")
    index.execute("PRAGMA cache_size = -32768")
    index.execute("PRAGMA temp_store = MEMORY")
    return index


@contextlib.contextmanager
def _locked(folder: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
