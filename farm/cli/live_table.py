"""The table of cells that a terminal shows during a run."""

import time

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from farm.cli.output import printable
from farm.cli.results import tally
from farm.history.activity import NodeWait
from farm.history.records import CellRecord, Status
from farm.run.scheduler.scheduler import AttemptView, RunView
from farm.units import format_duration

STYLES = {Status.PASSED: "green", Status.FAILED: "red", Status.RUNNING: "cyan"}
URGENCY = {Status.RUNNING: 0, Status.FAILED: 1, Status.QUEUED: 2}
"""Which rows stay when the terminal is too short for all."""


class LiveTable:
    """Redraws itself in place, below the messages."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._live.start()

    @classmethod
    def start(cls) -> "LiveTable | None":
        console = Console(stderr=True, highlight=False)
        return None if console.is_dumb_terminal else cls(console)

    def stop(self) -> None:
        self._live.stop()

    def say(self, message: str) -> None:
        self._console.print(Text(message))

    def show(self, view: RunView) -> None:
        cells = view.run.cells
        by_urgency = sorted(cells, key=lambda cell: URGENCY.get(cell.status, len(URGENCY)))
        shown = {cell.id for cell in by_urgency[: max(1, self._console.height - 4)]}
        headings = ("cell", "node", "step", "progress", "cached", "time")
        columns = [
            Column(it, no_wrap=True, justify="right" if it in headings[4:] else "left") for it in headings
        ]
        columns[3].ratio = 1  # The one column that gives way.
        table = Table(*columns, box=None, pad_edge=False, expand=True, width=min(self._console.width, 110))
        waits = {cell: wait for wait in view.waits for cell in wait.cells}
        for cell in (it for it in cells if it.id in shown):
            attempts = [it for it in view.attempts if it.cell == cell.id]
            table.add_row(*(_waiting(cell, waits[cell.id]) if cell.id in waits else _row(cell, attempts)))
        elapsed = format_duration(time.time() - view.run.started)
        self._live.update(Group(table, Text(f"{tally(view.run)}; {elapsed}", style="dim")), refresh=True)


def _waiting(cell: CellRecord, wait: NodeWait) -> list[Text]:
    return [Text(cell.id), Text(wait.node, "dim"), Text("waiting", "yellow"), Text(printable(f"for {wait}"))]


def _row(cell: CellRecord, attempts: list[AttemptView]) -> list[Text]:
    style = STYLES.get(cell.status, "dim")
    owner = next((it for it in attempts if not it.helper), None)
    if not owner:
        ended = cell.status.final and cell.node
        figures = (
            [f"{cell.executed} run", str(cell.cached), format_duration(cell.seconds)] if ended else [""] * 3
        )
        return [Text(cell.id), Text(cell.node or ""), Text(cell.status, style), *map(Text, figures)]
    node = owner.node + (f" +{len(attempts) - 1}" if len(attempts) > 1 else "")
    so_far = owner.progress
    progress = so_far.detail or (f"{so_far.done}/{so_far.total}" if so_far.total else "")
    # Bazel counts its hits only at the end. Until then: what is done, less what was compiled for this cell.
    compiled = sum(it.progress.executed or 0 for it in attempts)
    cached = f"~{max(0, so_far.done - compiled)}" if so_far.total and so_far.executed is not None else ""
    seconds = format_duration(time.time() - cell.attempts[0].started)
    return [Text(cell.id), Text(node), Text(so_far.step, style), Text(progress), Text(cached), Text(seconds)]
