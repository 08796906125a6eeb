"""A finished run, in words."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from farm.cli.output import aligned, echo_json, echo_lines
from farm.history.records import Blame, CellRecord, Compiles, RunRecord, Status
from farm.run.results import exit_status, summarize
from farm.units import counted, format_duration
from farm.why.compiles import add_up

FAILURES_SHOWN = 10


def describe_cell(cell: CellRecord) -> str:
    if cell.status is Status.RUNNING:
        return f"{cell.id}: started on {cell.node}"
    if not cell.attempts:
        return f"{cell.id}: {cell.status}"
    actions = f"{cell.executed} run, {cell.cached} cached"
    return f"{cell.id}: {cell.status} on {cell.node} in {format_duration(cell.seconds)} ({actions})"


def tally(run: RunRecord) -> str:
    return ", ".join(f"{n} {status}" for status, n in Counter(cell.status for cell in run.cells).items())


def conclude(run: RunRecord, *, as_json: bool) -> NoReturn:
    if as_json:
        echo_json(summarize(run))
    else:
        echo_lines(_overview(run))
    if failures := _failures(run):
        echo_lines(failures, err=True)
    sys.exit(exit_status(run))


def _overview(run: RunRecord) -> list[str]:
    rows = [["cell", "status", "node", "time", "run", "cached"]]
    for cell in run.cells:
        figures = [format_duration(cell.seconds), str(cell.executed), str(cell.cached)]
        rows.append([cell.id, cell.status, cell.node or "", *(figures if cell.attempts else [""] * 3)])
    compiled = format_duration(sum(cell.compile_seconds for cell in run.cells))
    saved = format_duration(sum(cell.saved_seconds for cell in run.cells))
    executed, cached = sum(cell.executed for cell in run.cells), sum(cell.cached for cell in run.cells)
    work = f"Ran {executed} actions and shared {cached}."
    if run.is_timed:
        work = f"Ran {executed} actions ({compiled} of compile time) and shared {cached} ({saved})."
    return [
        *aligned(rows, numbers_from=3),
        *(f"{cell.id}: {note}" for cell in run.cells for note in cell.notes),
        "",
        f"Run {run.id}: {tally(run)} in {format_duration((run.finished or run.started) - run.started)}.",
        work if executed or cached or run.status is not Status.PASSED else "There was nothing to compile.",
        *_compiles(add_up(cell.compiles for cell in run.cells)),
        f"Results: {_short(Path(run.out))}",
    ]


def _compiles(compiles: Compiles) -> Iterator[str]:
    if compiles.run or compiles.shared:
        ran = f"{counted(compiles.run, 'file')} ({format_duration(compiles.seconds)})"
        shared = f"{compiles.shared:,} ({format_duration(compiles.saved_seconds)})"
        yield f"In the actions that ran, compiled {ran} and shared {shared}."
    if compiles.ran_alone:
        yield f"Ran {counted(compiles.ran_alone, 'killed compile')} again alone."


def _failures(run: RunRecord) -> list[str]:
    """Cells that failed in the same way are shown together."""
    alike: dict[tuple[str, str], list[CellRecord]] = {}
    for cell in run.cells:
        if cell.failure and cell.status is Status.FAILED:
            alike.setdefault((cell.failure.cause, cell.failure.text), []).append(cell)
    lines = []
    for first, *others in list(alike.values())[:FAILURES_SHOWN]:
        failure = first.failure
        assert failure
        who = first.id + (f" and {len(others)} more" if others else "")
        why = " because of the fleet" if failure.blame is Blame.FLEET else ""
        lines += ["", f"{who} failed{why}{', as allowed' * first.allow_failure}: {failure.cause}"]
        lines += [f"  > {failure.text}"] if failure.text else []
        lines += [f"  Fix: {failure.fix}"] if failure.fix else []
        log = Path(run.out, "logs", f"{first.id}.log")
        if first.node:
            lines.append(f"  Log: {_short(log)}" + (f":{failure.line}" if failure.line else ""))
    return lines


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
