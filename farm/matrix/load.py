"""From a matrix file to a `Plan`: read, expand, select, follow `needs`, resolve."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from farm.documents.reader import read_yaml
from farm.documents.suggest import suggest
from farm.documents.tree import Place, Text, is_blank
from farm.errors import BadInput
from farm.matrix import review
from farm.matrix.arguments import Arguments, check_inputs_exist, input_values
from farm.matrix.axes import Speller
from farm.matrix.cell import Cell, Plan, Revision, RevisionFinder
from farm.matrix.expand import Values, expand
from farm.matrix.grid import Grid
from farm.matrix.ids import cell_ids, safe_name
from farm.matrix.keys import MATRIX_FILE, NeedsEntry, Recipe
from farm.matrix.layers import holds
from farm.matrix.lock import Lock, LockInUse, read_lock
from farm.matrix.recipe import read_recipe, recipe_path
from farm.matrix.resolve import Matrix, resolve
from farm.matrix.weight import check_weight
from farm.matrix.wheels import automatic_variants

MAX_FILES = 64
NO_ARGUMENTS = Arguments(complete=False)


def load_plan(
    path: Path,
    *,
    only: Sequence[str] = (),
    native_caps: Callable[[], Sequence[str]] | None = None,
    arguments: Arguments = NO_ARGUMENTS,
    revisions: RevisionFinder = lambda *_: Revision(),
    find_lock: Callable[[Path], Lock | None] = read_lock,
) -> Plan:
    """`native_caps` gives the caps of the fleet's GPUs. Without it, `compute_cap: native` stays as it is.

    Without `revisions`, the source's variables are stand-ins such as `<source.commit>`.
    """
    lock = LockInUse(path, find_lock(path), strict=arguments.locked)
    planner = _Planner(Speller(native_caps), arguments, revisions, lock)
    top = planner.open(path, ())
    check_inputs_exist(arguments.inputs, planner.input_names)
    for number in select(top.cells, only, planner.spell):
        planner.add(top, number)
    return Plan(
        name=arguments.name or top.matrix.name,
        file=path.absolute(),
        cells=tuple(planner.cells.values()),
        warnings=tuple(dict.fromkeys(planner.warnings)),
    )


def read_matrix(path: Path, spell: Speller, arguments: Arguments, lock: LockInUse) -> Matrix:
    tree = read_yaml(path)
    if is_blank(tree):
        raise tree.place.error("the file is empty", "`farm init` writes a starter.")
    file = MATRIX_FILE.read(tree, path.name)
    matrix = Matrix(
        name=str(file.name or _default_name(path)),
        tree=tree,
        file=file,
        grid=file.matrix or Grid(Place(path, 1), {}),
        recipe=read_recipe(recipe_path(file.recipe.name)) if file.recipe else Recipe(),
        spell=spell,
        inputs=input_values(file.inputs, arguments),
        ref=arguments.ref,
        lock=lock,
    )
    review.check_names(matrix)
    review.check_versions(matrix)
    return matrix


def _default_name(path: Path) -> str:
    folder = path.resolve().parent.name
    return folder if folder and path.stem == "matrix" else path.stem


def select(cells: Sequence[Values], only: Sequence[str], spell: Speller) -> list[int]:
    """The numbers of the cells that `--only` keeps. Values for one axis are alternatives; all axes apply."""
    wanted: dict[str, set[str]] = {}
    for argument in only:
        try:
            axis, value = _parse_only(argument, cells, spell)
        except BadInput as error:
            raise BadInput(error.cause, remedy=error.remedy, place=f"--only {argument}") from None
        wanted.setdefault(axis, set()).add(value)
    kept = [n for n, cell in enumerate(cells) if all(cell.get(axis) in wanted[axis] for axis in wanted)]
    if not kept:
        raise BadInput("no cell has all these values", remedy="`farm plan` lists the cells.", place="--only")
    return kept


def _parse_only(argument: str, cells: Sequence[Values], spell: Speller) -> tuple[str, str]:
    axis, equals, typed = argument.partition("=")
    axis = axis.strip()
    if not equals:
        raise BadInput("expected AXIS=VALUE", remedy="Write it like --only mode=opt.")
    values = dict.fromkeys(cell[axis] for cell in cells if axis in cell)
    if not values:
        axes = dict.fromkeys(axis for cell in cells for axis in cell)
        raise BadInput(f"`{axis}` is not an axis", remedy=suggest(axis, axes))
    value = spell(axis, Text(typed, Place(Path(), 0)))
    if value not in values:
        listed = ", ".join(f"`{value}`" for value in list(values)[:30])
        raise BadInput(
            f"`{axis}` is never `{value}`", remedy=f"It is one of {listed}. Repeat --only for several."
        )
    return axis, value


class Expanded:
    """A matrix with its cells' values and ids, before any is resolved."""

    def __init__(self, matrix: Matrix, prefix: str) -> None:
        self.matrix = matrix
        self.cells = expand(matrix.grid, matrix.spell)
        check_weight([*matrix.texts, *matrix.recipe_texts], self.cells, matrix.inputs, matrix.grid.place)
        self.ids = cell_ids(self.cells, matrix.grid.naming, prefix=prefix)
        self.dependencies: list[Dependency] = []

    @functools.cached_property
    def variants(self) -> list[str]:
        if not any(layer.wheels for layer in self.matrix.layers):
            return [""] * len(self.cells)
        return automatic_variants(self.cells, self.matrix.grid.naming, self.matrix.tool_axes)


class Dependency:
    """Finds the one cell of a needed matrix that agrees with a cell on the axes that they share."""

    def __init__(self, entry: NeedsEntry, needed: Expanded, axes: Sequence[str]) -> None:
        self.needed = needed
        self._file = entry.file
        names = needed.matrix.grid.names
        for stranger in (axis for axis in entry.only if axis not in names):
            raise stranger.place.error(
                f"`{stranger}` is not an axis of {entry.file}", suggest(stranger, names)
            )
        self._shared = [axis for axis in names if axis in axes and axis not in entry.only]
        self._by_values: dict[tuple[str | None, ...], list[int]] = {}
        for number, cell in enumerate(needed.cells):
            if holds(entry.only, cell, needed.matrix.spell):
                self._by_values.setdefault(self._key(cell), []).append(number)

    def match(self, cell_id: str, values: Values) -> int:
        numbers = self._by_values.get(self._key(values), [])
        if not numbers:
            shared = ", ".join(f"{axis}={values.get(axis, '')}" for axis in self._shared)
            raise self._file.place.error(
                f"{self._file} has no cell for {cell_id} to be built against" + (shared and f" ({shared})"),
                "Add one there, or exclude this one here.",
            )
        if len(numbers) > 1:
            first, second = (self.needed.cells[number] for number in numbers[:2])
            axis = next(axis for axis in {**first, **second} if first.get(axis) != second.get(axis))
            raise self._file.place.error(
                f"{len(numbers)} cells of {self._file} match {cell_id}, which can be built against only one",
                f"Add a `{axis}` axis here, or choose: "
                f"`needs: {{file: {self._file}, only: {{{axis}: VALUE}}}}`.",
            )
        return numbers[0]

    def _key(self, values: Values) -> tuple[str | None, ...]:
        return tuple(values.get(axis) for axis in self._shared)


class _Planner:
    """A planner gathers the cells of a matrix and of those that it needs, each once."""

    def __init__(
        self, spell: Speller, arguments: Arguments, revisions: RevisionFinder, lock: LockInUse
    ) -> None:
        self.spell = spell
        self._arguments, self._revisions, self._lock = arguments, revisions, lock
        self.input_names: list[str] = []
        self.cells: dict[str, Cell] = {}
        self.warnings: list[str] = []
        self._files: dict[Path, Expanded] = {}
        self._ids: set[str] = set()

    def open(self, path: Path, needed_by: tuple[Path, ...]) -> Expanded:
        real = Path(os.path.realpath(path))
        if real in self._files:
            return self._files[real]
        # A matrix that is needed has a source of its own, which `--ref` says nothing about.
        matrix = read_matrix(
            path, self.spell, replace(self._arguments, ref=None) if needed_by else self._arguments, self._lock
        )
        self.input_names += matrix.file.inputs
        self.warnings += review.doubts(matrix)
        expanded = Expanded(matrix, prefix=(safe_name(matrix.name) or "needed") if needed_by else "")
        while self._ids & {cell_id.lower() for cell_id in expanded.ids}:
            expanded.ids = [f"{len(self._files)}-{cell_id}" for cell_id in expanded.ids]
        self._ids.update(cell_id.lower() for cell_id in expanded.ids)
        self._files[real] = expanded
        for entry in matrix.file.needs:
            place = entry.file.place
            if (file := place.path(entry.file)) in (*needed_by, real):
                raise place.error(f"{entry.file} needs this file in turn", "Remove one of the `needs`.")
            if len(self._files) >= MAX_FILES:
                raise place.error(f"`needs` joins more files than the limit of {MAX_FILES}", "Merge some.")
            needed = self.open(file, (*needed_by, real))
            expanded.dependencies.append(Dependency(entry, needed, matrix.grid.names))
        return expanded

    def add(self, expanded: Expanded, number: int) -> Cell:
        """Adds a cell to the plan, after those that it is built against."""
        cell_id, values = expanded.ids[number], expanded.cells[number]
        if cell_id not in self.cells:
            earlier = [self.add(d.needed, d.match(cell_id, values)) for d in expanded.dependencies]
            # A wheel installs only under the Python that it was built for.
            python = next((cell.needs.python for cell in earlier if cell.needs.python), None)
            inherited = {"python": python} if python else {}
            cell, warnings = resolve(
                expanded.matrix, cell_id, values, inherited, self._revisions, expanded.variants[number]
            )
            cell = self._lock.cell(cell)
            warnings += self._lock.staleness(cell, ref_was_given=bool(expanded.matrix.ref))
            self.cells[cell_id] = replace(cell, after=tuple(dict.fromkeys(cell.id for cell in earlier)))
            self.warnings += warnings
        return self.cells[cell_id]
