"""Lays a run out for the page: its cells as grids, and what each node did as a timeline. Pure."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farm.history.records import Attempt, CellRecord, NodeRecord, RunRecord, Status
from farm.metrics.timing import attempts_by_node, busy_seconds, cells_by_matrix

MAX_COLUMNS = 25
Key = tuple[str, ...]

TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400)
MAX_TICKS = 8


@dataclass(frozen=True, kw_only=True)
class CellGrid:
    """A grid lays one matrix's cells out in rows and columns."""

    matrix: str
    cells: list[CellRecord]
    fixed: dict[str, str]
    """The axes that have one value."""
    row_axes: list[str]
    column_axes: list[str]
    """Empty when there is nothing to cross, and the cells are a plain list."""
    rows: list[Key]
    columns: list[Key]
    slots: dict[tuple[Key, Key], list[CellRecord]]


def grids(cells: Sequence[CellRecord]) -> list[CellGrid]:
    return [_grid(matrix, its_cells) for matrix, its_cells in cells_by_matrix(cells).items()]


def spans(keys: list[Key], depth: int) -> dict[int, int]:
    """Where the headings of one axis start, and how many rows or columns each covers."""
    runs = itertools.groupby(range(len(keys)), key=lambda index: keys[index][: depth + 1])
    return {indexes[0]: len(indexes) for indexes in (list(run) for _, run in runs)}


def _grid(matrix: str, cells: list[CellRecord]) -> CellGrid:
    names = dict.fromkeys(axis for cell in cells for axis in cell.values)
    values = {axis: list(dict.fromkeys(cell.values.get(axis, "") for cell in cells)) for axis in names}
    ranks = {(axis, value): rank for axis in names for rank, value in enumerate(values[axis])}
    varying = [axis for axis in names if len(values[axis]) > 1]

    def keys(axes: list[str]) -> list[Key]:
        """Only those that occur, in the order of the matrix file."""
        found = {_key(cell, axes) for cell in cells}
        return sorted(found, key=lambda key: [ranks[pair] for pair in zip(axes, key, strict=True)])

    # Screens are wider than they are tall.
    room = min(MAX_COLUMNS, math.ceil(1.5 * math.sqrt(len(cells))))
    across: list[str] = []
    for axis in reversed(varying):
        if len(across) + 1 < len(varying) and len(keys([axis, *across])) <= room:
            across.insert(0, axis)
    down = [axis for axis in varying if axis not in across]
    slots = defaultdict(list)
    for cell in cells:
        slots[_key(cell, down), _key(cell, across)].append(cell)
    return CellGrid(
        matrix=matrix,
        cells=cells,
        fixed={axis: values[axis][0] for axis in names if axis not in varying},
        row_axes=down,
        column_axes=across,
        rows=keys(down),
        columns=keys(across),
        slots=dict(slots),
    )


def _key(cell: CellRecord, axes: list[str]) -> Key:
    return tuple(cell.values.get(axis, "") for axis in axes)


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
