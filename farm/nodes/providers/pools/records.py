"""What a controller and its pool's warden tell each other. Each writes one file, which the other reads."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from farm.config.fleet import NodeSpec, PoolSpec
from farm.nodes.providers.provider import Demand
from farm.system import processes
from farm.system.files import write_text

STOP_TRIES = 3
"""After so many failures to stop a machine, the user is told."""
LOCK, LOG = "warden.lock", "warden.log"


@dataclass(frozen=True, kw_only=True)
class PoolOrder:
    """What the controller wants. It writes this again every few seconds."""

    format: int = 1
    run: str
    pool: PoolSpec
    ssh_config: Path | None
    demand: Demand
    is_over: bool = False
    controller: tuple[int, float]
    """Its process's id and start."""
    written: float


class MachineState(StrEnum):
    """A machine is on record from before its `start` command until its `stop` command has succeeded."""

    STARTING = "starting"
    READY = "ready"
    STOPPING = "stopping"


@dataclass(frozen=True, kw_only=True)
class PoolMachine:
    """A machine that may be costing money."""

    name: str
    number: int
    state: MachineState = MachineState.STARTING
    node: NodeSpec | None = None
    """How to reach it, once `start` has said."""
    starter: tuple[int, float] | None = None
    """The process of its `start` command, while that runs."""
    failed_stops: int = 0
    problem: str = ""

    @property
    def is_stuck(self) -> bool:
        return self.failed_stops >= STOP_TRIES


@dataclass(frozen=True, kw_only=True)
class PoolState:
    """What the warden has."""

    format: int = 1
    machines: tuple[PoolMachine, ...] = ()
    problem: str = ""
    """Why the latest machine came to nothing."""
    has_given_up: bool = False


Record = TypeVar("Record", PoolOrder, PoolState)
_FILES = {PoolOrder: "order.json", PoolState: "machines.json"}
_ADAPTERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in _FILES}


def identify(pid: int) -> tuple[int, float] | None:
    """A living process's id and start, which no later process shares."""
    found = processes.stat(pid)
    return found and (pid, found.started)


def is_alive(process: tuple[int, float]) -> bool:
    return identify(process[0]) == process


def save(folder: Path, record: PoolOrder | PoolState) -> None:
    write_text(str(folder / _FILES[type(record)]), _ADAPTERS[type(record)].dump_json(record).decode())


def load(folder: Path, kind: type[Record]) -> Record | None:
    try:
        return _ADAPTERS[kind].validate_json((folder / _FILES[kind]).read_bytes())  # type: ignore[no-any-return]
    except (OSError, ValueError):
        return None
