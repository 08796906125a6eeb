"""From axes, `exclude` and `include` to each cell's values, by the rules of GitHub Actions."""

import functools
import itertools
import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from farm.documents.tree import Place, Text
from farm.matrix.axes import Speller
from farm.matrix.grid import Choice, Grid, axis_of

MAX_CELLS = 10_000

Values = Mapping[str, Text]
CellSet = int
"""A bit for each combination. An entry then costs the same however many of them it matches."""


def expand(grid: Grid, spell: Speller) -> list[Values]:
    def spelled(choice: Choice) -> dict[str, Text]:
        return {str(name): spell(name, value) for name, value in choice.items()}

    axes = [_distinct(map(spelled, choices)) for choices in grid.axes.values()]
    _check_size(math.prod(map(len, axes)), grid.place)
    # With `include` alone there is no combination to add to, so each entry is a cell.
    product = itertools.product(*axes) if axes or not grid.include else ()
    cells = [dict(pair for choice in combination for pair in choice.items()) for combination in product]
    having: dict[tuple[str, str], CellSet] = defaultdict(int)
    for number, cell in enumerate(cells):
        for pair in cell.items():
            having[pair] |= 1 << number

    kept = (1 << len(cells)) - 1
    for entry in grid.exclude:
        excluded = kept
        for name, choices in entry.items():
            excluded &= functools.reduce(operator.or_, (having[name, spell(name, it)] for it in choices), 0)
        kept &= ~excluded

    added: list[Values] = []
    additions: list[tuple[CellSet, Values]] = []
    for values in map(spelled, grid.include):
        extra = {name: value for name, value in values.items() if axis_of(name) not in grid.axes}
        wanted = (having[name, value] for name, value in values.items() if name not in extra)
        if fits := functools.reduce(operator.and_, wanted, kept):
            additions.append((fits, extra))
        else:
            added.append(values)
    _add_values(cells, additions)

    distinct = _distinct([*(cells[number] for number in _members(kept)), *added])
    _check_size(len(distinct), grid.place)
    if not distinct:
        raise grid.place.error("`exclude` removes every cell", "Make an entry of it more specific.")
    return distinct


def _add_values(cells: Sequence[dict[str, Text]], additions: Sequence[tuple[CellSet, Values]]) -> None:
    """A cell's names are in the order of their first entries, and have the values of their last."""
    last: list[dict[str, Text]] = [{} for _ in cells]
    settled: dict[str, CellSet] = defaultdict(int)
    for fits, extra in reversed(additions):
        for name, value in extra.items():
            for number in _members(fits & ~settled[axis_of(name)]):
                last[number][name] = value
        for name in extra:  # A mapping takes the place of an earlier one as a whole.
            settled[axis_of(name)] |= fits
    placed: dict[str, CellSet] = defaultdict(int)
    for fits, extra in additions:
        for name in extra:
            for number in _members(fits & ~placed[name]):
                if name in last[number]:
                    cells[number][name] = last[number][name]
            placed[name] |= fits


def _members(cells: CellSet) -> Iterator[int]:
    return (bit.start() for bit in re.finditer("1", f"{cells:b}"[::-1]))


def _distinct(values: Iterable[Values]) -> list[Values]:
    return list({frozenset(each.items()): each for each in values}.values())


def _check_size(count: int, place: Place) -> None:
    if count > MAX_CELLS:
        cause = f"the matrix has {count:,} combinations, and the limit is {MAX_CELLS:,}"
        raise place.error(cause, "Remove values, or list the cells that you want under `include`.")
