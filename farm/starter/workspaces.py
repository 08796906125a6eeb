"""Finds the Bazel workspace that `farm init` is meant for, and the folder that holds all that it needs.

It reads what a BUILD, MODULE.bazel or WORKSPACE file says outright. Nothing is evaluated.
"""

import ast
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from farm.agent.protocol.sources import WORKSPACE_FILES
from farm.errors import BadInput

LOCAL_RULES = ("local_path_override", "local_repository", "new_local_repository")
COMPILED = (".c", ".cc", ".cpp", ".cu")
MOST_FOLDERS_SEEN = 20_000


@dataclass(frozen=True)
class StarlarkCall:
    """A Starlark file calls this function at its top level."""

    function: str
    arguments: Mapping[str, str]
    """By keyword. One whose value is not a plain string is there, but empty."""


def text_of(file: Path) -> str:
    """A file that is missing or cannot be read is empty. Bazel reports those better."""
    try:
        return file.read_text(errors="replace") if file.is_file() else ""
    except OSError:
        return ""


def calls_in(file: Path) -> Iterator[StarlarkCall]:
    """The calls at the top level, read with Python's parser, whose syntax includes Starlark's."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of escapes such as "\.".
            statements = ast.parse(text_of(file)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(func=ast.Name(function) | ast.Attribute(attr=function), keywords=given)):
                yield StarlarkCall(function, {it.arg: _string(it.value) for it in given if it.arg})


def _string(value: ast.expr) -> str:
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""


@dataclass(frozen=True, kw_only=True)
class Location:
    """Bazel runs in `workspace`, and nodes are sent all of `source`, which holds it."""

    source: Path
    workspace: Path
    others: tuple[Path, ...]
    """The workspaces that might have been meant instead."""


def locate(folder: Path) -> Location:
    around = next(filter(is_workspace, (folder, *folder.parents)), None)
    if not around:
        choices = _workspaces_below(folder)
    elif around == folder:
        users = [inner for inner in _workspaces_below(folder) if folder in _local_paths(inner)]
        choices = [*users, folder] if users and _is_rule_set(folder) else [folder, *users]
    else:
        choices = [around]
    if not choices:
        raise BadInput(
            "this is not in a Bazel workspace: there is no MODULE.bazel or WORKSPACE here, above or below",
            place=str(folder),
            remedy="Run it in the project's checkout, or name the folder: farm init PATH",
        )
    source = os.path.commonpath([around or folder, *_local_paths(choices[0])])
    return Location(source=Path(source), workspace=choices[0], others=tuple(choices[1:]))


def is_workspace(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in WORKSPACE_FILES)


def module_calls(workspace: Path) -> list[StarlarkCall]:
    """What the workspace declares to Bzlmod."""
    files = [workspace / "MODULE.bazel", *sorted(workspace.glob("*.MODULE.bazel"))]
    return [call for file in files for call in calls_in(file)]


def legacy_calls(workspace: Path) -> list[StarlarkCall]:
    """What it declares in the files that Bazel 8 and later no longer read."""
    names = ("WORKSPACE.bazel", "WORKSPACE", "WORKSPACE.bzlmod")
    return [call for name in names for call in calls_in(workspace / name)]


def own_files(workspace: Path) -> Iterator[Path]:
    for folder, names in _walk(workspace):
        if folder == workspace or not is_workspace(folder):
            yield from (folder / name for name in names)


def _walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Folders with the names of their files. It reaches the workspaces in `top`, but does not enter them."""
    ignored = {top / line.strip() for line in text_of(top / ".bazelignore").splitlines() if line.strip()}
    for parent, folders, names in islice(os.walk(top), MOST_FOLDERS_SEEN):
        folder = Path(parent)
        ends = folder != top and is_workspace(folder)
        folders[:] = [] if ends else sorted(name for name in folders if not name.startswith("."))
        yield folder, [] if ignored.intersection((folder, *folder.parents)) else sorted(names)


def _workspaces_below(top: Path) -> list[Path]:
    """The likeliest first: those with CUDA sources, then examples, then those nearest the top."""

    def rank(workspace: Path) -> tuple[bool, bool, int]:
        parts = workspace.relative_to(top).parts
        return not has_cuda_sources(workspace), not parts[0].startswith("example"), len(parts)

    return sorted((folder for folder, _ in _walk(top) if folder != top and is_workspace(folder)), key=rank)


def has_cuda_sources(workspace: Path) -> bool:
    return any(file.name.endswith((".cu", ".cu.cc")) for file in own_files(workspace))


def _is_rule_set(workspace: Path) -> bool:
    """It is named like one, or has rules and nothing to compile."""
    calls = module_calls(workspace) + legacy_calls(workspace)
    names = [call.arguments.get("name", "") for call in calls if call.function in ("module", "workspace")]
    if any("rules" in re.split(r"[_.-]", name) for name in names):
        return True
    suffixes = {file.suffix for file in own_files(workspace)}
    return ".bzl" in suffixes and suffixes.isdisjoint(COMPILED)


def _local_paths(workspace: Path) -> list[Path]:
    """What its declarations and its rc file reach by relative paths. An absolute one is the node's own."""
    calls = module_calls(workspace) + legacy_calls(workspace)
    paths = [call.arguments.get("path", "") for call in calls if call.function in LOCAL_RULES]
    paths += re.findall(r"^[^#\n]*%workspace%/([^\s\"']+)", text_of(workspace / ".bazelrc"), re.MULTILINE)
    reached = [Path(os.path.normpath(workspace / path)) for path in paths if not os.path.isabs(path)]
    return [path for path in reached if os.path.exists(path)]
