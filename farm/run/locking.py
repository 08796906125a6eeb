"""Makes a matrix's lock: it asks git for the commits, and a node of each kind for its toolchains."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from farm.config.fleet import Fleet
from farm.config.pins import PlatformPins
from farm.config.tools import ToolchainSpec
from farm.errors import BadInput, FarmError
from farm.matrix.cell import GitSource, Plan
from farm.matrix.lock import Lock, make_lock
from farm.nodes.each import on_each_node
from farm.nodes.node import Node
from farm.run.opening import image_digests, snapshot_plan
from farm.sources.store import SourceStore
from farm.toolchains.downloads import Downloads
from farm.toolchains.locking import beyond_a_lock, for_locking, pin_platform
from farm.toolchains.tools import Tools

Platform = tuple[ToolchainSpec, str, str | None]
"""A toolchain, on an architecture with a glibc."""


def lock_plan(plan: Plan, fleet: Fleet, home: Path, *, refresh: bool, say: Callable[[str], None]) -> Lock:
    """The pins that the plan has stay, also those for kinds of node that are not in this fleet."""
    store, digests = SourceStore(home), image_digests(plan.cells, fleet, say)
    plan = replace(plan, cells=tuple(cell.with_digests(digests) for cell in plan.cells))
    with store.held():
        snapshots = snapshot_plan(plan.cells, store, fleet, [], say)
        commits = {
            cell.source: commit
            for cell in plan.cells
            if isinstance(cell.source, GitSource) and (commit := snapshots[cell.id].commit)
        }
        workspaces: dict[ToolchainSpec, set[Path]] = defaultdict(set)
        for cell in plan.cells:
            workspaces[for_locking(cell.needs)].add(
                store.version_folder(snapshots[cell.id].tree, cell.workspace)
            )
        found = _pin_toolchains(workspaces, fleet, refresh, say)
    for thing in dict.fromkeys(thing for needs in workspaces for thing in beyond_a_lock(needs)):
        say(f"warning: a lock cannot pin {thing}.")
    kept = [(needs, platform) for needs in workspaces if needs.pins for platform in needs.pins.platforms]
    return make_lock(plan.file.parent.resolve(), commits, digests, [*kept, *found])


def _pin_toolchains(
    workspaces: dict[ToolchainSpec, set[Path]], fleet: Fleet, refresh: bool, say: Callable[[str], None]
) -> list[tuple[ToolchainSpec, PlatformPins]]:
    downloads = Downloads(fleet.mirrors.rewrites, refresh=refresh)
    found: dict[Platform, PlatformPins] = {}
    one_node = threading.Lock()

    def pin_on(node: Node) -> None:
        for needs, folders in workspaces.items():
            tools = [Tools(node, needs, it, fleet.mirrors, downloads, say) for it in sorted(folders)]
            platform = (needs, tools[0].site.machine.arch, tools[0].site.machine.glibc)
            with one_node:
                if platform not in found:
                    found[platform] = pin_platform(tools, needs)

    # A fleet whose nodes exist only during a run is taken to be like this machine.
    fleet = fleet if fleet.nodes else replace(fleet, nodes=Fleet().nodes)
    errors = [it for it in on_each_node(fleet.nodes, fleet, pin_on).values() if isinstance(it, FarmError)]
    for error in errors:
        if isinstance(error, BadInput) or workspaces.keys() - {needs for needs, *_ in found}:
            raise error
        say(f"warning: {error}")
    return [(needs, pins) for (needs, *_), pins in found.items()]
