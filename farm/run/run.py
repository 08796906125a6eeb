"""The life of a run: it is started or resumed, conducted until every cell is settled, and closed.

`opening` turns a request into a run, `loop` carries out the scheduler's decisions, and `attempt` tells what
happens to one cell on one node.
"""

import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from farm.agent.protocol.jobs import STOP_JOBS, RunJobs
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError
from farm.history.journal import Journal
from farm.history.origin import Origin
from farm.history.records import Blame, CellRecord, Failure, RunRecord, Status
from farm.history.team import TeamHistory
from farm.history.upload import sharing
from farm.nodes.each import on_each_node
from farm.nodes.providers.provider import providers_of
from farm.run.cache_link import link_cache
from farm.run.loop import CANCEL_FILE, Audience, RunLoop
from farm.run.opening import OpenRun, RunRequest, has_work_left, open_run, reopen_run
from farm.run.results import final_status, move_results, write_results
from farm.run.scheduler.messages import CannotStart, Noted
from farm.run.spec import RunSpec
from farm.system.files import short_hash
from farm.system.processes import detach
from farm.why.costs import add_costs

LAST_TRY_SECONDS = 15.0
"""How long a run's end waits for the nodes that it lost, to stop what they may still be building."""

FleetReader = Callable[[Path | None], Fleet]
"""Takes the fleet file that the run was started with."""


def start_run(request: RunRequest, fleet: Fleet, journal: Journal, audience: Audience) -> RunRecord:
    with _team_history(fleet, journal, audience) as history:
        run = _open(request, fleet, history, audience)
        with _claim(run.record.id, journal, lambda: None):
            return _conduct(run, fleet, history, audience)


def start_detached(request: RunRequest, fleet: Fleet, journal: Journal, audience: Audience) -> str:
    """Returns the run's id once a controller in the background has taken it up."""
    with _team_history(fleet, journal, audience) as history:
        opened = _open(request, fleet, history, audience)  # It holds the output folder until the end here.
    run = opened.record
    journal.save_run(run)
    argv = [sys.executable, "-P", "-m", "farm", "resume", run.id]
    controller = detach(argv, str(journal.run_folder(run.id) / "controller.log"))
    while controller.poll() is None and not journal.has_controller(run.id):
        time.sleep(0.05)
    return run.id


def resume_run(
    run_id: str, out: Path | None, read_fleet: FleetReader, journal: Journal, audience: Audience
) -> RunRecord:
    """Finishes a run. While it has a controller, this only shows it."""
    watched: dict[str, Status] = {}

    def watch() -> None:
        for cell in journal.run(run_id).cells:
            if watched.get(cell.id) is not cell.status:
                audience.changed(cell)
            watched[cell.id] = cell.status

    with _claim(run_id, journal, watch):
        run, spec = journal.run(run_id), RunSpec.load(journal.run_folder(run_id))
        run = move_results(run, out.absolute()) if out else run
        if has_work_left(run) and not (watched and run.status.final):
            fleet = read_fleet(spec.fleet)
            with _team_history(fleet, journal, audience) as history:
                return _conduct(reopen_run(run, spec, audience.say), fleet, history, audience)
        journal.save_run(run)
        lacking = read_fleet(spec.fleet).history if journal.is_unshared(run_id) else None
        with sharing(lacking, journal, run_id, audience.say):
            write_results(journal, run)
        return run


def cancel_run(run_id: str, read_fleet: FleetReader, journal: Journal, audience: Audience) -> RunRecord:
    """Asks the run's controller and waits for it. If there is none, or it dies, does the work itself."""
    folder = journal.run_folder(run_id)
    fleet = read_fleet(RunSpec.load(folder).fleet)
    with _claim(run_id, journal, (folder / CANCEL_FILE).touch):
        run = journal.run(run_id)
        # A run that has ended may still have jobs on the nodes that it lost.
        lost = {node.name for node in run.nodes if node.lost or not node.jobs}
        names = run.visited_nodes & lost if run.status.final else run.visited_nodes
        _stop_jobs(run_id, [spec for spec in fleet.nodes if spec.name in names], fleet, audience)
        for provider in providers_of(fleet, folder):
            if left_behind := provider.release(audience.say):
                audience.say(left_behind)
        if run.status.final:
            return run
        if left_behind := link_cache(fleet, journal.home, folder).stop(audience.say):
            audience.say(left_behind)
        run = dataclasses.replace(run, cells=tuple(map(_cancelled, run.cells)))
        with (
            _team_history(fleet, journal, audience) as history,
            sharing(fleet.history, journal, run_id, audience.say),
        ):
            return _close(run, fleet, history, audience, interrupted=True)


def _team_history(fleet: Fleet, journal: Journal, audience: Audience) -> contextlib.closing[TeamHistory]:
    return contextlib.closing(TeamHistory(journal.home, fleet.history, audience.say))


def _open(request: RunRequest, fleet: Fleet, journal: Journal, audience: Audience) -> OpenRun:
    run = open_run(request, fleet, journal, audience.say)
    trees = sorted({snapshot.tree for snapshot in run.spec.snapshots.values()})
    journal.save_origin(run.record, Origin.here(inputs=short_hash([run.spec.matrix_sha256, trees])))
    return run


def _conduct(run: OpenRun, fleet: Fleet, journal: Journal, audience: Audience) -> RunRecord:
    journal.save_run(run.record)
    with sharing(fleet.history, journal, run.record.id, audience.say):
        return _build(run, fleet, journal, audience)


def _build(run: OpenRun, fleet: Fleet, journal: Journal, audience: Audience) -> RunRecord:
    folder = journal.run_folder(run.record.id)
    cache, providers = link_cache(fleet, journal.home, folder), providers_of(fleet, folder)
    loop = RunLoop(run, fleet, journal, cache, providers, audience)
    with audience, contextlib.ExitStack() as on_error:
        on_error.callback(cache.leave)  # As after a second Ctrl-C, which waits for nothing.
        try:
            cache.start()
            loop.call_nodes()  # They connect while the cache comes up.
            cache.wait_ready()
            loop.build()
        except FarmError as error:
            loop.handle(CannotStart(Failure(blame=Blame.FLEET, cause=str(error), fix=error.remedy)))
        loop.dismiss_workers()
        _stop_jobs(run.record.id, loop.scheduler.nodes_with_strays(), fleet, audience, LAST_TRY_SECONDS)
        for provider in providers:
            if left_behind := provider.release(audience.say):
                loop.handle(Noted(left_behind))
        if left_behind := cache.stop(audience.say):
            loop.handle(Noted(left_behind))
        on_error.pop_all()
        return _close(loop.scheduler.view().run, fleet, journal, audience, interrupted=loop.interrupted)


def _close(
    run: RunRecord, fleet: Fleet, journal: Journal, audience: Audience, *, interrupted: bool
) -> RunRecord:
    """Works out what was shared, and writes the results and the metrics."""
    status = final_status(run.cells, interrupted=interrupted)
    run = dataclasses.replace(add_costs(journal, run), status=status, finished=time.time())
    write_results(journal, run)
    journal.save_run(run)
    if fleet.metrics.pushgateway or fleet.metrics.textfile:
        from farm.metrics.export import export_metrics

        for warning in export_metrics(fleet.metrics, journal, run):
            audience.say(f"warning: {warning}")
    return run


def _claim(run_id: str, journal: Journal, while_waiting: Callable[[], object]) -> IO[str]:
    """Becomes the run's controller, once any other has ended or died."""
    while not (claim := journal.claim(run_id)):
        while_waiting()
        time.sleep(0.3)
    (journal.run_folder(run_id) / CANCEL_FILE).unlink(missing_ok=True)
    return claim


def _stop_jobs(
    run_id: str, specs: Sequence[NodeSpec], fleet: Fleet, audience: Audience, timeout: float | None = None
) -> None:
    answers = on_each_node(specs, fleet, lambda node: node.call(STOP_JOBS, RunJobs(run_id)), timeout=timeout)
    for name, error in answers.items():
        if error:
            audience.say(f"warning: a build on {name} may still be running: {error.cause}")


def _cancelled(cell: CellRecord) -> CellRecord:
    attempts = tuple(
        it if it.status.final else dataclasses.replace(it, status=Status.CANCELLED, finished=time.time())
        for it in cell.attempts
    )
    status = cell.status if cell.status.final else Status.CANCELLED
    return dataclasses.replace(cell, status=status, attempts=attempts)
