"""Reads a cell and its source for all that can be said without a node."""

import functools
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from farm.agent.protocol.sources import FILE, PROGRAM, WORKSPACE_FILES, Tree, follow_links
from farm.errors import BadInput
from farm.matrix.cell import Build, Cell
from farm.matrix.tools import stand_in_variables
from farm.preflight.problem import Problem
from farm.preflight.programs import Use, uses_of
from farm.sources.store import SourceStore
from farm.toolchains.lookup import Goal

MOST_READ = 1 << 18
"""Of a file that a step names, in characters."""
MOST_NAMED = 5


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A cell, with what its source says about the tools and programs that it needs."""

    cell: Cell
    goal: Goal
    uses: Sequence[Use] = ()
    problems: Sequence[Problem] = ()
    """Those that hold on any node."""


class Subjects:
    """Reads each cell once, for all nodes."""

    def __init__(self, sources: SourceStore) -> None:
        self._sources = sources
        self._tree = functools.lru_cache(maxsize=4)(sources.tree)
        self._known: dict[str, Subject] = {}
        self._lock = threading.Lock()

    def of(self, cell: Cell, tree: str) -> Subject:
        if cell.id not in self._known:  # Hundreds of nodes would otherwise queue at the lock for every cell.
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


def check_workspace(cell: Cell, build: Build, tree: Tree) -> Iterator[Problem]:
    if not (build.targets or build.tests):  # Steps that call Bazel themselves may change folder first.
        return
    folder = follow_links(tree, cell.workspace)
    parts = [] if folder == "." else folder.split("/")
    # Bazel looks in the folders above too.
    above = (
        "/".join([*parts[:depth], marker]) for depth in range(len(parts) + 1) for marker in WORKSPACE_FILES
    )
    if any(name in tree for name in above):
        return
    others = {os.path.dirname(name) for name in tree if name.rpartition("/")[2] in WORKSPACE_FILES}
    nearest = sorted(others, key=lambda name: (name.count("/"), name))[:MOST_NAMED]
    remedy = "Set `source` to a folder with one of these files, and check that git does not ignore it."
    if nearest:
        remedy = f"Add {' or '.join(f'`workspace: {name}`' for name in nearest)} to the matrix."
    where = "the source" if folder == "." else f"`{cell.workspace}` in the source"
    cause = f"{where} is no Bazel workspace: it has no MODULE.bazel or WORKSPACE file"
    may_be_made = bool(build.configure or (build.steps and not build.targets))
    error = BadInput(cause, remedy=f"A step may create one first. {remedy}" if may_be_made else remedy)
    yield Problem(check="matrix", error=error, fatal=not may_be_made, cells=(cell.id,))
