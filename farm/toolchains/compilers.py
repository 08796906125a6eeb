"""Picks a host compiler that is neither too new for nvcc nor too old for the project. Pure."""

from collections.abc import Sequence

from farm.agent.protocol.toolchains import Tool
from farm.config.tools import ToolSpec
from farm.errors import BadInput
from farm.toolchains.compatibility import newest_clang, newest_gcc, release

NEWEST = {"gcc": newest_gcc, "clang": newest_clang}
USUAL = {"gcc": 13, "clang": 18}
"""The major release that farm installs when no nvcc has a say."""
LIBSTDCXX = 12
"""The gcc whose C++ library conda's clang gets. What is built with a newer one loads on fewer machines."""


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
