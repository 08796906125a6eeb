"""`farm resume`."""

import functools
from pathlib import Path

import click

from farm.cli.options import check_own_run, config_option, fleet_of_run, json_option
from farm.cli.progress import ProgressDisplay
from farm.cli.results import conclude
from farm.history.choice import meant_run
from farm.history.journal import Journal
from farm.home import farm_home
from farm.run.run import resume_run


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Put the results here instead.")
@json_option
@config_option
def command(run_id: str | None, out: Path | None, as_json: bool, config: str | None) -> None:
    """Re-attach to a run (default: the latest from this folder) and finish it.

    Builds that went on without a controller are taken up where they are. Cells that were cancelled, or that
    the fleet failed, are built again. If the run still has its controller, this only watches it.

    \b
    Example:
      farm resume
    """
    journal = Journal(farm_home())
    check_own_run(journal, run_id, config, "Resume it")
    run = meant_run(journal, run_id)
    read_fleet = functools.partial(fleet_of_run, config)
    conclude(resume_run(run.id, out, read_fleet, journal, ProgressDisplay()), as_json=as_json)
