"""Frees disk space in FARM_HOME. The history stays whole: only the bulky files beside it go."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from farm.agent.host.cleanup import weigh
from farm.history.journal import Journal
from farm.run.spec import FILE as SPEC_FILE
from farm.run.spec import RunSpec
from farm.sources.store import SourceStore
from farm.system import files


def clean_home(journal: Journal, older_than: float, *, dry_run: bool) -> dict[str, int]:
    """Bytes, by kind."""
    cutoff = time.time() - older_than
    store = SourceStore(journal.home)

    def remove(paths: Iterator[Path]) -> int:
        freed = 0
        for path in map(str, paths):
            freed += weigh(path)
            if not dry_run:
                files.remove(path)
        return freed

    def old_runs() -> Iterator[Path]:
        for run in journal.runs():
            folder = journal.run_folder(run.id)
            is_old = run.finished is not None and run.finished <= cutoff and folder.exists()
            if is_old and not any(folder.glob("shell-*")) and (claim := journal.claim(run.id)):
                with claim:
                    orders.pop(folder, None)
                    yield folder

    with store.held(alone=True):
        orders = {file.parent: RunSpec.load(file.parent) for file in journal.home.glob(f"runs/*/{SPEC_FILE}")}
        runs = remove(old_runs())
        wanted = {snapshot.tree for spec in orders.values() for snapshot in spec.snapshots.values()}
        sources = remove(store.unwanted(wanted))
    return {"runs": runs, "sources": sources, "git clones": remove(_old_clones(store.clones, cutoff))}


def _old_clones(clones: Path, cutoff: float) -> Iterator[Path]:
    for lock in clones.glob("*.lock"):
        clone = lock.with_suffix("")
        with files.locked(str(lock)), contextlib.suppress(FileNotFoundError):
            if clone.stat().st_mtime <= cutoff:
                yield clone
