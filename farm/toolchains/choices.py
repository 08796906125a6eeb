"""Decides where each tool comes from, and which of a node's own will do. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from farm.agent.protocol.toolchains import Tool
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.errors import BadInput, FleetError
from farm.toolchains.compatibility import release
from farm.toolchains.compilers import new_enough
from farm.toolchains.parts import LIBRARIES
from farm.toolchains.sources.given import is_given

TOOLKIT = ("cuda", *LIBRARIES)
COMPILERS = ("gcc", "clang")
NAMED_SOURCES: dict[str, tuple[str, ...]] = {"bazel": ("bazelisk", "conda")}
NAMED_SOURCES |= dict.fromkeys((*COMPILERS, "python"), ("conda",))
NAMED_SOURCES |= dict.fromkeys(TOOLKIT, ("nvidia", "conda"))


def wants_of(needs: ToolchainSpec) -> dict[str, ToolSpec]:
    """The tools that are asked for, each with its source. Only a gcc that farm is to pick has none."""
    python = needs.python or (
        ToolSpec() if needs.packages or needs.packages_no_deps or needs.wheels else None
    )
    asked = {tool: getattr(needs, tool) for tool in ("bazel", *TOOLKIT, *COMPILERS)} | {"python": python}
    wants: dict[str, ToolSpec] = {}
    for tool, want in asked.items():
        if want:
            source = want.source or _default_source(tool, want, wants.get("cuda"))
            if source:
                _check_source(tool, source)
            wants[tool] = replace(
                want, source=source, version=want.version and want.version.removesuffix(".x")
            )
    if needs.clang and (cuda := wants.get("cuda")) and cuda.source in NAMED_SOURCES["cuda"]:
        # Clang includes one of cuRAND's headers in every CUDA file.
        wants["cuda"] = replace(cuda, parts=tuple(dict.fromkeys((*cuda.parts, "curand"))))
    return wants


def is_on_node(want: ToolSpec) -> bool:
    source = want.source or ""
    return source == "system" or (source.startswith("/") and not is_given(source))


def fits(tool: str, version: str, wanted: str | None) -> bool:
    # A toolkit's headers state no update, and a library's no build number.
    asked = release(wanted or "")[: 2 if tool == "cuda" else 3]
    return release(version)[: len(asked)] == asked


def pick(tool: str, want: ToolSpec, found: Sequence[Tool], node: str) -> Tool:
    """The first of the node's own that has the version asked for."""
    for candidate in new_enough(want, found):
        if fits(tool, candidate.version, want.version):
            return candidate
    where = "on this node" if want.source == "system" else f"in {want.source}"
    version = want.version or (want.at_least and f"{want.at_least} or newer")
    title = f"{tool} {version}" if version else tool
    others = ", ".join(dict.fromkeys(candidate.version for candidate in found))
    raise FleetError(
        f"there is no {title} {where}" + (f", only {others}" if others else ""),
        place=node,
        remedy=f"Install it there, or give `toolchain.{tool}` a version and `from: conda`.",
    )


def beside(cuda: str | None, found: Mapping[str, Sequence[Tool]], tool: str) -> list[Tool]:
    """The node's copies of `tool`, first the one in the toolkit in use, last those in other toolkits."""
    toolkits = {each.root: each.version for each in found.get("cuda", []) if cuda}
    return sorted(found[tool], key=lambda each: {cuda: 0, "": 1}.get(toolkits.get(each.root, ""), 2))


def _default_source(tool: str, want: ToolSpec, cuda: ToolSpec | None) -> str | None:
    if tool == "bazel":
        return "bazelisk"
    if tool in LIBRARIES:
        return cuda.source if cuda and cuda.source and not is_given(cuda.source) else "nvidia"
    if tool == "clang":
        return "conda"
    if not want.version:
        return None if tool == "gcc" else "system"
    return "nvidia" if tool == "cuda" else "conda"


def _check_source(tool: str, source: str) -> None:
    takes_archives = tool in TOOLKIT or (tool == "bazel" and "://" in source)
    if (
        source in NAMED_SOURCES[tool]
        or is_on_node(ToolSpec(source=source))
        or (takes_archives and is_given(source))
    ):
        return
    others = "an installed folder, an archive or a URL" if tool in TOOLKIT else "an installed folder"
    remedy = f"`from` can be {', '.join(NAMED_SOURCES[tool])}, system, or {others}."
    raise BadInput(f"{tool} cannot come from there", place=f"toolchain.{tool}", remedy=remedy)
