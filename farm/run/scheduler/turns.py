"""A run's places in its nodes' lines. An attempt begins only in a turn, and each turn is good for one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from farm.agent.protocol.turns import Party
from farm.run.scheduler.messages import AskTurn, Command, LeaveLine, TurnMoved


@dataclass
class _Place:
    """A turn that was asked for, and what has become of it."""

    asked: AskTurn
    ahead: tuple[Party, ...] | None = None
    """None until the node has answered."""
    is_used: bool = False


class Places:
    """Asks for turns and gives them up. The order of the runs is the node's to decide."""

    def __init__(self, ids: Iterator[str], emit: Callable[[Command], None]) -> None:
        self._ids, self._emit = ids, emit
        self._places: dict[str, _Place] = {}

    def take(self, node: str, *, helper: bool) -> bool:
        """Uses the run's turn if it has come, and otherwise sees that the run stands in line."""
        place = self._places.get(node)
        if not place or place.is_used or place.asked.helper != helper:
            place = self._ask(AskTurn(node=node, turn=next(self._ids), helper=helper))
        place.is_used = place.ahead == ()
        return place.is_used

    def take_over(self, node: str, *, helper: bool) -> None:
        """For an attempt that an earlier controller began, whose turn it still is."""
        self._ask(AskTurn(node=node, turn=next(self._ids), helper=helper, holding=True)).is_used = True

    def has_place(self, node: str) -> bool:
        return node in self._places

    def leave(self, node: str) -> None:
        if self._places.pop(node, None):
            self._emit(LeaveLine(node))

    def hear(self, event: TurnMoved) -> bool:
        """False for news of a turn that has since been given up."""
        place = self._places.get(event.node)
        if not place or place.asked.turn != event.turn:
            return False
        place.ahead = tuple(event.standing.ahead)
        return True

    def waits(self) -> dict[str, tuple[Party, ...]]:
        """By node, the runs that a cell waits for there."""
        return {node: it.ahead for node, it in self._places.items() if it.ahead and not it.asked.helper}

    def _ask(self, command: AskTurn) -> _Place:
        self._places[command.node] = place = _Place(command)
        self._emit(command)
        return place
