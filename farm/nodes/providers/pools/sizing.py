"""How many machines to start, and when to stop trying. Pure."""

import math
from collections.abc import Collection

from farm.nodes.providers.pools.records import MachineState, PoolMachine
from farm.nodes.providers.provider import Demand

PAUSES = (2.0, 10.0, 300.0)
"""After the first, the second and each further round of machines that came to nothing."""


def numbers_to_start(machines: Collection[PoolMachine], demand: Demand, limit: int) -> list[int]:
    """A machine counts against the limit until it has stopped, and as one more until the run has seen it."""
    coming = sum(it.state is not MachineState.STOPPING and it.name not in demand.seen for it in machines)
    free = sorted(set(range(1, limit + 1)) - {it.number for it in machines})
    return free[: max(0, min(demand.more - coming, limit - len(machines)))]


class Setbacks:
    """Counts failures in a row. Machines that were asked for together and fail together count once."""

    def __init__(self) -> None:
        self._rounds, self._latest = 0, -math.inf

    def add(self, began: float, now: float) -> None:
        if began > self._latest:
            self._rounds, self._latest = self._rounds + 1, now

    def clear(self) -> None:
        self._rounds = 0

    def allow_start(self, now: float) -> bool:
        return not self._rounds or now - self._latest >= PAUSES[min(self._rounds, len(PAUSES)) - 1]

    def is_hopeless(self, now: float) -> bool:
        """Cells no longer wait for the pool. If other nodes keep the run going, it is tried again later."""
        return self._rounds >= len(PAUSES) and not self.allow_start(now)
