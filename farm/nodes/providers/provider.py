"""What every provider offers a run."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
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


class Provider(Protocol):
    """A source of nodes. What it must remember is in the run's folder, so another controller can go on."""

    def start(self) -> None:
        """Asks for the nodes that are missing, without waiting for them."""

    def poll(self) -> Supply:
        """Called every few seconds, for as long as the nodes are wanted."""

    def release(self) -> None: ...


class ListedNodes:
    """Provides the nodes that the fleet file names, which are always there."""

    def __init__(self, fleet: Fleet) -> None:
        self._supply = Supply(fleet.nodes)

    def start(self) -> None:
        pass

    def poll(self) -> Supply:
        return self._supply

    def release(self) -> None:
        pass


def providers_of(fleet: Fleet, run_folder: Path) -> list[Provider]:
    providers: list[Provider] = [ListedNodes(fleet)]
    if fleet.slurm:
        from farm.nodes.providers.slurm import Allocations

        providers.append(Allocations(fleet, run_folder))
    return providers


def on_demand(fleet: Fleet) -> list[frozenset[str]]:
    """The labels of each node that exists only during a run."""
    return [fleet.slurm.labels] * fleet.slurm.count if fleet.slurm else []


def node_on_demand(fleet: Fleet, name: str) -> NodeSpec | None:
    """The one that a run calls by this name."""
    from farm.nodes.providers.slurm import allocation

    job = re.fullmatch(r"slurm-(\d+)", name)
    return allocation(fleet.slurm, job[1]) if fleet.slurm and job else None
