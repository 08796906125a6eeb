"""The main job, top to bottom: start the cache, put the nodes to work, watch, hand over the results.

`opening` comes before it. The decisions are the `board`'s, and each node's `worker` acts on them.
"""

import contextlib
import dataclasses
import threading
import time
from pathlib import Path
from typing import Protocol

from farm.config.fleet import Fleet
from farm.errors import FarmError
from farm.history.journal import Journal
from farm.history.records import Blame, Failure, RunRecord
from farm.run.cache_link import link_cache
from farm.run.context import Context
from farm.run.crew import Crew
from farm.run.opening import OpenRun
from farm.run.prepare import JobPreparer
from farm.run.results import final_status, write_results
from farm.run.scheduler.placement import Experience
from farm.run.scheduler.recorder import Ledger, Listener
from farm.run.scheduler.scheduler import Board
from farm.why.costs import add_costs

CANCEL_FILE = "cancel"
"""In a run's folder: how `farm cancel` reaches the controller."""
TICK = 0.2
UPKEEP_INTERVAL = 2.0


class Audience(Listener, Protocol):
    def show(self, board: Board) -> None:
        """Called a few times a second."""

    def interrupted(self) -> bool: ...


def conduct(run: OpenRun, fleet: Fleet, journal: Journal, audience: Audience) -> RunRecord:
    """Builds the run to its end. The caller holds the journal's claim on it."""
    journal.save_run(run.record)
    context = _assemble(run, fleet, journal, audience)
    board, cache, crew = context.board, context.cache, Crew(context)
    interrupted = False
    try:
        cache.start()
        crew.start()  # Nodes connect while the cache comes up.
        cache.wait_ready()
        interrupted = _watch(context, crew, audience)
    except FarmError as error:
        board.abandon(Failure(blame=Blame.FLEET, cause=str(error), fix=error.remedy))
    finally:
        crew.stop()
        if left_behind := cache.stop(audience.say):
            board.note(left_behind)
    with board.lock:
        return close(board.ledger.run, fleet, journal, audience, interrupted=interrupted)


def close(
    run: RunRecord, fleet: Fleet, journal: Journal, listener: Listener, *, interrupted: bool
) -> RunRecord:
    """Works out what was shared, and writes the results and the metrics."""
    run = dataclasses.replace(
        add_costs(journal, run), status=final_status(run.cells, interrupted=interrupted), finished=time.time()
    )
    write_results(journal, run)
    journal.save_run(run)
    if fleet.metrics.pushgateway or fleet.metrics.textfile:
        from farm.metrics.export import export_metrics

        for warning in export_metrics(fleet.metrics, journal, run):
            listener.say(f"warning: {warning}")
    return run


def _assemble(run: OpenRun, fleet: Fleet, journal: Journal, listener: Listener) -> Context:
    record, out = run.record, Path(run.record.out)
    experience = Experience.from_runs(journal.runs(record.matrix, before=record.started))
    nodes = len(fleet.nodes) + (fleet.slurm.count if fleet.slurm else 0)
    return Context(
        run=record.id,
        out=out,
        order=run.order,
        fleet=fleet,
        journal=journal,
        board=Board(Ledger(journal, record, listener), run.cells, experience, fail_fast=run.order.fail_fast),
        cache=link_cache(fleet, journal.home, journal.run_folder(record.id)),
        preparer=JobPreparer(fleet, journal.home, record.id, out),
        visited=record.visited_nodes,
        # One node has nobody to share with, unless other runs use the same cache.
        sharers=nodes if record.leases and (nodes > 1 or fleet.cache.endpoint) else 0,
    )


def _watch(context: Context, crew: Crew, audience: Audience) -> bool:
    """Until every cell is settled. Returns whether someone cancelled the run."""
    board = context.board
    cancel_file = context.journal.run_folder(context.run) / CANCEL_FILE
    upkeep = threading.Thread(target=_keep_up, args=(context, crew), daemon=True)
    upkeep.start()
    interrupted = False
    while not board.settled.wait(TICK):
        if not interrupted and (audience.interrupted() or cancel_file.exists()):
            interrupted = True
            audience.say("Stopping the builds.")
            board.cancel()
        board.tick()
        audience.show(board)
    board.tick()
    upkeep.join()  # Or it could revive the cache after its end.
    return interrupted


def _keep_up(context: Context, crew: Crew) -> None:
    """What may block on the network, apart from the thread that answers Ctrl-C."""
    while not context.board.settled.wait(UPKEEP_INTERVAL):
        with contextlib.suppress(FarmError, OSError):
            context.cache.revive()
        try:
            crew.muster()
        except FarmError as error:
            context.board.note(str(error))
            context.board.roster.expected = None
