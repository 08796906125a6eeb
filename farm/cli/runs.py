"""`farm runs`."""

import itertools
import time

import click

from farm.cli.options import json_option
from farm.cli.output import aligned, echo_json, echo_lines
from farm.history.journal import Journal
from farm.history.records import Status
from farm.home import farm_home
from farm.run.results import summarize
from farm.units import format_duration


@click.command()
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True, help="How many to list.")
@json_option
def command(limit: int, as_json: bool) -> None:
    """List runs, the latest first. One that is `interrupted` has lost its controller: `farm resume` it.

    \b
    Example:
      farm runs --limit 5
    """
    journal = Journal(farm_home())
    runs = list(itertools.islice(journal.runs(), limit))

    if as_json:
        echo_json({"runs": [{**summarize(run), "status": journal.shown_status(run)} for run in runs]})
        return
    rows = [["run", "matrix", "status", "passed", "time"]]
    for run in runs:
        passed = sum(cell.status is Status.PASSED for cell in run.cells)
        seconds = format_duration((run.finished or time.time()) - run.started)
        rows.append([run.id, run.matrix, journal.shown_status(run), f"{passed}/{len(run.cells)}", seconds])
    echo_lines(aligned(rows, numbers_from=3) if runs else ["No runs yet."])
