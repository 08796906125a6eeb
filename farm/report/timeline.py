"""What each node did when, as shares of the run's length. Pure."""

from dataclasses import dataclass

from farm.history.records import Attempt, CellRecord, NodeRecord, RunRecord, Status
from farm.metrics.timing import attempts_by_node, busy_seconds

TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)
MAX_TICKS = 8


@dataclass(frozen=True, kw_only=True)
class Bar:
    """A bar shows one attempt on the timeline, placed in shares of the run's length."""

    cell: CellRecord
    attempt: Attempt
    start: float
    length: float
    track: int
    """Attempts that overlap on a node lie on different tracks."""

    @property
    def has_steps(self) -> bool:
        """A cell's steps describe the attempt that passed."""
        own = [attempt for attempt in self.cell.attempts if not attempt.helper]
        return own[-1:] == [self.attempt] and self.attempt.status is Status.PASSED


@dataclass(frozen=True, kw_only=True)
class Lane:
    """A lane shows one node's attempts on the timeline."""

    node: NodeRecord
    bars: list[Bar]
    tracks: int
    busy: float


def lanes(run: RunRecord, end: float) -> list[Lane]:
    length = (end - run.started) or 1
    nodes = {node.name: node for node in run.nodes}
    found = []
    for name, work in attempts_by_node(run).items():
        bars = []
        free_from: list[float] = []
        for cell, attempt in work:
            track = next((n for n, free in enumerate(free_from) if free <= attempt.started), len(free_from))
            finished = attempt.finished or end
            free_from[track : track + 1] = [finished]
            start, share = (attempt.started - run.started) / length, (finished - attempt.started) / length
            bars.append(Bar(cell=cell, attempt=attempt, start=start, length=share, track=track))
        busy = busy_seconds((attempt for _, attempt in work), end) / length
        node = nodes.get(name, NodeRecord(name=name))
        found.append(Lane(node=node, bars=bars, tracks=max(1, len(free_from)), busy=busy))
    return found


def ticks(seconds: float) -> list[tuple[float, str]]:
    """Round times along the run, each with its share of the way."""
    days = 86400 * (1 + int(seconds) // (86400 * MAX_TICKS))
    step = next((step for step in TICK_SECONDS if seconds / step <= MAX_TICKS), days)
    size, unit = (3600, "h") if step >= 3600 else (60, "min") if step >= 60 else (1, "s")
    return [(at / (seconds or 1), f"{at // size} {unit}") for at in range(0, int(seconds * 0.96) + 1, step)]
