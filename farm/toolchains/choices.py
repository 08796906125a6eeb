"""Decides where each tool comes from, which of a node's own will do, and which host compiler fits. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from farm.agent.protocol.toolchains import Tool
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.errors import BadInput, FleetError
from farm.toolchains.compatibility import newest_clang, newest_gcc, release
from farm.toolchains.parts import LIBRARIES
from farm.toolchains.sources.given import is_given

TOOLKIT = ("cuda", *LIBRARIES)
COMPILERS = ("gcc", "clang")
NAMED_SOURCES: dict[str, tuple[str, ...]] = {"bazel": ("bazelisk", "conda")}
NAMED_SOURCES |= dict.fromkeys((*COMPILERS, "python"), ("conda",))
NAMED_SOURCES |= dict.fromkeys(TOOLKIT, ("nvidia", "conda"))
NEWEST = {"gcc": newest_gcc, "clang": newest_clang}
USUAL = {"gcc": 13, "clang": 18}
"""The major release that farm installs when no nvcc has a say."""
LIBSTDCXX = 12
"""The gcc whose C++ library conda's clang gets. What is built with a newer one loads on fewer machines."""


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


def check_bounds(tool: str, want: ToolSpec, cuda: str | None) -> None:
    """Refuses a lower bound that no compiler can meet. A version that is named may be too new for nvcc."""
    if not want.at_least:
        return
    place, oldest = f"toolchain.{tool}", release(want.at_least)
    if want.version and (named := release(want.version)) < oldest[: len(named)]:
        cause = f"{tool} {want.version} is too old for this build, which needs at least {want.at_least}"
        raise BadInput(cause, place=place, remedy="Leave out the version, or lower `at_least` beside it.")
    newest = NEWEST[tool](cuda) if cuda else None
    if not want.version and want.source in (None, "conda") and newest and newest < oldest[0]:
        raise BadInput(
            f"this build needs at least {tool} {want.at_least}, but CUDA {cuda} accepts none after {newest}",
            place=place,
            remedy=f"Choose a newer CUDA, or lower `at_least`, or name a version of {tool} to try it anyway.",
        )


def new_enough(want: ToolSpec, found: Sequence[Tool]) -> list[Tool]:
    return [each for each in found if release(each.version) >= release(want.at_least or "")]


def accepted_by(tool: str, cuda: str | None, found: Sequence[Tool]) -> list[Tool]:
    newest = NEWEST[tool](cuda) if cuda else None
    return [each for each in found if newest is None or release(each.version)[:1] <= (newest,)]


def version_to_install(tool: str, want: ToolSpec, cuda: str | None) -> str | None:
    """None stands for the newest there is, which suits a CUDA that is newer than the tables."""
    if want.version:
        return want.version
    if cuda:
        newest = NEWEST[tool](cuda)
        return str(newest) if newest else None
    return str(max((USUAL[tool], *release(want.at_least or "")[:1])))


def libstdcxx_for(cuda: str | None) -> str:
    """nvcc reads the C++ library's headers itself, so they may be no newer than a gcc that it accepts."""
    return str(min(LIBSTDCXX, (newest_gcc(cuda) if cuda else None) or LIBSTDCXX))
