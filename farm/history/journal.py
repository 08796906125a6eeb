"""The run journal: each change of state is written here before the controller acts on it."""

import contextlib
import dataclasses
import fcntl
import itertools
import json
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from pydantic import TypeAdapter

from farm.documents.suggest import suggest
from farm.errors import BadInput, FleetError
from farm.history.origin import Origin, RunFilter
from farm.history.records import CellRecord, RunRecord
from farm.system.files import is_locked

RUNS_SEARCHED = 100
FORMAT = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, matrix TEXT, started REAL, record TEXT);
CREATE TABLE IF NOT EXISTS cells (run TEXT, id TEXT, record TEXT, UNIQUE (run, id));
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# A release that does not know these can still use the file, so the format stays the same.
ADDITIONS = """
BEGIN IMMEDIATE;
CREATE INDEX IF NOT EXISTS runs_by_time ON runs (started, id);
CREATE INDEX IF NOT EXISTS runs_by_matrix ON runs (matrix, started, id);
CREATE INDEX IF NOT EXISTS runs_by_status ON runs (json_extract(record, '$.status'), started, id);
CREATE TABLE IF NOT EXISTS origins (run TEXT PRIMARY KEY, folder TEXT, started REAL, record TEXT);
CREATE INDEX IF NOT EXISTS origins_by_folder ON origins (folder, started, run);
CREATE TABLE IF NOT EXISTS unshared (run TEXT PRIMARY KEY, url TEXT);
COMMIT;
"""
PAGE = 64

_CONDITIONS = {
    "matrix": "matrix = ?",
    "status": "json_extract(record, '$.status') = ?",
    "user": "EXISTS (SELECT 1 FROM origins WHERE run = id AND json_extract(origins.record, '$.user') = ?)",
    "commit": """EXISTS (SELECT 1 FROM cells WHERE run = runs.id
                         AND instr(json_extract(cells.record, '$.commit'), ?) = 1)""",
}
_ORIGIN = TypeAdapter(Origin)
_RUN = TypeAdapter(RunRecord)
_CELL = TypeAdapter(CellRecord)


class Journal:
    """`history.db` in FARM_HOME, and a folder of files for each run. Safe to share between threads."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._lock = threading.Lock()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = home / "history.db"
        try:
            self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                self._db.executescript("PRAGMA journal_mode = WAL;" + SCHEMA)
            self._db.execute("PRAGMA synchronous = NORMAL")
            if version <= FORMAT and not self._query("SELECT 1 FROM sqlite_master WHERE name = 'unshared'"):
                self._db.executescript(ADDITIONS)
        except sqlite3.Error as error:
            remedy = "Restore the file, or move it away to start a new history."
            if not os.access(home, os.W_OK):
                remedy = "Make its folder writable, or set FARM_HOME to one that is."
            raise FleetError(f"the history does not open: {error}", place=str(path), remedy=remedy) from error
        if version > FORMAT:
            raise BadInput(f"a newer farm wrote format {version}", place=str(path), remedy="Upgrade farm.")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def save_run(self, run: RunRecord) -> None:
        """Saves the run and the cells that it lists. Cells that it leaves out stay as they are."""
        head = _RUN.dump_json(dataclasses.replace(run, cells=())).decode()
        with self._writing():
            self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", (run.id, run.matrix, run.started, head))
            for cell in run.cells:
                self._write_cell(run.id, cell)

    def save_cell(self, run: str, cell: CellRecord) -> None:
        with self._writing():
            self._write_cell(run, cell)

    def save_origin(self, run: RunRecord, origin: Origin) -> None:
        with self._writing():
            row = (run.id, origin.folder, run.started, _ORIGIN.dump_json(origin).decode())
            self._db.execute("REPLACE INTO origins VALUES (?, ?, ?, ?)", row)

    def origin(self, run: str) -> Origin:
        rows = self._query("SELECT record FROM origins WHERE run = ?", run)
        return _ORIGIN.validate_json(rows[0][0]) if rows else Origin()

    def note_unshared(self, run: str, url: str) -> None:
        """Until `note_shared`, the shared history at `url` may lack some of this run."""
        with self._writing():
            self._db.execute("REPLACE INTO unshared VALUES (?, ?)", (run, url))

    def note_shared(self, run: str) -> None:
        with self._writing():
            self._db.execute("DELETE FROM unshared WHERE run = ?", (run,))

    def is_unshared(self, run: str) -> bool:
        return bool(self._query("SELECT 1 FROM unshared WHERE run = ?", run))

    def unshared(self, url: str) -> list[str]:
        query = "SELECT run FROM unshared JOIN runs ON id = run WHERE url = ? ORDER BY started DESC"
        return [run for (run,) in self._query(query, url)]

    def run(self, run: str | None = None) -> RunRecord:
        """The run with this id, or the latest."""
        if run is None:
            rows = self._query("SELECT record FROM runs ORDER BY started DESC LIMIT 1")
        else:
            rows = self._query("SELECT record FROM runs WHERE id = ?", run)
        if not rows:
            cause = f"there is no run {run}" if run else "there are no runs yet"
            raise BadInput(cause, place=str(self.home), remedy="`farm runs` lists the runs.")
        return self._with_cells(rows[0][0])

    def has_run(self, run: str) -> bool:
        return bool(self._query("SELECT 1 FROM runs WHERE id = ?", run))

    def runs(self, matrix: str | None = None, *, before: float | None = None) -> Iterator[RunRecord]:
        """Newest first, each read only when it is asked for."""
        return self.search(RunFilter(matrix=matrix or ""), before=before)

    def search(self, wanted: RunFilter, *, before: float | None = None) -> Iterator[RunRecord]:
        """Newest first."""
        values = {name: value for name, value in dataclasses.asdict(wanted).items() if value}
        conditions = "".join(f" AND {_CONDITIONS[name]}" for name in values)
        query = f"SELECT started, id, record FROM runs WHERE (started, id) < (?, ?){conditions}"
        return self._in_pages(f"{query} ORDER BY started DESC, id DESC", before, *values.values())

    def runs_from(self, folder: str, *, before: float | None = None) -> Iterator[RunRecord]:
        """Those that were begun from this folder, newest first."""
        query = """SELECT origins.started, run, runs.record FROM origins JOIN runs ON id = run
                   WHERE (origins.started, run) < (?, ?) AND folder = ?
                   ORDER BY origins.started DESC, run DESC"""
        return self._in_pages(query, before, folder)

    def find_cell(self, cell_id: str, run_id: str | None = None) -> tuple[RunRecord, CellRecord]:
        """The cell that a person named: in the given run, or else in the latest that has it."""
        named = self.run(run_id)
        for run in [named] if run_id else itertools.islice(self.runs(), RUNS_SEARCHED):
            for cell in run.cells:
                if cell.id == cell_id:
                    return run, cell
        remedy = suggest(cell_id, [cell.id for cell in named.cells])
        raise BadInput(f"run {named.id} has no cell {cell_id}", remedy=remedy)

    def run_folder(self, run: str) -> Path:
        return self.home / "runs" / run

    def cell_folder(self, run: str, cell: str) -> Path:
        """Holds `build.log`, and each Bazel call's profile (`profile-*`) and execution log (`actions-*`)."""
        return self.run_folder(run) / "cells" / cell

    def log_file(self, run: str, cell: str) -> Path:
        """The log of the cell's latest attempt, which may not exist."""
        return self.cell_folder(run, cell) / "build.log"

    def action_times(self, run: RunRecord, wanted: Collection[str]) -> dict[str, float]:
        """The seconds that other controllers measured for these actions. A journal alone knows of none."""
        return {}

    def keep_action_times(self, run: RunRecord, times: Mapping[str, float]) -> None:
        """Keeps them for other controllers, of which a journal alone has none."""

    def claim(self, run: str) -> IO[str] | None:
        """Makes this process the run's controller while the file stays open. None if it has one."""
        folder = self.run_folder(run)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "controller.lock").open("a")
        for _ in range(10):  # Someone who only looks holds the lock for an instant.
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            time.sleep(0.01)
        lock.close()
        return None

    def shown_status(self, run: RunRecord) -> str:
        """The run's status, or `interrupted` if it has neither ended nor a controller."""
        return run.status if run.status.final or self.has_controller(run.id) else "interrupted"

    def has_controller(self, run: str) -> bool:
        return is_locked(str(self.run_folder(run) / "controller.lock"))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._lock, self._db:
                yield
        except sqlite3.Error as error:
            remedy = "Check the free space and the permissions there."
            raise FleetError(
                f"cannot write the history: {error}", place=str(self.home), remedy=remedy
            ) from error

    def _write_cell(self, run: str, cell: CellRecord) -> None:
        self._db.execute(
            "INSERT INTO cells VALUES (?, ?, ?) ON CONFLICT (run, id) DO UPDATE SET record = excluded.record",
            (run, cell.id, _CELL.dump_json(cell).decode()),
        )

    def _in_pages(self, query: str, before: float | None, *parameters: object) -> Iterator[RunRecord]:
        last = (before or float("inf"), "")
        while rows := self._query(f"{query} LIMIT {PAGE}", *last, *parameters):
            yield from (self._with_cells(head) for _, _, head in rows)
            last = rows[-1][:2]

    def _with_cells(self, head: str) -> RunRecord:
        rows = self._query("SELECT record FROM cells WHERE run = ? ORDER BY rowid", json.loads(head)["id"])
        cells = tuple(_CELL.validate_json(record) for (record,) in rows)
        return dataclasses.replace(_RUN.validate_json(head), cells=cells)

    def _query(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, parameters).fetchall()
