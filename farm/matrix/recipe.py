"""Finds a matrix's recipe, and what it has to say about one release of the project."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from farm.config.tools import ToolchainSpec, ToolSpec
from farm.documents.encoding import read_text
from farm.documents.reader import read_yaml
from farm.documents.suggest import suggest
from farm.documents.tree import Text, is_blank
from farm.errors import BadInput
from farm.matrix.cell import GitSource
from farm.matrix.keys import RECIPE, Recipe, Tested
from farm.matrix.releases import disagree, release_of
from farm.recipes import built_in
from farm.toolchains.compatibility import Release, release


def recipe_path(name: Text) -> Path:
    if "/" in name or name.endswith((".yaml", ".yml")):
        return name.place.path(name)
    recipes = {known.replace("_", "-"): path for known, path in built_in().items()}
    if path := recipes.get(name.lower().replace("_", "-")):
        return path
    raise name.place.error(f"unknown recipe `{name}`", f"{suggest(name, built_in())} Or give a file's path.")


def read_recipe(path: Path) -> Recipe:
    if is_blank(tree := read_yaml(path)):
        raise tree.place.error("the recipe is empty", "`farm recipe NAME` prints one to start from.")
    return RECIPE.read(tree, path.name)


def project_release(
    recipe: Recipe, name: Text, typed: Text | None, source: Path | GitSource
) -> Release | None:
    """The release that the matrix has `typed`, else the one in the source's git ref or version file."""
    stated = typed or (
        (source.ref or "HEAD") if isinstance(source, GitSource) else _stated_in(source, recipe)
    )
    found = release_of(stated)
    if typed and found is None:
        raise typed.place.error(f"`{typed}` is not a release", "Write one like 2.16, or nightly.")
    if found and recipe.versions and found not in recipe.versions:
        raise (typed or name).place.error(
            f"recipe `{name}` builds {recipe.versions.text}, not {stated}",
            f"Copy it with `farm recipe {name} > mine.yaml`, adapt it, and use `recipe: ./mine.yaml`.",
        )
    return found


def _stated_in(folder: Path, recipe: Recipe) -> str:
    for file, pattern in recipe.version_from.items():
        with contextlib.suppress(BadInput):
            if match := pattern.search(read_text(folder / file)):
                return ".".join(match.groups("0"))
    return ""


def tested_for(recipe: Recipe, version: Release, cuda: ToolSpec | None) -> Tested | None:
    """The release's first row, or a later one if only that has this CUDA's major version."""
    rows = [row for row in recipe.tested if version in row.versions]
    major = release(_version(cuda))[:1]
    return next(iter([row for row in rows if major and release(row.cuda or "")[:1] == major] or rows), None)


def default_tools(tested: Tested) -> dict[str, ToolSpec]:
    python = ".".join(map(str, tested.python.last)) if tested.python else None
    versions = {"bazel": tested.bazel, "cuda": tested.cuda, "cudnn": tested.cudnn, "python": python}
    return {tool: ToolSpec(version=str(version)) for tool, version in versions.items() if version}


def untested_tools(tested: Tested, needs: ToolchainSpec) -> Iterator[str]:
    """A phrase for each tool that is not one that the project tests with."""
    for tool in ("bazel", "cuda", "cudnn"):
        expected, chosen = getattr(tested, tool) or "", _version(getattr(needs, tool))
        if disagree(expected, chosen):
            yield f"{tool} {expected}, not {chosen}"
    python = _version(needs.python)
    if tested.python and python and release(python) not in tested.python:
        yield f"python {tested.python.text}, not {python}"


def _version(want: ToolSpec | None) -> str:
    return (want.version or "") if want else ""
