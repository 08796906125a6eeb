"""Compiles in the cache. Each is an ordinary action result, so any Remote Execution cache can keep it.

Its `stdout_raw` says what the compile took, and its files are the pieces of one zlib stream. Trouble with the
cache is never an error here: a lookup misses, an upload waits in the outbox and a lease is granted.
"""

import contextlib
import hashlib
import json
import threading
import time
import zlib
from collections import Counter
from typing import List, NamedTuple, Optional, Sequence, Set, Tuple

from farm.agent.net.grpc_client import Channel
from farm.agent.net.methods import GET_RESULT, READ_BATCH, TRADE, UPDATE_RESULT, WRITE_BATCH
from farm.agent.net.outbox import Outbox
from farm.agent.net.protobuf import field, fields, first
from farm.agent.protocol.bazel import Remote
from farm.agent.protocol.operation import dumps, loads
from farm.system.threads import in_background

FORMAT = "farm-compile 1"
PIECE = 1 << 20
TIMEOUT = 5.0
PAUSE = 15.0
"""How long a cache that did not answer is left alone."""
POLL, HEARTBEAT = 0.1, 1.0


class Past(NamedTuple):
    """What a compile took, and hashes of its compiler, its arguments and its sources."""

    seconds: float
    peak: int
    parts: Sequence[str] = ()


class CacheCalls:
    """Unary calls from many threads. A refusal and a silent cache both give None."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._idle: List[Channel] = []
        self._down_until = 0.0

    @property
    def is_down(self) -> bool:
        return time.monotonic() < self._down_until

    def call(self, method: str, request: bytes, kind: str = "") -> Optional[bytes]:
        """`kind` keeps a lookup out of the counts of Bazel's own."""
        while not self.is_down and self._remote.url.startswith("grpc"):
            try:
                channel, is_new = self._idle.pop(), False
            except IndexError:
                channel, is_new = Channel(self._remote, TIMEOUT), True
            try:
                answer = channel.call(method, request, {"x-farm-lookup": kind} if kind else {})
            except OSError as error:
                if is_new or not isinstance(error, ConnectionError):  # Else the cache has only restarted.
                    self._down_until = time.monotonic() + PAUSE
            else:
                self._idle.append(channel)
                return answer
        return None


class CompileCache:
    """Finds and keeps compiles by their keys, and by their names what each took the last time."""

    def __init__(self, remote: Remote, session: Optional[str], outbox: Outbox) -> None:
        self._remote, self._calls, self._outbox = remote, CacheCalls(remote), outbox
        self._instance = field(1, remote.instance)
        self.leases = LeaseClient(self._calls, session)

    @property
    def trouble(self) -> str:
        """Why a compile was not kept."""
        if not self._remote.url.startswith("grpc"):
            return "the cache speaks HTTP, and compiles are shared over gRPC"
        if self._remote.read_only:
            return ""
        return "the cache was out of reach" if self._calls.is_down else "the cache did not take it"

    def recall(self, name: str) -> Optional[Past]:
        with contextlib.suppress(IndexError, ValueError):
            return loads(Past, first(self._get("past", name), 5))
        return None

    def remember(self, name: str, past: Past) -> None:
        self._update("past", name, field(5, dumps(past)))

    def fetch(self, key: str) -> Optional[Tuple[Past, bytes]]:
        with contextlib.suppress(IndexError, ValueError, zlib.error):
            result = self._get("compile", key)
            past = loads(Past, first(result, 5))
            # A cache that is slower than the compiler is of no use.
            deadline, pieces = time.monotonic() + TIMEOUT + past.seconds, []
            for digest in (first(file, 2) for file in fields(result).get(2, ())):
                piece = first(self._calls.call(READ_BATCH, self._instance + field(2, digest)) or b"", 1, 2)
                if first(_digest(piece), 1) != first(digest, 1) or time.monotonic() > deadline:
                    return None
                pieces.append(piece)
            return past, zlib.decompress(b"".join(pieces))
        return None

    def store(self, key: str, past: Past, files: bytes) -> bool:
        if self._remote.read_only:
            return False
        packed, result = zlib.compress(files, 1), b""
        for start in range(0, len(packed), PIECE):
            piece = packed[start : start + PIECE]
            digest = _digest(piece)
            answer = self._upload(WRITE_BATCH, self._instance + field(2, field(1, digest) + field(2, piece)))
            if answer is None or first(answer, 1, 2, 1).strip(b"\0"):  # Its status code.
                return False
            result += field(2, field(1, f"{start:012}") + field(2, digest))
        return self._update("compile", key, result + field(5, dumps(past))) and not self._calls.is_down

    def _get(self, kind: str, key: str) -> bytes:
        return self._calls.call(GET_RESULT, self._address(kind, key) + field(3, True), kind) or b""

    def _update(self, kind: str, key: str, result: bytes) -> bool:
        request = self._address(kind, key) + field(3, result)
        return not self._remote.read_only and self._upload(UPDATE_RESULT, request) is not None

    def _upload(self, method: str, request: bytes) -> Optional[bytes]:
        answer = self._calls.call(method, request)
        if answer is None and self._calls.is_down:
            self._outbox.post_message(method, request)
            return b""
        return answer

    def _address(self, kind: str, key: str) -> bytes:
        return self._instance + field(2, _digest(f"{FORMAT} {kind} {key}".encode()))


class LeaseClient:
    """Tells the cache all the compiles that this job runs or waits for, at each change and every second."""

    def __init__(self, calls: CacheCalls, session: Optional[str]) -> None:
        self._calls, self._session = calls, session
        self._wanted: "Counter[str]" = Counter()
        self._granted: Set[str] = set()
        self._finished: Set[str] = set()
        self._changed, self._trading = threading.Condition(), threading.Lock()
        if session:
            in_background(self._keep_up)

    def claim(self, key: str) -> bool:
        """Whether the lease was granted at once. Either way it is wanted until it is released."""
        with self._changed:
            self._wanted[key] += 1
        self._trade()
        with self._changed:
            self._changed.notify_all()
            return key in self._granted

    def await_grant(self, key: str, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: key in self._granted, timeout)

    def finish(self, key: str) -> None:
        """The compile has ended, well or badly, so all who wait for it may go on at once."""
        with self._changed:
            self._finished |= {key} & self._granted
        self._trade()

    def release(self, key: str) -> None:
        with self._changed:
            self._wanted -= Counter([key])
            self._granted &= self._wanted.keys()
        self._trade()

    def _trade(self) -> None:
        with self._trading:
            with self._changed:
                wanted, finished, self._finished = list(self._wanted), list(self._finished), set()
            request = json.dumps({"session": self._session, "wanted": wanted, "finished": finished})
            answer = self._calls.call(TRADE, request.encode()) if self._session else None
            with self._changed:
                granted = set(json.loads(answer.decode())["granted"] if answer else wanted)
                if granted - self._granted:
                    self._granted |= granted & self._wanted.keys()
                    self._changed.notify_all()

    def _keep_up(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted.keys() - self._granted, HEARTBEAT)
            time.sleep(POLL)
            if self._wanted:
                self._trade()


def _digest(data: bytes) -> bytes:
    return field(1, hashlib.sha256(data).hexdigest()) + field(2, len(data))
