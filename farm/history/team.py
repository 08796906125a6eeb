"""Every run that a controller can see: those of its own journal, and those of the team's bucket."""

import contextlib
import gzip
import hashlib
import heapq
import itertools
import json
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from farm.config.fleet import HistorySpec
from farm.errors import BadInput, FleetError
from farm.history import layout
from farm.history.activity import RunActivity, read_activity
from farm.history.copies import RunCopies
from farm.history.journal import Journal
from farm.history.layout import SharedRun
from farm.history.origin import Origin, RunFilter
from farm.history.records import Artifact, CellRecord, RunRecord
from farm.history.shared import SharedHistory, as_sentence

REST = 20.0
"""After a failure the bucket is left alone for so long, so that an outage costs one wait and not many."""
BATCH = 13
MOST_PASSED_OVER = 500
"""A search of the bucket ends once it has read so many runs in a row that its filter does not keep."""
TIMES_FROM = {"matrix": 20, "any": 5}
"""How many of the latest runs are asked what an action takes."""
TIMES_PATIENCE = 15.0


class TeamHistory(Journal):
    """A journal that also reads other controllers' runs. While the bucket is down it has only its own."""

    def __init__(self, home: Path, spec: HistorySpec | None, warn: Callable[[str], None]) -> None:
        super().__init__(home)
        self.shared = SharedHistory(spec.s3, warn) if spec else None
        self._warn = warn
        self._copies = RunCopies(home / "fetched")
        self._outage: tuple[float, FleetError] | None = None

    @property
    def outage(self) -> FleetError | None:
        """Why other controllers' runs are missing at the moment."""
        since, error = self._outage or (0, None)
        return error if time.monotonic() - since < REST else None

    def is_own(self, run: str) -> bool:
        return super().has_run(run)

    def has_run(self, run: str) -> bool:
        return self.is_own(run) or bool(self._theirs(run))

    def run(self, run: str | None = None) -> RunRecord:
        if run is None:
            return next(self.runs(), None) or super().run()
        if theirs := self._theirs(run):
            return theirs.record
        if (outage := self.outage) and not self.is_own(run):
            cause = (
                f"run {run} is not in this FARM_HOME, and the shared history cannot be read: {outage.cause}"
            )
            raise FleetError(cause, place=outage.place, remedy=outage.remedy)
        return super().run(run)

    def search(self, wanted: RunFilter, *, before: float | None = None) -> Iterator[RunRecord]:
        ours = super().search(wanted, before=before)
        return heapq.merge(ours, self._search_bucket(wanted, before), key=lambda run: -run.started)

    def origin(self, run: str) -> Origin:
        theirs = self._theirs(run, any_age=True)
        return theirs.origin if theirs else super().origin(run)

    def has_controller(self, run: str) -> bool:
        theirs = self._theirs(run)
        return theirs.controlled if theirs else super().has_controller(run)

    def activity(self, run: str) -> RunActivity:
        theirs = self._theirs(run)
        return theirs.now if theirs else read_activity(self.run_folder(run))

    def cell_folder(self, run: str, cell: str) -> Path:
        """For another controller's run, it holds only what `log_file` and `fetch_actions` have brought."""
        is_theirs = self.shared and not self.is_own(run)
        return self._copies.cell_folder(run, cell) if is_theirs else super().cell_folder(run, cell)

    def log_file(self, run: str, cell: str) -> Path:
        if self.shared and (theirs := self._theirs(run)):
            with self._despite_outage():
                self._copies.fetch_log(self.shared, theirs, cell)
        return super().log_file(run, cell)

    def fetch_actions(self, run: str, cells: Iterable[CellRecord], budget: float = float("inf")) -> None:
        """Brings the execution logs of the cells that compiled the most, up to `budget` bytes."""
        if self.shared and (theirs := self._theirs(run)):
            with self._despite_outage():
                for cell in sorted(cells, key=lambda cell: -cell.compile_seconds):
                    if 0 < (size := sum(theirs.actions.get(cell.id, {}).values())) <= budget:
                        budget -= size
                        self._copies.fetch_actions(self.shared, theirs, cell.id)

    def read_artifact(self, run: RunRecord, artifact: Artifact) -> Iterator[bytes] | None:
        """None if it is kept nowhere. A later run may have put another file in its place."""
        if self.is_own(run.id):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                file = stack.enter_context(Path(run.out, artifact.path).open("rb"))
                if hashlib.file_digest(file, "sha256").hexdigest() == artifact.sha256:
                    file.seek(0)
                    return _closing(iter(lambda: file.read(1 << 20), b""), stack.pop_all())
        return self.shared.stream(layout.artifact_key(run.id, artifact.sha256)) if self.shared else None

    def action_times(self, run: RunRecord, wanted: Collection[str]) -> dict[str, float]:
        """Each run passes on the times that it used, so a few runs know even of actions from long ago."""
        found: dict[str, float] = {}
        if not (wanted and self.shared) or self.outage:
            return found
        deadline, missing = time.monotonic() + TIMES_PATIENCE, set(wanted)
        latest = itertools.chain(
            itertools.islice(self.shared.run_ids(RunFilter(matrix=run.matrix)), TIMES_FROM["matrix"]),
            itertools.islice(self.shared.run_ids(RunFilter()), TIMES_FROM["any"]),
        )
        with self._despite_outage():
            for other in dict.fromkeys(latest):
                if missing and time.monotonic() < deadline and other != run.id:
                    times = _decode_times(self.shared.read(layout.times_key(other)))
                    found |= {action: times[action] for action in missing & times.keys()}
                    missing -= times.keys()
        return found

    def keep_action_times(self, run: RunRecord, times: Mapping[str, float]) -> None:
        if self.shared and times:
            data = json.dumps({action: round(seconds, 3) for action, seconds in times.items()}).encode()
            with contextlib.suppress(OSError):
                (self.run_folder(run.id) / layout.TIMES_FILE).write_bytes(gzip.compress(data, 3))

    def _theirs(self, run: str, *, any_age: bool = False) -> SharedRun | None:
        if self.shared and not self.outage and not self.is_own(run):
            with self._despite_outage():
                return self.shared.run(run, any_age=any_age)
        return None

    def _search_bucket(self, wanted: RunFilter, before: float | None) -> Iterator[RunRecord]:
        if not self.shared or self.outage:
            return
        ids, passed_over = self.shared.run_ids(wanted, before), 0
        with self._despite_outage():
            while passed_over < MOST_PASSED_OVER and (batch := list(itertools.islice(ids, BATCH))):
                for run in self.shared.runs(it for it in batch if not self.is_own(it)):
                    passed_over += 1
                    if wanted.keeps(run.record, run.origin) and run.record.started < (before or float("inf")):
                        passed_over = 0
                        yield run.record

    @contextlib.contextmanager
    def _despite_outage(self) -> Iterator[None]:
        try:
            yield
        except (FleetError, BadInput) as error:
            if not self.outage:
                self._warn(
                    f"warning: other controllers' runs are left out: {as_sentence(error)} {error.remedy}"
                )
            self._outage = (time.monotonic(), FleetError(error.cause, place=error.place, remedy=error.remedy))


def _closing(blocks: Iterator[bytes], stack: contextlib.ExitStack) -> Iterator[bytes]:
    with stack:
        yield from blocks


def _decode_times(data: bytes | None) -> dict[str, float]:
    """They only inform, so a damaged object counts as empty."""
    try:
        return {action: float(it) for action, it in json.loads(gzip.decompress(data or b"")).items()}
    except (ValueError, TypeError, AttributeError, OSError, EOFError, zlib.error):
        return {}
