"""The folder that `--out` names. One run has it at a time, and a cell's artifacts appear in it at once."""

import contextlib
import dataclasses
import fcntl
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from farm.errors import BadInput
from farm.history.records import Artifact, CellRecord
from farm.sources.listing import OUTPUT_MARK

ARTIFACTS, REJECTED, TESTS = "artifacts", "rejected", "test-logs"
"""Each has a folder for each cell."""
INCOMING = ".incoming"
"""Where artifacts are until they have been checked."""
OWNER = ".run"
"""Names the run that used the folder last. Its controllers hold a lock on it."""


def claim(out: Path, run: str) -> IO[str]:
    """Makes the folder, and keeps other runs out of it until the returned file is closed."""
    with contextlib.ExitStack() as on_error:
        try:
            out.mkdir(parents=True, exist_ok=True)
            if not any(out.iterdir()):
                (out / ".gitignore").write_text(OUTPUT_MARK)
            (out / "logs").mkdir(exist_ok=True)
            file = on_error.enter_context((out / OWNER).open("a+"))
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if last_run(out) != run:
                    file.truncate(0)
                    print(run, file=file, flush=True)
            fcntl.flock(file, fcntl.LOCK_SH)  # Shared, so that a run can pass to another controller.
        except OSError as error:
            cause = f"cannot write the results there: {error.strerror}"
            raise BadInput(cause, place=str(out), remedy="Choose another folder with --out.") from error
        if (other := last_run(out)) != run:
            remedy = f"Give this run a folder of its own with --out, or wait with `farm resume {other}`."
            raise BadInput(f"run {other} is writing its results there", place=str(out), remedy=remedy)
        on_error.pop_all()
    return file


def last_run(out: Path) -> str | None:
    try:
        return (out / OWNER).read_text(errors="replace").strip()
    except FileNotFoundError:
        return None


def incoming(out: Path, job: str) -> Path:
    return out / INCOMING / job


def clear_strangers(out: Path, cells: Iterable[CellRecord]) -> None:
    """Removes these cells' folders, but for those that hold what their records list."""
    for cell in cells:
        own = {Path(artifact.path).parts[0] for artifact in cell.artifacts}
        clear(out, cell.id, {ARTIFACTS, REJECTED} - own)


def clear(out: Path, cell: str, kinds: Iterable[str]) -> None:
    """Each folder is moved away first, so that nobody sees a part of one."""
    for folder in (out / kind / cell for kind in kinds):
        if folder.is_dir():
            doomed = incoming(out, f"old-{cell}")
            shutil.rmtree(doomed, ignore_errors=True)
            doomed.parent.mkdir(exist_ok=True)
            shutil.rmtree(shutil.move(folder, doomed), ignore_errors=True)


def settle(out: Path, job: str, cell: str, artifacts: Sequence[Artifact], kind: str) -> tuple[Artifact, ...]:
    """Moves the job's incoming artifacts to the cell's folder under `kind`, and returns their new paths."""
    source, target = incoming(out, job), Path(kind, cell)
    clear(out, cell, (ARTIFACTS, REJECTED))
    if artifacts:
        (out / kind).mkdir(exist_ok=True)
        shutil.move(source, out / target)
    return tuple(
        dataclasses.replace(it, path=str(target / (out / it.path).relative_to(source))) for it in artifacts
    )
