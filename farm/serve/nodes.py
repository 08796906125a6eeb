"""What each node is doing now, as the runs tell it. No node is asked."""

import itertools
import re
from dataclasses import dataclass, field

from farm.history.activity import NodeActivity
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


@dataclass(frozen=True, kw_only=True)
class FleetNow:
    """The nodes, and the cells of live runs that have none yet."""

    nodes: list[NodeNow]
    waiting: list[tuple[RunRecord, list[CellRecord]]]


def survey_nodes(history: TeamHistory) -> FleetNow:
    unfinished = itertools.islice(history.search(RunFilter(status=Status.RUNNING)), MOST_UNFINISHED)
    live = {run.id: run for run in unfinished if history.has_controller(run.id)}
    recent = [run for run in itertools.islice(history.runs(), RECENT_RUNS) if run.id not in live]
    nodes: dict[str, NodeNow] = {}
    for run in (*live.values(), *recent):
        origin = history.origin(run.id)
        doing = {(it.node, it.cell): it for it in history.activity(run.id)} if run.id in live else {}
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
    queued = ((run, [cell for cell in run.cells if cell.status is Status.QUEUED]) for run in live.values())
    return FleetNow(
        nodes=[nodes[name] for name in sorted(nodes, key=_natural)],
        waiting=[(run, cells) for run, cells in queued if cells][::-1],
    )


def _natural(name: str) -> str:
    """So that node2 comes before node10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)
