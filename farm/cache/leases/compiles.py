"""Who runs which compile. Pure.

Unlike Bazel, a compiler's wrapper knows when its compile ends, so these leases need no evidence. Each message
lists all that a session runs or waits for, which also restores the leases of a cache that was restarted.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from farm.cache.leases.table import SILENCE


@dataclass
class WantedCompile:
    """A compile that some sessions run or wait for."""

    sessions: dict[str, None] = field(default_factory=dict)
    """The first one holds the lease."""
    finished: bool = False
    """It has ended, so nobody is held back: they find its result, or else compile side by side."""


class CompileLeases:
    """Grants each compile to the session that has wanted it longest."""

    def __init__(self) -> None:
        self.compiles: dict[str, WantedCompile] = {}
        self._sessions: dict[str, tuple[float, set[str]]] = {}

    def trade(
        self, session: str, wanted: Collection[str], finished: Collection[str], now: float
    ) -> list[str]:
        """Those of `wanted` that the session may go on with."""
        for key in self.compiles.keys() & finished:
            self.compiles[key].finished = True
        for silent in [name for name, (heard, _) in self._sessions.items() if now - heard > SILENCE]:
            self._want(silent, set(), now)
        self._want(session, set(wanted), now)
        return [
            it
            for it in wanted
            if self.compiles[it].finished or next(iter(self.compiles[it].sessions)) == session
        ]

    def _want(self, session: str, wanted: set[str], now: float) -> None:
        _, before = self._sessions.pop(session, (now, set()))
        for key in before - wanted:
            del self.compiles[key].sessions[session]
            if not self.compiles[key].sessions:
                del self.compiles[key]
        for key in wanted - before:
            self.compiles.setdefault(key, WantedCompile()).sessions[session] = None
        if wanted:
            self._sessions[session] = (now, wanted)
