"""Turns. The runs that want a node stand in a line there, whichever controller they come from."""

from typing import NamedTuple, Sequence

from farm.agent.protocol.jobs import LockName
from farm.agent.protocol.operation import Operation

LAPSE = 15.0
"""A ticket that its controller has not shown for so many seconds no longer counts."""


class Party(NamedTuple):
    """A run, as those who wait for it know it. It is empty for a build that never stood in line."""

    run: str = ""
    matrix: str = ""
    who: str = ""
    priority: int = 0


class LineTicket(NamedTuple):
    """A run's place in one node's line, for one turn."""

    party: Party
    turn: str
    """A ticket with another value here goes to the back of the line."""
    helper: bool = False
    """It only wants to help with a cell, so it comes after all others and gives way to them."""
    holding: bool = False
    """Its turn has come."""
    since: float = 0.0
    seen: float = 0.0
    """Both are set by the node, so that no two clocks are ever compared."""
    format: int = 1


class TurnRequest(NamedTuple):
    """A ticket, and the node that it is for."""

    lock: LockName
    ticket: LineTicket


class Standing(NamedTuple):
    """Where a ticket stands."""

    ahead: Sequence[Party] = ()
    """Those that it waits for, from the one that has the node. With none, the turn is its own."""
    must_give_way: bool = False


SHOW_TICKET = Operation[TurnRequest, Standing, None]("host.line.show_ticket")
"""Joins the line, or keeps the place there. It is repeated for as long as the place or the turn is wanted."""
LEAVE_LINE = Operation[TurnRequest, None, None]("host.line.leave")
LIST_WAITING = Operation[LockName, Sequence[Party], None]("host.line.waiting")
"""In the order in which they will get the node. Those that would only help are left out."""
