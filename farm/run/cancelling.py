"""Stops a run from outside its controller."""

import dataclasses
import time

from farm.config.fleet import Fleet
from farm.errors import FarmError
from farm.history.journal import Journal
from farm.history.records import CellRecord, RunRecord, Status
from farm.nodes.each import on_each_node
from farm.nodes.node import Node
from farm.run.cache_link import link_cache
from farm.run.crew import allocations_of
from farm.run.run import CANCEL_FILE, close
from farm.run.scheduler.recorder import Listener


def cancel_run(run_id: str, fleet: Fleet, journal: Journal, listener: Listener) -> RunRecord:
    """Asks the run's controller and waits for it. If there is none, or it dies, does the work itself."""
    request = journal.run_folder(run_id) / CANCEL_FILE
    while not (claim := journal.claim(run_id)):
        request.touch()
        time.sleep(0.2)
    with claim:
        request.unlink(missing_ok=True)
        run = journal.run(run_id)
        _stop_jobs(run, fleet, listener)
        return run if run.status.final else _wind_up(run, fleet, journal, listener)


def _stop_jobs(run: RunRecord, fleet: Fleet, listener: Listener) -> None:
    """A run that has ended may still have jobs on the nodes that it lost."""
    names = run.visited_nodes
    if run.status.final:
        names &= {node.name for node in run.nodes if node.lost or not node.jobs}

    def stop(node: Node) -> None:
        node.call_untyped("job.operations.stop_run", {"run": run.id})

    for name, error in on_each_node(
        [spec for spec in fleet.nodes if spec.name in names], fleet, stop
    ).items():
        if isinstance(error, FarmError):
            listener.say(f"warning: a build on {name} may still be running: {error.cause}")


def _wind_up(run: RunRecord, fleet: Fleet, journal: Journal, listener: Listener) -> RunRecord:
    folder = journal.run_folder(run.id)
    if slurm := allocations_of(fleet, folder):
        slurm.release()
    if left_behind := link_cache(fleet, journal.home, folder).stop(listener.say):
        listener.say(left_behind)
    cancelled = dataclasses.replace(run, cells=tuple(map(_cancelled, run.cells)))
    return close(cancelled, fleet, journal, listener, interrupted=True)


def _cancelled(cell: CellRecord) -> CellRecord:
    attempts = tuple(
        it if it.status.final else dataclasses.replace(it, status=Status.CANCELLED, finished=time.time())
        for it in cell.attempts
    )
    return dataclasses.replace(
        cell, status=cell.status if cell.status.final else Status.CANCELLED, attempts=attempts
    )
