"""All that a report says about a run, whatever its format."""

import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from farm.history.journal import Journal
from farm.history.records import (
    STEPS,
    Blame,
    CellRecord,
    Compiles,
    Failure,
    Obstacle,
    RunRecord,
    SlowAction,
    Status,
)
from farm.history.team import TeamHistory
from farm.metrics.timing import costliest_targets, end_of
from farm.report.changes import Changes, compare
from farm.report.text import Excerpt, Publisher, excerpt
from farm.why import compare as sharing
from farm.why.compiles import add_up

EARLIER_RUNS = 19
TOP = 15
UNEXPLAINED = Failure(blame=Blame.CODE, cause="The build failed, and no cause was recorded.")


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """Every format of report draws on these facts about a run."""

    run: RunRecord
    status: str
    """The run's, or `interrupted`."""
    end: float
    earlier: Sequence[RunRecord] = ()
    """Finished runs of the same matrix, newest first."""
    excerpts: Mapping[str, Excerpt] = field(default_factory=dict)
    obstacles: Mapping[str, list[Obstacle]] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return self.end - self.run.started

    @cached_property
    def trend(self) -> list[tuple[RunRecord, float]]:
        """The earlier runs and then this one, each with its seconds."""
        earlier = [(run, end_of(run, None) - run.started) for run in reversed(self.earlier)]
        return [*earlier, (self.run, self.seconds)]

    @property
    def previous_seconds(self) -> float:
        return self.trend[-2][1]

    @cached_property
    def outcomes(self) -> Counter[Status]:
        return Counter(cell.status for cell in self.run.cells)

    @cached_property
    def changes(self) -> Changes | None:
        return compare(self.earlier[0], self.run) if self.earlier else None

    @property
    def executed(self) -> int:
        return sum(cell.executed for cell in self.run.cells)

    @property
    def cached(self) -> int:
        return sum(cell.cached for cell in self.run.cells)

    @property
    def saved_seconds(self) -> float:
        return sum(cell.saved_seconds for cell in self.run.cells)

    @cached_property
    def compiles(self) -> Compiles:
        return add_up(cell.compiles for cell in self.run.cells)

    @property
    def commits(self) -> list[str]:
        return list(dict.fromkeys(cell.commit[:12] for cell in self.run.cells if cell.commit))

    @property
    def steps(self) -> dict[str, float]:
        return {step: sum(cell.steps.get(step, 0) for cell in self.run.cells) for step in STEPS}

    @property
    def failures(self) -> list[tuple[Failure, list[CellRecord]]]:
        """Each cause once, with its cells, and the failure of the first. Those that fail the run lead."""
        groups = defaultdict(list)
        for cell in sorted(self.run.cells, key=lambda cell: cell.allow_failure):
            if cell.status is Status.FAILED:
                groups[failure_of(cell).cause, failure_of(cell).fix].append(cell)
        return [(failure_of(cells[0]), cells) for cells in groups.values()]

    @property
    def slowest_actions(self) -> list[tuple[SlowAction, CellRecord]]:
        actions = ((action, cell) for cell in self.run.cells for action in cell.slowest)
        return sorted(actions, key=lambda pair: -pair[0].seconds)[:TOP]

    @property
    def costliest_targets(self) -> list[tuple[str, float]]:
        return costliest_targets(self.run.cells, TOP)

    @property
    def shared_obstacles(self) -> list[tuple[Obstacle, list[str]]]:
        """Each reason for not sharing once, added up over the cells that it cost. The costliest first."""
        groups = defaultdict(list)
        for cell, found in self.obstacles.items():
            for obstacle in found:
                groups[obstacle.reason].append((cell, obstacle))
        shared = []
        for group in groups.values():
            actions, seconds = sum(it.actions for _, it in group), sum(it.seconds for _, it in group)
            total = replace(group[0][1], actions=actions, seconds=seconds)
            shared.append((total, [cell for cell, _ in group]))
        return sorted(shared, key=lambda pair: -pair[0].seconds)

    def in_common(self, cells: Sequence[CellRecord]) -> dict[str, str]:
        """The values, and the node, that these cells share and some others do not."""
        return dict(sorted(_shared_traits(cells) - _shared_traits(self.run.cells)))


def failure_of(cell: CellRecord) -> Failure:
    return cell.failure or UNEXPLAINED


def _shared_traits(cells: Sequence[CellRecord]) -> set[tuple[str, str]]:
    return set.intersection(*({*cell.values.items(), ("node", cell.node or "none")} for cell in cells))


def find_run_obstacles(history: TeamHistory, run: RunRecord) -> dict[str, list[Obstacle]]:
    history.fetch_actions(run.id, run.cells, sharing.LOG_BUDGET)
    return sharing.obstacles(history, run)


def gather(journal: Journal, run: RunRecord, obstacles: Mapping[str, list[Obstacle]]) -> RunFacts:
    earlier = journal.runs(run.matrix, before=run.started)
    finished = (each for each in earlier if each.status in (Status.PASSED, Status.FAILED))
    publish = Publisher()
    return RunFacts(
        run=run,
        status=journal.shown_status(run),
        end=end_of(run, time.time() if journal.has_controller(run.id) else None),
        earlier=list(itertools.islice(finished, EARLIER_RUNS)),
        excerpts={
            cell.id: excerpt(journal.log_file(run.id, cell.id), failure_of(cell).line, publish)
            for cell in run.cells
            if cell.status is Status.FAILED
        },
        obstacles=obstacles,
    )
