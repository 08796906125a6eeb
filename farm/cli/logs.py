"""`farm logs`."""

import os
import sys
import time
from pathlib import Path

import click

from farm.cli.options import history_option
from farm.cli.output import say
from farm.history.choice import meant_cell, meant_run
from farm.history.records import RunRecord, Status
from farm.history.team import TeamHistory


@click.command()
@click.argument("names", metavar="[RUN] [CELL]", nargs=-1)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the cell or the run ends.")
@history_option
def command(history: TeamHistory, names: tuple[str, ...], follow: bool) -> None:
    """Print a cell's log, or those of all a run's cells with each line prefixed by its cell.

    The run is by default the latest from this folder.

    \b
    Examples:
      farm logs sm80-opt
      farm logs -f
    """
    if len(names) > 2:
        raise click.UsageError("Name at most one run and one cell.")
    run, cells = _select(history, names)
    tails = {cell: _Tail(f"{cell}: " if len(cells) > 1 else "") for cell in cells}
    while True:
        # Asked before the run is read, so that a controller's last words are never missed.
        controlled = history.has_controller(run.id)
        run = history.run(run.id)
        unfinished = (cell for cell in run.cells if cell.id in tails and not cell.status.final)
        going_on = follow and any(unfinished) and controlled
        logs = {cell: history.log_file(run.id, cell) for cell in cells}
        for cell, log in logs.items():
            tails[cell].print_new(log, whole_lines=going_on)
        if not going_on:
            break
        time.sleep(0.3)
    is_own = history.is_own(run.id)
    kept = (history.run_folder(run.id) / "cells").exists() if is_own else any(map(Path.exists, logs.values()))
    if run.visited_nodes and run.status.final and not kept:
        say(f"No logs are kept for run {run.id}.")
    if run.status is Status.RUNNING and not controlled:
        where = "" if is_own else f" on {history.origin(run.id).host}"
        say(f"The run has no controller. `farm resume`{where} fetches the rest of the log.")


def _select(history: TeamHistory, names: tuple[str, ...]) -> tuple[RunRecord, list[str]]:
    if not names or (len(names) == 1 and history.has_run(names[0])):
        run = meant_run(history, names[0] if names else None)
        return run, [cell.id for cell in run.cells]
    run, cell = meant_cell(history, names[-1], names[0] if len(names) == 2 else None)
    return run, [cell.id]


class _Tail:
    """A tail prints what a log has gained since it last looked."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix.encode()
        self._inode = self._offset = 0

    def print_new(self, path: Path, *, whole_lines: bool) -> None:
        try:
            file = path.open("rb")
        except FileNotFoundError:
            return
        with file:
            if (inode := os.fstat(file.fileno()).st_ino) != self._inode:  # Another attempt has begun.
                self._inode, self._offset = inode, 0
            file.seek(self._offset)
            for line in file:
                if whole_lines and not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                sys.stdout.buffer.write(self._prefix + line)
        sys.stdout.buffer.flush()
