"""From one combination of values to its `Cell`: which settings apply, and what they come to."""

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from farm.config.tools import ToolchainSpec, ToolSpec
from farm.documents.scalars import BOOLEAN, S3_URL, TIME_LIMIT, parse_integer, parse_labels
from farm.documents.shapes import TEXT
from farm.documents.suggest import suggest
from farm.documents.tree import Node, Table, Text
from farm.matrix import layers
from farm.matrix.arguments import at_ref
from farm.matrix.axes import Speller, check_caps, recorded
from farm.matrix.bazel_words import uses_native_cpu
from farm.matrix.build import bind, bound_texts, inside
from farm.matrix.cell import (
    Build,
    Cell,
    GitSource,
    Patch,
    Replacement,
    Revision,
    RevisionFinder,
    Scope,
    Verify,
)
from farm.matrix.expand import Values
from farm.matrix.grid import Grid
from farm.matrix.images import image_of
from farm.matrix.keys import (
    GitEntry,
    Layer,
    MatrixFile,
    Override,
    Recipe,
    RecipeEntry,
    RequiresEntry,
    Tested,
    VerifyEntry,
)
from farm.matrix.lock import LockInUse
from farm.matrix.recipe import default_tools, project_release, tested_for, untested_tools
from farm.matrix.releases import NIGHTLY, disagree
from farm.matrix.templates import SOURCE_VARIABLES, TOOL_VARIABLES, Variable, fill, texts_in, variables_in
from farm.matrix.tools import choose_tools, needs_of, requirements_of, stand_in_variables
from farm.matrix.versions import TOOL_AXES, looks_like_version, tool_meant_by
from farm.matrix.wheels import wheels_of
from farm.toolchains.compatibility import Release

_REMOTE = re.compile(r"[a-z][a-z+]*://|[\w.@-]+:")
_STRIP = TEXT.then(lambda text: parse_integer(text, least=0, most=99))


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """A matrix file, read and checked."""

    name: str
    tree: Node
    file: MatrixFile
    grid: Grid
    recipe: Recipe
    spell: Speller
    inputs: Mapping[str, str]
    """By dotted name."""
    ref: str | None
    """From `--ref`."""
    lock: LockInUse

    @functools.cached_property
    def texts(self) -> list[Text]:
        """Those of the file that may hold variables."""
        keys = self.tree.items() if isinstance(self.tree, Table) else ()
        nodes = (node for key, node in keys if key not in ("matrix", "inputs") and not key.startswith("x-"))
        return [text for node in nodes for text in texts_in(node)]

    @functools.cached_property
    def variables(self) -> set[str]:
        """The names of all that the file uses, and of the axes and source variables in its recipe."""
        # Not all of a recipe's texts are templates, so only those that may name one are parsed.
        names = (*SOURCE_VARIABLES, "matrix.")
        of_recipe = (text for text in texts_in(self.recipe) if any(it in text for it in names))
        return {variable.name for text in (*self.texts, *of_recipe) for variable in variables_in(text)}

    @property
    def own_layers(self) -> Sequence[Layer]:
        """A recipe may speak of axes that a matrix lacks, so it is not held to the same checks as these."""
        return (self.file, *self.file.overrides)

    @property
    def layers(self) -> Sequence[Layer]:
        return (self.recipe, *self.recipe.overrides, *self.own_layers)

    @property
    def recipe_texts(self) -> list[Text]:
        return [text for layer in (self.recipe, *self.recipe.overrides) for text in bound_texts(layer)]

    @functools.cached_property
    def tool_axes(self) -> Mapping[str, str]:
        """By tool, the axis that chooses its version.

        One such as `python-version` does, unless the file itself hands it to the build or gives that version.
        """
        names, own = self.grid.names, self.own_layers
        chosen = {tool: tool for tool in TOOL_AXES if tool in names}
        passed = {v.name for layer in own for text in bound_texts(layer) for v in variables_in(text)}
        given = {tool for layer in own for tool, entry in (layer.toolchain or {}).items() if entry.version}
        for name in names:
            tool = tool_meant_by(name)
            if not tool or tool in given or f"matrix.{name}" in passed:
                continue
            if all(looks_like_version(tool, value) for value in self.grid.values_of(name) if value):
                chosen.setdefault(tool, str(name))
        return chosen

    def versions_in(self, values: Values) -> Values:
        return {tool: values[axis] for tool, axis in self.tool_axes.items() if values.get(axis)}


def resolve(
    matrix: Matrix,
    cell_id: str,
    values: Values,
    inherited: Mapping[str, ToolSpec],
    find: RevisionFinder,
    variant: str,
) -> tuple[Cell, list[str]]:
    """The cell, and warnings about it. `inherited` tools apply where the matrix names none.

    `variant` is what `wheels.variant: true` stands for.
    """
    axes = {f"matrix.{axis}": str(values.get(axis, "")) for axis in matrix.grid.names}
    axes |= matrix.inputs
    source = _source_of(matrix.file.source or Text(".", matrix.grid.place), axes)
    source = matrix.lock.source(at_ref(source, matrix.ref) if matrix.ref else source)
    version, warnings = _release(matrix, source, axes)
    revision = Revision()
    if matrix.variables.intersection(SOURCE_VARIABLES) or matrix.ref:
        revision = find(cell_id, source, "source.describe" in matrix.variables)
        source = replace(source, commit=revision.commit) if isinstance(source, GitSource) else source
    axes |= {f"source.{name}": value or f"<source.{name}>" for name, value in vars(revision).items()}

    def settle(tested: Tested | None) -> tuple[list[Layer], Layer, ToolchainSpec]:
        defaults = {**(default_tools(tested) if tested else {}), **inherited}
        applied = _layers_for(matrix, values, axes, version, defaults)
        settings = _without_other_cells_entries(layers.merge(applied), values, matrix.spell)
        wants = choose_tools(settings.toolchain or {}, matrix.versions_in(values), axes, defaults)
        return applied, settings, needs_of(settings, wants, axes)

    usual = tested_for(matrix.recipe, version, cuda=None)
    applied, settings, needs = settle(usual)
    # A cell on another major version of CUDA needs the cuDNN that goes with it.
    if (tested := tested_for(matrix.recipe, version, needs.cuda)) is not usual:
        applied, settings, needs = settle(tested)
    if "compute_cap" in values:
        check_caps(values["compute_cap"], needs.cuda.version if needs.cuda else None)

    # Binding once here finds every fault that binding on a node could meet.
    variables = stand_in_variables(needs)
    build = bind(settings, axes, variables)
    for pattern in filter(None, (fill(text, variables | axes) for text in settings.artifacts or ())):
        inside("workspace", pattern, "dist/*.whl")

    wheels = wheels_of(settings.wheels, axes, variant, values.get(matrix.tool_axes.get("python", ""), ""))
    needs = replace(needs, image=image_of(_filled(settings.image, axes)))
    requires = settings.requires or RequiresEntry()
    cell = Cell(
        id=cell_id,
        matrix=matrix.name,
        values=recorded(values),
        source=source,
        revision=revision,
        inputs={name.partition(".")[2]: value for name, value in matrix.inputs.items()},
        workspace=_workspace_of(settings, axes),
        bind=functools.partial(bind, settings, axes),
        needs=replace(needs, native_cpu=uses_native_cpu(_compiler_inputs(build)), glibc=wheels.manylinux),
        edits=tuple(_edits_of(settings, axes)),
        affects=_affects_of(settings, axes),
        labels=parse_labels(tuple(fill(label, axes) for label in requires.labels)),
        gpu=_is_true(requires.gpu, "gpu", axes),
        timeout=TIME_LIMIT.read(text, "timeout") if (text := _filled(settings.timeout, axes)) else None,
        allow_failure=_may_fail(settings, values, axes, matrix.spell),
        wheels=wheels,
        verify=_verify_of(settings.verify, axes),
        smoke_required=_is_true(settings.smoke.required if settings.smoke else None, "required", axes),
        publish=S3_URL.read(text, "publish") if (text := _filled(settings.publish, axes)) else None,
    )
    warnings += [str(fill(o.warn, axes)) for o in applied if isinstance(o, Override) and o.warn]
    if tested and matrix.file.recipe:
        project = f"{matrix.file.recipe.name} {tested.versions.text}"
        warnings += [f"{project} is tested with {phrase}" for phrase in untested_tools(tested, needs)]
    return cell, [*warnings, *_overruled_versions(values, needs)]


def _overruled_versions(values: Values, needs: ToolchainSpec) -> Iterator[str]:
    for name, value in values.items():
        tool = tool_meant_by(name)
        if not tool or name == tool or not (want := getattr(needs, tool)) or not want.version:
            continue
        if disagree(value, want.version):
            yield (
                f"{value.place}: `{name}` is {value}, but the cell gets {tool} {want.version}; "
                f"rename the axis to `{tool}` to have it choose the version"
            )


def _release(matrix: Matrix, source: Path | GitSource, axes: Mapping[str, str]) -> tuple[Release, list[str]]:
    entry = matrix.file.recipe or RecipeEntry(name=Text("", matrix.grid.place))
    version = project_release(matrix.recipe, entry.name, _filled(entry.version, axes), source)
    if version or not matrix.recipe.versions:
        return version or NIGHTLY, []
    return NIGHTLY, [
        f"{entry.name.place}: the source does not say which release it is, so the newest is assumed; "
        f"if it is not, write `recipe: {{name: {entry.name}, version: X.Y}}`"
    ]


def _layers_for(
    matrix: Matrix,
    values: Values,
    axes: Mapping[str, str],
    version: Release,
    defaults: Mapping[str, ToolSpec],
) -> list[Layer]:
    """Which tools a cell has is settled first, by the layers that do not themselves depend on that."""
    fitting = [layer for layer in matrix.layers if layers.fits_cell(layer, values, version, matrix.spell)]
    if not any(map(layers.asks_what_is_present, fitting)):
        return fitting
    entries = [layer.toolchain or {} for layer in fitting if not layers.asks_what_is_present(layer)]
    wants = choose_tools(
        functools.reduce(layers.merge_tools, entries), matrix.versions_in(values), axes, defaults
    )
    present = {name for name, value in {**values, **wants}.items() if value}
    present |= {"needs"} if matrix.file.needs else set()
    return [layer for layer in fitting if layers.fits_present(layer, present)]


def _without_other_cells_entries(settings: Layer, values: Values, spell: Speller) -> Layer:
    kept: dict[str, Any] = {
        key: tuple(entry for entry in entries if layers.holds(entry.if_, values, spell))
        for key in ("patches", "replace", "configure", "steps", "package")
        if (entries := getattr(settings, key))
    }
    if settings.smoke and not layers.holds(settings.smoke.if_, values, spell):
        kept["smoke"] = None
    return replace(settings, **kept)


def _compiler_inputs(build: Build) -> Iterator[str]:
    yield " ".join(build.flags)
    yield from build.env.values()
    for step in (*build.configure, *build.steps, *build.package):
        yield step.script
        yield from step.env.values()


def _may_fail(settings: Layer, values: Values, axes: Mapping[str, str], spell: Speller) -> bool:
    if isinstance(settings.allow_failure, tuple):
        return any(layers.holds(condition, values, spell) for condition in settings.allow_failure)
    return _is_true(settings.allow_failure, "allow_failure", axes)


def _is_true(text: Text | None, key: str, axes: Mapping[str, str]) -> bool:
    return BOOLEAN.read(filled, key) if (filled := _filled(text, axes)) else False


def _filled(text: Text | None, axes: Mapping[str, str]) -> Text | None:
    return text and fill(text, axes)


def _source_of(entry: Text | GitEntry, axes: Mapping[str, str]) -> Path | GitSource:
    if isinstance(entry, Text):
        folder = fill(entry, axes)
        return GitSource(url=str(folder)) if _REMOTE.match(folder) else folder.place.path(folder)
    url, ref = fill(entry.git, axes), _filled(entry.ref, axes)
    if ref and not re.fullmatch(r"[^\s-]\S*", ref):
        raise ref.place.error(f"`{ref}` is not a git ref", "Give a tag, a branch or a commit.")
    if url.startswith("-") or not url:
        raise url.place.error("`git` is not a URL or a path", "Give what you would give to git clone.")
    return GitSource(
        url=str(url if _REMOTE.match(url) else url.place.path(url)), ref=str(ref) if ref else None
    )


def _edits_of(settings: Layer, axes: Mapping[str, str]) -> Iterator[Patch | Replacement]:
    for patch in settings.patches or ():
        place = patch.file.place
        file = place.path(fill(patch.file, axes))
        if not os.path.isfile(file):
            raise place.error(f"there is no patch at {file}", "A patch's path is relative to this file.")
        strip = _STRIP.read(fill(patch.strip, axes), "strip") if patch.strip else 1
        yield Patch(file=file, place=str(place), strip=strip)
    for entry in settings.replace or ():
        path, old, new = (fill(text, axes) for text in (entry.file, entry.old, entry.new))
        if not old:
            raise old.place.error("`old` is empty", "Give the exact text to replace.")
        name = inside("source", path, "src/BUILD")
        yield Replacement(path=name, old=str(old), new=str(new), place=str(path.place))


def _workspace_of(settings: Layer, axes: Mapping[str, str]) -> str:
    folder = _filled(settings.workspace, axes)
    return os.path.normpath(inside("source", folder, "examples")) if folder else "."


def _verify_of(entry: VerifyEntry | None, axes: Mapping[str, str]) -> Verify:
    if entry is None:
        return Verify()
    checks: dict[str, Any] = {
        check: BOOLEAN.read(fill(text, axes), "verify")
        for check in ("caps", "debug_info", "wheels")
        if (text := getattr(entry, check))
    }
    imports = tuple(str(fill(module, axes)) for module in entry.imports)
    return Verify(imports=imports, packages=tuple(requirements_of(entry.packages, axes).values()), **checks)


def _affects_of(settings: Layer, axes: Mapping[str, str]) -> dict[str, Scope]:
    """By environment variable. `matrix.AXIS` stands for every name under which scripts get that axis."""
    affects: dict[str, Scope] = {}
    for name, entry in (settings.affects or {}).items():
        names = {str(name)}
        if "." in name:
            if name not in axes and name not in TOOL_VARIABLES:
                raise name.place.error(f"unknown variable `{name}`", suggest(name, [*axes, *TOOL_VARIABLES]))
            used = [v for text in bound_texts(settings) for v in variables_in(text) if v.name == name]
            names = {variable.environment_name for variable in (Variable(str(name)), *used)}
        patterns = {kind: tuple(str(fill(it, axes)) for it in texts) for kind, texts in vars(entry).items()}
        affects |= dict.fromkeys(sorted(names), Scope(**patterns))
    return affects
