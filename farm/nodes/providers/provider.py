"""What every provider offers a run."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from farm.config.fleet import Fleet, NodeSpec


@dataclass(frozen=True)
class Supply:
    """What a provider has at one moment. A node that it leaves out may be offered again later."""

    nodes: Sequence[NodeSpec]
    pending_labels: frozenset[str] | None = None
    """The labels of the nodes that are still to arrive, if any are."""
    why_gone: str = ""
    """What to tell the user of a node that is no longer among them."""
    limit: int = 0
    """For a provider that follows the run's `Demand`: the most nodes that it has at once."""
    idle: float = 0
    """How long such a provider's node is kept without work."""
    problem: str = ""
    """Why it has fewer than were asked for."""


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What a run wants of a provider at one moment."""

    more: int = 0
    """How many nodes it has cells for, beyond those that it has `seen`."""
    seen: frozenset[str] = frozenset()
    used: frozenset[str] = frozenset()
    """Those that have had work."""
    unwanted: Mapping[str, str] = field(default_factory=dict)
    """Those that it will not use again, each with what was wrong with it, if anything was."""


class Provider(Protocol):
    """A source of nodes. What it must remember is in the run's folder, so another controller can go on."""

    def start(self) -> None:
        """Asks for the nodes that are missing, without waiting for them."""

    def poll(self, demand: Demand) -> Supply:
        """Called every few seconds, for as long as the nodes are wanted."""

    def release(self, progress: Callable[[str], None]) -> str | None:
        """Returns a note for the user if something had to be left undone."""


class ListedNodes:
    """Provides the nodes that the fleet file names, which are always there."""

    def __init__(self, fleet: Fleet) -> None:
        self._supply = Supply(fleet.nodes)

    def start(self) -> None:
        pass

    def poll(self, demand: Demand) -> Supply:
        return self._supply

    def release(self, progress: Callable[[str], None]) -> None:
        pass


def providers_of(fleet: Fleet, run_folder: Path) -> list[Provider]:
    providers: list[Provider] = [ListedNodes(fleet)]
    if fleet.slurm:
        from farm.nodes.providers.slurm import Allocations

        providers.append(Allocations(fleet, run_folder))
    for spec in fleet.on_demand:
        from farm.nodes.providers.pools.pool import Pool

        providers.append(Pool(spec, fleet, run_folder))
    return providers


def on_demand(fleet: Fleet) -> list[frozenset[str]]:
    """The labels of each node that exists only during a run."""
    allocated = [fleet.slurm.labels] * fleet.slurm.count if fleet.slurm else []
    return allocated + [pool.node.labels for pool in fleet.on_demand for _ in range(pool.max)]


def node_on_demand(fleet: Fleet, name: str) -> NodeSpec | None:
    """The one that a run calls by this name."""
    from farm.nodes.providers.pools.pool import running_machines
    from farm.nodes.providers.slurm import allocation

    if fleet.slurm and (job := re.fullmatch(r"slurm-(\d+)", name)):
        return allocation(fleet.slurm, job[1])
    return next(
        (it for pool in fleet.on_demand for it in running_machines(pool.name) if it.name == name), None
    )
