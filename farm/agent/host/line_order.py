"""Whose turn it is on a node. Pure."""

from typing import Iterable, List, Optional, Sequence, Tuple

from farm.agent.protocol.turns import LAPSE, LineTicket, Party, Standing


def renewed(shown: LineTicket, kept: Optional[LineTicket], now: float) -> LineTicket:
    """The ticket to keep. It has the place of the one that was `kept`, if that is for the same turn."""
    if kept and kept.turn == shown.turn:
        return shown._replace(since=kept.since, seen=now, holding=shown.holding or kept.holding)
    return shown._replace(since=now, seen=now)


def standing(ticket: LineTicket, others: Sequence[LineTicket], now: float, is_building: bool) -> Standing:
    line = in_order(others, now)
    if ticket.holding:
        return Standing(must_give_way=ticket.helper and any(not it.helper for it in line))
    ahead = [it.party for it in line if _rank(it) < _rank(ticket)]
    if is_building and not any(it.holding for it in line):
        # A build outlives its controller, whose lapsed ticket still says whose it is.
        last = max((it for it in others if it.holding), key=lambda it: it.seen, default=None)
        ahead.insert(0, last.party if last else Party())
    return Standing(ahead)


def in_order(tickets: Iterable[LineTicket], now: float) -> List[LineTicket]:
    return sorted((it for it in tickets if not has_lapsed(it, now)), key=_rank)


def has_lapsed(ticket: LineTicket, now: float) -> bool:
    """Also when the node's clock was set back, which must not keep a dead controller's place."""
    return abs(now - ticket.seen) > LAPSE


def _rank(ticket: LineTicket) -> Tuple[bool, bool, int, float, str]:
    return not ticket.holding, ticket.helper, -ticket.party.priority, ticket.since, ticket.party.run
