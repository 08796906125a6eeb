"""The running totals and latest readings of a history, kept in `metrics.db` beside it.

The journal holds only a run's present state, which a resume rewrites and a clean-up may delete. The ledger
remembers the most that each run ever added to each counter, so no total goes back, and it reads a run again
only when that run has changed.
"""

import contextlib
import functools
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from farm.errors import BadInput, FleetError
from farm.history.journal import Journal
from farm.history.records import RunRecord
from farm.metrics import measure, names
from farm.metrics.families import Samples, Series
from farm.metrics.timing import end_of
from farm.system.files import locked

FORMAT = 1
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS counters (id INTEGER PRIMARY KEY, series TEXT UNIQUE, total REAL, at REAL);
CREATE TABLE IF NOT EXISTS readings (subject TEXT PRIMARY KEY, samples TEXT, at REAL, lasting INTEGER);
CREATE TABLE IF NOT EXISTS heads (run TEXT PRIMARY KEY, head TEXT, state TEXT);
CREATE TABLE IF NOT EXISTS counted (run TEXT PRIMARY KEY, amounts TEXT);
CREATE TABLE IF NOT EXISTS pushed (url TEXT, series TEXT, total REAL, shown REAL, UNIQUE (url, series));
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# A cell or node that no run has touched for this long before the newest run is gone from the matrix or fleet.
SHOWN_FOR = 30 * 86400
# Runs to a transaction: enough to count a long history quickly, and few enough to keep nobody waiting.
BATCH = 50


class _Seen(NamedTuple):
    """The ledger has read this run from the journal, and is about to count it."""

    run: RunRecord
    end: float
    head: str
    """The run's row in the journal, which changes whenever a controller ends it."""
    state: str


class Ledger:
    """For one thread. Any number of processes may each have their own."""

    def __init__(self, journal: Journal, db: sqlite3.Connection) -> None:
        self._journal = journal
        self._db = db

    def catch_up(self) -> tuple[list[RunRecord], int]:
        """Counts what is new. Returns the runs in progress, and how many are interrupted."""
        stale = """SELECT id, record, state = 'interrupted' AND head = record
                   FROM history.runs LEFT JOIN heads ON run = id
                   WHERE head IS NOT record OR state != 'ended' ORDER BY started"""
        rows = self._db.execute(stale).fetchall()
        running, interrupted = [], 0
        shown = self.matrices() if rows else set()
        for first in range(0, len(rows), BATCH):
            batch = []
            for run_id, head, was_interrupted in rows[first : first + BATCH]:
                # Asked before the run is read, so that a controller's last words are never missed.
                now = time.time() if self._journal.has_controller(run_id) else None
                if was_interrupted and not now:
                    interrupted += 1
                    continue
                run = names.labelled(self._journal.run(run_id), shown)
                shown.update(cell.matrix for cell in run.cells)
                state = "controlled" if now else "ended" if run.status.final else "interrupted"
                batch.append(_Seen(run, end_of(run, now), head, state))
                interrupted += state == "interrupted"
                if now and not run.status.final:
                    running.append(run)
            if batch:
                with self._transaction():
                    self._add_to_counters(batch)
                    self._replace_readings(batch)
                    heads = ((seen.run.id, seen.head, seen.state) for seen in batch)
                    self._db.executemany("REPLACE INTO heads VALUES (?, ?, ?)", heads)
        return running, interrupted

    def matrices(self) -> set[str]:
        """The values that the `matrix` label has."""
        query = """SELECT subject FROM readings WHERE subject GLOB '?"axes"*' AND at > ?"""
        return {json.loads(subject)[1] for (subject,) in self._db.execute(query, self._since())}

    def samples(self) -> Samples:
        since = self._since()
        counters = self._db.execute("SELECT series, total FROM counters WHERE at > ?", since)
        found = {_series(json.loads(series)): total for series, total in counters}
        for (samples,) in self._db.execute("SELECT samples FROM readings WHERE at > ? OR lasting", since):
            found |= {_series(series): float(value) for series, value in json.loads(samples)}
        return found

    def pushed(self, gateway: str) -> dict[Series, tuple[float, float]]:
        """At the last push of each counter: its total here, and what the gateway was given."""
        rows = self._db.execute("SELECT series, total, shown FROM pushed WHERE url = ?", (gateway,))
        return {_series(json.loads(series)): (total, shown) for series, total, shown in rows}

    def note_push(self, gateway: str, counters: dict[Series, tuple[float, float]]) -> None:
        with self._transaction():
            rows = ((gateway, json.dumps(series), *figures) for series, figures in counters.items())
            self._db.executemany("REPLACE INTO pushed VALUES (?, ?, ?, ?)", rows)

    def _since(self) -> tuple[float]:
        (newest,) = self._db.execute("SELECT coalesce(max(at), 0) FROM counters").fetchone()
        return (min(newest, time.time()) - SHOWN_FOR,)

    def _add_to_counters(self, batch: list[_Seen]) -> None:
        counter_of = functools.cache(self._counter_of)
        gains: dict[int, float] = defaultdict(float)
        touched: dict[int, float] = defaultdict(float)
        for run, end, *_ in batch:
            row = self._db.execute("SELECT amounts FROM counted WHERE run = ?", (run.id,)).fetchone()
            counted: dict[int, float] = dict(json.loads(row[0])) if row else {}
            for series, amount in measure.amounts(run, end).items():
                counter = counter_of(series)
                touched[counter] = max(touched[counter], end)
                if (more := amount - counted.get(counter, 0)) > 0:
                    gains[counter] += more
                    counted[counter] = float(amount)
            self._db.execute("REPLACE INTO counted VALUES (?, ?)", (run.id, json.dumps([*counted.items()])))
        self._db.executemany(
            "UPDATE counters SET total = total + ?, at = max(at, ?) WHERE id = ?",
            ((gains[counter], at, counter) for counter, at in touched.items()),
        )

    def _counter_of(self, series: Series) -> int:
        name = (json.dumps(series),)
        self._db.execute("INSERT OR IGNORE INTO counters VALUES (NULL, ?, 0, 0)", name)
        return int(self._db.execute("SELECT id FROM counters WHERE series = ?", name).fetchone()[0])

    def _replace_readings(self, batch: list[_Seen]) -> None:
        readings = (reading for seen in batch for reading in measure.readings(seen.run, seen.end))
        latest = {reading.subject: reading for reading in sorted(readings, key=lambda reading: reading.at)}
        self._db.executemany(
            """INSERT INTO readings VALUES (?, ?, ?, ?) ON CONFLICT (subject)
               DO UPDATE SET samples = excluded.samples, at = excluded.at WHERE at <= excluded.at""",
            (
                (json.dumps(subject), json.dumps([*reading.samples.items()]), reading.at, reading.lasting)
                for subject, reading in latest.items()
            ),
        )

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield


@contextlib.contextmanager
def open_ledger(home: Path) -> Iterator[Ledger]:
    path = home / "metrics.db"
    with contextlib.closing(Journal(home)) as journal:
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=60, uri=True)) as db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > FORMAT:
                    cause = f"a newer farm wrote format {version}"
                    raise BadInput(cause, place=str(path), remedy="Upgrade farm.")
                if version == 0:
                    with locked(str(home / "metrics.lock")):  # SQLite does not wait its turn to change mode.
                        db.executescript("PRAGMA journal_mode = WAL;" + SCHEMA)
                db.execute("PRAGMA synchronous = NORMAL")
                # Read-only, so that a transaction here never holds up a controller.
                db.execute("ATTACH ? AS history", (f"{(home / 'history.db').as_uri()}?mode=ro",))
                yield Ledger(journal, db)
        except sqlite3.Error as error:
            remedy = "If the file is damaged, delete it: farm counts the history again."
            raise FleetError(f"the totals cannot be kept: {error}", place=str(path), remedy=remedy) from error


def current_samples(home: Path) -> Samples:
    """The whole history, and the runs in progress."""
    with open_ledger(home) as ledger:
        running, interrupted = ledger.catch_up()
        samples = ledger.samples()
    return samples | measure.activity(running, interrupted, samples)


def _series(stored: tuple[str, list[tuple[str, str]]]) -> Series:
    metric, labels = stored
    return Series(metric, tuple((name, value) for name, value in labels))
