"""What `farm init` can tell about a project from its files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.agent.protocol.sources import WORKSPACE_FILES
from farm.matrix.recipe import read_recipe
from farm.recipes import built_in
from farm.sources.store import VERSION_FILES
from farm.starter.workspaces import (
    Location,
    calls_in,
    has_cuda_sources,
    legacy_calls,
    module_calls,
    own_files,
    text_of,
)
from farm.toolchains.compatibility import release
from farm.toolchains.parts import ALWAYS, PARTS

BUILD_FILES = ("BUILD", "BUILD.bazel")
MOST_PROGRAMS = 20
UNSURE_OUTPUT = {"tags", "target_compatible_with", "linkshared", "deprecation"}
"""With one of these, `//...` may skip a program, or its file may have another name."""


@dataclass(frozen=True, kw_only=True)
class Project:
    """`farm init` learns this about a project from its files."""

    recipe: str | None
    """Of a project that has its own. That is not rules_cuda, which any project may use."""
    rules_cuda: str | None
    """The name by which the workspace knows rules_cuda."""
    has_cuda: bool
    pins_bazel: bool
    inherited_bazel: str | None
    """The version that a folder above the workspace pins, where bazelisk would not look."""
    parts: Sequence[str]
    programs: Sequence[str]
    """Paths under `bazel-bin`."""
    unbuildable: Sequence[str]
    """Packages that use a repository which only WORKSPACE declares, when this Bazel does not read that."""


def survey_project(location: Location) -> Project:
    root = location.workspace
    pins_bazel = any((root / name).is_file() for name in VERSION_FILES)
    inherited = None if pins_bazel else _pin_above(location)
    builds = [file for file in own_files(root) if file.name in BUILD_FILES]
    lost = _lost_repositories(root, inherited or _pin(root))
    unbuildable = [file for file in builds if lost & set(re.findall(r'"@([\w.-]+)', _code(file)))]
    builds = [file for file in builds if file not in unbuildable]
    programs = [(file.parent / name).relative_to(root) for file in builds for name in _programs(file)]
    return Project(
        recipe=_recipe(root),
        rules_cuda=_name_of_rules_cuda(root),
        has_cuda=has_cuda_sources(root),
        pins_bazel=pins_bazel,
        inherited_bazel=inherited,
        parts=_parts("\n".join(map(_code, builds))),
        programs=list(map(str, programs)) if len(programs) <= MOST_PROGRAMS else [],
        unbuildable=["/".join(file.parent.relative_to(root).parts) for file in unbuildable],
    )


def _recipe(root: Path) -> str | None:
    """A project is known by the file from which its recipe reads the version."""
    for name, path in built_in().items():
        if any((root / file).is_file() for file in read_recipe(path).version_from):
            return name
    return None


def _name_of_rules_cuda(root: Path) -> str | None:
    for call in module_calls(root):
        if call.function == "bazel_dep" and call.arguments.get("name") == "rules_cuda":
            return call.arguments.get("repo_name") or "rules_cuda"
    declared = "\n".join(_code(root / name) for name in WORKSPACE_FILES)
    return "rules_cuda" if re.search(r"rules_cuda\b", declared) else None


def _pin(folder: Path) -> str | None:
    found = re.match(r"\s*(\d[\w.-]*)\s*$", _code(folder / ".bazelversion"), re.MULTILINE)
    return found[1] if found else None


def _pin_above(location: Location) -> str | None:
    above = (folder for folder in location.workspace.parents if folder.is_relative_to(location.source))
    return next(filter(None, map(_pin, above)), None)


def _lost_repositories(root: Path, bazel: str | None) -> set[str]:
    if release(bazel or "") < (8,) or "--enable_workspace" in _code(root / ".bazelrc"):
        return set()
    module = "\n".join(map(_code, root.glob("*MODULE.bazel")))
    names = {call.arguments.get("name", "") for call in legacy_calls(root)}
    return {
        name for name in names if module and not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", module)
    }


def _parts(code: str) -> list[str]:
    """rules_cuda's targets start with their library's name, as in `@cuda//:cufft_static`."""
    return [part for part in PARTS if part not in ALWAYS and re.search(rf"@(local_)?cuda//:{part}", code)]


def _programs(build_file: Path) -> list[str]:
    return [
        name
        for call in calls_in(build_file)
        if call.function in ("cc_binary", "cuda_binary") and UNSURE_OUTPUT.isdisjoint(call.arguments)
        if re.fullmatch(r"[\w./-]+", name := call.arguments.get("name", ""))
    ]


def _code(file: Path) -> str:
    return re.sub(r"#.*", "", text_of(file))
