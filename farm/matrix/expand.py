"""From axes, `exclude` and `include` to each cell's values, by the rules of GitHub Actions."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from farm.documents.tree import Place, Text
from farm.matrix.axes import Speller
from farm.matrix.grid import Choice, Grid, axis_of

MAX_CELLS = 10_000

Values = Mapping[str, Text]


def expand(grid: Grid, spell: Speller) -> list[Values]:
    def spelled(choice: Choice) -> dict[str, Text]:
        return {str(name): spell(name, value) for name, value in choice.items()}

    axes = [_distinct(map(spelled, choices)) for choices in grid.axes.values()]
    _check_size(math.prod(map(len, axes)), grid.place)
    # With `include` alone there is no combination to add to, so each entry is a cell.
    product = itertools.product(*axes) if axes or not grid.include else ()
    cells = [dict(pair for choice in combination for pair in choice.items()) for combination in product]
    index = _CellIndex(cells)

    existing = {pair for choices in axes for choice in choices for pair in choice.items()}
    excluded: set[int] = set()
    for entry in grid.exclude:
        asked = [{(str(name), spell(name, value)) for value in values} for name, values in entry.items()]
        pairs = [alternatives & existing for alternatives in asked]
        _check_size(math.prod(map(len, pairs)), grid.place)
        for combination in itertools.product(*pairs):
            excluded.update(index.find(dict(combination)))

    added = []
    for values in map(spelled, grid.include):
        extra = {name: value for name, value in values.items() if axis_of(name) not in grid.axes}
        wanted = {name: value for name, value in values.items() if name not in extra}
        fits = [number for number in index.find(wanted) if number not in excluded]
        replaced = set(map(axis_of, extra))
        for number in fits:
            # A mapping takes the place of an earlier one as a whole.
            cells[number] = {
                name: value
                for name, value in (cells[number] | extra).items()
                if name in extra or axis_of(name) not in replaced
            }
        if not fits:
            added.append(values)

    distinct = _distinct([cell for number, cell in enumerate(cells) if number not in excluded] + added)
    _check_size(len(distinct), grid.place)
    if not distinct:
        raise grid.place.error("`exclude` removes every cell", "Make an entry of it more specific.")
    return distinct


def _distinct(values: Iterable[Values]) -> list[Values]:
    return list({frozenset(each.items()): each for each in values}.values())


class _CellIndex:
    """Finds the cells that have some values, without a scan of them all for each entry."""

    def __init__(self, cells: Sequence[Values]) -> None:
        self._cells = cells
        self._by_axes: dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]] = {}

    def find(self, values: Values) -> Iterable[int]:
        axes = tuple(sorted(values))
        if axes not in self._by_axes:
            self._by_axes[axes] = defaultdict(list)
            for number, cell in enumerate(self._cells):
                self._by_axes[axes][tuple(cell.get(axis) for axis in axes)].append(number)
        return self._by_axes[axes].get(tuple(values[axis] for axis in axes), ())


def _check_size(count: int, place: Place) -> None:
    if count > MAX_CELLS:
        cause = f"the matrix has {count:,} combinations, and the limit is {MAX_CELLS:,}"
        raise place.error(cause, "Remove values, or list the cells that you want under `include`.")
