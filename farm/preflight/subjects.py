"""Reads a cell and its source for all that can be said without a node."""

import functools
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from farm.agent.protocol.sources import FILE, PROGRAM
from farm.matrix.cell import Cell
from farm.matrix.tools import stand_in_variables
from farm.preflight.problem import Problem
from farm.preflight.programs import Use, uses_of
from farm.preflight.workspace import check_workspace
from farm.sources.store import SourceStore, follow_links
from farm.toolchains.lookup import Goal

MOST_READ = 1 << 18
"""Of a file that a step names, in characters."""


@dataclass(frozen=True, kw_only=True)
class Subject:
    cell: Cell
    goal: Goal
    uses: Sequence[Use] = ()
    problems: Sequence[Problem] = ()
    """Those that hold on any node."""


class Subjects:
    def __init__(self, sources: SourceStore) -> None:
        self._sources = sources
        self._tree = functools.lru_cache(maxsize=4)(sources.tree)
        self._known: dict[str, Subject] = {}
        self._lock = threading.Lock()

    def of(self, cell: Cell, tree: str) -> Subject:
        with self._lock:
            if cell.id not in self._known:
                self._known[cell.id] = self._read(cell, tree)
            return self._known[cell.id]

    def _read(self, cell: Cell, tree: str) -> Subject:
        def text_of(name: str) -> str:
            kind, digest = files.get(follow_links(files, os.path.join(cell.workspace, name)), ["", ""])
            if kind not in (FILE, PROGRAM):
                return ""
            with open(self._sources.path(digest), errors="replace") as file:
                return file.read(MOST_READ)

        goal = Goal(
            needs=cell.needs,
            workspace=self._sources.version_folder(tree, cell.workspace),
            trial_packages=cell.verify.packages if cell.verify.wheels else (),
        )
        build = cell.bind(stand_in_variables(cell.needs))
        try:
            files = self._tree(tree)
            uses = uses_of(build, text_of)
        except FileNotFoundError:  # The run's copy of the source is gone, which starting a job explains.
            return Subject(cell=cell, goal=goal)
        return Subject(cell=cell, goal=goal, uses=uses, problems=list(check_workspace(cell, build, files)))
