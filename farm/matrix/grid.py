"""Reads the `matrix:` key. A mapping among its values is flattened, so `gpu: {sm: 9.0}` is `gpu.sm: 9.0`."""

import difflib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from farm.documents.scalars import matching
from farm.documents.shapes import ANY, TEXT, TEXTS, Shape, list_of, table_of
from farm.documents.suggest import suggest
from farm.documents.tree import Items, Node, Place, Table, Text, is_blank
from farm.matrix.templates import Variable, texts_in

MAX_AXES = 64

Choice = Mapping[Text, Text]
"""One value of an axis, or one entry of `include`, by dotted name."""
Condition = Mapping[Text, tuple[Text, ...]]

_LISTS = ("exclude", "include")
NAME_PATTERN = r"[A-Za-z_][A-Za-z0-9_-]*"
_NAME = matching(NAME_PATTERN, "axis names made of letters, digits, _ and -")
_KEYS = table_of(ANY, _NAME)
_ITEMS = list_of(ANY)
_EXPRESSION = re.compile(r"\$\{\{\s*(?:[^}]*[(=&]|(?:github|inputs|source|needs|vars|env|secrets)\.)")


@dataclass(frozen=True)
class Grid:
    """The `matrix:` key gives the axes, and the combinations to leave out or add."""

    place: Place
    axes: Mapping[Text, tuple[Choice, ...]]
    exclude: tuple[Condition, ...] = ()
    include: tuple[Choice, ...] = ()

    @functools.cached_property
    def names(self) -> list[Text]:
        """The dotted names of the axes' values, then those that only `include` has."""
        return list(dict.fromkeys(itertools.chain(*itertools.chain(*self.axes.values()), *self.include)))

    @property
    def naming(self) -> set[str]:
        """The names whose values make a cell's id. A mapping that has a `name` is known by that alone."""
        names: set[str] = set()
        for axis, choices in self.axes.items():
            named = all(f"{axis}.name" in choice for choice in choices)
            names.update([f"{axis}.name"] if named else itertools.chain(*choices))
        return names

    def values_of(self, name: Text) -> list[Text]:
        choices = itertools.chain(*self.axes.values(), self.include)
        return [choice[name] for choice in choices if name in choice]


def axis_of(name: str) -> str:
    return name.partition(".")[0]


def _leaves(name: Text, node: Node) -> Iterator[tuple[Text, Node]]:
    if not isinstance(node, Table):
        yield name, node
        return
    for key, child in _KEYS.read(node, name).items():
        yield from _leaves(Text(f"{name}.{key}", key.place), child)


def _value(name: str, node: Node) -> Text:
    """A list, such as a runner's labels or a binary's caps, is one value with commas between its items."""
    if isinstance(node, Items):
        return Text(",".join(TEXTS.read(node, name)), node.place)
    return TEXT.read(node, name)


def _choice(entries: Mapping[Text, Node]) -> Choice:
    return {name: _value(name, leaf) for key in entries for name, leaf in _leaves(key, entries[key])}


def _read_condition(node: Node, name: str) -> dict[Text, tuple[Text, ...]]:
    return {
        dotted: tuple(_value(dotted, item) for item in _ITEMS.read(leaf, dotted))
        for key, child in table_of(ANY).read(node, name).items()
        for dotted, leaf in _leaves(key, child)
    }


_NESTED = {"anyOf": [TEXT.schema, {"type": ["array", "object", "null"]}]}
CONDITION = Shape(_read_condition, {"type": "object", "additionalProperties": _NESTED})


def _read_grid(node: Node, name: str) -> Grid:
    for text in filter(_EXPRESSION.search, texts_in(node)):
        raise text.place.error(
            "`matrix` holds an expression, and farm has no expressions",
            "Write the values out, or have a script write this file: JSON is valid YAML. "
            "`--only AXIS=VALUE` picks cells.",
        )
    keys = _KEYS.read(node, name)
    lists = {str(key): _ITEMS.read(keys.pop(key), key) for key in list(keys) if key in _LISTS}
    axes = {axis: _read_axis(axis, values) for axis, values in keys.items()}
    grid = Grid(
        node.place,
        axes,
        tuple(_read_exclusions(lists.get("exclude", ()), axes, keys)),
        tuple(_choice(_KEYS.read(entry, "include")) for entry in lists.get("include", ())),
    )
    _check_names(grid)
    return grid


def _read_axis(axis: Text, node: Node) -> tuple[Choice, ...]:
    values = () if is_blank(node) else _ITEMS.read(node, axis)
    if not values:
        raise axis.place.error(f"axis `{axis}` has no values", "Give it one, or remove it.")
    if any(isinstance(value, Table) for value in values):
        for meant in difflib.get_close_matches(axis.lower(), _LISTS, n=1, cutoff=0.8):
            raise axis.place.error(f"`{axis}` would be an axis of mappings", f"Did you mean `{meant}`?")
    if isinstance(node, Table):
        cause = f"axis `{axis}` is a mapping, and not a list of values"
        raise axis.place.error(cause, "Start each value with `- `, or check the indentation.")
    return tuple(_choice({axis: value}) for value in values)


def _read_exclusions(
    nodes: Iterable[Node], axes: Mapping[Text, tuple[Choice, ...]], written: Mapping[Text, Node]
) -> Iterator[Condition]:
    known = dict.fromkeys(itertools.chain(*itertools.chain(*axes.values())))
    # A list means any of its items, except where the values themselves are lists.
    listed = {
        name
        for axis, values in written.items()
        for value in _ITEMS.read(values, axis)
        for name, leaf in _leaves(axis, value)
        if isinstance(leaf, Items)
    }
    for node in nodes:
        entry = _read_condition(node, "exclude")
        if not entry:
            raise node.place.error("an exclude names no axis", "Write it like `- {mode: dbg}`.")
        for name in (name for name in entry if name not in known):
            raise name.place.error(f"exclude names `{name}`, which is no axis", suggest(name, known))
        yield {
            name: (Text(",".join(texts), name.place),) if name in listed else texts
            for name, texts in entry.items()
        }


def _check_names(grid: Grid) -> None:
    if len(grid.names) > MAX_AXES:
        raise grid.place.error(f"more axes than the limit of {MAX_AXES}", "Move fixed values to `env`.")
    seen: dict[str, str] = {}
    for axis in grid.names:
        if (twin := seen.setdefault(Variable(f"matrix.{axis}").environment_name, axis)) != axis:
            raise axis.place.error(f"axes `{twin}` and `{axis}` are spelled too alike", "Use one spelling.")


_AXIS = list_of(Shape(ANY.read, _NESTED))
_ENTRIES = list_of(CONDITION)
GRID = Shape(
    _read_grid,
    {
        "type": "object",
        "properties": {
            "compute_cap": _AXIS.about("Such as 8.0, or native. Commas make one fat binary.").schema,
            "mode": TEXTS.about("opt, dbg, fastbuild or opt-symbols.").schema,
            "python": _AXIS.about("Python versions.").schema,
            "exclude": _ENTRIES.about("Combinations to leave out. An entry may name only some axes.").schema,
            "include": _ENTRIES.about("Values to add to matching cells, or else new cells.").schema,
        },
        "additionalProperties": _AXIS.schema,
    },
)
