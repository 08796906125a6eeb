"""What each node is doing now, as the runs tell it. No node is asked."""

import itertools
import re
from dataclasses import dataclass, field

from farm.agent.protocol.turns import Party
from farm.history.activity import NodeActivity, NodeWait, RunActivity
from farm.history.origin import Origin, RunFilter
from farm.history.records import Attempt, CellRecord, NodeRecord, RunRecord, Status
from farm.history.team import TeamHistory

RECENT_RUNS = 25
"""The nodes of so many runs are listed, even when they are idle."""
MOST_UNFINISHED = 100


@dataclass(frozen=True, kw_only=True)
class NodeWork:
    """One attempt on a node, with its run."""

    run: RunRecord
    origin: Origin
    cell: CellRecord
    attempt: Attempt
    activity: NodeActivity | None = None


@dataclass(kw_only=True)
class NodeNow:
    """A node as its latest run found it, with its work."""

    record: NodeRecord
    work: list[NodeWork] = field(default_factory=list)
    last: NodeWork | None = None
    """The latest attempt that has ended."""
    line: list[Party] = field(default_factory=list)
    """The runs that wait for it, in the order in which they will get it."""
    holder: Party | None = None
    """The run that those say has it, which may keep its history elsewhere."""

    @property
    def is_busy(self) -> bool:
        return bool(self.work or self.holder)


@dataclass(frozen=True, kw_only=True)
class WaitingRun:
    """A live run's cells that have no node yet."""

    run: RunRecord
    waits: list[NodeWait]
    others: list[str]
    """The cells that wait for no other run, but for this one's nodes or cells."""


@dataclass(frozen=True, kw_only=True)
class FleetNow:
    """The nodes, and the cells of live runs that have none yet."""

    nodes: list[NodeNow]
    waiting: list[WaitingRun]
    live: frozenset[str]
    """The ids of the runs that have a controller."""


def survey_nodes(history: TeamHistory) -> FleetNow:
    unfinished = itertools.islice(history.search(RunFilter(status=Status.RUNNING)), MOST_UNFINISHED)
    live = {run.id: run for run in unfinished if history.has_controller(run.id)}
    recent = [run for run in itertools.islice(history.runs(), RECENT_RUNS) if run.id not in live]
    activities = {run: history.activity(run) for run in live}
    nodes: dict[str, NodeNow] = {}
    for run in (*live.values(), *recent):
        origin = history.origin(run.id)
        doing = {(it.node, it.cell): it for it in activities.get(run.id, RunActivity()).work}
        for record in run.nodes:
            nodes.setdefault(record.name, NodeNow(record=record))
        for cell, attempt in ((each, it) for each in run.cells for it in each.attempts):
            node = nodes.setdefault(attempt.node, NodeNow(record=NodeRecord(name=attempt.node)))
            activity = doing.get((attempt.node, cell.id))
            work = NodeWork(run=run, origin=origin, cell=cell, attempt=attempt, activity=activity)
            if not attempt.status.final and run.id in live:
                node.work.append(work)
            elif attempt.finished and attempt.finished > ((node.last and node.last.attempt.finished) or 0):
                node.last = work
    for node in nodes.values():
        node.work.sort(key=lambda work: work.attempt.started)
    waits = [(wait, live[run]) for run, activity in activities.items() for wait in activity.waits]
    for wait, run in sorted(waits, key=lambda pair: len(pair[0].ahead)):
        node = nodes.setdefault(wait.node, NodeNow(record=NodeRecord(name=wait.node)))
        party = Party(run.id, run.matrix, history.origin(run.id).who, activities[run.id].priority)
        # The last in line knows all of it.
        node.holder, *node.line = (*wait.ahead, party)
    queued = (_waiting(run, activities[run.id]) for run in reversed(live.values()))
    return FleetNow(
        nodes=[nodes[name] for name in sorted(nodes, key=_natural)],
        waiting=[it for it in queued if it.waits or it.others],
        live=frozenset(live),
    )


def _waiting(run: RunRecord, activity: RunActivity) -> WaitingRun:
    behind = {cell for wait in activity.waits for cell in wait.cells}
    others = [cell.id for cell in run.cells if cell.status is Status.QUEUED and cell.id not in behind]
    return WaitingRun(run=run, waits=[it for it in activity.waits if it.cells], others=others)


def _natural(name: str) -> str:
    """So that node2 comes before node10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
