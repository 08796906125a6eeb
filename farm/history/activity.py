"""What a run's nodes are doing at this moment. Its controller keeps that in a file, for others to show."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from farm.system.files import write_text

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


_ACTIVITY = TypeAdapter(tuple[NodeActivity, ...])


def write_activity(run_folder: Path, activity: Sequence[NodeActivity]) -> None:
    """It only informs, so a full disk is no reason to stop."""
    with contextlib.suppress(OSError):
        write_text(str(run_folder / FILE), _ACTIVITY.dump_json(tuple(activity)).decode())


def read_activity(run_folder: Path) -> tuple[NodeActivity, ...]:
    try:
        return _ACTIVITY.validate_json((run_folder / FILE).read_bytes())
    except (OSError, ValueError):
        return ()
