"""Each page, from the history to its text. Nothing here knows HTTP, and any thread may call it."""

import functools
import itertools
import math
import re
import threading
import time
import urllib.parse
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath

from farm.errors import BadInput, FarmError
from farm.history.activity import RunActivity
from farm.history.origin import SHORT_COMMIT, Origin, RunFilter
from farm.history.records import CellRecord, Obstacle, RunRecord, Status
from farm.history.team import TeamHistory
from farm.metrics.timing import end_of
from farm.report.facts import find_run_obstacles, gather
from farm.report.html import page_environment, page_values
from farm.report.text import Publisher
from farm.serve.logs import read_piece, read_whole
from farm.serve.nodes import survey_nodes

PAGE = 25
BUILDS_SHOWN = 40
RUNS_READ_FOR_BUILDS = 200
STATUSES = (Status.RUNNING, Status.PASSED, Status.FAILED, Status.CANCELLED)


class NoSuchPage(BadInput):
    """An address names a run, a cell or a file that is not there."""


@dataclass(frozen=True)
class Download:
    """A download is one of a run's own files. Without a name, it is text to show."""

    blocks: Iterator[bytes]
    name: str = ""
    size: int | None = None


@dataclass(frozen=True, kw_only=True)
class ListedRun:
    """The list of runs has one of these in each row."""

    run: RunRecord
    origin: Origin
    status: str
    seconds: float


class Pages:
    """Makes the site's pages from one history."""

    def __init__(self, history: TeamHistory) -> None:
        self._history = history
        self._publish = Publisher()
        self._templates = page_environment("farm.serve")
        self._templates.filters["segment"] = functools.partial(urllib.parse.quote, safe="")
        self._templates.filters["ago"] = _ago
        self._one_comparison = threading.Lock()
        self._obstacles = functools.lru_cache(maxsize=64)(self._find_obstacles)

    def runs(self, query: Mapping[str, str]) -> str:
        wanted, before = _read_filter(query), _number(query, "before")
        found = list(itertools.islice(self._history.search(wanted, before=before), PAGE + 1))
        chosen = {name: value for name, value in asdict(wanted).items() if value}
        return self._render(
            "runs.html",
            rows=[self._listed(run) for run in found[:PAGE]],
            wanted=wanted,
            chosen=chosen,
            statuses=STATUSES,
            before=before,
            older=found[PAGE - 1].started if found[PAGE:] else None,
        )

    def run(self, run_id: str) -> str:
        run = self._run(run_id)
        # They cost a pass over every execution log, which a page that refreshes itself cannot afford.
        with_obstacles = run.status.final and not self._history.outage
        facts = gather(self._history, run, self._obstacles(run.id, run.finished) if with_obstacles else {})
        return self._render(
            "run.html",
            **page_values(facts),
            origin=self._history.origin(run.id),
            activity=self._history.activity(run.id) if facts.status == Status.RUNNING else RunActivity(),
        )

    def nodes(self) -> str:
        return self._render("nodes.html", fleet=survey_nodes(self._history), now=time.time())

    def times(self, run_id: str, cell_id: str) -> str:
        run, cell = self._cell(run_id, cell_id)
        latest = list(itertools.islice(_builds(self._history.runs(run.matrix), cell), BUILDS_SHOWN))
        if latest and latest[-1][0].started > run.started:  # It is an old run, so show the times around it.
            earlier = self._history.runs(run.matrix, before=run.started)
            latest = list(itertools.islice(_builds(itertools.chain([run], earlier), cell), BUILDS_SHOWN))
        longest = max((build.seconds for _, build in latest), default=0)
        return self._render("times.html", run=run, cell=cell, builds=latest, longest=longest)

    def log(self, run_id: str, cell_id: str) -> str:
        run, cell = self._cell(run_id, cell_id)
        piece = self.log_text({}, run_id, cell_id)
        return self._render("log.html", run=run, cell=cell, piece=piece)

    def log_text(self, query: Mapping[str, str], run_id: str, cell_id: str) -> dict[str, object]:
        """What the log has gained since the `log` and `offset` of an earlier answer, or else its end."""
        controlled = self._history.has_controller(self._run(run_id).id)
        run, cell = self._cell(run_id, cell_id)
        going_on = controlled and not cell.status.final
        path, offset = self._history.log_file(run.id, cell.id), int(_number(query, "offset") or 0)
        piece = read_piece(path, query.get("log", ""), offset, self._publish, whole_lines=going_on)
        status = cell.status if going_on or cell.status.final else "interrupted"
        return {**asdict(piece), "status": status, "growing": going_on}

    def whole_log(self, run_id: str, cell_id: str) -> Download:
        run, cell = self._cell(run_id, cell_id)
        if not (path := self._history.log_file(run.id, cell.id)).exists():
            raise self._history.outage or NoSuchPage(f"no log is kept for {cell.id}")
        return Download(read_whole(path, self._publish))

    def artifact(self, run_id: str, cell_id: str, path: str) -> Download:
        """`path` only picks among the record's artifacts, and never reaches the file system."""
        run, cell = self._cell(run_id, cell_id)
        if not (artifact := next((it for it in cell.artifacts if it.path == path), None)):
            raise NoSuchPage(f"{cell.id} has no artifact {path}")
        if not (blocks := self._history.read_artifact(run, artifact)):
            remedy = "It was replaced by a later run's, has expired, or is still on its way to the bucket."
            raise NoSuchPage(f"{path} is not kept", remedy=remedy)
        return Download(blocks, PurePosixPath(path).name, artifact.size)

    def error(self, error: FarmError) -> str:
        return self._render("error.html", error=error)

    def _render(self, template: str, **values: object) -> str:
        return self._templates.get_template(template).render(values, outage=self._history.outage)

    def _run(self, run_id: str) -> RunRecord:
        if not self._history.has_run(run_id) and not self._history.outage:
            raise NoSuchPage(f"there is no run {run_id}")
        return self._history.run(run_id)

    def _cell(self, run_id: str, cell_id: str) -> tuple[RunRecord, CellRecord]:
        run = self._run(run_id)
        if not (cell := next((cell for cell in run.cells if cell.id == cell_id), None)):
            raise NoSuchPage(f"run {run.id} has no cell {cell_id}")
        return run, cell

    def _listed(self, run: RunRecord) -> ListedRun:
        status = self._history.shown_status(run)
        end = end_of(run, time.time() if status == Status.RUNNING else None)
        return ListedRun(
            run=run, origin=self._history.origin(run.id), status=status, seconds=end - run.started
        )

    def _find_obstacles(self, run_id: str, _finished: float | None) -> dict[str, list[Obstacle]]:
        with self._one_comparison:  # Each may hold hundreds of megabytes.
            return find_run_obstacles(self._history, self._history.run(run_id))


def _builds(runs: Iterator[RunRecord], cell: CellRecord) -> Iterator[tuple[RunRecord, CellRecord]]:
    """By its values, since its id depends on the other cells of its matrix."""
    for run in itertools.islice(runs, RUNS_READ_FOR_BUILDS):
        for same in run.cells:
            is_same = (same.matrix, same.values) == (cell.matrix, cell.values)
            if is_same and same.attempts and same.status in (Status.PASSED, Status.FAILED):
                yield run, same


def _read_filter(query: Mapping[str, str]) -> RunFilter:
    wanted = RunFilter(**{name: query.get(name, "").strip() for name in asdict(RunFilter())})
    if wanted.status not in ("", *STATUSES):
        raise BadInput(f"there is no status {wanted.status}", remedy=f"Choose from {', '.join(STATUSES)}.")
    if wanted.commit and not re.fullmatch(rf"[0-9a-fA-F]{{{SHORT_COMMIT},64}}", wanted.commit):
        remedy = f"Give at least the first {SHORT_COMMIT} digits of its hash."
        raise BadInput(f"{wanted.commit} is not a commit", remedy=remedy)
    return replace(wanted, commit=wanted.commit.lower())


def _number(query: Mapping[str, str], name: str) -> float | None:
    try:
        number = float(query[name]) if query.get(name) else None
    except ValueError:
        number = math.nan
    if number is not None and not 0 <= number < 2**53:
        raise BadInput(f"`{name}` must be a number", remedy="Start again from the list of runs.")
    return number


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"
