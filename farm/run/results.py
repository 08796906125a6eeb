"""A finished run as users and their scripts get it: `summary.json`, the logs and the exit status."""

import contextlib
import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

from farm.errors import BadInput
from farm.history.journal import Journal
from farm.history.records import Blame, CellRecord, RunRecord, Status
from farm.sources.listing import OUTPUT_MARK
from farm.system.files import write_text
from farm.why.compiles import add_up

FORMAT = 1
SUMMARY = "summary.json"


def make_out_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if not any(out.iterdir()):
            (out / ".gitignore").write_text(OUTPUT_MARK)
        (out / "logs").mkdir(exist_ok=True)
    except OSError as error:
        cause = f"cannot write the results there: {error.strerror}"
        raise BadInput(cause, place=str(out), remedy="Choose another folder with --out.") from error


def artifact_folder(out: Path, cell: str) -> Path:
    return out / "artifacts" / cell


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
    make_out_folder(out)
    # An earlier run's artifacts must not pass for this one's, but a run that never began leaves them be.
    began = bool(run.visited_nodes)
    for cell in run.cells:
        if began and not cell.artifacts:
            shutil.rmtree(artifact_folder(out, cell.id), ignore_errors=True)
        if cell.node:
            log, copy = journal.cell_folder(run.id, cell.id) / "build.log", out / _log_name(cell)
            if log.exists():
                shutil.copyfile(log, copy)
            else:
                copy.write_text(
                    f"farm: {cell.failure.cause if cell.failure else cell.status}\n", errors="replace"
                )
    write_text(str(out / SUMMARY), json.dumps(summarize(run), indent=2) + "\n", 0o666)


def move_results(run: RunRecord, out: Path) -> RunRecord:
    make_out_folder(out)
    if out.resolve() != Path(run.out).resolve():
        for artifact in (artifact for cell in run.cells for artifact in cell.artifacts):
            (out / artifact.path).parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # Its cell is then built again.
                shutil.copy(Path(run.out, artifact.path), out / artifact.path)
    return dataclasses.replace(run, out=str(out))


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
