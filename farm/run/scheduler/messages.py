"""What passes between the board and a node's worker."""

import time
from dataclasses import dataclass, field
from typing import Any

from farm.history.records import Failure, Status
from farm.matrix.cell import Cell


@dataclass(eq=False, kw_only=True)
class Work:
    """An attempt in progress. Its worker keeps the live fields fresh, for the display and for placement."""

    cell: Cell
    job: str
    node: str
    slots: int
    helper: bool = False
    stopping: bool = False
    on_node: bool = False
    """Its job may be running, so it has to be stopped there."""
    fingerprint: str = ""
    step: str = "provision"
    detail: str = ""
    done: int = 0
    total: int = 0
    backlog: int = 0
    stored: int | None = None
    """How many actions it has uploaded. Only leases tell."""
    heard: float = field(default_factory=time.monotonic)
    """When the node last answered."""
    began: float = field(default_factory=time.time)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Status
    """QUEUED if nothing was tried: the node is busy with another run, or cannot help with this cell."""
    failure: Failure | None = None
    out_of_memory: bool = False
    executed: int = 0
    findings: dict[str, Any] = field(default_factory=dict)
    """Fields of the cell's record."""


class Stopped(Exception):
    """The work was called off before its job started."""
