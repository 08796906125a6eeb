"""Lets a person into a cell: its workspace, its environment and its cache."""

import contextlib
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from farm.agent.protocol.jobs import SHELL
from farm.config.fleet import Fleet
from farm.history.journal import Journal
from farm.history.records import RunRecord
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.run.cache_link import link_cache
from farm.run.job import Role
from farm.run.prepare import JobPreparer
from farm.run.spec import RunSpec


@contextlib.contextmanager
def cell_shell(
    node: Node,
    fleet: Fleet,
    journal: Journal,
    run: RunRecord,
    cell_id: str,
    command: Sequence[str],
    say: Callable[[str], None],
) -> Iterator[list[str]]:
    """A command line to run on the node: `command`, or a shell, as the run had things."""
    spec = RunSpec.load(journal.run_folder(run.id))
    cell = next(cell for cell in spec.cells() if cell.id == cell_id)
    name = f"shell-{secrets.token_hex(4)}"
    state = journal.run_folder(run.id) / name
    cache = link_cache(fleet, journal.home, state)
    preparer = JobPreparer(fleet, journal.home, run.id, Path(run.out), spec.compiler_cache)
    try:
        cache.start()
        cache.wait_ready()
        job = preparer.prepare(
            node,
            cell,
            job=name,
            role=Role.SHELL,
            tree=spec.snapshots[cell.id].tree,
            upstream=[it for it in run.cells if it.id in cell.after],
            remote=cache.reach(node),
            slots=node.spec.jobs or measure_facts(node).default_jobs,
            progress=say,
        )
        preparer.start(job)
        yield [*job.inside.argv(SHELL), job.id, *command]
    finally:
        if left_behind := cache.stop(say):
            say(left_behind)
        shutil.rmtree(state, ignore_errors=True)
