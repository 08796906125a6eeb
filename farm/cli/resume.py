"""`farm resume`."""

import contextlib
import dataclasses
import shutil
import time
from pathlib import Path
from typing import IO

import click

from farm.cli.options import config_option, fleet_of_run, json_option
from farm.cli.progress import Progress
from farm.cli.results import conclude
from farm.history.journal import Journal
from farm.history.records import RunRecord, Status
from farm.home import farm_home
from farm.run.opening import has_work_left, reopen_run
from farm.run.results import make_out_folder, write_results
from farm.run.run import CANCEL_FILE, conduct
from farm.run.spec import Order


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Put the results here instead.")
@json_option
@config_option
def command(run_id: str | None, out: Path | None, as_json: bool, config: str | None) -> None:
    """Re-attach to a run (default: the latest) and finish it.

    Builds that went on without a controller are taken up where they are. Cells that were cancelled, or that
    the fleet failed, are built again. If the run still has its controller, this only watches it.

    \b
    Example:
      farm resume
    """
    journal = Journal(farm_home())
    progress = Progress()
    before = journal.run(run_id)
    claim, watched = _take_over(before.id, journal, progress)
    with claim:
        run = journal.run(before.id)
        order = Order.load(journal.run_folder(run.id))
        if out:
            run = _move_results(run, out.absolute())
        if has_work_left(run) and not (watched and run.status.final):
            (journal.run_folder(run.id) / CANCEL_FILE).unlink(missing_ok=True)
            fleet = fleet_of_run(config, order.fleet)
            reopened = reopen_run(run, order, progress.say)
            with progress:
                run = conduct(reopened, fleet, journal, progress)
        else:
            journal.save_run(run)
            write_results(journal, run)
    conclude(run, as_json=as_json)


def _take_over(run_id: str, journal: Journal, progress: Progress) -> tuple[IO[str], bool]:
    """Shows the run until its controller ends or dies. Also says whether it had one."""
    seen: dict[str, Status] = {}
    while not (claim := journal.claim(run_id)):
        for cell in journal.run(run_id).cells:
            if seen.get(cell.id) is not cell.status:
                progress.changed(cell)
            seen[cell.id] = cell.status
        time.sleep(0.5)
    return claim, bool(seen)


def _move_results(run: RunRecord, out: Path) -> RunRecord:
    make_out_folder(out)
    if out.resolve() != Path(run.out).resolve():
        for artifact in (artifact for cell in run.cells for artifact in cell.artifacts):
            (out / artifact.path).parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # Its cell is then built again.
                shutil.copy(Path(run.out, artifact.path), out / artifact.path)
    return dataclasses.replace(run, out=str(out))
