"""Serves a job's compiler wrappers: slots on this node, and results and leases from the cache."""

import contextlib
import hashlib
import os
import socket
import threading
import time
from typing import Callable, List, Optional, Tuple

from farm.agent.compiles import wrapper  # noqa: F401 - A sandbox could not write its bytecode.
from farm.agent.compiles.link import FOLDER, Arrival, BrokerLink, CompileInputs, Finish, Go, socket_address
from farm.agent.compiles.slots import Slots, Ticket
from farm.agent.host import limits
from farm.agent.net.compile_cache import CompileCache, Past
from farm.agent.net.outbox import Outbox
from farm.agent.protocol.jobs import LOOK_AHEAD, CompileRecord, JobSpec
from farm.agent.serve import program
from farm.agent.toolchains.measure import Digests
from farm.system import files
from farm.system.threads import in_background

MEMORY_SHARE = 0.8
"""Of the node's memory. The rest is for Bazel's server and the system."""
WORTH_ORDERING = 1.0
"""Seconds. Until a compile is known to take this long, Bazel is not asked for more than can run."""
UPLOAD_PATIENCE = 30.0
PARTS = ("the compiler differs", "its arguments differ", "its source or headers differ")


class Broker:
    """Has a thread for each wrapper, from `start` to `stop`. It calls `on_parked` when one begins to wait."""

    def __init__(self, root: str, spec: JobSpec, outbox: Outbox, on_parked: Callable[[], None]) -> None:
        self.records: List[CompileRecord] = []
        self.wrappers: List[int] = []
        """The process ids of those that are being served."""
        self._root, self._on_parked = root, on_parked
        self._cache = CompileCache(spec.bazel.remote, spec.id if spec.sharers else None, outbox)
        self._slots = Slots(spec.slots, int(MEMORY_SHARE * limits.memory(os.environ)))
        self._changed = threading.Condition()
        self._digests, self._hashing = Digests(os.path.join(root, "programs.json")), threading.Lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._waiting = self._serving = 0
        self._longest = 0.0

    @property
    def parked(self) -> int:
        """How many of Bazel's running actions are only waiting here."""
        return self._waiting + len(self._slots.queued)

    @property
    def ahead(self) -> int:
        """How many more compiles Bazel should start, so that the longest can be picked from them."""
        return max(0, LOOK_AHEAD - len(self._slots.queued)) if self._longest >= WORTH_ORDERING else 0

    def start(self) -> None:
        folder = os.path.join(self._root, FOLDER)
        os.makedirs(folder, 0o700, exist_ok=True)
        files.remove(os.path.join(folder, "socket"))
        with socket_address(self._root) as address:
            self._listener.bind(address)
        self._listener.listen(1024)
        files.write_launcher(os.path.join(folder, "wrapper"), program(self._root, "compiles.wrapper.main"))
        in_background(self._accept)

    def stop(self) -> None:
        files.remove(os.path.join(self._root, FOLDER, "wrapper"))
        with self._changed:
            self._changed.wait_for(lambda: not self._serving, UPLOAD_PATIENCE)
        self._digests.save()

    def _accept(self) -> None:
        while True:
            try:
                in_background(self._serve, self._listener.accept()[0])
            except OSError:  # Out of descriptors, perhaps, until a wrapper ends.
                time.sleep(0.1)

    def _serve(self, connection: socket.socket) -> None:
        pid = int.from_bytes(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[:4], "little")
        ticket = Ticket()
        with self._changed:
            self._serving += 1
            self.wrappers.append(pid)
        try:
            with contextlib.suppress(OSError), connection, contextlib.ExitStack() as leases:
                self._see_through(BrokerLink(connection), ticket, leases)
        finally:
            with contextlib.suppress(OSError):  # Or the reader that shares it would keep it open.
                connection.shutdown(socket.SHUT_RDWR)
            self._leave(ticket)
            with self._changed:
                self._serving -= 1
                self.wrappers.remove(pid)
                self._changed.notify_all()

    def _see_through(self, link: BrokerLink, ticket: Ticket, leases: contextlib.ExitStack) -> None:
        arrival, _ = link.receive(Arrival)
        name = files.short_hash(arrival)
        past = self._cache.recall(name)
        if past:
            ticket.seconds, ticket.peak = past.seconds, past.peak
            self._longest = max(self._longest, past.seconds)
        waited = self._take_slot(ticket, link)
        link.send(Go())

        inputs, _ = link.receive(CompileInputs)
        parts = [] if inputs.unshared else [self._hash_programs(inputs), inputs.arguments, inputs.sources]
        key = hashlib.sha256(" ".join(parts).encode()).hexdigest()
        found = self._cache.fetch(key) if parts else None
        if parts and not found:
            leases.callback(self._cache.leases.release, key)
            found, seconds = self._await_turn(key, ticket, link)
            waited += seconds
        if found:
            self._leave(ticket)
            self.records.append(CompileRecord(arrival.source, arrival.output, True, found[0].seconds, waited))
            link.send(Go(), found[1])
            return
        link.send(Go())

        finish, packed = link.receive(Finish)
        if finish.killed:
            ticket.alone = True
            waited += self._take_slot(ticket, link)
            link.send(Go())
            finish, packed = link.receive(Finish)
        self._leave(ticket)
        link.send(Go())

        now = Past(finish.seconds, finish.peak, parts)
        is_kept = bool(packed) and self._cache.store(key, now, packed)
        self._cache.leases.finish(key)
        if arrival.output != os.devnull and not finish.status:
            self._cache.remember(name, now)
            why = inputs.unshared or finish.unshared or self._why_missed(past, now, is_kept)
            record = CompileRecord(arrival.source, arrival.output, False, finish.seconds, waited, finish.peak)
            self.records.append(record._replace(why=why, ran_alone=ticket.alone))

    def _await_turn(
        self, key: str, ticket: Ticket, link: BrokerLink
    ) -> Tuple[Optional[Tuple[Past, bytes]], float]:
        """Another node's result, or else nothing, with the lease and a slot. Also the seconds waited."""
        if self._cache.leases.claim(key):
            return self._cache.fetch(key), 0  # Its last holder may have finished since the miss.
        began = time.monotonic()
        with self._changed:
            self._waiting += 1
        try:
            self._leave(ticket)
            self._on_parked()
            while not self._cache.leases.await_grant(key, 0.5):
                link.check_open()
            found = self._cache.fetch(key)
        finally:
            with self._changed:
                self._waiting -= 1
        if not found:
            self._take_slot(ticket, link)
        return found, time.monotonic() - began

    def _take_slot(self, ticket: Ticket, link: BrokerLink) -> float:
        began = time.monotonic()
        with self._changed:
            self._slots.join(ticket)
            self._changed.notify_all()
            while not self._changed.wait_for(lambda: ticket in self._slots.running, 1):
                link.check_open()
        return time.monotonic() - began

    def _leave(self, ticket: Ticket) -> None:
        with self._changed:
            self._slots.leave(ticket)
            self._changed.notify_all()

    def _hash_programs(self, inputs: CompileInputs) -> str:
        with self._hashing:
            return files.short_hash(
                sorted(self._digests.with_libraries(it, inputs.libraries) for it in inputs.programs)
            )

    def _why_missed(self, past: Optional[Past], now: Past, is_kept: bool) -> str:
        if not is_kept and self._cache.trouble:
            return self._cache.trouble
        if not past or not past.parts:
            return "no compile of this file had been kept before"
        changes = (words for words, old, new in zip(PARTS, past.parts, now.parts) if old != new)
        return next(
            (f"{it} from this file's last compile" for it in changes), "its result had left the cache"
        )
