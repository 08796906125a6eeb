"""What one run means for each metric, and the labels that its axes and nodes become. Pure."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from farm.history.records import Blame, CellRecord, RunRecord, Status
from farm.metrics.families import Family, Samples
from farm.metrics.timing import (
    attempts_by_node,
    busy_seconds,
    cells_by_matrix,
    costliest_targets,
    last_activity,
)

BUILT = (Status.PASSED, Status.FAILED)
TOP_TARGETS = 20

# farm's own labels, and those that Prometheus and Alertmanager add or give a meaning.
RESERVED = frozenset(
    {"matrix", "cell", "node", "status", "step", "result", "target", "commit", "axis"}
    | {"job", "instance", "le", "quantile", "alertname", "severity"}
)
PREFIX = "axis_"


@dataclass(frozen=True)
class Reading:
    """Gauges about one subject. They replace all the gauges of an earlier reading of it."""

    subject: tuple[str, ...]
    at: float
    samples: Samples
    lasting: bool = False
    """Shown however old it is."""


def amounts(run: RunRecord, end: float) -> Samples:
    """What the run has added to each counter by `end`.

    The zeros matter: Prometheus sees an increase only in a series that it saw before.
    """
    found: Samples = {}
    for cell in run.cells:
        found |= _cell_amounts(cell)
    for matrix, cells in cells_by_matrix(run.cells).items():
        outcome = _outcome(run, cells)
        for status in (*BUILT, Status.CANCELLED):
            found[Family.MATRIX_RUNS_TOTAL.labelled(matrix=matrix, status=status)] = status is outcome
    lost = {node.name for node in run.nodes if node.lost}
    for node, work in attempts_by_node(run).items():
        attempts = [attempt for _, attempt in work]
        busy = busy_seconds(attempts, end)
        figures = {
            Family.NODE_AVAILABLE_SECONDS_TOTAL: busy if node in lost else end - run.started,
            Family.NODE_BUSY_SECONDS_TOTAL: busy,
            Family.NODE_EXECUTED_ACTIONS_TOTAL: sum(attempt.executed for attempt in attempts),
            Family.NODE_FAULTS_TOTAL: sum(a.failure.blame is Blame.FLEET for a in attempts if a.failure),
        }
        for family, value in figures.items():
            series = family.labelled(node=node_label(node))
            found[series] = found.get(series, 0) + value
    return found


def readings(run: RunRecord, end: float) -> Iterator[Reading]:
    for cell in run.cells:
        if cell.status in BUILT:
            yield from _cell_readings(cell, last_activity(run, [cell]))
    matrices = cells_by_matrix(run.cells)
    for matrix, cells in matrices.items():
        axes = {"cell", *(label_name(axis) for cell in cells for axis in cell.values)}
        labels = (Family.MATRIX_AXIS_INFO.labelled(matrix=matrix, axis=axis) for axis in axes)
        yield Reading(("axes", matrix), end, dict.fromkeys(labels, 1))
        targets = {
            Family.TARGET_COMPILE_SECONDS.labelled(matrix=matrix, target=target): seconds
            for target, seconds in costliest_targets(cells, TOP_TARGETS)
        }
        if targets:
            yield Reading(("targets", matrix), end, targets)
        if _outcome(run, cells) is Status.PASSED:
            finished = end if len(matrices) == 1 else last_activity(run, cells)
            yield _matrix_success(matrix, cells, run.started, finished)
    yield from _node_readings(run, end)


def activity(running: list[RunRecord], interrupted: int, known: Samples) -> Samples:
    """What is going on now. Each matrix and node of the `known` samples gets a zero while it is idle."""
    found: Samples = defaultdict(float)
    found[Family.UNFINISHED_RUNS.labelled(status="running")] = len(running)
    found[Family.UNFINISHED_RUNS.labelled(status="interrupted")] = interrupted
    for series in known:
        if series.metric == Family.NODE_UP.metric:
            found[Family.NODE_ACTIVE_CELLS.labelled(**dict(series.labels))] = 0
        elif series.metric == Family.MATRIX_AXIS_INFO.metric:
            matrix = dict(series.labels).get("matrix", "")
            for status in (Status.QUEUED, Status.RUNNING):
                found[Family.UNFINISHED_CELLS.labelled(matrix=matrix, status=status)] = 0
    for cell in (cell for run in running for cell in run.cells if not cell.status.final):
        found[Family.UNFINISHED_CELLS.labelled(matrix=cell.matrix, status=cell.status)] += 1
        for attempt in cell.attempts:
            if not attempt.status.final:
                found[Family.NODE_ACTIVE_CELLS.labelled(node=node_label(attempt.node))] += 1
    return found


def _cell_amounts(cell: CellRecord) -> Samples:
    labels = cell_labels(cell)
    outcomes = {
        Family.CELL_BUILDS_TOTAL.labelled(**labels, status=status): cell.status is status
        for status in Status
        if status.final
    }
    # The figures of a build in progress are estimates, and a counter could not take an excess back.
    figures = {
        Family.CELL_BUILD_SECONDS_TOTAL.labelled(**labels): cell.seconds,
        Family.CELL_ACTIONS_TOTAL.labelled(**labels, result="executed"): cell.executed,
        Family.CELL_ACTIONS_TOTAL.labelled(**labels, result="cached"): cell.cached,
        Family.CELL_COMPILE_SECONDS_TOTAL.labelled(**labels): cell.compile_seconds,
        Family.CELL_SAVED_SECONDS_TOTAL.labelled(**labels): cell.saved_seconds,
        Family.CELL_COMPILES_TOTAL.labelled(**labels, result="run"): cell.compiles.run,
        Family.CELL_COMPILES_TOTAL.labelled(**labels, result="shared"): cell.compiles.shared,
        Family.CELL_COMPILES_SAVED_SECONDS_TOTAL.labelled(**labels): cell.compiles.saved_seconds,
        Family.CELL_LEASE_WAIT_SECONDS_TOTAL.labelled(**labels): cell.lease_wait_seconds,
    }
    return {
        **outcomes,
        **(figures if cell.status in BUILT else dict.fromkeys(figures, 0)),
        Family.CELL_RETRIES_TOTAL.labelled(**labels): cell.retries,
    }


def _cell_readings(cell: CellRecord, at: float) -> Iterator[Reading]:
    labels = {**cell_labels(cell), "node": node_label(cell.node or "")}
    samples: Samples = {
        Family.CELL_DURATION_SECONDS.labelled(**labels, status=cell.status): cell.seconds,
        Family.CELL_CRITICAL_PATH_SECONDS.labelled(**labels): cell.critical_path_seconds,
        Family.CELL_LATEST_ACTIONS.labelled(**labels, result="executed"): cell.executed,
        Family.CELL_LATEST_ACTIONS.labelled(**labels, result="cached"): cell.cached,
        Family.CELL_ARTIFACT_BYTES.labelled(**labels): sum(artifact.size for artifact in cell.artifacts),
    }
    for step, seconds in cell.steps.items():
        samples[Family.CELL_STEP_DURATION_SECONDS.labelled(**labels, step=step)] = seconds
    yield Reading(("build", cell.matrix, cell.id), at, samples)
    if cell.status is Status.PASSED:
        success = Family.CELL_LAST_SUCCESS_TIMESTAMP_SECONDS.labelled(**cell_labels(cell))
        yield Reading(("success", cell.matrix, cell.id), at, {success: at})


def _node_readings(run: RunRecord, at: float) -> Iterator[Reading]:
    by_label = defaultdict(list)
    for node in run.nodes:
        if node.lost or node.jobs:  # Else it has not answered yet, and the last reading stands.
            by_label[node_label(node.name)].append(node)
    for label, nodes in by_label.items():
        figures = {
            Family.NODE_UP: not all(node.lost for node in nodes),
            Family.NODE_SLOTS: sum(node.jobs for node in nodes if not node.lost),
            Family.NODE_LAST_RUN_TIMESTAMP_SECONDS: at,
        }
        yield Reading(("node", label), at, {f.labelled(node=label): value for f, value in figures.items()})


def _matrix_success(matrix: str, cells: list[CellRecord], started: float, finished: float) -> Reading:
    samples: Samples = {
        Family.MATRIX_DURATION_SECONDS.labelled(matrix=matrix): finished - started,
        Family.MATRIX_LAST_SUCCESS_TIMESTAMP_SECONDS.labelled(matrix=matrix): finished,
    }
    for cell in cells:
        samples[Family.MATRIX_SOURCE_INFO.labelled(matrix=matrix, commit=(cell.commit or "")[:12])] = 1
    return Reading(("success", matrix), finished, samples, lasting=True)


def _outcome(run: RunRecord, cells: list[CellRecord]) -> Status:
    """How the run ended for one of its matrices, which another's failure does not change."""
    if not run.status.final:
        return Status.RUNNING
    if run.status is Status.FAILED and all(c.status is Status.PASSED or c.allow_failure for c in cells):
        return Status.PASSED
    return run.status


@functools.cache
def label_name(axis: str) -> str:
    """The axis's own name where it can be. No two axes get the same, whatever other axes there are."""
    if re.fullmatch(r"[a-zA-Z]\w*", axis, re.ASCII) and axis not in RESERVED and not axis.startswith(PREFIX):
        return axis
    return PREFIX + re.sub(r"[^a-zA-Z0-9]", lambda found: _spell(found[0]), axis)


def node_label(node: str) -> str:
    """Each allocation and each machine on demand has a new name, but labels must not grow with runs."""
    found = re.fullmatch(r"(slurm)-\d+|(farm-.+)-[0-9a-f]{8}", node)
    return found[1] or found[2] if found else node


def cell_labels(cell: CellRecord) -> dict[str, str]:
    axes = {label_name(axis): value for axis, value in cell.values.items()}
    return {"matrix": cell.matrix, "cell": cell.id, **axes}


def _spell(character: str) -> str:
    return "__" if character == "_" else f"_{ord(character):x}_"
