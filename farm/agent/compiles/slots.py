"""Which of a node's compiles and links may run now. Pure."""

from typing import List


class Ticket:
    """One compile's claim on a slot, with what it took last time. One that is not known takes nothing."""

    def __init__(self, seconds: float = 0, peak: int = 0) -> None:
        self.seconds, self.peak = seconds, peak
        self.alone = False
        """It was killed, probably for its memory."""


class Slots:
    """Admits the longest first, as far as they fit in memory. One that fits nowhere runs by itself."""

    def __init__(self, count: int, memory: int) -> None:
        self.queued: List[Ticket] = []
        self.running: List[Ticket] = []
        self._count, self._memory = count, memory

    def join(self, ticket: Ticket) -> None:
        """A ticket that is running goes back into the queue."""
        self._remove(ticket)
        self.queued.append(ticket)
        self.queued.sort(key=lambda it: (not it.alone, -it.seconds))
        self._admit()

    def leave(self, ticket: Ticket) -> None:
        self._remove(ticket)
        self._admit()

    def _remove(self, ticket: Ticket) -> None:
        self.queued = [it for it in self.queued if it is not ticket]
        self.running = [it for it in self.running if it is not ticket]

    def _admit(self) -> None:
        for ticket in list(self.queued):
            if len(self.running) >= self._count or any(it.alone for it in self.running):
                return
            if self._fits(ticket):
                self.queued.remove(ticket)
                self.running.append(ticket)

    def _fits(self, ticket: Ticket) -> bool:
        first, peaks = self.queued[0], [it.peak for it in self.running]
        if not peaks or first.alone:
            return not peaks
        free = self._memory - sum(peaks) - ticket.peak
        # A later one may pass the first only if the first can still start when the largest running one ends.
        return free >= 0 and (ticket is first or free + max(peaks) >= first.peak)
