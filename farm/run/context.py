"""What all of a run's workers share."""

from dataclasses import dataclass
from pathlib import Path

from farm.config.fleet import Fleet
from farm.history.journal import Journal
from farm.run.cache_link import CacheLink
from farm.run.prepare import JobPreparer
from farm.run.scheduler.scheduler import Board
from farm.run.spec import Order


@dataclass(frozen=True, kw_only=True)
class Context:
    run: str
    out: Path
    order: Order
    fleet: Fleet
    journal: Journal
    board: Board
    cache: CacheLink
    preparer: JobPreparer
    visited: frozenset[str]
    """The nodes on which an earlier controller started jobs."""
    sharers: int
    """How many nodes share leases, or 0 without them."""
