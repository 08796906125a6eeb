"""A cell's execution logs."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from farm.why.execution_log import Action, read_actions


@dataclass(frozen=True)
class Logs:
    own: tuple[Path, ...]
    """Of the cell's Bazel calls, in order."""
    helpers: tuple[Path, ...]
    """Of the nodes that joined it."""
    size: int

    @classmethod
    def find(cls, folder: Path) -> "Logs":
        try:
            sizes = {log: size for log in folder.glob("actions-*") if (size := log.stat().st_size)}
        except OSError:
            sizes = {}
        logs = sorted(sizes, key=lambda log: ([int(n) for n in re.findall(r"\d+", log.name)], log.name))
        helpers = tuple(log for log in logs if log.name.startswith("actions-helper-"))
        return cls(tuple(log for log in logs if log not in helpers), helpers, sum(sizes.values()))


def actions_in(logs: Iterable[Path], *, commands: bool = False) -> Iterator[Action]:
    for log in logs:
        yield from read_actions(log, commands=commands)
