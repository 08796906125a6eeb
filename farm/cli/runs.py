"""`farm runs`."""

import itertools
import time

import click

from farm.cli.options import history_option, json_option
from farm.cli.output import aligned, echo_json, echo_lines
from farm.history.records import RunRecord, Status
from farm.history.team import TeamHistory
from farm.run.results import summarize
from farm.units import format_duration


@click.command()
@click.option("--limit", type=click.IntRange(min=1), default=20, show_default=True, help="How many to list.")
@json_option
@history_option
def command(history: TeamHistory, limit: int, as_json: bool) -> None:
    """List runs, the latest first. One that is `interrupted` has lost its controller: `farm resume` it.

    \b
    Example:
      farm runs --limit 5
    """
    runs = list(itertools.islice(history.runs(), limit))

    if as_json:
        echo_json({"runs": [_describe(history, run) for run in runs]})
        return
    rows = [["run", "matrix", *["by"] * bool(history.shared), "status", "passed", "time"]]
    for run in runs:
        passed = sum(cell.status is Status.PASSED for cell in run.cells)
        seconds = format_duration((run.finished or time.time()) - run.started)
        by = [history.origin(run.id).who] if history.shared else []
        rows.append(
            [run.id, run.matrix, *by, history.shown_status(run), f"{passed}/{len(run.cells)}", seconds]
        )
    echo_lines(aligned(rows, numbers_from=len(rows[0]) - 2) if runs else ["No runs yet."])


def _describe(history: TeamHistory, run: RunRecord) -> dict[str, object]:
    origin = history.origin(run.id)
    began = {"user": origin.user, "host": origin.host, "folder": origin.folder}
    return {**summarize(run), "status": history.shown_status(run), "origin": began}
