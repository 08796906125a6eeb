"""The metrics of every controller's runs.

The ledger counts what a journal holds, and reads a run again only when it has changed. So the shared
history's runs are copied into a journal of their own, which has a ledger of its own.
"""

import itertools
import threading
from typing import IO

from farm.history.journal import Journal
from farm.history.origin import RunFilter
from farm.history.records import Status
from farm.history.shared import SharedHistory
from farm.history.team import TeamHistory
from farm.metrics.families import as_text
from farm.metrics.ledger import current_samples
from farm.system.files import remove, short_hash

RUNS_WATCHED = 1000
"""Each scrape looks for news among so many of the latest runs, since one may arrive late after an outage."""
NEW_PER_SCRAPE = 200
"""More would outlast Prometheus's timeout. The next scrape goes on."""


class TeamMetrics:
    """Answers scrapes, one at a time."""

    def __init__(self, history: TeamHistory) -> None:
        self._home, self._shared = history.home, history.shared
        self._copy = self._shared and Journal(history.home / "team" / short_hash(self._shared.url))
        self._claims: dict[str, IO[str]] = {}
        """The ledger takes a run to be live while its lock is held, so these stand in for controllers."""
        self._one_scrape = threading.Lock()

    def scrape(self) -> bytes:
        with self._one_scrape:
            if not (self._shared and self._copy):
                return as_text(current_samples(self._home))
            self._copy_news(self._shared, self._copy)
            return as_text(current_samples(self._copy.home))

    def close(self) -> None:
        for claim in self._claims.values():
            claim.close()

    def _copy_news(self, shared: SharedHistory, copy: Journal) -> None:
        def latest(wanted: RunFilter) -> list[str]:
            return list(itertools.islice(shared.run_ids(wanted, first=RUNS_WATCHED), RUNS_WATCHED))

        running = RunFilter(status=Status.RUNNING)
        new = [run for run in latest(RunFilter()) if not copy.has_run(run)][:NEW_PER_SCRAPE]
        unfinished = [run.id for run in itertools.islice(copy.search(running), NEW_PER_SCRAPE)]
        for run in shared.runs({*new, *unfinished, *latest(running)[:NEW_PER_SCRAPE]}):
            run_id = run.record.id
            if run.controlled and run_id not in self._claims and (claim := copy.claim(run_id)):
                self._claims[run_id] = claim
            copy.save_run(run.record)
            if not run.controlled and run_id in self._claims:
                self._claims.pop(run_id).close()
                remove(str(copy.run_folder(run_id)))
