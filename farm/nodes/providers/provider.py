"""What every provider offers a run."""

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


def most_nodes(fleet: Fleet) -> int:
    return len(fleet.nodes) + (fleet.slurm.count if fleet.slurm else 0)


def offered_labels(fleet: Fleet) -> set[frozenset[str]]:
    """The labels of each kind of node that a run can get."""
    return {node.labels for node in fleet.nodes} | ({fleet.slurm.labels} if fleet.slurm else set())
