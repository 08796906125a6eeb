"""Frees disk space on the nodes and in FARM_HOME."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from farm.agent.protocol.host import SWEEP, SweepRequest
from farm.agent.protocol.toolchains import REMOVE_UNUSED, Installed, UnusedRequest
from farm.history.journal import Journal
from farm.nodes.node import Node
from farm.run.spec import FILE as SPEC_FILE
from farm.run.spec import RunSpec
from farm.sources.store import SourceStore
from farm.system import files


@dataclass(frozen=True, kw_only=True)
class Cleaned:
    """What was removed from one node."""

    busy: bool = False
    """A job runs there, so nothing was touched."""
    freed: Mapping[str, int]
    """Bytes in the node's root, by kind."""
    awaited: int = 0
    """Jobs that were kept because their results have not been fetched."""
    toolchains: tuple[Installed, ...] = ()


def clean_node(node: Node, older_than: float, *, dry_run: bool) -> Cleaned:
    swept = node.call(SWEEP, SweepRequest(older_than, dry_run))
    if swept is None:
        return Cleaned(busy=True, freed={})
    # Only now, since a toolchain is spared while a Bazel server runs from it.
    toolchains = tuple(node.call(REMOVE_UNUSED, UnusedRequest(node.chosen_store, older_than, dry_run)))
    return Cleaned(freed=swept.freed, awaited=swept.awaited, toolchains=toolchains)


def clean_home(journal: Journal, older_than: float, *, dry_run: bool) -> dict[str, int]:
    """Returns the bytes freed, by kind. The history stays whole: only the bulky files beside it go."""
    cutoff = time.time() - older_than
    store, freed = SourceStore(journal.home), files.Freed()

    def remove(paths: Iterator[Path]) -> int:
        size = 0
        for path in map(str, paths):
            size += freed.by(path)
            if not dry_run:
                files.remove(path)
        return size

    def old_runs() -> Iterator[Path]:
        for run in journal.runs():
            folder = journal.run_folder(run.id)
            is_old = run.finished is not None and run.finished <= cutoff and folder.exists()
            is_needed = is_old and any([*folder.glob("shell-*"), *journal.home.glob(f"machines/{run.id}.*")])
            if is_old and not is_needed and (claim := journal.claim(run.id)):
                with claim:
                    specs.pop(folder, None)
                    yield folder

    with store.held(alone=True):
        specs = {file.parent: RunSpec.load(file.parent) for file in journal.home.glob(f"runs/*/{SPEC_FILE}")}
        runs = remove(old_runs())
        wanted = {snapshot.tree for spec in specs.values() for snapshot in spec.snapshots.values()}
        sources = remove(store.unwanted(wanted, cutoff))
    return {"runs": runs, "sources": sources, "git clones": remove(_old_clones(store.clones, cutoff))}


def _old_clones(clones: Path, cutoff: float) -> Iterator[Path]:
    for lock in clones.glob("*.lock"):
        clone = lock.with_suffix("")
        with files.locked(str(lock)), contextlib.suppress(FileNotFoundError):
            if clone.stat().st_mtime <= cutoff:
                yield clone
