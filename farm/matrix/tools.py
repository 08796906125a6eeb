"""What a cell needs installed."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from farm.config.toolchain_key import PROGRAMS, SOURCES, ToolEntry, read_programs, read_want
from farm.config.tools import VARIABLES, ToolchainSpec, ToolSpec
from farm.documents.suggest import suggest
from farm.documents.tree import Text
from farm.matrix.build import bound_texts
from farm.matrix.expand import Values
from farm.matrix.keys import Layer
from farm.matrix.templates import fill, variables_in
from farm.matrix.versions import tool_version
from farm.toolchains.parts import PARTS

Wants = Mapping[str, ToolSpec | None]
"""By tool. None: the matrix says `none`."""

_ANY_VERSION = (None, "conda", "nvidia", "bazelisk")
"""Sources that offer a choice. A folder, an archive or the system has the version that it has."""


def choose_tools(
    entries: Mapping[str, ToolEntry],
    versions: Values,
    axes: Mapping[str, str],
    defaults: Mapping[str, ToolSpec],
) -> Wants:
    """`versions` has the axes' values, by tool. They win over `toolchain`, which wins over `defaults`."""
    wants: dict[str, ToolSpec | None] = {
        tool: _read(tool, entry, axes) for tool, entry in entries.items() if tool != PROGRAMS
    }
    for part in entries["cuda"].parts if "cuda" in entries else ():
        if (name := fill(part, axes).lower()) and name not in PARTS:
            raise part.place.error(f"CUDA has no part `{name}`", suggest(name, PARTS))
    for tool, version in versions.items():
        if f"matrix.{tool}" in (entries.get(tool, ToolEntry()).version or ""):
            continue  # The entry makes its own version out of the axis.
        chosen = read_want(tool, ToolEntry(version=tool_version(tool, version)))
        given = wants.get(tool) or ToolSpec()
        wants[tool] = chosen and replace(given, version=chosen.version, source=chosen.source or given.source)
    for tool, default in defaults.items():
        if tool not in wants:
            # cuDNN is of no use to a build that has turned CUDA off.
            if tool != "cudnn" or wants.get("cuda", default):
                wants[tool] = default
        elif (want := wants[tool]) and not want.version and want.source in _ANY_VERSION:
            wants[tool] = replace(want, version=default.version, source=want.source or default.source)
    return wants


def _read(tool: str, entry: ToolEntry, axes: Mapping[str, str]) -> ToolSpec | None:
    def filled(text: Text) -> Text:
        return tool_version(tool, fill(text, axes)) if text is entry.version else fill(text, axes)

    return read_want(tool, entry, filled)


def needs_of(settings: Layer, wants: Wants, axes: Mapping[str, str]) -> ToolchainSpec:
    """To name a tool's variable, or a package, is to ask for that tool."""
    named = {variable.owner for text in bound_texts(settings) for variable in variables_in(text)}
    no_deps = requirements_of(settings.packages_no_deps or (), axes)
    packages = requirements_of(settings.packages or (), axes)
    if packages or no_deps:
        named.add("python")
    asked = {**dict.fromkeys(named & SOURCES.keys(), ToolSpec()), **wants}
    tools: dict[str, Any] = {tool: want for tool, want in asked.items() if want}
    programs = (settings.toolchain or {}).get(PROGRAMS, ToolEntry()).parts
    return ToolchainSpec(
        programs=read_programs(fill(text, axes) for text in programs),
        packages=tuple(line for name, line in packages.items() if name not in no_deps),
        packages_no_deps=tuple(no_deps.values()),
        **tools,
    )


def stand_in_variables(needs: ToolchainSpec) -> dict[str, str]:
    """What `Toolchain.variables` will hold, as far as it is known without a node: `<cuda.home>`, `12.6`."""
    variables: dict[str, str] = {}
    for tool, names in VARIABLES.items():
        if want := getattr(needs, tool):
            variables |= {f"{tool}.{name}": f"<{tool}.{name}>" for name in names}
            variables |= {f"{tool}.version": want.version} if tool != PROGRAMS and want.version else {}
    return variables


def requirements_of(texts: Iterable[Text], axes: Mapping[str, str]) -> dict[str, str]:
    """By package, so that a matrix's pin takes the place of its recipe's."""
    requirements: dict[str, str] = {}
    for line in filter(None, (fill(text, axes) for text in texts)):
        if not re.match(r"[\w./~]", line) or re.match(r"[0-9.*]+$", line):
            raise line.place.error(
                f"`{line}` is not a pip requirement",
                "Write one like numpy<2, in quotes if it has a comma. For --no-deps, use `packages_no_deps`.",
            )
        if line.startswith((".", "/", "~")) or re.fullmatch(r"[^:@]*\.(whl|tar\.gz)", line):
            requirements[str(line)] = str(line.place.path(line))
        elif match := re.fullmatch(r"([\w.-]+)(?![\w.:/+-])[^;]*", line):
            requirements[canonicalize_name(match[1])] = str(line)
        else:
            requirements[str(line)] = str(line)
    return requirements
