"""The parts of a cell that are settled on the controller: its source, edits, checks and limits."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from farm.documents.scalars import BOOLEAN, parse_integer
from farm.documents.shapes import TEXT
from farm.documents.suggest import suggest
from farm.documents.tree import Text
from farm.matrix.build import bound_texts, inside
from farm.matrix.cell import GitSource, Patch, Replacement, Scope, Verify
from farm.matrix.keys import GitEntry, Layer, ScopeEntry, VerifyEntry
from farm.matrix.templates import TOOL_VARIABLES, Variable, fill, variables_in
from farm.matrix.tools import requirements_of

_REMOTE = re.compile(r"[a-z][a-z+]*://|[\w.@-]+:")
_STRIP = TEXT.then(lambda text: parse_integer(text, least=0, most=99))


def source_of(entry: Text | GitEntry, axes: Mapping[str, str]) -> Path | GitSource:
    if isinstance(entry, Text):
        folder = fill(entry, axes)
        return GitSource(url=str(folder)) if _REMOTE.match(folder) else folder.place.path(folder)
    url, ref = fill(entry.git, axes), entry.ref and fill(entry.ref, axes)
    if ref and not re.fullmatch(r"[^\s-]\S*", ref):
        raise ref.place.error(f"`{ref}` is not a git ref", "Give a tag, a branch or a commit.")
    if url.startswith("-") or not url:
        raise url.place.error("`git` is not a URL or a path", "Give what you would give to git clone.")
    return GitSource(
        url=str(url if _REMOTE.match(url) else url.place.path(url)), ref=str(ref) if ref else None
    )


def edits_of(settings: Layer, axes: Mapping[str, str]) -> Iterator[Patch | Replacement]:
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


def workspace_of(settings: Layer, axes: Mapping[str, str]) -> str:
    folder = settings.workspace and fill(settings.workspace, axes)
    return os.path.normpath(inside("source", folder, "examples")) if folder else "."


def verify_of(entry: VerifyEntry | None, axes: Mapping[str, str]) -> Verify:
    if entry is None:
        return Verify()
    checks: dict[str, Any] = {
        check: BOOLEAN.read(fill(text, axes), "verify")
        for check in ("caps", "debug_info", "wheels")
        if (text := getattr(entry, check))
    }
    imports = tuple(str(fill(module, axes)) for module in entry.imports)
    return Verify(imports=imports, packages=tuple(requirements_of(entry.packages, axes).values()), **checks)


def affects_of(settings: Layer, axes: Mapping[str, str]) -> dict[str, Scope]:
    """By environment variable. `matrix.AXIS` stands for every name under which scripts get that axis."""
    affects: dict[str, Scope] = {}
    for name, entry in (settings.affects or {}).items():
        names = {str(name)}
        if "." in name:
            if name not in axes and name not in TOOL_VARIABLES:
                raise name.place.error(f"unknown variable `{name}`", suggest(name, [*axes, *TOOL_VARIABLES]))
            used = [v for text in bound_texts(settings) for v in variables_in(text) if v.name == name]
            names = {variable.environment_name for variable in (Variable(str(name)), *used)}
        affects |= dict.fromkeys(sorted(names), _scope(entry, axes))
    return affects


def _scope(entry: ScopeEntry, axes: Mapping[str, str]) -> Scope:
    sources, targets, mnemonics = (
        tuple(str(fill(text, axes)) for text in texts)
        for texts in (entry.sources, entry.targets, entry.mnemonics)
    )
    return Scope(sources=sources, targets=targets, mnemonics=mnemonics)
