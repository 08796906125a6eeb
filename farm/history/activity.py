"""What a run's nodes are doing at this moment. Its controller keeps that in a file, for others to show."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from farm.agent.protocol.turns import Party
from farm.system.files import write_text
from farm.units import counted

FILE = "activity.json"


@dataclass(frozen=True, kw_only=True)
class NodeActivity:
    """A node has come this far with a cell."""

    node: str
    cell: str
    helper: bool = False
    step: str = ""
    done: int = 0
    total: int = 0
    """Bazel's count of actions, while it runs."""


@dataclass(frozen=True, kw_only=True)
class NodeWait:
    """A run stands in a node's line."""

    node: str
    ahead: tuple[Party, ...]
    """The first has the node."""
    cells: tuple[str, ...] = ()
    """The run's queued cells that have no shorter line to stand in."""

    def __str__(self) -> str:
        more = len(self.ahead) - 1
        return name_of(self.ahead[0]) + (f" and {counted(more, 'other run')}" if more else "")


@dataclass(frozen=True, kw_only=True)
class RunActivity:
    """The nodes that a run has, and those that it waits for."""

    format: int = 1
    work: tuple[NodeActivity, ...] = ()
    waits: tuple[NodeWait, ...] = ()
    priority: int = 0


_ACTIVITY = TypeAdapter(RunActivity)


def name_of(party: Party) -> str:
    whose = f" by {party.who}" if party.who else ""
    priority = f", priority {party.priority}" if party.priority else ""
    return f"{party.matrix}{whose} (run {party.run}{priority})" if party.run else "another build"


def write_activity(run_folder: Path, activity: RunActivity) -> None:
    """It only informs, so a full disk is no reason to stop."""
    with contextlib.suppress(OSError):
        write_text(str(run_folder / FILE), _ACTIVITY.dump_json(activity).decode())


def read_activity(run_folder: Path) -> RunActivity:
    try:
        return _ACTIVITY.validate_json((run_folder / FILE).read_bytes())
    except (OSError, ValueError):
        return RunActivity()
