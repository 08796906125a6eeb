"""`farm cancel`."""

import functools

import click

from farm.cli.options import config_option, fleet_of_run
from farm.cli.progress import ProgressDisplay
from farm.history.journal import Journal
from farm.home import farm_home
from farm.run.run import cancel_run


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@config_option
def command(run_id: str | None, config: str | None) -> None:
    """Stop a run (default: the latest) and its builds. What was compiled stays in the cache.

    \b
    Example:
      farm cancel
    """
    journal = Journal(farm_home())
    run = journal.run(run_id)
    status = cancel_run(run.id, functools.partial(fleet_of_run, config), journal, ProgressDisplay()).status
    click.echo(f"Run {run.id}{' had already ended' * run.status.final}: {status}.")
