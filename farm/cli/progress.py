"""A run in progress: a live table on a terminal, plain lines elsewhere. It all goes to stderr."""

import contextlib
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Self

from farm.cli.output import printable
from farm.cli.results import describe_cell
from farm.history.records import CellRecord, Status
from farm.run.scheduler.scheduler import RunView

if TYPE_CHECKING:
    from farm.cli.live_table import LiveTable

PLAIN_INTERVAL = 30.0
"""Often enough that a CI job does not look dead."""
DETAIL_INTERVAL = 3.0


class ProgressDisplay:
    """While it is open, the first Ctrl-C stops the builds in good order, and the second leaves at once."""

    def __init__(self) -> None:
        self._table: LiveTable | None = None
        self._interrupted = False
        self._lock = threading.Lock()
        self._last_shown = time.monotonic()
        self._details: dict[str, tuple[str, float]] = {}
        self._awaited: dict[str, str] = {}
        """By node, the run that was last said to have it."""

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        if sys.stderr.isatty():
            from farm.cli.live_table import LiveTable

            self._table = LiveTable.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._table:
            self._table.stop()
        self._table = None

    def interrupted(self) -> bool:
        return self._interrupted

    def say(self, message: str) -> None:
        if self._table:
            self._table.say(printable(message))
            return
        with self._lock, contextlib.suppress(OSError):  # A run does not end because nobody reads along.
            print(printable(message), file=sys.stderr, flush=True)

    def changed(self, cell: CellRecord) -> None:
        failure = cell.failure
        if cell.status is Status.QUEUED and failure:
            self.say(f"{cell.id}: will be tried again: {failure.cause}")
        elif cell.status is Status.FAILED and failure:
            self.say(f"{describe_cell(cell)}: {failure.cause}")
        elif not self._table and cell.status is not Status.QUEUED:
            self.say(describe_cell(cell))

    def show(self, view: RunView) -> None:
        if self._table:
            self._table.show(view)
            return
        now = time.monotonic()
        due = now - self._last_shown > PLAIN_INTERVAL
        self._last_shown = now if due else self._last_shown
        for attempt in view.attempts:
            progress = attempt.progress
            detail, shown = self._details.get(attempt.node, ("", 0))
            if progress.detail and progress.detail != detail and now - shown > DETAIL_INTERVAL:
                self._details[attempt.node] = (progress.detail, now)
                self.say(f"{attempt.node}: {progress.detail}")
            elif due and not attempt.helper:
                count = f" {progress.done}/{progress.total}" if progress.total else ""
                self.say(f"{attempt.cell}: {progress.step}{count} on {attempt.node}")
        for wait in (it for it in view.waits if it.cells):
            if due or self._awaited.get(wait.node) != wait.ahead[0].run:
                self._awaited[wait.node] = wait.ahead[0].run
                more = f" and {len(wait.cells) - 1} more" if wait.cells[1:] else ""
                self.say(f"{wait.cells[0]}{more}: waiting on {wait.node} for {wait}")

    def _interrupt(self, *_: object) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        self._interrupted = True
