"""`farm build-matrix`."""

import json
from pathlib import Path
from typing import Any

import click

from farm.cli.matrix_options import matrix_options
from farm.cli.options import fleet_option, json_option, only_option
from farm.cli.progress import ProgressDisplay
from farm.cli.results import conclude
from farm.config.fleet import Fleet
from farm.history.journal import Journal
from farm.home import farm_home
from farm.run.opening import RunRequest
from farm.run.run import start_detached, start_run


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
@matrix_options
@click.option("--rerun-failed", is_flag=True, help="Build only the cells that did not pass last time.")
@click.option("--fail-fast", is_flag=True, help="Stop the other cells when one fails.")
@click.option(
    "--priority",
    type=click.IntRange(-1000, 1000),
    default=0,
    metavar="N",
    help="Where runs want the same node, the higher goes first. Default: 0.",
)
@click.option("--leases/--no-leases", default=True, help="Without leases the cache is an ordinary one.")
@click.option("--compiler-cache/--no-compiler-cache", default=True, help="Share each compile by its content.")
@click.option("--detach", is_flag=True, help="Start the run and return. `farm resume` re-attaches.")
@json_option
@fleet_option
def command(fleet: Fleet, detach: bool, as_json: bool, **request: Any) -> None:
    """Build every cell of a matrix, across the fleet.

    \b
    Examples:
      farm build-matrix matrix.yaml
      farm build-matrix matrix.yaml --only mode=opt --out wheels
      farm build-matrix matrix.yaml --ref v1.2 --set channel=stable --name release
    """
    arguments = (RunRequest(**request), fleet, Journal(farm_home()), ProgressDisplay())
    if not detach:
        conclude(start_run(*arguments), as_json=as_json)
    run_id = start_detached(*arguments)
    click.echo(json.dumps({"run": run_id, "status": "running"}) if as_json else run_id)
