"""Where a run's decisions are made. Each node's worker asks it for work and tells it how that went."""

import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from farm.config.fleet import NodeSpec
from farm.errors import FarmError
from farm.history.records import Blame, Failure, Status
from farm.matrix.cell import Cell
from farm.nodes.facts import Facts
from farm.nodes.node import Node
from farm.run.scheduler.health import RETURN_PATIENCE, Member, Roster
from farm.run.scheduler.messages import Outcome, Stopped, Work
from farm.run.scheduler.placement import CellQueue, Experience, Traits, Underway, cell_to_help
from farm.run.scheduler.recorder import Ledger

MAX_ATTEMPTS = 6
RESERVATION_SECONDS = 5.0


class Board:
    def __init__(
        self, ledger: Ledger, cells: Sequence[Cell], experience: Experience, *, fail_fast: bool
    ) -> None:
        self.ledger = ledger
        self.roster = Roster()
        self.live: dict[str, Work] = {}
        """By node."""
        self.cancelled = False
        self.settled = threading.Event()
        """Every cell has its final status, and no job is left on a node that can be reached."""
        self.lock = threading.Condition()
        self._fail_fast = fail_fast
        self._opened = time.monotonic()
        self._queue = CellQueue(experience)
        self._slot_limits: dict[str, int] = {}
        self._dependents: dict[str, list[Cell]] = defaultdict(list)
        self._cells = cells
        self._refused: set[str] = set()
        """By some node."""

    def open(self, specs: Sequence[NodeSpec]) -> None:
        """Queues the cells, and takes up the attempts that an earlier controller left running."""
        with self.lock:
            self.roster.members = {spec.name: Member(spec) for spec in specs}
            for cell in self._cells:
                for upstream in cell.after:
                    self._dependents[upstream].append(cell)
                self._queue_if_ready(cell)
            for cell in self._cells:
                for it in self.ledger.cells[cell.id].attempts:
                    if it.status is Status.RUNNING:
                        self.live[it.node] = Work(
                            cell=cell, job=it.job, node=it.node, slots=0, helper=it.helper, on_node=True
                        )
            for name in self.live.keys() - self.roster.members.keys():
                self.finish(self.live[name], _fleet_failure(f"{name} is no longer in the fleet"))
            self._stop(it for it in self.live.values() if self.ledger.cells[it.cell.id].status.final)
            self._queue.reserve([spec.name for spec in specs if spec.name not in self.live])
            self._changed()

    def enrol(self, spec: NodeSpec) -> Member:
        with self.lock:
            return self.roster.members.setdefault(spec.name, Member(spec))

    def arrive(self, member: Member, node: Node, facts: Facts) -> None:
        with self.lock:
            member.node, member.facts, member.problem, member.hope_until = node, facts, "", float("inf")

    def waiting_for(self, member: Member) -> list[Cell]:
        """The cells that could still come to this node. What it refused before is open again."""
        with self.lock:
            member.refused.clear()
            queued = (it for it in self._cells if self.ledger.cells[it.id].status is Status.QUEUED)
            return [cell for cell in queued if Traits.asked_by(cell).met_by(member.traits)]

    def refuse(self, member: Member, cells: Iterable[str], failure: Failure) -> None:
        """These cells would fail on this node. They go to others, and fail untried if all refuse them."""
        with self.lock:
            for cell in cells:
                member.refused.setdefault(cell, failure)
                self._refused.add(cell)
            self._queue.end_reservations(member.spec.name)
            self._fail_refused(time.monotonic())
            self._changed()

    def lose(self, member: Member, error: FarmError, *, may_return: bool) -> None:
        with self.lock:
            if member.node or not member.problem or not may_return:
                member.hope_until = time.monotonic() + RETURN_PATIENCE if may_return else 0
            if not member.problem:
                self.ledger.note(f"{member.spec.name} is out of reach: {error.cause}")
            member.node, member.problem, member.remedy = None, error.cause, error.remedy
            self._queue.end_reservations(member.spec.name)
            if work := self.live.get(member.spec.name):
                self.finish(work, _fleet_failure(f"{member.spec.name} was lost: {error.cause}", error.remedy))
            self._changed()

    def next_work(self, member: Member) -> Work | None:
        """Waits until this node has something to do. None when the run is over, or the node is gone."""
        with self.lock:
            while not self.settled.is_set() and member.node:
                if work := self.offer(member):
                    return work
                self.lock.wait()
            return None

    def offer(self, member: Member) -> Work | None:
        with self.lock:
            if taken_up := self.live.get(member.spec.name):
                taken_up.slots = member.slots
            return taken_up or self._assign(member)

    def launch(self, work: Work) -> None:
        """The last word before a job starts. Until then, stopping it needs no word with the node."""
        with self.lock:
            if work.stopping and not work.on_node:
                raise Stopped
            work.on_node = True

    def finish(self, work: Work, outcome: Outcome) -> None:
        with self.lock:
            if self.live.get(work.node) is not work:
                return
            del self.live[work.node]
            member = self.roster.members.get(work.node)
            if work.helper:
                self.ledger.end(work, outcome, None)
                if member and not work.stopping:
                    member.declined.add(work.cell.id)
            else:
                self._score(member, work, outcome)
                self.ledger.end(work, outcome, self._verdict(work, outcome))
                self._move_on(work.cell)
            self._changed()

    def note(self, message: str) -> None:
        with self.lock:
            self.ledger.note(message)

    def cancel(self) -> None:
        with self.lock:
            self.cancelled = True
            for traits in self._queue.demands():
                self._queue.drop(traits)
            for record in list(self.ledger.cells.values()):
                if record.status is Status.QUEUED:
                    self.ledger.update(record.id, status=Status.CANCELLED)
            self._stop(self.live.values())
            self._changed()

    def abandon(self, failure: Failure) -> None:
        """The run cannot start. Builds that an earlier controller left are kept for the next."""
        with self.lock:
            for traits in self._queue.demands():
                self._queue.drop(traits)
            for record in list(self.ledger.cells.values()):
                if not record.status.final:
                    self.ledger.update(record.id, status=Status.FAILED, failure=failure)
            self.live.clear()
            self._changed()

    def tick(self) -> None:
        """The decisions that time alone brings about."""
        with self.lock:
            now = time.monotonic()
            if now - self._opened > RESERVATION_SECONDS:
                self._queue.end_reservations()
            self._fail_refused(now)
            for traits in self._queue.demands():
                if self.roster.is_hopeless(traits, now):
                    self._give_up(traits)
            self._recall_helpers()
            self.ledger.update_nodes(self.roster.records())
            self._changed()
            self.lock.notify_all()

    def _assign(self, member: Member) -> Work | None:
        if self.cancelled or self.roster.is_set_aside(member):
            return None
        name = member.spec.name
        cell = self._queue.take(name, member.traits, lambda it: self._may_try(it, name))
        helper = cell is None
        if not cell and self.ledger.head.leases and not self._is_starting():
            cell = cell_to_help(self._underway(member), member.traits)
        if not cell:
            return None
        slots = min(member.slots, self._slot_limits.get(cell.id, member.slots))
        job = f"{self.ledger.head.id}-{secrets.token_hex(4)}"
        work = self.live[name] = Work(cell=cell, job=job, node=name, slots=slots, helper=helper)
        if helper:
            work.fingerprint = self.live[self.ledger.cells[cell.id].node or ""].fingerprint
        self.ledger.begin(work)
        return work

    def _is_starting(self) -> bool:
        return bool(self._queue) and time.monotonic() - self._opened < RESERVATION_SECONDS

    def _may_try(self, cell: Cell, node: str) -> bool:
        """A cell goes back to a node that failed it only when every other has failed it too."""
        attempts = self.ledger.cells[cell.id].attempts
        failed = {
            it.node for it in attempts if it.failure and it.failure.blame is Blame.FLEET and not it.helper
        }
        if cell.id in self.roster.members[node].refused:
            return False
        return node not in failed or all(
            it.spec.name in failed or cell.id in it.refused for it in self.roster.able(Traits.asked_by(cell))
        )

    def _underway(self, member: Member) -> list[Underway]:
        owners = [it for it in self.live.values() if it.backlog and not it.helper and not it.stopping]
        helpers = Counter(it.cell.id for it in self.live.values() if it.helper) if owners else Counter()
        return [
            Underway(
                cell=it.cell, backlog=it.backlog, remaining=it.total - it.done, helpers=helpers[it.cell.id]
            )
            for it in owners
            if it.cell.id not in member.declined and it.cell.id not in member.refused
        ]

    def _score(self, member: Member | None, work: Work, outcome: Outcome) -> None:
        if member and outcome.status is Status.PASSED:
            member.strikes.clear()
        elif (
            member and outcome.failure and outcome.failure.blame is Blame.FLEET and not outcome.out_of_memory
        ):
            self.roster.strike(member, work.cell.id, outcome.failure.cause)
            if self.roster.is_set_aside(member):
                self.ledger.note(f"{work.node} keeps failing and is set aside: {outcome.failure.cause}")

    def _verdict(self, work: Work, outcome: Outcome) -> Status:
        """QUEUED for another attempt. Failures of the fleet get one; failures of the code never do."""
        status, failure = outcome.status, outcome.failure
        tries_left = self.ledger.cells[work.cell.id].retries + 1 < MAX_ATTEMPTS
        if outcome.out_of_memory:
            self._slot_limits[work.cell.id] = max(1, work.slots // 2)
            tries_left &= work.slots > 1
        if failure and failure.blame is Blame.FLEET and tries_left:
            status = Status.QUEUED
        return Status.CANCELLED if status is Status.QUEUED and self.cancelled else status

    def _move_on(self, cell: Cell) -> None:
        status = self.ledger.cells[cell.id].status
        if not status.final:
            self._queue_if_ready(cell)
            return
        self._stop(it for it in self.live.values() if it.cell is cell)
        for dependent in self._dependents[cell.id]:
            self._queue_if_ready(dependent)
        if status is Status.FAILED and self._fail_fast and not cell.allow_failure and not self.cancelled:
            self.cancel()

    def _queue_if_ready(self, cell: Cell) -> None:
        records = self.ledger.cells
        if records[cell.id].status is not Status.QUEUED:
            return
        waiting = [records[it] for it in cell.after if records[it].status is not Status.PASSED]
        if not waiting:
            self._queue.add(cell)
            self.lock.notify_all()
        elif broken := next((it for it in waiting if it.status.final), None):
            self.ledger.update(cell.id, status=Status.SKIPPED, notes=(f"{broken.id} did not pass",))
            self._move_on(cell)

    def _fail_refused(self, now: float) -> None:
        if not self._refused:
            return
        for cell in (it for it in self._cells if it.id in self._refused):
            is_waiting = self.ledger.cells[cell.id].status is Status.QUEUED
            if is_waiting and (failure := self.roster.refusal(cell.id, Traits.asked_by(cell), now)):
                self.ledger.update(cell.id, status=Status.FAILED, failure=failure)
                self._move_on(cell)
        if any(self.ledger.cells[cell.id].status.final for cell in self._queue.cells()):
            for cell in [it for traits in self._queue.demands() for it in self._queue.drop(traits)]:
                self._queue_if_ready(cell)

    def _give_up(self, traits: Traits) -> None:
        suitable = [it for it in self.roster.members.values() if traits.met_by(it.traits)]
        cause, fix = f"no node has {traits}", "Add such a node to the fleet, or change `requires`."
        if suitable or traits == Traits():
            problems = [f"{it.spec.name}: {it.problem or 'set aside'}" for it in suitable[:3]]
            cause = "no node is left to build it. " + "; ".join(problems)
            fix = next((it.remedy for it in suitable if it.remedy), "`farm doctor` checks the fleet.")
        for cell in self._queue.drop(traits):
            failure = Failure(blame=Blame.FLEET, cause=cause.strip(), fix=fix)
            if not self.ledger.cells[cell.id].status.final:
                self.ledger.update(cell.id, status=Status.FAILED, failure=failure)
                self._move_on(cell)

    def _recall_helpers(self) -> None:
        """A cell with no node comes before helping. One whose helpers go on is still being built."""
        helpers = [it for it in self.live.values() if it.helper]
        if not helpers:
            return
        spare = {it.spec.name for it in self.roster.able(Traits()) if it.spec.name not in self.live}
        spare |= {it.node for it in helpers if it.stopping}
        for cell in self._queue.cells():
            able = {it.spec.name for it in self.roster.able(Traits.asked_by(cell))}
            able = {name for name in able if self._may_try(cell, name)}
            if any(it.cell is cell for it in helpers):
                continue
            if able & spare:
                spare.remove(min(able & spare))
            else:
                self._stop([it for it in helpers if it.node in able and not it.stopping][-1:])

    def _stop(self, works: Iterable[Work]) -> None:
        for work in list(works):
            work.stopping = True
            if not work.on_node:
                self.finish(work, Outcome(status=Status.QUEUED if work.helper else Status.CANCELLED))

    def _changed(self) -> None:
        if not self.ledger.unfinished and not self.live:
            self.settled.set()
            self.lock.notify_all()


def _fleet_failure(cause: str, fix: str = "") -> Outcome:
    return Outcome(status=Status.FAILED, failure=Failure(blame=Blame.FLEET, cause=cause, fix=fix))
