"""Works out what a toolchain comes to on a node, down to each file's checksum. Only an image is installed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from farm.agent.protocol.toolchains import Tool
from farm.config.pins import PinnedTool, Pins, PlatformPins
from farm.config.tools import ToolchainSpec
from farm.toolchains.bundles import Order
from farm.toolchains.choices import is_on_node, wants_of
from farm.toolchains.environments import ALWAYS
from farm.toolchains.pinning import pin_of
from farm.toolchains.sources.pip import is_source
from farm.toolchains.tools import Tools


def for_locking(needs: ToolchainSpec) -> ToolchainSpec:
    """What is pinned already stays, and a compiler that farm may choose is one that it can install again."""
    return replace(needs, pins=replace(needs.pins or Pins(), strict=False))


def pin_platform(by_source: Sequence[Tools], needs: ToolchainSpec) -> PlatformPins:
    """The cells that have these `needs` may differ in their source, and with that in their Bazel."""
    tools, site, found = by_source[0], by_source[0].site, dict[str, PinnedTool]()

    def settle(order: Order) -> Tool:
        if order.key not in found:
            site.progress(f"looking up {order.title}")
            found[order.key] = pin_of(order, site.look_up(order))
        return Tool(version=found[order.key].version)

    python, *_ = [each.walk(settle) for each in by_source]
    pins = PlatformPins(arch=site.machine.arch, glibc=site.machine.glibc, tools=tuple(found.values()))
    if not python:
        return pins
    site.progress(f"looking up the packages for Python {python.version}")
    pip, kept = tools.pip(python), (needs.pins and needs.pins.on(pins.arch, pins.glibc)) or pins
    return replace(
        pins,
        packages=pip.pin([*ALWAYS, *needs.packages], pins=kept.packages),
        packages_no_deps=pip.pin(needs.packages_no_deps, dependencies=False, pins=kept.packages_no_deps),
    )


def beyond_a_lock(needs: ToolchainSpec) -> list[str]:
    """What has no checksum that another fleet could be held to."""
    wants = wants_of(needs)
    own = [f"{tool}, which is each node's own" for tool, want in wants.items() if is_on_node(want)]
    if not (wants.keys() & {"gcc", "clang", "cuda"} or needs.glibc):
        own.append("the C++ compiler, which is each node's own unless `toolchain` names gcc or clang")
    own = [] if needs.image else own  # Its digest pins those.
    sources = filter(is_source, (*needs.packages, *needs.packages_no_deps))
    return [*own, *(f"the package {Path(it).name}, which is built from its source" for it in sources)]
