"""`farm cancel`."""

import functools

import click

from farm.cli.options import check_own_run, config_option, fleet_of_run
from farm.cli.progress import ProgressDisplay
from farm.history.choice import run_to_cancel
from farm.history.journal import Journal
from farm.home import farm_home
from farm.run.run import cancel_run


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@config_option
def command(run_id: str | None, config: str | None) -> None:
    """Stop a run and its builds. What was compiled stays in the cache.

    Without RUN, it is the one run from this folder that has not ended. If there are several, or only runs
    from other folders, they are listed and none is stopped.

    \b
    Example:
      farm cancel
    """
    journal = Journal(farm_home())
    check_own_run(journal, run_id, config, "Cancel it")
    run = journal.run(run_id) if run_id else run_to_cancel(journal)
    status = cancel_run(run.id, functools.partial(fleet_of_run, config), journal, ProgressDisplay()).status
    click.echo(f"Run {run.id}{' had already ended' * run.status.final}: {status}.")
