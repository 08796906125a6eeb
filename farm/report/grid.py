"""Lays a matrix of any number of axes out in two dimensions. Pure."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farm.history.records import CellRecord

MAX_COLUMNS = 25
Key = tuple[str, ...]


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
    matrices = dict.fromkeys(cell.matrix for cell in cells)
    return [_grid(matrix, [cell for cell in cells if cell.matrix == matrix]) for matrix in matrices]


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
