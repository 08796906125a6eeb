"""Condenses the execution log of a Bazel before 7.4, while Bazel writes it.

That log lists every input of every action, which comes to gigabytes. Here it becomes the compact format of
later releases: each file is named once, and the runs of inputs that actions have in common become sets.
"""

import contextlib
import gzip
import hashlib
import os
import re
import threading
import zlib
from typing import Dict, Iterator, List, NamedTuple, Tuple

from farm.agent.net import protobuf
from farm.agent.net.protobuf import field, varint
from farm.agent.protocol.bazel import CONDENSED_LOG

RAW_LOG = re.compile(r"spawns-(\d+)\.binary")
INTERVAL = 0.2
READ_SIZE = 8 << 20
PUNCH_HOLE = 3
"""FALLOC_FL_PUNCH_HOLE, with the FALLOC_FL_KEEP_SIZE that it needs."""
USUAL_RUN = 32
MOST_RUNS_FROM_A_FILE = 8

# The fields of a SpawnExec, and of the compact log's messages, in Bazel's spawn.proto.
INPUTS, LISTED_OUTPUTS, OUTPUTS, WALL_TIME, METRICS = 4, 5, 11, 17, 20
RENUMBERED = {1: 1, 2: 2, 3: 3, 18: 7, 10: 8, 14: 10, METRICS: 18}
CACHE_HIT, NEW_CACHE_HIT = 13, 12
ENTRY_ID, ENTRY_FILE, ENTRY_SET, ENTRY_SPAWN = 1, 3, 6, 7
SET_SETS, SET_FILES = 4, 5
SPAWN_INPUTS, SPAWN_OUTPUTS, SPAWN_DIGEST = 4, 6, 16
OUTPUT_MISSING, OUTPUT_ID, EXECUTION_TIME = 4, 5, 8
INPUT_TAG = INPUTS << 3 | protobuf.SIZED


class _Run(NamedTuple):
    """Some inputs that follow each other, known by the size and the hash of their bytes."""

    size: int
    digest: bytes
    id: bytes


class Condenser:
    """Turns the entries of a binary log into those of a compact one. Pure."""

    def __init__(self) -> None:
        self._count = 0
        self._new: List[bytes] = []
        self._files: Dict[bytes, int] = {}
        self._sets: Dict[bytes, bytes] = {}
        self._runs: Dict[bytes, List[_Run]] = {}

    def condense(self, spawn: bytes) -> bytes:
        start = 0
        while start < len(spawn) and spawn[start] < INPUT_TAG:
            start = protobuf.read_sized(spawn, start + 1)[1]
        runs, end = [], start
        while spawn[end : end + 1] == bytes([INPUT_TAG]):
            runs.append(self._run_at(spawn, end))
            end += runs[-1].size
        old = protobuf.fields(spawn[:start] + spawn[end:])
        listed = old.get(LISTED_OUTPUTS, [])
        outputs = [field(OUTPUT_ID, self._file(it)) for it in old.get(OUTPUTS, ())]
        outputs = outputs or [field(OUTPUT_MISSING, path) for path in listed]
        if outputs:
            # Bazel 6 logs the real key only for cache hits, and older versions never do.
            key = hashlib.sha256(b"".join([spawn[:start], *(it.digest for it in runs), *listed])).hexdigest()
            if WALL_TIME in old:
                old[METRICS] = [field(EXECUTION_TIME, old[WALL_TIME][0])]
            parts = [field(new, it) for number, new in RENUMBERED.items() for it in old.get(number, ())]
            parts += [field(NEW_CACHE_HIT, it[0]) for it in old.get(CACHE_HIT, ())]
            parts += [field(SPAWN_OUTPUTS, it) for it in outputs]
            inputs = self._add(ENTRY_SET, field(SET_SETS, b"".join(it.id for it in runs)))
            parts += [field(SPAWN_INPUTS, inputs), field(SPAWN_DIGEST, field(1, key))]
            self._add(ENTRY_SPAWN, b"".join(parts))
        new, self._new = self._new, []
        return b"".join(new)

    def _run_at(self, spawn: bytes, start: int) -> _Run:
        """A run ends where an input's own bytes say so, so one more input changes only the run around it."""
        file, end = protobuf.read_sized(spawn, start + 1)
        known = self._runs.setdefault(file, [])
        for run in known:
            if hashlib.sha1(spawn[start : start + run.size]).digest() == run.digest:
                return run
        files = [file]
        while zlib.crc32(file) % USUAL_RUN and spawn[end : end + 1] == bytes([INPUT_TAG]):
            file, end = protobuf.read_sized(spawn, end + 1)
            files.append(file)
        digest = hashlib.sha1(spawn[start:end]).digest()
        if digest not in self._sets:
            ids = b"".join(varint(self._file(it)) for it in files)
            self._sets[digest] = varint(self._add(ENTRY_SET, field(SET_FILES, ids)))
        run = _Run(end - start, digest, self._sets[digest])
        # One that the last input cut short would match where more follow too, and split those otherwise.
        if not zlib.crc32(file) % USUAL_RUN:
            known[:] = [run, *known[: MOST_RUNS_FROM_A_FILE - 1]]
        return run

    def _file(self, file: bytes) -> int:
        if file not in self._files:
            self._files[file] = self._add(ENTRY_FILE, file)
        return self._files[file]

    def _add(self, kind: int, message: bytes) -> int:
        self._count += 1
        entry = field(ENTRY_ID, self._count) + field(kind, message)
        self._new.append(varint(len(entry)) + entry)
        return self._count


class _GrowingLog:
    """One call's log, and how much of it has been condensed."""

    def __init__(self, raw: str, condensed: str) -> None:
        self._raw, self._condensed = raw, condensed
        self._condenser, self._offset = Condenser(), 0

    def catch_up(self) -> None:
        with open(self._raw, "r+b") as file:
            for spawns, end in _whole_entries(file.fileno(), self._offset):
                with open(self._condensed, "ab") as condensed:
                    condensed.write(gzip.compress(b"".join(map(self._condenser.condense, spawns)), 3))
                self._offset = end
                _free(file.fileno(), end)


def _whole_entries(descriptor: int, offset: int) -> Iterator[Tuple[List[bytes], int]]:
    """In batches, each with the offset after it."""
    size = READ_SIZE
    while True:
        data, spawns, at = os.pread(descriptor, size, offset), [], 0
        with contextlib.suppress(IndexError):
            while at < len(data):
                spawn, at = protobuf.read_sized(data, at)
                spawns.append(spawn)
        offset += at
        if spawns:
            yield spawns, offset
        if len(data) < size:
            return
        size = READ_SIZE if spawns else 2 * size


def _free(descriptor: int, size: int) -> None:
    """Gives the start of a file back to the disk, where Python and the file system can."""
    with contextlib.suppress(ImportError, AttributeError):
        import ctypes

        ctypes.CDLL(None).fallocate(descriptor, PUNCH_HOLE, ctypes.c_int64(0), ctypes.c_int64(size))


@contextlib.contextmanager
def condensing(folder: str) -> Iterator[None]:
    """Meanwhile, each `spawns-N.binary` in a job's folder becomes `actions-N`, and it is gone afterwards."""
    logs: Dict[str, _GrowingLog] = {}
    ending = threading.Event()

    def follow() -> None:
        is_last = False
        with contextlib.suppress(OSError, IndexError):  # The log only informs, so it fails no build.
            while not is_last:
                is_last = ending.wait(INTERVAL)
                for found in filter(None, map(RAW_LOG.fullmatch, os.listdir(folder))):
                    raw, condensed = f"{folder}/{found[0]}", f"{folder}/actions-{found[1]}{CONDENSED_LOG}"
                    logs.setdefault(raw, _GrowingLog(raw, condensed)).catch_up()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join()
        for name in filter(RAW_LOG.fullmatch, os.listdir(folder)):
            os.unlink(os.path.join(folder, name))
