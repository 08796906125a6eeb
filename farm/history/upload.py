"""Copies a run from this controller's journal to the shared history, while it builds and at its end."""

import contextlib
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from farm.config.fleet import HistorySpec
from farm.errors import FarmError
from farm.history import layout
from farm.history.activity import RunActivity, read_activity
from farm.history.journal import Journal
from farm.history.layout import LOG_PAGE, SharedLog, SharedRun
from farm.history.origin import RunFilter
from farm.history.records import Artifact, CellRecord, Failure, RunRecord, Status
from farm.history.shared import HEARTBEAT, SharedHistory, as_sentence
from farm.redaction import redact, secrets_among
from farm.system.threads import in_background

INTERVAL = 1.5
ACTION_FILES = ("actions-*", "compiles-*")
CATCH_UP_PATIENCE = 20.0
"""How long a run's end waits for the earlier runs that an outage kept out of the bucket."""
_FAULTS = (FarmError, OSError, sqlite3.Error)


@contextlib.contextmanager
def sharing(
    spec: HistorySpec | None, journal: Journal, run: str, say: Callable[[str], None]
) -> Iterator[None]:
    """Keeps the bucket up to date with a run that this process has claimed. No failure of S3 leaves here."""
    if not spec:
        yield
        return
    shared, over = SharedHistory(spec.s3, say), threading.Event()
    upload = RunUpload(shared, journal, run, artifacts=spec.artifacts)

    def keep(send: Callable[[], None]) -> None:
        while not over.is_set():
            with contextlib.suppress(*_FAULTS):  # The last try reports what is still wrong.
                send()
            over.wait(INTERVAL)

    with contextlib.suppress(FarmError):
        journal.note_unshared(run, spec.s3)
    # A wheel can take minutes, during which the run must not look dead.
    records, files = in_background(keep, upload.send_record), in_background(keep, upload.send_files)
    earlier = in_background(_catch_up, shared, journal, spec)
    try:
        yield
    finally:
        over.set()
    try:
        upload.send_record()  # So that the result is known before the last files arrive.
        records.join()
        files.join()
        upload.send_files()
        upload.finish()
    except _FAULTS as error:
        remedy = f"The next run here sends it, and so does `farm resume {run}`."
        advice = f" {error.remedy}" if isinstance(error, FarmError) else ""
        say(f"warning: the run is not in the shared history yet: {as_sentence(error)}{advice} {remedy}")
    else:
        earlier.join(CATCH_UP_PATIENCE)


def _catch_up(shared: SharedHistory, journal: Journal, spec: HistorySpec) -> None:
    with contextlib.suppress(*_FAULTS):
        for run in journal.unshared(spec.s3):
            # Not claimed: that would show a dead run as running, and hold up its `farm resume`.
            if not journal.has_controller(run):
                upload = RunUpload(shared, journal, run, artifacts=spec.artifacts)
                upload.send_files()
                if not journal.has_controller(run):
                    upload.finish()


@dataclass
class _LogCursor:
    """A cursor says how much of one job's log has been sent."""

    job: str
    read: int = 0
    sent: int = 0
    """It differs from `read` where secrets were masked."""
    last_page: bytes = b""


class RunUpload:
    """Sends what has changed in one run. Each step may be repeated after a failure."""

    def __init__(self, shared: SharedHistory, journal: Journal, run: str, *, artifacts: bool) -> None:
        self._shared, self._journal, self._run, self._with_artifacts = shared, journal, run, artifacts
        self._secrets = secrets_among(os.environ.items())
        self._one_record = threading.Lock()
        self._logs: dict[str, _LogCursor] = {}
        self._actions: dict[str, dict[str, int]] = {}
        self._artifacts: dict[str, bool] = {}
        """By checksum, whether it could be sent."""
        self._indexed: set[str] = set()
        self._written: tuple[float, SharedRun | None] = (0, None)

    def finish(self) -> None:
        self.send_record(controlled=False)
        self._journal.note_shared(self._run)

    def send_record(self, *, controlled: bool = True) -> None:
        """The logs go first, so whoever sees that a cell has ended finds the whole of its log."""
        with self._one_record:
            record = self._journal.run(self._run)
            self._shared.each(
                lambda cell: self._send_log(cell, whole=cell.status.final or not controlled),
                [cell for cell in record.cells if cell.attempts],
            )
            controlled = controlled and not record.status.final
            run = SharedRun(
                record=_masked(record, self._mask),
                origin=self._journal.origin(self._run),
                controlled=controlled,
                now=read_activity(self._journal.run_folder(self._run)) if controlled else RunActivity(),
                logs={cell: SharedLog(log.job, log.sent) for cell, log in self._logs.items()},
                actions=self._actions.copy(),
                artifacts=tuple(sha256 for sha256, sent in self._artifacts.copy().items() if sent),
            )
            if run != self._written[1] or time.monotonic() - self._written[0] > HEARTBEAT:
                self._shared.write(layout.run_key(self._run), run.encode())
                self._written = (time.monotonic(), run)
            self._index(run)

    def send_files(self) -> None:
        record = self._journal.run(self._run)
        for cell in (cell for cell in record.cells if cell.status.final):
            folder = self._journal.cell_folder(self._run, cell.id)
            for path in (path for pattern in ACTION_FILES for path in folder.glob(pattern)):
                sent, size = self._actions.get(cell.id, {}), path.stat().st_size
                if sent.get(path.name) != size:
                    with path.open("rb") as file:
                        self._shared.upload(layout.actions_key(self._run, cell.id, path.name), file)
                    self._actions[cell.id] = sent | {path.name: size}
            for artifact in cell.artifacts if self._with_artifacts else ():
                if artifact.sha256 not in self._artifacts:
                    self._artifacts[artifact.sha256] = self._send_artifact(Path(record.out), artifact)
        times = self._journal.run_folder(self._run) / layout.TIMES_FILE
        if record.status.final and times.exists():
            self._shared.write(layout.times_key(self._run), times.read_bytes())

    def _index(self, run: SharedRun) -> None:
        keys = layout.index_keys(run.record, run.origin)
        if keys != self._indexed:
            self._shared.each(self._shared.write, keys - self._indexed)
            if run.record.status.final:
                self._shared.delete(layout.index_key(RunFilter(status=Status.RUNNING), run.record))
            self._indexed = keys

    def _send_artifact(self, out: Path, artifact: Artifact) -> bool:
        """False if a later run has used the same output folder."""
        try:
            file = (out / artifact.path).open("rb")
        except OSError:
            return False
        with file:
            if hashlib.file_digest(file, "sha256").hexdigest() != artifact.sha256:
                return False
            file.seek(0)
            self._shared.upload(layout.artifact_key(self._run, artifact.sha256), file)
        return True

    def _send_log(self, cell: CellRecord, *, whole: bool) -> None:
        folder = self._journal.cell_folder(self._run, cell.id)
        owners = (it.job for it in reversed(cell.attempts) if not it.helper)
        if not (job := next((job for job in owners if (folder / f"{job}.log").exists()), None)):
            return
        if cell.id not in self._logs or self._logs[cell.id].job != job:
            self._logs[cell.id] = _LogCursor(job)
        cursor = self._logs[cell.id]
        with (folder / f"{job}.log").open("rb") as file:
            file.seek(cursor.read)
            # By whole lines, since half a secret is not found.
            while data := file.read(LOG_PAGE) + file.readline(LOG_PAGE):
                if not whole and len(data) < LOG_PAGE:
                    data = data[: data.rfind(b"\n") + 1]
                if not data:
                    return
                self._append(cell.id, cursor, data)
                file.seek(cursor.read)

    def _append(self, cell: str, cursor: _LogCursor, data: bytes) -> None:
        masked = self._mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        pages, first = cursor.last_page + masked, cursor.sent // LOG_PAGE
        for number, start in enumerate(range(0, len(pages), LOG_PAGE), first):
            self._shared.write(
                layout.log_key(self._run, cell, cursor.job, number), pages[start : start + LOG_PAGE]
            )
        cursor.read, cursor.sent = cursor.read + len(data), cursor.sent + len(masked)
        cursor.last_page = pages[len(pages) - len(pages) % LOG_PAGE :]

    def _mask(self, text: str) -> str:
        return redact(text, self._secrets)


def _masked(run: RunRecord, mask: Callable[[str], str]) -> RunRecord:
    """A report masks the secrets of whoever makes it, and other machines do not know this one's."""

    def failure(it: Failure | None) -> Failure | None:
        return it and replace(it, cause=mask(it.cause), fix=mask(it.fix), text=mask(it.text))

    def cell(it: CellRecord) -> CellRecord:
        attempts = tuple(replace(attempt, failure=failure(attempt.failure)) for attempt in it.attempts)
        values = {axis: mask(value) for axis, value in it.values.items()}
        notes = tuple(map(mask, it.notes))
        tests = tuple(replace(test, excerpt=mask(test.excerpt)) for test in it.tests)
        return replace(
            it, values=values, failure=failure(it.failure), attempts=attempts, notes=notes, tests=tests
        )

    nodes = tuple(replace(node, problem=mask(node.problem)) for node in run.nodes)
    return replace(run, cells=tuple(map(cell, run.cells)), nodes=nodes, notes=tuple(map(mask, run.notes)))
