"""Checks a matrix file as a whole, so that a slip shows even where no cell happens to meet it."""

import itertools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from farm.config.toolchain_key import SOURCES
from farm.documents.suggest import suggest
from farm.errors import BadInput
from farm.matrix.axes import PTX
from farm.matrix.bazel_words import looks_like_two_flags
from farm.matrix.build import all_steps, bound_texts
from farm.matrix.cell import Cell
from farm.matrix.grid import Condition, axis_of
from farm.matrix.keys import Layer, Override
from farm.matrix.resolve import Matrix
from farm.matrix.templates import SOURCE_VARIABLES, TOOL_VARIABLES, check, variables_in
from farm.matrix.versions import tool_meant_by, tool_version
from farm.toolchains.choices import wants_of
from farm.toolchains.sources.limits import beyond_source

_MOST_FAULTS = 5
_MOST_DOUBTS = 20


def check_names(matrix: Matrix) -> None:
    """Every variable, and every axis in a condition, must exist."""
    axes = matrix.grid.names
    variables = {*(f"matrix.{axis}" for axis in axes), *matrix.inputs, *SOURCE_VARIABLES, *TOOL_VARIABLES}
    for text in matrix.texts:
        check(text, variables)
    for condition in _conditions(matrix.own_layers):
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


def check_versions(matrix: Matrix) -> None:
    """Names every impossible version among the axes at once, since a pasted matrix tends to have several."""
    faults = []
    for name in matrix.grid.names:
        tool = tool_meant_by(name)
        if not tool or matrix.tool_axes.get(tool) != name or _makes_own_version(matrix, tool):
            continue
        for value in dict.fromkeys(matrix.grid.values_of(name)):
            try:
                tool_version(tool, value)
            except BadInput as fault:
                faults.append((value.place, fault))
    for place, first in faults[:1]:
        others = (f"On line {at.line}, {it.cause}. {it.remedy}" for at, it in faults[1:_MOST_FAULTS])
        raise place.error(first.cause, " ".join([first.remedy, *others]))


def _makes_own_version(matrix: Matrix, tool: str) -> bool:
    entries = (entry for layer in matrix.layers if (entry := (layer.toolchain or {}).get(tool)))
    return any(f"matrix.{tool}" in (entry.version or "") for entry in entries)


def doubts(matrix: Matrix) -> Iterator[str]:
    """What is allowed, but is more often a slip."""
    grid = matrix.grid
    values = {str(name): {str(matrix.spell(name, it)) for it in grid.values_of(name)} for name in grid.names}
    conditions = (*grid.exclude, *_conditions(matrix.own_layers))
    unknown = (doubt for condition in conditions for doubt in _unknown_values(condition, values, matrix))
    yield from itertools.islice(unknown, _MOST_DOUBTS)
    used = set(map(axis_of, _used_names(matrix)))
    for axis in grid.axes:
        varied = [name for name in values if axis_of(name) == axis and len(values[name]) > 1]
        if varied and axis not in used:
            tool = tool_meant_by(axis)
            rename = f"rename it to `{tool}` to choose that version, or " if tool and tool != axis else ""
            yield (
                f"{axis.place}: nothing uses axis `{axis}`, so its cells build the same thing; "
                f"{rename}pass it on with ${{{{ matrix.{varied[0]} }}}} in `flags` or `env`"
            )
    if any(PTX in caps for caps in values.get("compute_cap", ())):
        yield from _lost_ptx(matrix)
    for layer in matrix.own_layers:
        for flag in filter(looks_like_two_flags, layer.flags or ()):
            yield f"{flag.place}: this is passed as one flag; if it is several, make each an item of the list"


def _lost_ptx(matrix: Matrix) -> Iterator[str]:
    for text in (text for layer in matrix.own_layers for text in bound_texts(layer)):
        # To CMake, a number such as 90 already means machine code and PTX.
        if any(variable.drops_ptx and "nodot" not in variable.filters for variable in variables_in(text)):
            yield (
                f"{text.place}: this form of `compute_cap` leaves out {PTX}; "
                "the filters archs, sm_ptx, spaces and semicolons pass it on"
            )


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


def _used_names(matrix: Matrix) -> set[str]:
    grid = matrix.grid
    if matrix.file.needs:
        return set(grid.axes)
    used = {name.removeprefix("matrix.") for name in matrix.variables}
    used.update(*_conditions(matrix.layers))
    used.update(*(entry for entry in grid.include if set(map(axis_of, entry)) - grid.axes.keys()))
    return used | {"mode", *matrix.tool_axes.values()}


def _unknown_values(condition: Condition, values: Mapping[str, set[str]], matrix: Matrix) -> Iterator[str]:
    for axis, choices in condition.items():
        for choice in choices:
            if matrix.spell(axis, choice) not in values[axis]:
                hint = suggest(choice, sorted(values[axis]))
                yield f"{choice.place}: `{axis}` is never `{choice}`, so this matches no cell. {hint}"


def _conditions(layers: Sequence[Layer]) -> Iterator[Condition]:
    for layer in layers:
        if isinstance(layer, Override):
            yield layer.if_
        if isinstance(layer.allow_failure, tuple):
            yield from layer.allow_failure
        yield from (step.if_ for step in all_steps(layer))
        yield from (patch.if_ for patch in layer.patches or ())
        yield from (entry.if_ for entry in layer.replace or ())
