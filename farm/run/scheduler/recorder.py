"""Keeps a run's records up to date, and asks for each change to be saved."""

from collections.abc import Callable
from dataclasses import replace

from farm.history.records import Attempt, CellRecord, Failure, NodeRecord, RunRecord, Status
from farm.run.scheduler.messages import Command, Outcome, SaveCell, SaveRun, Say


class Recorder:
    """The one writer of a run's records while it has a controller."""

    def __init__(self, run: RunRecord, emit: Callable[[Command], None]) -> None:
        self.cells = {cell.id: cell for cell in run.cells}
        self.unfinished = sum(not cell.status.final for cell in run.cells)
        self.head = replace(run, cells=())
        self._emit = emit

    @property
    def run(self) -> RunRecord:
        return replace(self.head, cells=tuple(self.cells.values()))

    def note(self, message: str) -> None:
        if message not in self.head.notes:
            self.head = replace(self.head, notes=(*self.head.notes, message))
            self._emit(SaveRun(self.head))
            self._emit(Say(message))

    def set_nodes(self, nodes: tuple[NodeRecord, ...]) -> None:
        if nodes != self.head.nodes:
            self.head = replace(self.head, nodes=nodes)
            self._emit(SaveRun(self.head))

    def settle(self, cell: str, status: Status, failure: Failure | None = None, note: str = "") -> None:
        """Gives a cell its final status without another attempt."""
        before = self.cells[cell]
        notes = (note,) if note else before.notes
        self._save(replace(before, status=status, failure=failure or before.failure, notes=notes))

    def begin(self, cell: str, attempt: Attempt) -> None:
        record = replace(self.cells[cell], attempts=(*self.cells[cell].attempts, attempt))
        if not attempt.helper:
            record = replace(record, status=Status.RUNNING, node=attempt.node, failure=None)
        self._save(record)

    def end(self, cell: str, job: str, outcome: Outcome, status: Status | None, now: float) -> None:
        """Closes an attempt and gives the cell `status`, which is None at a helper's end."""
        record, ended = self.cells[cell], outcome.ending.status
        attempts = tuple(
            replace(it, executed=outcome.executed, finished=now, status=ended, failure=outcome.failure)
            if it.job == job
            else it
            for it in record.attempts
            if it.job != job or ended is not Status.QUEUED  # One in which nothing was tried leaves no trace.
        )
        record = replace(record, attempts=attempts, executed=sum(it.executed for it in attempts))
        # What helpers and earlier attempts ran reaches the owner as cache hits, but it was run for this cell.
        if outcome.findings:
            record = replace(record, **vars(outcome.findings))
            record = replace(record, cached=max(0, record.cached + outcome.executed - record.executed))
        elif not status:
            record = replace(record, cached=max(0, record.cached - outcome.executed))
        if status:
            first = min((it.started for it in attempts), default=now)
            steps = {"queue": max(0, first - self.head.started), **(record.steps if outcome.findings else {})}
            record = replace(record, status=status, failure=outcome.failure, seconds=now - first, steps=steps)
        self._save(record)

    def _save(self, after: CellRecord) -> None:
        before, self.cells[after.id] = self.cells[after.id], after
        self.unfinished += before.status.final - after.status.final
        self._emit(SaveCell(after, is_news=after.status is not before.status))
