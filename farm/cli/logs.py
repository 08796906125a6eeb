"""`farm logs`."""

import os
import sys
import time
from pathlib import Path

import click

from farm.history.journal import Journal
from farm.history.records import RunRecord, Status
from farm.home import farm_home


@click.command()
@click.argument("names", metavar="[RUN] [CELL]", nargs=-1)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the cell or the run ends.")
def command(names: tuple[str, ...], follow: bool) -> None:
    """Print a cell's log, or those of all a run's cells with each line prefixed by its cell.

    \b
    Examples:
      farm logs sm80-opt
      farm logs -f
    """
    if len(names) > 2:
        raise click.UsageError("Name at most one run and one cell.")
    journal = Journal(farm_home())
    run, cells = _select(journal, names)
    tails = [
        _Tail(journal.cell_folder(run.id, cell) / "build.log", f"{cell}: " if len(cells) > 1 else "")
        for cell in cells
    ]
    while True:
        unfinished = (
            cell for cell in journal.run(run.id).cells if cell.id in cells and not cell.status.final
        )
        going_on = follow and any(unfinished) and journal.has_controller(run.id)
        for tail in tails:
            tail.print_new(whole_lines=going_on)
        if not going_on:
            break
        time.sleep(0.3)
    if run.visited_nodes and run.status.final and not (journal.run_folder(run.id) / "cells").exists():
        click.echo(f"No logs are kept for run {run.id}.", err=True)
    if journal.run(run.id).status is Status.RUNNING and not journal.has_controller(run.id):
        click.echo("The run has no controller. `farm resume` fetches the rest of the log.", err=True)


def _select(journal: Journal, names: tuple[str, ...]) -> tuple[RunRecord, list[str]]:
    if not names or (len(names) == 1 and journal.has_run(names[0])):
        run = journal.run(*names)
        return run, [cell.id for cell in run.cells]
    run, cell = journal.find_cell(names[-1], *names[:-1])
    return run, [cell.id]


class _Tail:
    """A tail prints what a log has gained since it last looked."""

    def __init__(self, path: Path, prefix: str) -> None:
        self._path, self._prefix = path, prefix.encode()
        self._inode = self._offset = 0

    def print_new(self, *, whole_lines: bool) -> None:
        try:
            file = self._path.open("rb")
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
