"""Holds lookups open on the event loop, as the lease table decides."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import NamedTuple

from farm.cache.leases.compiles import CompileLeases
from farm.cache.leases.evidence import NodeReport
from farm.cache.leases.table import HeldLookup, LeaseTable
from farm.cache.refusals import Invalid

MAX_SLOTS = 10_000


class Claimant(NamedTuple):
    """A client that would run an action for everyone."""

    session: str
    slots: int = 0
    """Given by a client that takes part without sending reports."""
    target: str = ""
    is_compile: bool = False


class LeaseGate:
    """Feeds lookups, results, reports and the time to the lease table, and wakes the lookups that it ends."""

    def __init__(self) -> None:
        self.table = LeaseTable()
        self.compiles = CompileLeases()
        self.held: dict[HeldLookup, asyncio.Future[None]] = {}
        self.shared = 0
        self.waited_seconds = 0.0
        self._closed = False

    async def after_miss(
        self, key: bytes, claimant: Claimant, fetch: Callable[[], Awaitable[bytes | None]]
    ) -> bytes | None:
        """The result once another node has made it, or None when this caller should run the action."""
        if self._closed:
            return None
        asked = time.monotonic()
        if 0 < claimant.slots <= MAX_SLOTS:
            self.table.opt_in(claimant.session, claimant.slots, asked)
        if not (session := self.table.sessions.get(claimant.session)):
            return None
        lookup = HeldLookup(key=key, session=session, target=claimant.target, is_compile=claimant.is_compile)
        turn = self.held[lookup] = asyncio.get_running_loop().create_future()
        try:
            self._wake(self.table.ask(lookup, asked))
            # The result may have arrived between the caller's miss and now, with nobody to wake.
            result = await fetch()
            if result is not None:
                self.stored(key)
                return result
            await turn
            result = await fetch()
            self.shared += result is not None
            return result
        finally:
            self.table.withdraw(lookup)
            del self.held[lookup]
            self.waited_seconds += time.monotonic() - asked

    @contextlib.contextmanager
    def uploading(self, name: object) -> Iterator[None]:
        """While a session's blob arrives, the action that made it has no process and is not over."""
        session = self.table.sessions.get(str(name))
        if session:
            session.uploads += 1
        try:
            yield
        finally:
            if session:
                session.uploads -= 1

    def stored(self, key: bytes) -> None:
        self._wake(self.table.stored(key, time.monotonic()))

    def report(self, request: bytes) -> bytes:
        """Takes a node's report. docs/sharing.md has the format. An empty one only probes."""
        if not request:
            return b"{}"
        name, report, closing = _parse_report(request)
        now = time.monotonic()
        self._wake(self.table.report(name, report, now))
        session = self.table.sessions[name]
        reply = {
            "backlog": self.table.backlog(session),
            "stored": session.stored,
            "starved": session.starved,
        }
        if closing:
            self._wake(self.table.close(name, now))
        return json.dumps(reply).encode()

    def trade_compiles(self, request: bytes) -> bytes:
        """Takes the list of a node's compiles. docs/compiles.md has the format."""
        try:
            message = json.loads(request)
            wanted, finished = (
                [str(key) for key in message[it][:MAX_SLOTS]] for it in ("wanted", "finished")
            )
            granted = self.compiles.trade(str(message["session"]), wanted, finished, time.monotonic())
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise Invalid(f"not a list of compiles: {error!r}") from error
        return json.dumps({"granted": granted}).encode()

    async def run(self) -> None:
        while True:
            before = time.monotonic()
            await asyncio.sleep(1)
            # After a stall of our own, reports are waiting to be read: the nodes were not silent.
            if time.monotonic() - before < 2:
                self._wake(self.table.expire(time.monotonic()))

    def release_all(self) -> None:
        self._closed = True
        self._wake(list(self.held))

    def _wake(self, lookups: Iterable[HeldLookup]) -> None:
        for lookup in lookups:
            if not (turn := self.held[lookup]).done():
                turn.set_result(None)


def _parse_report(request: bytes) -> tuple[str, NodeReport, bool]:
    try:
        message = json.loads(request)
        report = NodeReport(
            slots=int(message["slots"]),
            ages=[float(age) for age in message.get("ages", ())][:MAX_SLOTS],
            ahead=max(0, min(int(message.get("ahead", 0)), MAX_SLOTS)),
            busy=bool(message.get("busy")),
            failed=frozenset(str(target).lstrip("@") for target in message.get("failed", ())),
        )
        name = str(message["session"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise Invalid(f"not a lease report: {error!r}") from error
    if not 0 < report.slots <= MAX_SLOTS:
        raise Invalid(f"slots must be from 1 to {MAX_SLOTS}")
    return name, report, bool(message.get("closing"))
