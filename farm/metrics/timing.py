"""What follows from a run's record: its times, and its work by matrix and by node."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from farm.history.records import Attempt, CellRecord, RunRecord


def last_activity(run: RunRecord, cells: Iterable[CellRecord]) -> float:
    """The last moment that the record knows of these cells."""
    moments = (attempt.finished or attempt.started for cell in cells for attempt in cell.attempts)
    return max(moments, default=run.started)


def end_of(run: RunRecord, now: float | None) -> float:
    """Where the run's clock stands. `now` is given only while it has a controller."""
    return run.finished or now or last_activity(run, run.cells)


def cells_by_matrix(cells: Iterable[CellRecord]) -> dict[str, list[CellRecord]]:
    found = defaultdict(list)
    for cell in cells:
        found[cell.matrix].append(cell)
    return found


def attempts_by_node(run: RunRecord) -> dict[str, list[tuple[CellRecord, Attempt]]]:
    """Every node of the run, even an idle one, with its attempts in the order that they started."""
    found: dict[str, list[tuple[CellRecord, Attempt]]] = defaultdict(list, {n.name: [] for n in run.nodes})
    attempts = ((cell, attempt) for cell in run.cells for attempt in cell.attempts)
    for cell, attempt in sorted(attempts, key=lambda pair: pair[1].started):
        found[attempt.node].append((cell, attempt))
    return dict(found)


def busy_seconds(attempts: Iterable[Attempt], end: float) -> float:
    """The time that at least one of the attempts covers. They come in the order that they started."""
    busy = reached = 0.0
    for attempt in attempts:
        finished = attempt.finished or end
        busy += max(0, finished - max(attempt.started, reached))
        reached = max(reached, finished)
    return busy


def costliest_targets(cells: Iterable[CellRecord], count: int) -> list[tuple[str, float]]:
    """Compile time, summed over the cells."""
    seconds: Counter[str] = Counter()
    for cell in cells:
        seconds.update(cell.target_seconds)
    return list(seconds.most_common(count))
