"""Each cell's source, frozen."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.agent.protocol.sources import Tree
from farm.errors import BadInput
from farm.matrix.cell import Cell, GitSource, Patch, Replacement
from farm.redaction import redact_url
from farm.sources.edits import apply_edit
from farm.sources.git import checked_out, head_commit
from farm.sources.listing import source_files
from farm.sources.store import SourceStore, follow_links


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    tree: str
    commit: str | None


def snapshot_cells(
    store: SourceStore, cells: Sequence[Cell], *, skip: Collection[Path], say: Callable[[str], None]
) -> dict[str, Snapshot]:
    """By cell id. `skip` holds farm's own folders, which people often keep inside the source."""

    @functools.cache
    def read(source: Path | GitSource) -> tuple[Tree, str | None]:
        if isinstance(source, GitSource):
            say(f"Fetching {redact_url(source.url)} {source.ref or ''}".strip())
            with checked_out(source, store.clones) as clone:
                return store.add_files(clone, source_files(clone, ())), head_commit(clone)
        if not source.is_dir():
            remedy = "Set `source` to the Bazel workspace, relative to the matrix file."
            raise BadInput("the source is not a folder", place=str(source), remedy=remedy)
        return store.add_files(source, source_files(source, skip)), head_commit(source)

    @functools.cache
    def freeze(source: Path | GitSource, edits: tuple[Patch | Replacement, ...], workspace: str) -> Snapshot:
        tree, commit = read(source)
        for edit in edits:
            tree = apply_edit(store, tree, edit)
        _check_workspace(tree, workspace)
        return Snapshot(tree=store.add_tree(tree, workspace), commit=commit)

    return {cell.id: freeze(cell.source, cell.edits, cell.workspace) for cell in cells}


def _check_workspace(tree: Tree, workspace: str) -> None:
    folder = follow_links(tree, workspace)
    if folder != "." and not any(name.startswith(f"{folder}/") for name in tree):
        remedy = "Give a folder inside `source`, relative to its top, with files that git does not ignore."
        raise BadInput(f"the source has no folder `{workspace}`", place="workspace", remedy=remedy)
