"""Counts of what the server has done. Plain numbers, since they are on the path of every call."""

import logging
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

_LOG_INTERVAL = 10
BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


@dataclass(slots=True)
class Durations:
    """A histogram of how long the calls of one method took."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    seconds: float = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


@dataclass(slots=True)
class Traffic:
    """The counts that a server keeps from its start."""

    hits: int = 0
    misses: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    durations: defaultdict[str, Durations] = field(default_factory=lambda: defaultdict(Durations))
    refusals: Counter[str] = field(default_factory=Counter)
    compiles: Counter[str] = field(default_factory=lambda: Counter(hit=0, miss=0))
    downloads: Counter[str] = field(default_factory=Counter)
    last_call: float = field(default_factory=time.monotonic)
    _quiet_until: dict[str, float] = field(default_factory=dict)

    def refused(self, status: str, reason: Exception) -> None:
        self.refusals[status] += 1
        if time.monotonic() > self._quiet_until.get(status, 0):
            self._quiet_until[status] = time.monotonic() + _LOG_INTERVAL
            log.warning("refused a call with %s: %s", status, reason)
