"""The scheduler: each event changes its state, and it answers with what is to be done."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import assert_never

from farm.config.fleet import NodeSpec
from farm.history.activity import NodeWait
from farm.history.records import Attempt, Blame, Failure, RunRecord, Status
from farm.matrix.cell import Cell
from farm.nodes.providers.provider import Demand, Supply
from farm.run.scheduler import messages as m
from farm.run.scheduler.demand import demands
from farm.run.scheduler.health import FleetHealth, NodeHealth, NodeState
from farm.run.scheduler.messages import Ending, Outcome, Stage
from farm.run.scheduler.placement import CellQueue, Experience, Traits, Underway, cell_to_help
from farm.run.scheduler.recorder import Recorder
from farm.run.scheduler.turns import Places

MAX_ATTEMPTS = 6
RESERVATION_SECONDS = 5.0
"""How long the first cells wait for the nodes that are warm for them."""
RECONNECT_PATIENCE = 30.0
"""How long a build stays with a node that does not answer, before its cell moves to another."""
RETURN_PATIENCE = 120.0
"""How long cells wait for a lost node when no other can build them."""


class AttemptState(Enum):
    """What it would take to stop an attempt."""

    PREPARING = auto()
    """Its job has not been sent, so it can simply be dropped."""
    ON_NODE = auto()
    """Its job may be running, and has to be stopped there."""
    STOPPING = auto()
    CHECKING = auto()
    """Its job has ended, so it can be dropped again."""
    PUBLISHING = auto()
    """It is too late: what has been published cannot belong to a cancelled cell."""


STATE_FROM = {
    Stage.SEND: AttemptState.ON_NODE,
    Stage.CHECK: AttemptState.CHECKING,
    Stage.PUBLISH: AttemptState.PUBLISHING,
}


@dataclass(eq=False, kw_only=True)
class _LiveAttempt:
    """An attempt that has not ended. A node has one at most."""

    job: str
    node: str
    cell: Cell
    helper: bool
    slots: int | None = None
    """None until a worker has been given it."""
    state: AttemptState = AttemptState.PREPARING
    progress: m.Progress = field(default_factory=m.Progress)


@dataclass(frozen=True, kw_only=True)
class AttemptView:
    """A live attempt, as the display is shown it."""

    cell: str
    node: str
    helper: bool
    progress: m.Progress


@dataclass(frozen=True, kw_only=True)
class RunView:
    """A run at one moment. Nothing in it changes later, so any thread may read it."""

    run: RunRecord
    attempts: tuple[AttemptView, ...]
    waits: tuple[NodeWait, ...] = ()


class Scheduler:
    """All of a run's decisions. One thread owns it, and calls `handle` until it `is_settled`."""

    def __init__(
        self,
        run: RunRecord,
        cells: Sequence[Cell],
        experience: Experience,
        job_ids: Iterator[str],
        *,
        fail_fast: bool,
    ) -> None:
        self._commands: list[m.Command] = []
        self._records = Recorder(run, self._commands.append)
        self._cells = {cell.id: cell for cell in cells}
        self._dependents: dict[str, list[Cell]] = defaultdict(list)
        for cell in cells:
            for upstream in cell.after:
                self._dependents[upstream].append(cell)
        self._queue = CellQueue(experience)
        self._health = FleetHealth()
        self._places = Places(job_ids, self._commands.append)
        self._by_node: dict[str, _LiveAttempt] = {}
        self._by_job: dict[str, _LiveAttempt] = {}
        self._slot_limits: dict[str, int] = {}
        self._refused: dict[str, Cell] = {}
        """The cells that some node has refused."""
        self._job_ids = job_ids
        self._visited = run.visited_nodes
        self._fail_fast = fail_fast
        self._cancelled = False
        self._opened = math.inf
        self._now = m.Now(0, 0)

    @property
    def is_settled(self) -> bool:
        """Every cell has its final status, and no job is left on a node that can be reached."""
        return not self._records.unfinished and not self._by_job

    def view(self) -> RunView:
        attempts = (
            AttemptView(cell=it.cell.id, node=it.node, helper=it.helper, progress=it.progress)
            for it in self._by_job.values()
        )
        return RunView(run=self._records.run, attempts=tuple(attempts), waits=self._waits())

    def _waits(self) -> tuple[NodeWait, ...]:
        """Each queued cell is shown at the node where the fewest are ahead of it."""
        waits, demands = [], self._queue.demands()
        for name, ahead in sorted(self._places.waits().items(), key=lambda it: len(it[1])):
            met = [it for it in demands if it.met_by(self._health.nodes[name].traits)]
            demands = [it for it in demands if it not in met]
            cells = tuple(cell.id for asked in met for cell in self._queue.asking_for(asked))
            waits.append(NodeWait(node=name, ahead=ahead, cells=cells))
        return tuple(waits)

    def nodes_with_strays(self) -> list[NodeSpec]:
        return [it.spec for it in self._health.nodes.values() if it.has_strays and it.is_offered]

    def demands(self) -> list[Demand]:
        """What the run wants of each provider. A node that is still connecting will soon take a cell."""
        taken = self._places.waits().keys() | {name for name, it in self._by_node.items() if not it.helper}
        spare = [
            it
            for name, it in self._health.nodes.items()
            if it.is_offered and not (name in taken or it.problem or self._health.is_set_aside(it))
        ]
        return demands(self._health, self._queue.cells(), spare, self._may_try)

    def handle(self, event: m.Event, now: m.Now) -> list[m.Command]:
        """The commands are to be carried out in order. An event about an attempt that is over is ignored."""
        self._now = now
        match event:
            case m.NodesOffered():
                self._take_supplies(event.supplies)
            case m.NodeConnected():
                self._welcome(event)
            case m.NodeSurveyed():
                self._put_to_work(event)
            case m.CellsRefused():
                self._take_refusal(event)
            case m.TurnMoved():
                if self._places.hear(event):
                    self._follow_line(event)
            case m.NodeUnreachable():
                self._lose(event)
            case m.StageReached():
                if attempt := self._by_job.get(event.job):
                    self._allow(attempt, event.stage)
            case m.Progressed():
                if attempt := self._by_job.get(event.job):
                    attempt.progress = event.progress
            case m.AttemptEnded():
                if attempt := self._by_job.get(event.job):
                    self._end(attempt, event.outcome)
                    self._assign(self._health.nodes[attempt.node])
            case m.Noted():
                self._records.note(event.message)
            case m.CannotStart():
                self._abandon(event.failure)
            case m.Cancelled():
                self._cancel()
            case m.Tick():
                self._tick()
            case _:
                assert_never(event)
        commands, self._commands[:] = list(self._commands), []
        return commands

    # Nodes come and go.

    def _take_supplies(self, supplies: Sequence[Supply]) -> None:
        nodes = self._health.nodes
        offered = {spec.name: (spec, it) for it, supply in enumerate(supplies) for spec in supply.nodes}
        self._health.supplies = supplies
        for supply in (it for it in supplies if it.problem):
            self._records.note(f"warning: {supply.problem}")
        for name, (spec, provider) in offered.items():
            if name not in nodes:
                nodes[name] = NodeHealth(spec, provider, has_strays=name in self._visited)
            elif nodes[name].state is not NodeState.WITHDRAWN:
                continue
            nodes[name].state, nodes[name].hope_until = NodeState.UNREACHED, math.inf
            self._commands.append(m.Connect(spec))
        for name, node in nodes.items():
            if name not in offered and node.is_offered:
                self._lose(m.NodeUnreachable(name, supplies[node.provider].why_gone, may_return=False))
                node.state = NodeState.WITHDRAWN
                self._commands.append(m.Disconnect(name))
        if self._opened == math.inf:
            self._open()

    def _open(self) -> None:
        """Queues the cells, and takes up the attempts that an earlier controller left running."""
        self._opened = self._now.steady
        left = [
            _LiveAttempt(job=it.job, node=it.node, cell=cell, helper=it.helper, state=AttemptState.ON_NODE)
            for cell in self._cells.values()
            for it in self._records.cells[cell.id].attempts
            if it.status is Status.RUNNING
        ]
        for attempt in left:
            self._by_node[attempt.node] = self._by_job[attempt.job] = attempt
        for cell in self._cells.values():
            self._queue_if_ready(cell)
        for attempt in left:
            if attempt.node not in self._health.nodes:
                self._end(attempt, _node_failed(f"{attempt.node} is no longer in the fleet"))
        self._stop(it for it in self._by_job.values() if self._status(it.cell).final)
        self._queue.reserve([name for name in self._health.nodes if name not in self._by_node])

    def _welcome(self, event: m.NodeConnected) -> None:
        node, resumed = self._health.nodes[event.node], self._by_node.get(event.node)
        node.state, node.facts, node.problem, node.hope_until = NodeState.SURVEYING, event.facts, "", math.inf
        node.refusals.clear()
        offered = node.traits
        waiting = (cell for cell in self._cells.values() if self._status(cell) is Status.QUEUED)
        survey = m.Survey(
            node=event.node,
            cells=[cell for cell in waiting if Traits.asked_by(cell).met_by(offered)],
            has_strays=node.has_strays,
            resumed_job=resumed.job if resumed else None,
        )
        self._commands.append(survey)

    def _put_to_work(self, event: m.NodeSurveyed) -> None:
        node = self._health.nodes[event.node]
        node.state, node.has_strays = NodeState.READY, False
        if (resumed := self._by_node.get(event.node)) and resumed.slots is None:
            self._places.take_over(event.node, helper=resumed.helper)
            self._start(resumed, node)
        self._assign(node)

    def _take_refusal(self, event: m.CellsRefused) -> None:
        for cell in event.cells:
            self._health.nodes[event.node].refusals.setdefault(cell, event.failure)
            self._refused[cell] = self._cells[cell]
        self._queue.end_reservations(event.node)

    def _lose(self, event: m.NodeUnreachable) -> None:
        node, attempt = self._health.nodes[event.node], self._by_node.get(event.node)
        # A build that was taken up may be hours old, so one failed connection does not give it away.
        is_early = self._now.steady - self._opened < RECONNECT_PATIENCE
        if attempt and not node.facts and event.may_return and is_early:
            return
        node.has_strays |= bool(attempt and attempt.state in (AttemptState.ON_NODE, AttemptState.STOPPING))
        if not (event.may_return and (node.facts or node.has_strays)):
            node.hope_until = -math.inf
        elif node.hope_until == math.inf:
            node.hope_until = self._now.steady + RETURN_PATIENCE
        if not node.problem:
            self._records.note(f"{event.node} is out of reach: {event.cause}")
        node.state, node.problem, node.remedy = NodeState.UNREACHED, event.cause, event.remedy
        self._queue.end_reservations(event.node)
        self._places.leave(event.node)
        if attempt and attempt.state is not AttemptState.PUBLISHING:  # Which no longer needs the node.
            self._drop(attempt, _node_failed(f"{event.node} was lost: {event.cause}", event.remedy))

    # Attempts begin.

    def _follow_line(self, event: m.TurnMoved) -> None:
        if attempt := self._by_node.get(event.node):
            self._stop([attempt] if event.standing.must_give_way else [])
        elif not event.standing.ahead:
            self._assign(self._health.nodes[event.node], self._underway())
        elif event.node in self._places.waits():
            self._queue.end_reservations(event.node)
            self._records.note(f"{event.node} is busy with another run, and joins this one when it is free.")

    def _assign(self, node: NodeHealth, underway: Sequence[Underway] = ()) -> None:
        """Gives a free node a cell of its own, or else one of those `underway` to help with.

        Until the run's turn comes the cell stays in the queue, so it goes to whichever node is free first.
        """
        name = node.spec.name
        if name in self._by_node:
            return
        if node.state is not NodeState.READY or self._cancelled or self._health.is_set_aside(node):
            self._places.leave(name)
            return
        candidates = self._queue.open_to(name, node.traits, lambda it: self._may_try(it, node))
        if first := next(candidates, None):
            if self._places.take(name, helper=False):
                self._begin(self._queue.best_for(name, [first, *candidates]), node, helper=False)
            return
        self._queue.end_reservations(name)
        welcome = (
            it for it in underway if it.cell.id not in node.declined and it.cell.id not in node.refusals
        )
        if not (cell := cell_to_help(welcome, node.traits)):
            self._places.leave(name)
        elif self._places.take(name, helper=True):
            self._begin(cell, node, helper=True)

    def _begin(self, cell: Cell, node: NodeHealth, *, helper: bool) -> None:
        name = node.spec.name
        if not helper:
            self._queue.remove(cell)
            self._queue.end_reservations(name)
        attempt = _LiveAttempt(job=next(self._job_ids), node=name, cell=cell, helper=helper)
        self._by_node[name] = self._by_job[attempt.job] = attempt
        record = Attempt(job=attempt.job, node=name, started=self._now.wall, helper=helper)
        self._records.begin(cell.id, record)
        self._start(attempt, node)

    def _start(self, attempt: _LiveAttempt, node: NodeHealth) -> None:
        cell, node.has_worked, node.idle_since = attempt.cell, True, math.inf
        attempt.slots = slots = min(node.slots, self._slot_limits.get(cell.id, node.slots))
        owner = self._by_node.get(self._records.cells[cell.id].node or "")
        start = m.Start(
            job=attempt.job,
            node=attempt.node,
            cell=cell,
            slots=slots,
            upstream=[self._records.cells[upstream] for upstream in cell.after],
            helper=attempt.helper,
            fingerprint=owner.progress.fingerprint if owner and owner.cell is cell else "",
        )
        self._commands.append(start)
        if attempt.state is AttemptState.STOPPING:
            self._commands.append(m.Stop(attempt.job))

    def _may_try(self, cell: Cell, node: NodeHealth) -> bool:
        """A cell goes back to a node that failed it only when every other has failed it too."""
        attempts = self._records.cells[cell.id].attempts
        if not attempts:
            return cell.id not in node.refusals
        failed = {
            it.node for it in attempts if it.failure and it.failure.blame is Blame.FLEET and not it.helper
        }
        others = (it.spec.name for it in self._health.able_to_build(cell))
        return cell.id not in node.refusals and (node.spec.name not in failed or failed.issuperset(others))

    def _underway(self) -> list[Underway]:
        """The cells that another node could help with."""
        is_starting = bool(self._queue) and self._now.steady - self._opened < RESERVATION_SECONDS
        if is_starting or not self._records.head.leases:
            return []
        live = self._by_job.values()
        helpers = Counter(it.cell.id for it in live if it.helper)
        return [
            Underway(
                cell=it.cell,
                remaining=max(it.progress.total - it.progress.done, it.progress.backlog),
                helpers=helpers[it.cell.id],
            )
            for it in live
            if it.progress.backlog and not it.helper and it.state is AttemptState.ON_NODE
        ]

    def _allow(self, attempt: _LiveAttempt, stage: Stage) -> None:
        if attempt.state is not AttemptState.STOPPING:
            attempt.state = STATE_FROM.get(stage, attempt.state)
        elif stage is Stage.CHECK:  # Its build ended before it could be stopped.
            self._drop(attempt, Outcome(Ending.CANCELLED, executed=attempt.progress.executed or 0))
            return
        self._commands.append(m.Proceed(attempt.job))

    # Attempts end.

    def _stop(self, attempts: Iterable[_LiveAttempt]) -> None:
        for attempt in list(attempts):
            if attempt.job not in self._by_job:  # Stopping an owner has stopped its helpers.
                continue
            if attempt.state is AttemptState.ON_NODE:
                attempt.state = AttemptState.STOPPING
                self._commands.append(m.Stop(attempt.job))
            elif attempt.state in (AttemptState.PREPARING, AttemptState.CHECKING):
                attempt.state = AttemptState.STOPPING
                ending = Ending.CANNOT_HELP if attempt.helper else Ending.CANCELLED
                self._drop(attempt, Outcome(ending, executed=attempt.progress.executed or 0))

    def _drop(self, attempt: _LiveAttempt, outcome: Outcome) -> None:
        self._commands.append(m.Drop(attempt.job))
        self._end(attempt, outcome)

    def _end(self, attempt: _LiveAttempt, outcome: Outcome) -> None:
        del self._by_job[attempt.job], self._by_node[attempt.node]
        node, cell = self._health.nodes.get(attempt.node), attempt.cell
        if attempt.helper:
            gave_way = outcome.ending in (Ending.CANCELLED, Ending.NODE_BUSY)
            if node and attempt.state is not AttemptState.STOPPING and not gave_way:
                node.declined.add(cell.id)
            self._records.end(cell.id, attempt.job, outcome, None, self._now.wall)
            return
        if node:
            self._score(node, cell, outcome)
        self._records.end(cell.id, attempt.job, outcome, self._next_status(attempt, outcome), self._now.wall)
        self._move_on(cell)

    def _score(self, node: NodeHealth, cell: Cell, outcome: Outcome) -> None:
        if outcome.ending is Ending.PASSED:
            node.strikes.clear()
        elif outcome.ending is Ending.NODE_FAILED and outcome.failure:
            self._health.strike(node, cell.id, outcome.failure.cause)
            if self._health.is_set_aside(node):
                self._records.note(
                    f"{node.spec.name} keeps failing and is set aside: {outcome.failure.cause}"
                )

    def _next_status(self, attempt: _LiveAttempt, outcome: Outcome) -> Status:
        """QUEUED gives the cell another attempt."""
        may_retry = outcome.ending is Ending.NODE_FAILED
        if outcome.ending is Ending.OUT_OF_MEMORY and attempt.slots and attempt.slots > 1:
            may_retry, self._slot_limits[attempt.cell.id] = True, attempt.slots // 2
        may_retry &= self._records.cells[attempt.cell.id].retries + 1 < MAX_ATTEMPTS
        status = Status.QUEUED if may_retry else outcome.ending.status
        return Status.CANCELLED if status is Status.QUEUED and self._cancelled else status

    # Cells move on.

    def _status(self, cell: Cell) -> Status:
        return self._records.cells[cell.id].status

    def _move_on(self, cell: Cell) -> None:
        if not self._status(cell).final:
            self._queue_if_ready(cell)
            return
        self._stop(it for it in self._by_job.values() if it.cell is cell)
        for dependent in self._dependents[cell.id]:
            self._queue_if_ready(dependent)
        if self._status(cell) is Status.FAILED and self._fail_fast and not cell.allow_failure:
            self._cancel()

    def _queue_if_ready(self, cell: Cell) -> None:
        if self._status(cell) is not Status.QUEUED:
            return
        upstream = [self._records.cells[it] for it in cell.after]
        if broken := next(
            (it for it in upstream if it.status.final and it.status is not Status.PASSED), None
        ):
            self._records.settle(cell.id, Status.SKIPPED, note=f"{broken.id} did not pass")
            self._move_on(cell)
        elif all(it.status is Status.PASSED for it in upstream):
            self._queue.add(cell)

    def _fail_untried(self, cell: Cell, failure: Failure) -> None:
        if self._status(cell) is Status.QUEUED:
            self._queue.remove(cell)
            self._records.settle(cell.id, Status.FAILED, failure)
            self._move_on(cell)

    def _cancel(self) -> None:
        if self._cancelled:
            return
        self._cancelled = True
        self._queue.clear()
        for cell in self._cells.values():
            if self._status(cell) is Status.QUEUED:
                self._records.settle(cell.id, Status.CANCELLED)
        self._stop(self._by_job.values())

    def _abandon(self, failure: Failure) -> None:
        """The builds that an earlier controller left running are kept for the next."""
        self._queue.clear()
        for cell in self._cells.values():
            if not self._status(cell).final:
                self._records.settle(cell.id, Status.FAILED, failure)
        for node in self._health.nodes.values():
            node.has_strays = False
        self._by_job.clear()
        self._by_node.clear()

    # Time passes.

    def _tick(self) -> None:
        now = self._now.steady
        if now - self._opened > RESERVATION_SECONDS:
            self._queue.end_reservations()
        for cell in self._refused.values():
            is_waiting = self._status(cell) is Status.QUEUED
            if is_waiting and (failure := self._health.why_hopeless(Traits.asked_by(cell), now, cell.id)):
                self._fail_untried(cell, failure)
        for asked in self._queue.demands():
            if failure := self._health.why_hopeless(asked, now):
                for cell in self._queue.asking_for(asked):
                    self._fail_untried(cell, failure)
        self._recall_helpers()
        underway = self._underway()
        for node in self._health.nodes.values():
            if node.spec.name not in self._by_node:
                self._assign(node, underway)
                underway = self._underway() if node.spec.name in self._by_node else underway
        self._retire_nodes()
        self._records.set_nodes(tuple(self._health.records()))

    def _retire_nodes(self) -> None:
        """Gives back each node on demand that is lost, keeps failing, or has long had nothing to do."""
        # A cell that is being checked may need another node's GPU, and the cells after it need nodes too.
        is_checking = any(it.state is AttemptState.CHECKING for it in self._by_job.values())
        for name, node in self._health.nodes.items():
            supply = self._health.supplies[node.provider]
            if not (supply.limit and node.is_offered) or name in self._by_node:
                continue
            if self._health.is_set_aside(node):
                node.problem = node.strikes[-1][1]
            is_idle = node.state is NodeState.READY and not self._places.has_place(name)
            node.idle_since = min(node.idle_since, self._now.steady) if is_idle else math.inf
            if node.problem or (self._now.steady - node.idle_since >= supply.idle and not is_checking):
                node.state, node.hope_until = NodeState.RETIRED, -math.inf
                self._places.leave(name)
                self._commands.append(m.Disconnect(name))

    def _recall_helpers(self) -> None:
        """A cell with no node comes before helping. One whose helpers go on is still being built."""
        helpers = [it for it in self._by_job.values() if it.helper]
        if not helpers:
            return
        leaving = {it.node for it in helpers if it.state is AttemptState.STOPPING}
        spare = (self._health.nodes.keys() - self._by_node.keys() - self._places.waits().keys()) | leaving
        for cell in self._queue.cells():
            if any(it.cell is cell for it in helpers):
                continue
            able = {it.spec.name for it in self._health.able_to_build(cell) if self._may_try(cell, it)}
            if able & spare:
                spare.remove(min(able & spare))
            else:
                self._stop(
                    [it for it in helpers if it.node in able and it.state is not AttemptState.STOPPING][-1:]
                )


def _node_failed(cause: str, fix: str = "") -> Outcome:
    return Outcome(Ending.NODE_FAILED, Failure(blame=Blame.FLEET, cause=cause, fix=fix))
