"""`farm index`."""

import functools
from pathlib import Path

import click

from farm.artifacts.folder_index import add_to_folder, releasable_wheels
from farm.artifacts.index import index_folder
from farm.cli.options import history_option
from farm.cli.output import say
from farm.errors import BadInput
from farm.history.choice import meant_run
from farm.history.records import Status
from farm.history.team import TeamHistory
from farm.units import counted


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The index's folder. The wheels that it has already stay.",
)
@history_option
def command(history: TeamHistory, run_id: str | None, out: Path) -> None:
    """Add the wheels of a run (default: the latest from this folder) to a static package index.

    \b
    Example:
      farm index --out site
      pip install --index-url file://$PWD/site/simple/ kernels
    """
    run = meant_run(history, run_id)
    for cell in (cell for cell in run.cells if not cell.is_releasable):
        why = "its smoke test did not run" if cell.status is Status.PASSED else f"its status is {cell.status}"
        say(f"warning: {cell.id} is left out: {why}.")
    if not (wheels := releasable_wheels(run)):
        remedy = "An index takes the *.whl among the `artifacts` of the cells that passed all their checks."
        raise BadInput("it has no wheel to release", place=run.id, remedy=remedy)
    add_to_folder(out, wheels, functools.partial(history.read_artifact, run), say)
    click.echo(f"Added {counted(len(wheels), 'wheel')} of run {run.id}. The indexes are:")
    for variant in sorted({"", *(cell.variant for cell, _ in wheels)}):
        click.echo(f"  {(out / index_folder(variant)).absolute().as_uri()}/")
