"""Whether Bazel will find a workspace where a cell runs it. Pure."""

import os
from collections.abc import Iterator

from farm.agent.protocol.sources import WORKSPACE_FILES, Tree
from farm.errors import BadInput
from farm.matrix.cell import Build, Cell
from farm.preflight.problem import Problem
from farm.sources.store import follow_links

MOST_NAMED = 5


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
