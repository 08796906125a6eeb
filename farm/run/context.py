"""What all of a run's workers share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from farm.agent.protocol.host import Facts
from farm.config.fleet import Fleet
from farm.history.journal import Journal
from farm.nodes.node import Node
from farm.run import out_folder
from farm.run.cache_link import CacheLink
from farm.run.prepare import JobPreparer
from farm.run.scheduler.messages import Event
from farm.run.spec import RunSpec


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """Any thread may use it. The scheduler is not here: it is reached only through `post`."""

    run: str
    out: Path
    spec: RunSpec
    fleet: Fleet
    journal: Journal
    cache: CacheLink
    preparer: JobPreparer
    sharers: int
    """How many nodes share leases, or 0 without them."""
    post: Callable[[Event], None]
    connected: dict[Node, Facts] = field(default_factory=dict)
    """The nodes that workers have open, on any of which a smoke test may run."""
    wheels: dict[str, str] = field(default_factory=dict)
    """The checksum of the first wheel that was delivered under each name."""
    _clearing: threading.Lock = field(default_factory=threading.Lock)
    _cleared: threading.Event = field(default_factory=threading.Event)

    def clear_out(self) -> None:
        """The run's first attempt removes what other runs left under its cells' names."""
        with self._clearing:
            if not self._cleared.is_set():
                out_folder.clear_strangers(self.out, self.journal.run(self.run).cells)
                self._cleared.set()
