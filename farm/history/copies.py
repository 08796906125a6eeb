"""Local copies of the files of other controllers' runs, for all that reads a run's files."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from farm.history import layout
from farm.history.layout import LOG_PAGE, SharedRun
from farm.history.shared import SharedHistory
from farm.system import files

KEPT_FOR = 86400
PAGES_AT_ONCE = 64


class RunCopies:
    """A folder of copies, each of which is removed a day after its last use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def cell_folder(self, run: str, cell: str) -> Path:
        return self._folder / run / cell

    def fetch_log(self, shared: SharedHistory, run: SharedRun, cell: str) -> None:
        """Brings `build.log` up to date, and reads only the pages that it lacks."""
        if not (log := run.logs.get(cell)):
            return
        with self._held(run, cell) as folder:
            path, link = folder / f"{log.job}.log", folder / "build.log"
            with path.open("ab") as file:
                while file.tell() < log.size:
                    numbers = range(file.tell() // LOG_PAGE, (log.size - 1) // LOG_PAGE + 1)[:PAGES_AT_ONCE]
                    keys = [layout.log_key(run.record.id, cell, log.job, number) for number in numbers]
                    had = file.tell()
                    for page in shared.each(shared.read, keys):
                        file.write((page or b"")[file.tell() % LOG_PAGE :])
                        if len(page or b"") < LOG_PAGE:
                            break
                    if file.tell() == had:  # The log has expired.
                        break
            if path.stat().st_size and not (link.exists() and link.samefile(path)):
                link.unlink(missing_ok=True)
                os.link(path, link)

    def fetch_actions(self, shared: SharedHistory, run: SharedRun, cell: str) -> None:
        with self._held(run, cell) as folder:
            for name in run.actions.get(cell, ()):
                key = layout.actions_key(run.record.id, cell, name)
                if not (folder / name).exists() and (blocks := shared.stream(key)):
                    with (folder / "partial").open("wb") as file:
                        file.writelines(blocks)
                    (folder / "partial").replace(folder / name)

    @contextlib.contextmanager
    def _held(self, run: SharedRun, cell: str) -> Iterator[Path]:
        folder = self.cell_folder(run.record.id, cell)
        if not folder.parent.exists():
            self._remove_unused()
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder.parent)
        with files.locked(str(folder / "lock")):
            yield folder

    def _remove_unused(self) -> None:
        for folder in self._folder.glob("*"):
            with contextlib.suppress(OSError):  # Another process may be removing it too.
                if time.time() - folder.stat().st_mtime > KEPT_FOR:
                    files.remove(str(folder))
