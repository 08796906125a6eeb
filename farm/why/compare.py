"""What kept cells from sharing their work."""

import functools
from collections.abc import Sequence

from farm.history.journal import Journal
from farm.history.records import CellRecord, Obstacle, RunRecord
from farm.why.build import LoggedBuild
from farm.why.differences import find_obstacles, key_obstacles
from farm.why.execution_log import Logs, actions_in

# For a whole run. Past this many bytes of stored logs, the cheaper cells are compared by their keys alone.
LOG_BUDGET = 64 << 20
MOST_PER_CELL = 5


def obstacles(journal: Journal, run: RunRecord) -> dict[str, list[Obstacle]]:
    """By cell id: the worst obstacles between each cell that compiled something and its nearest neighbour."""
    cells = {cell.id: cell for cell in run.cells}
    load = functools.lru_cache(maxsize=2)(lambda id: load_build(journal, run, cells[id]))
    size = functools.cache(lambda id: Logs.find(journal.cell_folder(run.id, id)).size)
    budget = LOG_BUDGET
    found = {}
    for cell in sorted(run.cells, key=lambda cell: -cell.compile_seconds):
        if not (cell.executed or cell.compile_seconds) or not (other := nearest(cell, run.cells)):
            continue
        if 0 < (cost := size(cell.id) + size(other.id)) <= budget:
            budget -= cost
            worst = find_obstacles(load(cell.id), load(other.id))
        else:
            worst = key_obstacles(cell, other)
        if worst:
            found[cell.id] = worst[:MOST_PER_CELL]
    return found


def nearest(cell: CellRecord, cells: Sequence[CellRecord]) -> CellRecord | None:
    """The built cell that it had the best chance of sharing with."""

    def distance(other: CellRecord) -> tuple[bool, int, bool]:
        return (
            other.matrix != cell.matrix,
            len(other.values.items() ^ cell.values.items()),
            other.key != cell.key,
        )

    return min(
        (other for other in cells if other.id != cell.id and other.attempts), key=distance, default=None
    )


def load_build(journal: Journal, run: RunRecord, cell: CellRecord) -> LoggedBuild:
    logs = Logs.find(journal.cell_folder(run.id, cell.id))
    return LoggedBuild(cell, actions_in(logs.own, commands=True), actions_in(logs.helpers))
