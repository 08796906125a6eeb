"""Checks a matrix file as a whole, so that a slip shows even where no cell happens to meet it."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from farm.config.toolchain_key import SOURCES
from farm.documents.suggest import suggest
from farm.documents.tree import Node, Table, Text
from farm.errors import BadInput
from farm.matrix.axes import TOOL_AXES
from farm.matrix.bazel_words import looks_like_two_flags
from farm.matrix.build import all_steps, bound_texts
from farm.matrix.cell import Cell
from farm.matrix.keys import Condition, Layer, Override
from farm.matrix.resolve import Matrix
from farm.matrix.templates import TOOL_VARIABLES, check, texts_in, variables_in
from farm.toolchains.choices import wants_of
from farm.toolchains.sources.limits import beyond_source


def check_names(matrix: Matrix) -> None:
    """Every variable, and every axis in a condition, must exist."""
    axes = matrix.grid.names
    variables = {*(f"matrix.{axis}" for axis in axes), *TOOL_VARIABLES}
    for text in _values(matrix.tree):
        check(text, variables)
    for condition in _conditions(_own_layers(matrix)):
        for stranger in (axis for axis in condition if axis not in axes):
            raise stranger.place.error(f"`{stranger}` is not an axis", suggest(stranger, axes))
    known = [*axes, *SOURCES, "needs"]
    for override in matrix.file.overrides:
        for stranger in (name for name in override.with_ + override.without if name not in known):
            raise stranger.place.error(f"`{stranger}` is no axis or tool", suggest(stranger, known))
    # A recipe may name an axis that this matrix lacks, so only another spelling of a known one is a slip.
    for override in matrix.recipe.overrides:
        for stranger in (name for name in override.with_ + override.without if name not in known):
            if (meant := unicodedata.normalize("NFKC", stranger).lower().strip(" .,;")) in known:
                raise stranger.place.error(f"`{stranger}` is no axis or tool", f"Did you mean `{meant}`?")


def doubts(matrix: Matrix) -> Iterator[str]:
    """What is allowed, but is more often a slip."""
    grid = matrix.grid
    values: dict[str, set[str]] = {axis: set() for axis in grid.names}
    for axis, choices in grid.axes.items():
        values[axis].update(matrix.spell(axis, choice) for choice in choices)
    for entry in grid.include:
        for axis, choice in entry.items():
            values[axis].add(matrix.spell(axis, choice))
    for condition in (*grid.exclude, *_conditions(_own_layers(matrix))):
        yield from _unknown_values(condition, values, matrix)
    used = _used_axes(matrix)
    for axis in (axis for axis in grid.axes if len(values[axis]) > 1 and axis not in used):
        yield (
            f"{axis.place}: nothing uses axis `{axis}`, so its cells build the same thing; "
            f"pass it on with ${{{{ matrix.{axis} }}}} in `flags` or `env`"
        )
    for layer in _own_layers(matrix):
        for flag in filter(looks_like_two_flags, layer.flags or ()):
            yield f"{flag.place}: this is passed as one flag; if it is several, make each an item of the list"


def beyond_sources(cells: Sequence[Cell]) -> Iterator[str]:
    """The tools that their sources are known to lack. A build asks the sources, which may be mirrors."""
    for needs in dict.fromkeys(cell.needs for cell in cells):
        try:
            wants = wants_of(needs)
        except BadInput as error:
            yield f"{error}. {error.remedy}"
            continue
        for tool, want in wants.items():
            if lacking := beyond_source(tool, want.version, want.source or ""):
                yield f"{lacking.cause}. {lacking.remedy}"


def _values(tree: Node) -> Iterator[Text]:
    """The texts that may hold variables."""
    for key, node in tree.items() if isinstance(tree, Table) else ():
        if key != "matrix" and not key.startswith("x-"):
            yield from texts_in(node)


def _used_axes(matrix: Matrix) -> set[str]:
    grid = matrix.grid
    if matrix.file.needs:
        return set(grid.axes)
    texts = [*_values(matrix.tree), *(text for layer in matrix.layers for text in bound_texts(layer))]
    used = {variable.name.removeprefix("matrix.") for text in texts for variable in variables_in(text)}
    used.update(*_conditions(matrix.layers))
    used.update(*(entry for entry in grid.include if entry.keys() - grid.axes.keys()))
    return used | {"mode", *TOOL_AXES}


def _unknown_values(condition: Condition, values: Mapping[str, set[str]], matrix: Matrix) -> Iterator[str]:
    for axis, choices in condition.items():
        for choice in choices:
            if matrix.spell(axis, choice) not in values[axis]:
                hint = suggest(choice, sorted(values[axis]))
                yield f"{choice.place}: `{axis}` is never `{choice}`, so this matches no cell. {hint}"


def _own_layers(matrix: Matrix) -> Sequence[Layer]:
    """A recipe may speak of axes that a matrix lacks, so it is not held to the same checks."""
    return (matrix.file, *matrix.file.overrides)


def _conditions(layers: Sequence[Layer]) -> Iterator[Condition]:
    for layer in layers:
        if isinstance(layer, Override):
            yield layer.if_
        if isinstance(layer.allow_failure, tuple):
            yield from layer.allow_failure
        yield from (step.if_ for step in all_steps(layer))
        yield from (patch.if_ for patch in layer.patches or ())
        yield from (entry.if_ for entry in layer.replace or ())
