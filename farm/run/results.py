"""A finished run as users and their scripts get it: `summary.json`, the logs and the exit status."""

import contextlib
import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

from farm.history.journal import Journal
from farm.history.records import Blame, CellRecord, RunRecord, Status
from farm.run import out_folder
from farm.run.out_folder import INCOMING, TESTS
from farm.system.files import write_text
from farm.why.compiles import add_up

FORMAT = 1
SUMMARY = "summary.json"


def final_status(cells: tuple[CellRecord, ...], *, interrupted: bool) -> Status:
    if all(cell.status is Status.PASSED or _is_excused(cell) for cell in cells):
        return Status.PASSED
    return Status.CANCELLED if interrupted else Status.FAILED


def exit_status(run: RunRecord) -> int:
    if run.status is not Status.FAILED:
        return 130 if run.status is Status.CANCELLED else 0
    blamed = {cell.failure.blame for cell in run.cells if cell.failure and not _is_excused(cell)}
    return 3 if blamed == {Blame.FLEET} else 1


def summarize(run: RunRecord) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "run": run.id,
        "matrix": run.matrix,
        "status": run.status,
        "started": run.started,
        "seconds": round(run.finished - run.started, 3) if run.finished else None,
        "leases": run.leases,
        "compile_seconds": round(sum(cell.compile_seconds for cell in run.cells), 3),
        "saved_seconds": round(sum(cell.saved_seconds for cell in run.cells), 3),
        "compiles": dataclasses.asdict(add_up(cell.compiles for cell in run.cells)),
        "notes": run.notes,
        "nodes": [dataclasses.asdict(node) for node in run.nodes],
        "cells": [_summarize_cell(cell) for cell in run.cells],
    }


def write_results(journal: Journal, run: RunRecord) -> None:
    out = Path(run.out)
    if run.status is Status.CANCELLED and out_folder.last_run(out) not in (run.id, None):
        return  # To cancel an old run must not cost a later one its results.
    with out_folder.claim(out, run.id):
        # An earlier run's artifacts must not pass for this one's, but a run that never began leaves them be.
        if run.visited_nodes:
            out_folder.clear_strangers(out, run.cells)
        for cell in run.cells:
            _write_logs(journal.cell_folder(run.id, cell.id), cell, out)
        shutil.rmtree(out / INCOMING, ignore_errors=True)
        write_text(str(out / SUMMARY), json.dumps(summarize(run), indent=2) + "\n", 0o666)


def move_results(run: RunRecord, out: Path) -> RunRecord:
    with out_folder.claim(out, run.id):
        for cell in run.cells if out.resolve() != Path(run.out).resolve() else ():
            with contextlib.suppress(FileNotFoundError):  # The cell is then built again.
                _copy_artifacts(cell, Path(run.out), out)
    return dataclasses.replace(run, out=str(out))


def _copy_artifacts(cell: CellRecord, old: Path, new: Path) -> None:
    copies = []
    for artifact in cell.artifacts:
        copy = out_folder.incoming(new, cell.id).joinpath(*Path(artifact.path).parts[2:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(old / artifact.path, copy)
        copies.append(dataclasses.replace(artifact, path=str(copy.relative_to(new))))
    if copies:
        out_folder.settle(new, cell.id, cell.id, copies, Path(cell.artifacts[0].path).parts[0])


def _write_logs(folder: Path, cell: CellRecord, out: Path) -> None:
    copy = out / _log_name(cell)
    if not cell.node:
        copy.unlink(missing_ok=True)
    elif (folder / "build.log").exists():
        shutil.copyfile(folder / "build.log", copy)
    else:
        copy.write_text(f"farm: {cell.failure.cause if cell.failure else cell.status}\n", errors="replace")
    out_folder.clear(out, cell.id, [TESTS])
    if cell.tests and (folder / TESTS).exists():
        shutil.copytree(folder / TESTS, out / TESTS / cell.id)


def _summarize_cell(cell: CellRecord) -> dict[str, Any]:
    fields = dataclasses.asdict(cell)
    actions = {name: fields.pop(name) for name in ("executed", "cached")}
    return {
        **fields,
        "actions": actions,
        "retries": cell.retries,
        "log": _log_name(cell) if cell.node else None,
    }


def _log_name(cell: CellRecord) -> str:
    return f"logs/{cell.id}.log"


def _is_excused(cell: CellRecord) -> bool:
    return cell.allow_failure and cell.status in (Status.FAILED, Status.SKIPPED)
