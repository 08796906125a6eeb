"""What each cell of a run compiled, and what the cache saved it."""

import dataclasses
import heapq
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path

from farm.history.journal import Journal
from farm.history.records import CellRecord, RunRecord, SlowAction
from farm.why.compiles import read_compiles, tally_compiles
from farm.why.execution_log import Logs, actions_in

SLOWEST = 10
TARGETS = 20

# The format is in the name, so a later one starts afresh beside this.
FILE = "action-times-1.db"
MOST_KEPT = 2_000_000
KEY_LENGTH = 20


def add_costs(journal: Journal, run: RunRecord) -> RunRecord:
    """Reads each log once. A cell with no readable log stays as it is."""
    prices = _Prices()
    tallied = [_tally(cell, journal.cell_folder(run.id, cell.id), prices) for cell in run.cells]
    unknown = prices.reported.keys() - prices.measured.keys()
    prices.reported |= exchange_prices(journal.home, prices.measured, unknown)
    _exchange_with_team(journal, run, prices)
    cells = (
        dataclasses.replace(cell, saved_seconds=round(sum(map(prices.of, hits)), 3)) if hits else cell
        for cell, hits in tallied
    )
    return dataclasses.replace(run, cells=tuple(cells))


class _Prices:
    """This holds the seconds that each action takes, by the action's identity."""

    def __init__(self) -> None:
        self.measured: dict[str, float] = {}
        """In this run."""
        self.reported: dict[str, float] = {}
        """For each cache hit, by its metadata or an earlier run."""

    def of(self, identity: str) -> float:
        return self.measured.get(identity) or self.reported.get(identity, 0)


def _exchange_with_team(journal: Journal, run: RunRecord, prices: _Prices) -> None:
    """Asks a shared history for the times that this controller lacks, and passes on all that the run used."""
    needed = {identity[:KEY_LENGTH]: identity for identity in (*prices.measured, *prices.reported)}
    lacking = [key for key, identity in needed.items() if not prices.of(identity)]
    prices.reported |= {needed[key]: seconds for key, seconds in journal.action_times(run, lacking).items()}
    journal.keep_action_times(run, {key: seconds for key, it in needed.items() if (seconds := prices.of(it))})


def _tally(cell: CellRecord, folder: Path, prices: _Prices) -> tuple[CellRecord, tuple[str, ...]]:
    """The cell with its costs, and the actions that it got for nothing.

    What a helping node or an earlier attempt ran reaches the cell as a cache hit too, but that is a cost.
    """
    logs, compiles = Logs.find(folder), read_compiles(folder)
    cell = dataclasses.replace(cell, compiles=tally_compiles(compiles)) if compiles else cell
    waits = {it.output: it.waited for it in compiles}
    saved = {it.output: it.seconds for it in compiles if it.shared}
    ran: set[str] = set()
    hits: set[str] = set()
    timed: list[SlowAction] = []
    for group in (logs.own, logs.helpers):
        for action in actions_in(group):
            identity = sys.intern(action.identity)
            if not action.cached:
                ran.add(identity)
                seconds = round(max(0, action.seconds - waits.get(action.output, 0)), 3)
                timed.append(
                    SlowAction(
                        target=action.target, mnemonic=action.mnemonic, output=action.output, seconds=seconds
                    )
                )
                if not action.failed:
                    prices.measured.setdefault(identity, saved.get(action.output, seconds))
            elif group is logs.own:
                hits.add(identity)
                prices.reported[identity] = action.seconds
    return _with_times(cell, timed) if timed else cell, tuple(hits - ran)


def _with_times(cell: CellRecord, timed: list[SlowAction]) -> CellRecord:
    by_target: defaultdict[str, float] = defaultdict(float)
    for action in timed:
        if action.target:
            by_target[action.target] += action.seconds
    costliest = heapq.nlargest(TARGETS, by_target, key=by_target.__getitem__)
    return dataclasses.replace(
        cell,
        compile_seconds=round(sum(action.seconds for action in timed), 3),
        slowest=tuple(heapq.nlargest(SLOWEST, timed, key=lambda action: action.seconds)),
        target_seconds={target: round(by_target[target], 3) for target in costliest},
    )


def exchange_prices(home: Path, measured: Mapping[str, float], wanted: Collection[str]) -> dict[str, float]:
    """Keeps `measured`, and returns those of `wanted` that it has: seconds, by an action's identity.

    Bazel's log rarely says what a cache hit once cost, so earlier runs are asked.
    The figures only inform, so a file that is busy or damaged counts as empty.
    """
    if not measured and not wanted:
        return {}
    try:
        with closing(sqlite3.connect(home / FILE, timeout=5)) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            db.execute("CREATE TABLE IF NOT EXISTS times (action TEXT UNIQUE, seconds REAL)")
            db.executemany(
                "REPLACE INTO times VALUES (?, ?)", ((k[:KEY_LENGTH], v) for k, v in measured.items())
            )
            db.execute("DELETE FROM times WHERE rowid <= (SELECT max(rowid) FROM times) - ?", (MOST_KEPT,))
            query = "SELECT seconds FROM times WHERE action = ?"
            return {action: row[0] for action in wanted for row in db.execute(query, (action[:KEY_LENGTH],))}
    except sqlite3.Error:
        return {}
