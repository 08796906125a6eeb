"""`farm build-matrix`."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import click

from farm.cli.options import fleet_option, json_option, only_option
from farm.cli.progress import Progress
from farm.cli.results import conclude
from farm.config.fleet import Fleet
from farm.history.journal import Journal
from farm.history.records import RunRecord
from farm.home import farm_home
from farm.run.opening import Request, open_run
from farm.run.run import conduct


@click.command()
@click.argument("matrix", type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="farm-out",
    metavar="DIR",
    help="Where summary.json, the artifacts and the logs go. Default: farm-out.",
)
@only_option
@click.option("--rerun-failed", is_flag=True, help="Build only the cells that did not pass last time.")
@click.option("--fail-fast", is_flag=True, help="Stop the other cells when one fails.")
@click.option("--leases/--no-leases", default=True, help="Without leases the cache is an ordinary one.")
@click.option("--detach", is_flag=True, help="Start the run and return. `farm resume` re-attaches.")
@json_option
@fleet_option
def command(fleet: Fleet, detach: bool, as_json: bool, **request: Any) -> None:
    """Build every cell of a matrix, across the fleet.

    \b
    Examples:
      farm build-matrix matrix.yaml
      farm build-matrix matrix.yaml --only mode=opt --out wheels
    """
    journal = Journal(farm_home())
    progress = Progress()
    run = open_run(Request(**request), fleet, journal, progress.say)
    if detach:
        _detach(run.record, journal)
        click.echo(json.dumps({"run": run.record.id, "status": "running"}) if as_json else run.record.id)
        return
    claim = journal.claim(run.record.id)
    assert claim
    with claim, progress:
        finished = conduct(run, fleet, journal, progress)
    conclude(finished, as_json=as_json)


def _detach(run: RunRecord, journal: Journal) -> None:
    journal.save_run(run)
    with (journal.run_folder(run.id) / "controller.log").open("ab") as log:
        controller = subprocess.Popen(
            [sys.executable, "-P", "-m", "farm", "resume", run.id],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    while controller.poll() is None and not journal.has_controller(run.id):
        time.sleep(0.05)
