"""Who runs which action. Pure: events and the time come in, and the lookups to answer go out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from farm.cache.leases.evidence import BUSY_GRACE, Lease, NodeReport, lookalikes, note_result, observe

SILENCE = 8.0
"""A node that has not reported for this many seconds is gone."""
UNREPORTED_LEASE = 60.0
"""How long a lease lasts for a client that opted in but sends no reports."""
UNSHAREABLE = 2
"""An action that failed to arrive this often is run by everyone who wants it, side by side."""
PLENTY = 2
"""Shared actions that are ready, for each slot that could run them."""
REMEMBERED_STRIKES = 10_000


@dataclass(eq=False, kw_only=True)
class Session:
    """One cell's Bazel on one node takes part in leases as one session."""

    slots: int
    heard: float
    reports: bool
    ahead: int = 0
    uploads: int = 0
    """How many of its blobs are arriving now."""
    leases: dict[bytes, Lease] = field(default_factory=dict)
    waiting: dict["HeldLookup", None] = field(default_factory=dict)
    stored: int = 0
    starved: float = 0
    """Seconds with a free slot and only others' actions to wait for."""

    @property
    def free(self) -> int:
        return self.slots - sum(lease.takes_a_slot for lease in self.leases.values())


@dataclass(eq=False, kw_only=True)
class HeldLookup:
    """A lookup that missed, and waits for a result or for its turn to run the action."""

    key: bytes
    session: Session
    target: str = ""
    is_compile: bool = False


@dataclass(eq=False)
class WantedAction:
    """An action that some session is running or waiting for."""

    holder: Session | None = None
    """The one runner that others wait for."""
    runners: set[Session] = field(default_factory=set)
    waiters: dict[HeldLookup, None] = field(default_factory=dict)


class LeaseTable:
    """Each event returns the lookups that it ends. Their callers look in the store again, and answer."""

    def __init__(self) -> None:
        self.sessions: dict[str, Session] = {}
        self.granted = 0
        self.abandoned = 0
        self._actions: dict[bytes, WantedAction] = {}
        self._strikes: dict[bytes, int] = {}

    def opt_in(self, name: str, slots: int, now: float) -> Session:
        """The session of a client that sends no reports."""
        return self.sessions.setdefault(name, Session(slots=slots, heard=now, reports=False))

    def ask(self, lookup: HeldLookup, now: float) -> list[HeldLookup]:
        session = lookup.session
        if lookup.key in session.leases:  # A retry: the first answer was lost on its way.
            return [lookup]
        self._actions.setdefault(lookup.key, WantedAction()).waiters[lookup] = None
        session.waiting[lookup] = None
        return self._grant(lookup, now) if self._is_open(lookup) and session.free > 0 else []

    def withdraw(self, lookup: HeldLookup) -> None:
        if lookup in lookup.session.waiting:
            del lookup.session.waiting[lookup]
            del self._actions[lookup.key].waiters[lookup]
            self._tidy(lookup.key)

    def stored(self, key: bytes, now: float) -> list[HeldLookup]:
        self._strikes.pop(key, None)
        action = self._actions.pop(key, None)
        if not action:
            return []
        for lookup in action.waiters:
            del lookup.session.waiting[lookup]
        for session in action.runners:
            note_result(session.leases.pop(key), session.leases.values())
            session.stored += 1
        return [*action.waiters, *self._dispatch(action.runners, now)]

    def report(self, name: str, report: NodeReport, now: float) -> list[HeldLookup]:
        session = self.sessions.setdefault(name, Session(slots=report.slots, heard=now, reports=True))
        # A late report is evidence of one moment, not of the whole gap.
        elapsed = min(now - session.heard, 1.0)
        session.slots, session.heard, session.reports = report.slots, now, True
        session.ahead = report.ahead
        if session.waiting and session.free > 0:
            session.starved += elapsed
        observe(list(session.leases.values()), report, now, elapsed, session.uploads > 0)
        woken = [*self._offer_queued(session), session]
        for lease in [lease for lease in session.leases.values() if lease.abandoned]:
            suspects = lookalikes(lease, session.leases.values())
            for suspect in suspects:
                woken += self._unhold(session, suspect.key, strikes=1)
            woken += self._end(session, lease.key, strikes=1 if suspects else UNSHAREABLE)
        return self._dispatch(woken, now)

    def close(self, name: str, now: float) -> list[HeldLookup]:
        session = self.sessions.pop(name, None)
        if not session:
            return []
        answered = list(session.waiting)
        for lookup in answered:
            self.withdraw(lookup)
        woken = []
        for lease in list(session.leases.values()):
            woken += self._end(session, lease.key, strikes=int(lease.target_failed))
        return answered + self._dispatch(woken, now)

    def expire(self, now: float) -> list[HeldLookup]:
        answered = []
        for name, session in list(self.sessions.items()):
            if session.reports:
                gone = now - session.heard > SILENCE
            else:
                stale = [key for key, it in session.leases.items() if now - it.granted > UNREPORTED_LEASE]
                woken = [waiter for key in stale for waiter in self._end(session, key, strikes=1)]
                answered += self._dispatch([session, *woken], now)
                gone = not session.leases and not session.waiting
            if gone:
                answered += self.close(name, now)
        return answered

    def backlog(self, session: Session) -> int:
        """How many actions this session could start if it had the slots."""
        return sum(map(self._is_open, session.waiting))

    def _offer_queued(self, session: Session) -> list[Session]:
        """A node with nothing at all to do need not wait long for what another has not even begun."""
        woken = []
        for key in [key for key, lease in session.leases.items() if lease.queued >= BUSY_GRACE]:
            idle = [it.session for it in self._actions[key].waiters if not it.session.leases]
            if idle and self._unhold(session, key, strikes=0):
                woken += idle
        return woken

    def _is_open(self, lookup: HeldLookup) -> bool:
        return self._actions[lookup.key].holder is None

    def _dispatch(self, sessions: Iterable[Session], now: float) -> list[HeldLookup]:
        answered = []
        for session in dict.fromkeys(sessions):
            for _ in range(session.free):
                best = self._choose(session)
                if not best:
                    break
                answered += self._grant(best, now)
            answered += self._grant_ahead(session, now) if session.ahead else []
        return answered

    def _grant_ahead(self, session: Session, now: float) -> list[HeldLookup]:
        """Compiles that only this session wants. They will be queued there, so nobody is to wait for them."""
        actions = ((it, self._actions[it.key]) for it in session.waiting if it.is_compile)
        own = [lookup for lookup, action in actions if len(action.waiters) == 1 and not action.runners]
        chosen = own[: max(0, session.free + session.ahead)]
        return [answered for lookup in chosen for answered in self._grant(lookup, now, holds=False)]

    def _choose(self, session: Session) -> HeldLookup | None:
        """What most nodes wait for goes first, since it may be holding all of them up.

        But while they have plenty to share, a node first runs what only it can: left to the end, that work
        could not be spread. And what may still be running elsewhere goes last, into idle time.
        """
        candidates = [it for it in session.waiting if self._is_open(it)]
        candidates = [it for it in candidates if not self._may_be_running(it.key)] or candidates
        best = max(candidates, key=lambda it: len(self._actions[it.key].waiters), default=None)
        if not best:
            return None
        own = [it for it in candidates if len(self._actions[it.key].waiters) == 1]
        slots = sum(waiter.session.slots for waiter in self._actions[best.key].waiters)
        return own[0] if own and len(candidates) - len(own) > PLENTY * slots else best

    def _may_be_running(self, key: bytes) -> bool:
        return bool(self._actions[key].runners) and not self._is_unshareable(key)

    def _is_unshareable(self, key: bytes) -> bool:
        return self._strikes.get(key, 0) >= UNSHAREABLE

    def _grant(self, lookup: HeldLookup, now: float, *, holds: bool = True) -> list[HeldLookup]:
        session, action = lookup.session, self._actions[lookup.key]
        session.leases[lookup.key] = Lease(key=lookup.key, target=lookup.target, granted=now)
        action.runners.add(session)
        if holds and not self._is_unshareable(lookup.key):
            action.holder = session
        self.granted += 1
        answered = [waiter for waiter in action.waiters if waiter.session is session]
        for waiter in answered:
            self.withdraw(waiter)
        return answered

    def _unhold(self, session: Session, key: bytes, strikes: int) -> list[Session]:
        """Stops others waiting for this session's run of the action, and returns them."""
        action = self._actions[key]
        if action.holder is not session:
            return []
        action.holder = None
        self.abandoned += 1
        if strikes:
            self._strikes[key] = self._strikes.pop(key, 0) + strikes
            if len(self._strikes) > REMEMBERED_STRIKES:
                del self._strikes[next(iter(self._strikes))]
        return [lookup.session for lookup in action.waiters]

    def _end(self, session: Session, key: bytes, strikes: int) -> list[Session]:
        woken = self._unhold(session, key, strikes)
        del session.leases[key]
        self._actions[key].runners.remove(session)
        self._tidy(key)
        return woken

    def _tidy(self, key: bytes) -> None:
        action = self._actions[key]
        if not action.runners and not action.waiters:
            del self._actions[key]
