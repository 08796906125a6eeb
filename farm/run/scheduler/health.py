"""Which nodes a run can count on. Pure, and guarded by the board's lock."""

from dataclasses import dataclass, field

from farm.config.fleet import NodeSpec
from farm.history.records import Failure, NodeRecord
from farm.nodes.facts import Facts
from farm.nodes.node import Node
from farm.run.scheduler.placement import Traits

STRIKES = 3
"""A node is set aside after this many failures in a row that other nodes did not share."""
RETURN_PATIENCE = 120.0
"""How long cells wait for a lost node when no other can build them."""


@dataclass(eq=False)
class Member:
    spec: NodeSpec
    node: Node | None = None
    """None while it cannot be reached."""
    facts: Facts | None = None
    problem: str = ""
    remedy: str = ""
    hope_until: float = float("inf")
    strikes: list[tuple[str, str]] = field(default_factory=list)
    """The cell and the cause of each failure since its last success."""
    declined: set[str] = field(default_factory=set)
    """Cells that it will not help with again."""
    refused: dict[str, Failure] = field(default_factory=dict)
    """The cells that it is known not to be able to build, and why."""

    @property
    def slots(self) -> int:
        return self.spec.jobs or (self.facts.default_jobs if self.facts else 0)

    @property
    def traits(self) -> Traits:
        """Until it has been measured it may have a GPU."""
        return Traits(self.spec.labels, bool(self.facts.gpus) if self.facts else True)


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.expected: Traits | None = None
        """What the nodes that are still to arrive will offer."""

    def is_set_aside(self, member: Member) -> bool:
        """The last node standing never is: each cell's own limit on attempts ends the run instead."""
        healthy = (it for it in self.members.values() if it.node and len(it.strikes) < STRIKES)
        return len(member.strikes) >= STRIKES and any(healthy)

    def strike(self, member: Member, cell: str, cause: str) -> None:
        """The same failure of the same cell on two nodes is not the nodes' fault."""
        fellows = [it for it in self.members.values() if it is not member and (cell, cause) in it.strikes]
        for fellow in fellows:
            fellow.strikes = [strike for strike in fellow.strikes if strike != (cell, cause)]
        if not fellows:
            member.strikes.append((cell, cause))

    def able(self, asked: Traits) -> list[Member]:
        members = self.members.values()
        return [it for it in members if it.node and asked.met_by(it.traits) and not self.is_set_aside(it)]

    def is_hopeless(self, asked: Traits, now: float) -> bool:
        if self.expected and asked.met_by(self.expected):
            return False
        return not any(self._is_hope(it, asked, now) for it in self.members.values())

    def refusal(self, cell: str, asked: Traits, now: float) -> Failure | None:
        """Why the cell cannot be built, once every node that might have built it has refused it."""
        members = self.members.values()
        refusing = [it for it in members if cell in it.refused]
        # Slurm's nodes are taken to be alike, so one speaks for those that are still to arrive.
        expected = None if any(it.spec.slurm_job for it in refusing) else self.expected
        if not refusing or (expected and asked.met_by(expected)):
            return None
        if any(self._is_hope(it, asked, now) for it in members if cell not in it.refused):
            return None
        return refusing[0].refused[cell]

    def _is_hope(self, member: Member, asked: Traits, now: float) -> bool:
        return asked.met_by(member.traits) and now < member.hope_until and not self.is_set_aside(member)

    def records(self) -> tuple[NodeRecord, ...]:
        records = []
        for name, member in self.members.items():
            problem = f"set aside: {member.strikes[-1][1]}" if self.is_set_aside(member) else member.problem
            records.append(NodeRecord(name=name, jobs=member.slots, lost=bool(problem), problem=problem))
        return tuple(records)
