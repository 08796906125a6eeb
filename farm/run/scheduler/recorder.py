"""A run's records as they change. Each change is in the journal before anyone acts on it."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

from farm.errors import FleetError
from farm.history.journal import Journal
from farm.history.records import Attempt, CellRecord, NodeRecord, RunRecord, Status
from farm.run.scheduler.messages import Outcome, Work


class Listener(Protocol):
    """Called from any thread."""

    def say(self, message: str) -> None: ...

    def changed(self, cell: CellRecord) -> None: ...


class Ledger:
    def __init__(self, journal: Journal, run: RunRecord, listener: Listener) -> None:
        self.cells = {cell.id: cell for cell in run.cells}
        self.unfinished = sum(not cell.status.final for cell in run.cells)
        self.head = replace(run, cells=())
        self._journal = journal
        self._listener = listener

    @property
    def run(self) -> RunRecord:
        return replace(self.head, cells=tuple(self.cells.values()))

    def note(self, message: str) -> None:
        if message not in self.head.notes:
            self.update_run(notes=(*self.head.notes, message))
            self._listener.say(message)

    def update_nodes(self, nodes: tuple[NodeRecord, ...]) -> None:
        if nodes != self.head.nodes:
            self.update_run(nodes=nodes)

    def update_run(self, **changes: Any) -> None:
        self.head = replace(self.head, **changes)
        with self._journalling():
            self._journal.save_run(self.head)

    def update(self, cell: str, **changes: Any) -> None:
        before = self.cells[cell]
        after = self.cells[cell] = replace(before, **changes)
        with self._journalling():
            self._journal.save_cell(self.head.id, after)
        self.unfinished += before.status.final - after.status.final
        if after.status is not before.status:
            self._listener.changed(after)

    @contextlib.contextmanager
    def _journalling(self) -> Iterator[None]:
        """A full disk must not cost hours of building. The whole run is written again at its end."""
        try:
            yield
        except FleetError as error:
            self._listener.say(f"warning: {error}")

    def begin(self, work: Work) -> None:
        cell = self.cells[work.cell.id]
        attempt = Attempt(job=work.job, node=work.node, started=work.began, helper=work.helper)
        owned = {} if work.helper else {"status": Status.RUNNING, "node": work.node, "failure": None}
        self.update(cell.id, attempts=(*cell.attempts, attempt), **owned)

    def end(self, work: Work, outcome: Outcome, status: Status | None) -> None:
        """Closes the attempt, and gives the cell `status`. A helper's end leaves the cell's as it is."""
        cell = self.cells[work.cell.id]
        now = time.time()
        ended = {"finished": now, "status": outcome.status, "failure": outcome.failure}
        attempts = tuple(
            replace(it, executed=outcome.executed, **ended) if it.job == work.job else it  # type: ignore[arg-type]
            for it in cell.attempts
            if it.job != work.job or outcome.status is not Status.QUEUED
        )
        changes = {**outcome.findings, "attempts": attempts, "executed": sum(it.executed for it in attempts)}
        # What helpers and earlier attempts ran reaches the owner as cache hits, but it was run for this cell.
        if "cached" in changes:
            changes["cached"] = max(0, changes["cached"] + outcome.executed - changes["executed"])
        elif work.helper:
            changes["cached"] = max(0, cell.cached - outcome.executed)
        if status:
            first = min((it.started for it in attempts), default=now)
            steps = {"queue": max(0, first - self.head.started), **changes.get("steps", {})}
            changes |= {"status": status, "failure": outcome.failure, "seconds": now - first, "steps": steps}
        self.update(cell.id, **changes)
