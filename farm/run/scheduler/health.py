"""Which nodes a run can count on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from farm.agent.protocol.host import Facts
from farm.config.fleet import NodeSpec
from farm.history.records import Blame, Failure, NodeRecord
from farm.matrix.cell import Cell
from farm.nodes.providers.provider import Supply
from farm.run.scheduler.placement import Traits

STRIKES = 3
"""A node is set aside after this many failures in a row that other nodes did not share."""


class NodeState(Enum):
    """A node takes work only when it is READY."""

    UNREACHED = auto()
    SURVEYING = auto()
    READY = auto()
    WITHDRAWN = auto()
    """Its provider no longer offers it."""
    RETIRED = auto()
    """It was started on demand, and the run has given it back."""


@dataclass(eq=False)
class NodeHealth:
    """What a run has learnt about one node."""

    spec: NodeSpec
    provider: int
    state: NodeState = NodeState.UNREACHED
    facts: Facts | None = None
    problem: str = ""
    remedy: str = ""
    hope_until: float = math.inf
    """Until this time, cells that no other node can build wait for it."""
    has_strays: bool = False
    """It may be running a job of this run that nobody follows."""
    strikes: list[tuple[str, str]] = field(default_factory=list)
    """The cell and the cause of each failure since its last success."""
    refusals: dict[str, Failure] = field(default_factory=dict)
    """The cells that it is known not to be able to build, and why."""
    declined: set[str] = field(default_factory=set)
    """The cells that it will not help with again."""
    has_worked: bool = False
    idle_since: float = math.inf

    @property
    def is_offered(self) -> bool:
        return self.state not in (NodeState.WITHDRAWN, NodeState.RETIRED)

    @property
    def is_connected(self) -> bool:
        return self.is_offered and self.state is not NodeState.UNREACHED

    @property
    def slots(self) -> int:
        return self.spec.jobs or (self.facts.default_jobs if self.facts else 0)

    @property
    def traits(self) -> Traits:
        """Until it has been measured it may have a GPU."""
        return Traits(self.spec.labels, bool(self.facts.gpus) if self.facts else True)


class FleetHealth:
    """The health of every node that the run has been offered, by name."""

    def __init__(self) -> None:
        self.nodes: dict[str, NodeHealth] = {}
        self.supplies: Sequence[Supply] = ()

    @property
    def pending(self) -> list[int]:
        """The providers whose nodes may still arrive."""
        return [index for index, supply in enumerate(self.supplies) if supply.pending_labels is not None]

    def could_supply(self, provider: int, asked: Traits, cell: str) -> bool:
        """A provider's nodes are taken to be alike, so those that have come speak for the rest."""
        known = [it for it in self.nodes.values() if it.provider == provider and it.facts]
        supply = self.supplies[provider]
        # Waiting for one of Slurm's to have a GPU costs nothing. Starting machine after machine would.
        has_gpu = not (known and supply.limit) or any(it.traits.gpu for it in known)
        offered = Traits(supply.pending_labels or frozenset(), has_gpu)
        return asked.met_by(offered) and not any(cell in it.refusals for it in known)

    def is_set_aside(self, node: NodeHealth) -> bool:
        """The last node standing never is: each cell's own limit on attempts ends the run instead."""
        healthy = (it for it in self.nodes.values() if it.is_connected and len(it.strikes) < STRIKES)
        return len(node.strikes) >= STRIKES and any(healthy)

    def strike(self, node: NodeHealth, cell: str, cause: str) -> None:
        """The same failure of the same cell on two nodes is not the nodes' fault."""
        fellows = [it for it in self.nodes.values() if it is not node and (cell, cause) in it.strikes]
        for fellow in fellows:
            fellow.strikes = [strike for strike in fellow.strikes if strike != (cell, cause)]
        if not fellows:
            node.strikes.append((cell, cause))

    def able_to_build(self, cell: Cell) -> Iterator[NodeHealth]:
        suitable = self._suitable(Traits.asked_by(cell))
        usable = (it for it in suitable if it.is_connected and not self.is_set_aside(it))
        return (it for it in usable if cell.id not in it.refusals)

    def why_hopeless(self, asked: Traits, now: float, cell: str = "") -> Failure | None:
        """Why no node will ever build a cell that asks for this. With its id, refusals count too."""
        for node in self._suitable(asked):
            if now < node.hope_until and cell not in node.refusals and not self.is_set_aside(node):
                return None
        suitable = list(self._suitable(asked))
        refusing = [node for node in suitable if cell in node.refusals]
        if any(self.could_supply(provider, asked, cell) for provider in self.pending):
            return None
        if refusing:
            return refusing[0].refusals[cell]
        if problem := next(
            (it.problem for it in self.supplies if it.problem and it.pending_labels is None), None
        ):
            fix = "Check the pool's commands. Their output is in the run's folder, under `machines`."
            return Failure(blame=Blame.FLEET, cause=f"no node is left to build it: {problem}", fix=fix)
        if not suitable and asked != Traits():
            fix = "Add such a node to the fleet, or change `requires`."
            return Failure(blame=Blame.FLEET, cause=f"no node has {asked}", fix=fix)
        problems = "; ".join(f"{it.spec.name}: {it.problem or 'set aside'}" for it in suitable[:3])
        fix = next((it.remedy for it in suitable if it.remedy), "`farm doctor` checks the fleet.")
        return Failure(blame=Blame.FLEET, cause=f"no node is left to build it. {problems}".strip(), fix=fix)

    def records(self) -> Iterator[NodeRecord]:
        for name, node in self.nodes.items():
            problem = f"set aside: {node.strikes[-1][1]}" if self.is_set_aside(node) else node.problem
            yield NodeRecord(name=name, jobs=node.slots, lost=bool(problem), problem=problem)

    def _suitable(self, asked: Traits) -> Iterator[NodeHealth]:
        return (node for node in self.nodes.values() if asked.met_by(node.traits))
