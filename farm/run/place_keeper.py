"""A thread beside each worker, which keeps the run's place in its node's line while the worker builds."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable

from farm.agent.protocol.turns import LAPSE, LEAVE_LINE, SHOW_TICKET, LineTicket, Party, Standing, TurnRequest
from farm.errors import FarmError, NodeLost
from farm.nodes.node import Node
from farm.run.scheduler import messages as m
from farm.run.scheduler.scheduler import RECONNECT_PATIENCE

WAITING_INTERVAL = 0.5
HOLDING_INTERVAL = LAPSE / 4


class PlaceKeeper(threading.Thread):
    """It shows the latest ticket again and again, and reports each change in where that stands."""

    def __init__(
        self,
        node: Node,
        party: Party,
        report: Callable[[m.Event], None],
        on_failure: Callable[["PlaceKeeper"], None],
    ) -> None:
        super().__init__(daemon=True)
        self.failure: Exception | None = None
        self._node, self._party, self._report, self._on_failure = node, party, report, on_failure
        self._commands: queue.SimpleQueue[m.AskTurn | m.LeaveLine | None] = queue.SimpleQueue()
        self._ticket: LineTicket | None = None
        self._standing: Standing | None = None
        self._answered = 0.0

    def obey(self, command: m.AskTurn | m.LeaveLine) -> None:
        self._commands.put(command)

    def dismiss(self) -> None:
        """It leaves the line, and ends."""
        self._commands.put(None)

    def run(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                command = self._commands.get(timeout=self._interval())
                if isinstance(command, m.AskTurn):
                    self._ticket = LineTicket(self._party, command.turn, command.helper, command.holding)
                    self._standing, self._answered = None, time.monotonic()
                else:
                    self._leave()
                if not command:
                    return
            if self._ticket and self._commands.empty():
                self._show(self._ticket)

    def _interval(self) -> float | None:
        if not self._ticket:
            return None
        return HOLDING_INTERVAL if self._ticket.holding and not self._ticket.helper else WAITING_INTERVAL

    def _show(self, ticket: LineTicket) -> None:
        try:
            standing = self._node.call(SHOW_TICKET, TurnRequest(self._node.lock, ticket))
        except Exception as error:  # The worker raises it again, and knows what to do with each kind.
            is_brief = isinstance(error, NodeLost) and time.monotonic() - self._answered < RECONNECT_PATIENCE
            if not (is_brief or ticket.holding):  # During a turn, the attempt finds out for itself.
                self.failure, self._ticket = error, None
                self._on_failure(self)
            return
        self._ticket, self._answered = ticket._replace(holding=not standing.ahead), time.monotonic()
        if standing != self._standing:
            self._standing = standing
            self._report(m.TurnMoved(self._node.name, ticket.turn, standing))

    def _leave(self) -> None:
        ticket, self._ticket = self._ticket, None
        if ticket:
            with contextlib.suppress(FarmError):  # Then it lapses.
                self._node.call(LEAVE_LINE, TurnRequest(self._node.lock, ticket))
