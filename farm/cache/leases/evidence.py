"""Tells a long compile from one that will never be uploaded.

Bazel tells the cache nothing when an action fails or is not uploaded, and no process shows its action's
digest. But a node can see when each of Bazel's processes started, and an action's process starts just after
its lease is granted. A lease that no process accounts for has ended without a result, unless its action is
queued for the cores or the memory that others hold, or its outputs are on their way to the cache.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

COHORT = 1.0
"""Processes of leases granted within this many seconds may start in any order."""
CLOCK_SLACK = 0.05
"""Linux counts a process's age in ticks."""
FAILED_GRACE = 1.0
QUIET_GRACE = 3.0
BUSY_GRACE = 60.0
"""A busy Bazel may be fetching the action's inputs, or hashing its outputs."""
OVERTAKEN = 2
"""For each slot. An action that this many later ones have passed is in no queue."""


@dataclass(frozen=True, kw_only=True)
class NodeReport:
    """A node's account of what one Bazel is doing."""

    slots: int
    ages: Sequence[float] = ()
    """Seconds since each running action's process started."""
    ahead: int = 0
    """How many compiles it would take beyond its slots, to queue them in an order of its own."""
    busy: bool = False
    failed: frozenset[str] = frozenset()
    """Targets with an action or a test that failed since the last report."""


@dataclass(eq=False, kw_only=True)
class Lease:
    """A session's right to run one action, with the evidence that it still does."""

    key: bytes
    target: str
    granted: float
    target_failed: bool = False
    was_running: bool = False
    missing: float = 0
    """Seconds without a process."""
    quiet: float = 0
    """Those of them in which Bazel had nothing else to do."""
    queued: float = 0
    """Seconds in which it had not begun, while others ran."""
    overtaken: int = 0

    @property
    def takes_a_slot(self) -> bool:
        return self.missing == 0 or (not self.was_running and self.quiet < COHORT)

    @property
    def abandoned(self) -> bool:
        limit = FAILED_GRACE if self.target_failed else BUSY_GRACE
        return self.missing >= limit or self.quiet >= QUIET_GRACE


def observe(leases: Sequence[Lease], report: NodeReport, now: float, elapsed: float, uploads: bool) -> None:
    """Updates one node's leases, given oldest first, with a report that came `elapsed` after the last."""
    for lease in leases:
        lease.target_failed |= lease.target in report.failed
    running = _match(leases, sorted(now - age + CLOCK_SLACK for age in report.ages))
    quiet = not report.busy and len(report.ages) < report.slots
    for lease in leases:
        seconds = min(elapsed, now - lease.granted)
        could_queue = not lease.was_running and lease.overtaken < OVERTAKEN * report.slots
        if lease in running:
            lease.was_running, lease.missing, lease.quiet, lease.queued = True, 0, 0, 0
        elif could_queue and report.ages and not lease.target_failed:
            lease.missing, lease.quiet, lease.queued = 0, 0, lease.queued + seconds
        elif uploads and not lease.target_failed:
            lease.missing, lease.quiet = CLOCK_SLACK, 0
        else:
            lease.missing += seconds
            lease.quiet += seconds if quiet else 0


def note_result(done: Lease, others: Collection[Lease]) -> None:
    """If `done` seemed to be queued, its process was taken for that of a lease which has yet to begin."""
    for lease in others:
        lease.overtaken += lease.granted < done.granted - COHORT
    mistaken = [it for it in others if it.was_running] if done.queued else []
    if mistaken:
        max(mistaken, key=lambda it: it.missing).was_running = False


def lookalikes(abandoned: Lease, leases: Iterable[Lease]) -> list[Lease]:
    """The leases that could be the dead one instead, since their processes might be `abandoned`'s."""
    return [
        lease
        for lease in leases
        if lease.missing == 0
        and lease.target_failed == abandoned.target_failed
        and abs(lease.granted - abandoned.granted) <= COHORT
    ]


def _match(leases: Sequence[Lease], starts: Sequence[float]) -> set[Lease]:
    """Gives each process the last lease granted before it started, sparing those of failed targets."""
    matched = set()
    coming = list(reversed(leases))
    open_leases: list[Lease] = []
    for start in starts:
        while coming and coming[-1].granted <= start:
            open_leases.append(coming.pop())
        if not open_leases:
            continue
        chosen = open_leases[-1]
        for lease in reversed(open_leases):
            if chosen.granted - lease.granted > COHORT:
                break
            if not lease.target_failed:
                chosen = lease
                break
        open_leases.remove(chosen)
        matched.add(chosen)
    return matched
