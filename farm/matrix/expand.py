"""From axes, `exclude` and `include` to each cell's values, by the rules of GitHub Actions."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from farm.documents.scalars import matching
from farm.documents.shapes import ANY, TEXT, Shape, list_of, table_of
from farm.documents.suggest import suggest
from farm.documents.tree import Items, Node, Place, Table, Text, is_blank
from farm.matrix.axes import Speller
from farm.matrix.templates import Variable

MAX_CELLS = 10_000
MAX_AXES = 64

Values = Mapping[str, Text]


@dataclass(frozen=True)
class Grid:
    """The `matrix:` key gives the axes, and the combinations to leave out or add."""

    place: Place
    axes: Mapping[Text, tuple[Text, ...]]
    exclude: tuple[Mapping[Text, tuple[Text, ...]], ...] = ()
    include: tuple[Mapping[Text, Text], ...] = ()

    @property
    def names(self) -> list[Text]:
        """The axes, then the keys that only `include` has."""
        return list(dict.fromkeys(itertools.chain(self.axes, *self.include)))


def expand(grid: Grid, spell: Speller) -> list[Values]:
    axes = {
        str(axis): tuple(dict.fromkeys(spell(axis, value) for value in values))
        for axis, values in grid.axes.items()
    }
    _check_size(math.prod(map(len, axes.values())), grid.place)
    # With `include` alone there is no combination to add to, so each entry is a cell.
    product = itertools.product(*axes.values()) if axes or not grid.include else ()
    cells = [dict(zip(axes, combination, strict=True)) for combination in product]
    index = _CellIndex(cells)

    excluded: set[int] = set()
    for entry in grid.exclude:
        choices = [{spell(axis, value) for value in values} & {*axes[axis]} for axis, values in entry.items()]
        for combination in itertools.product(*choices):
            excluded.update(index.find(dict(zip(entry, combination, strict=True))))

    added = []
    for inclusion in grid.include:
        values = {str(key): spell(key, value) for key, value in inclusion.items()}
        fits = [n for n in index.find({k: v for k, v in values.items() if k in axes}) if n not in excluded]
        for number in fits:
            cells[number].update(values)
        if not fits:
            added.append(values)

    kept = [cell for number, cell in enumerate(cells) if number not in excluded]
    distinct: list[Values] = list({frozenset(cell.items()): cell for cell in kept + added}.values())
    _check_size(len(distinct), grid.place)
    if not distinct:
        raise grid.place.error("`exclude` removes every cell", "Make an entry of it more specific.")
    return distinct


class _CellIndex:
    """Finds the cells that have some values, without a scan of them all for each entry."""

    def __init__(self, cells: Sequence[Values]) -> None:
        self._cells = cells
        self._by_axes: dict[tuple[str, ...], dict[tuple[str, ...], list[int]]] = {}

    def find(self, values: Mapping[str, str] | Mapping[Text, Text]) -> Iterable[int]:
        wanted = sorted(values.items())
        axes = tuple(axis for axis, _ in wanted)
        if axes not in self._by_axes:
            self._by_axes[axes] = defaultdict(list)
            for number, cell in enumerate(self._cells):
                self._by_axes[axes][tuple(cell[axis] for axis in axes)].append(number)
        return self._by_axes[axes].get(tuple(value for _, value in wanted), ())


def _check_size(count: int, place: Place) -> None:
    if count > MAX_CELLS:
        cause = f"the matrix has {count:,} combinations, and the limit is {MAX_CELLS:,}"
        raise place.error(cause, "Remove values, or list the cells that you want under `include`.")


_AXIS_NAME = matching(r"[A-Za-z_][A-Za-z0-9_-]*", "axis names made of letters, digits, _ and -")
_VALUES = list_of(TEXT)
CONDITION = table_of(_VALUES)
_EXCLUDE = list_of(CONDITION).about("Combinations to leave out. An entry may name only some axes.")
_INCLUDE = list_of(table_of(TEXT, _AXIS_NAME)).about("Values to add to matching cells, or else new cells.")


def _read_grid(node: Node, name: str) -> Grid:
    keys = table_of(ANY, _AXIS_NAME).read(node, name)
    lists: dict[str, Node] = {key: keys.pop(key) for key in list(keys) if key in ("exclude", "include")}
    grid = Grid(
        node.place,
        {axis: _read_axis(axis, values) for axis, values in keys.items()},
        _EXCLUDE.read(lists.get("exclude", Items()), "exclude"),
        _INCLUDE.read(lists.get("include", Items()), "include"),
    )
    for entry in grid.exclude:
        if not entry:
            raise lists["exclude"].place.error("an exclude names no axis", "Write it like `- {mode: dbg}`.")
        for stranger in (axis for axis in entry if axis not in grid.axes):
            raise stranger.place.error(
                f"exclude names `{stranger}`, which is no axis", suggest(stranger, keys)
            )
    _check_names(grid)
    return grid


def _read_axis(axis: Text, node: Node) -> tuple[Text, ...]:
    if any(isinstance(value, Table) for value in (node if isinstance(node, Items) else [node])):
        remedy = suggest(axis, ["include", "exclude"])
        if not remedy.startswith("Did"):
            remedy = "Give it plain values, and attach others to them with `include`."
        raise axis.place.error(f"axis `{axis}` has a mapping for a value", remedy)
    if is_blank(node) or not (values := _VALUES.read(node, axis)):
        raise axis.place.error(f"axis `{axis}` has no values", "Give it one, or remove it.")
    return values


def _check_names(grid: Grid) -> None:
    if len(grid.names) > MAX_AXES:
        raise grid.place.error(f"more axes than the limit of {MAX_AXES}", "Move fixed values to `env`.")
    seen: dict[str, str] = {}
    for axis in grid.names:
        if (twin := seen.setdefault(Variable(f"matrix.{axis}").environment_name, axis)) != axis:
            raise axis.place.error(f"axes `{twin}` and `{axis}` are spelled too alike", "Use one spelling.")


GRID = Shape(
    _read_grid,
    {
        "type": "object",
        "properties": {
            "compute_cap": _VALUES.about("Such as 8.0, or native. Commas make one fat binary.").schema,
            "mode": _VALUES.about("opt, dbg, fastbuild or opt-symbols.").schema,
            "python": _VALUES.about("Python versions.").schema,
            "exclude": _EXCLUDE.schema,
            "include": _INCLUDE.schema,
        },
        "additionalProperties": _VALUES.schema,
    },
)
