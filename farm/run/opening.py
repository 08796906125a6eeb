"""Opens a run: everything that can be refused as bad input happens here, before any node builds."""

import dataclasses
import functools
import itertools
import secrets
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from farm.config.fleet import Fleet
from farm.errors import BadInput, FarmError
from farm.history.journal import RUNS_SEARCHED, Journal
from farm.history.records import Blame, CellRecord, RunRecord, Status
from farm.matrix.arguments import Arguments
from farm.matrix.cell import Cell, Plan
from farm.matrix.load import load_plan
from farm.matrix.lock import read_lock
from farm.nodes.each import on_each_node
from farm.nodes.facts import measure_facts
from farm.nodes.providers.provider import on_demand
from farm.run import out_folder
from farm.run.provenance import source_facts
from farm.run.results import SUMMARY
from farm.run.spec import RunSpec
from farm.sources.revisions import Revisions
from farm.sources.snapshot import Snapshot, snapshot_cells
from farm.sources.store import SourceStore
from farm.system.files import sha256
from farm.toolchains.downloads import Downloads
from farm.toolchains.images.pulling import Puller


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunRequest:
    """What `farm build-matrix` was asked for."""

    matrix: Path
    out: Path
    only: tuple[str, ...] = ()
    leases: bool = True
    compiler_cache: bool = True
    fail_fast: bool = False
    rerun_failed: bool = False
    priority: int = 0
    arguments: Arguments = dataclasses.field(default_factory=Arguments)


@dataclasses.dataclass(frozen=True, kw_only=True)
class OpenRun:
    """A run that is ready to be conducted."""

    record: RunRecord
    spec: RunSpec
    cells: Sequence[Cell]
    out_claim: IO[str]
    """While this is open, no other run writes to the same `--out`."""


def open_run(request: RunRequest, fleet: Fleet, journal: Journal, say: Callable[[str], None]) -> OpenRun:
    started = time.time()
    native_caps = functools.cache(lambda: fleet_caps(fleet))
    sources, lock = SourceStore(journal.home), read_lock(request.matrix)
    plan = load_plan(
        request.matrix,
        only=request.only,
        native_caps=native_caps,
        arguments=request.arguments,
        revisions=Revisions(sources.clones, say).of,
        find_lock=lambda _: lock,
    )
    for warning in plan.warnings:
        say(f"warning: {warning}")
    cells = _not_yet_passed(plan, journal) if request.rerun_failed else plan.cells
    check_labels(cells, fleet)
    images = image_digests(cells, fleet, say)
    cells = [cell.with_digests(images) for cell in cells]

    out = request.out.absolute()
    # A team's CI starts many runs in the same second.
    run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4 if fleet.history else 2)}"
    with sources.held():
        snapshots = snapshot_plan(cells, sources, fleet, [out], say)
        spec = RunSpec(
            matrix=plan.file,
            matrix_sha256=sha256(str(plan.file)),
            fleet=fleet.file and fleet.file.absolute(),
            only=request.only,
            native_caps=tuple(native_caps()) if native_caps.cache_info().currsize else (),
            fail_fast=request.fail_fast,
            compiler_cache=request.compiler_cache,
            priority=request.priority,
            arguments=request.arguments,
            lock=lock,
            snapshots=snapshots,
            images=images,
            source_facts=source_facts(cells, snapshots, sources),
            revisions={cell.id: cell.revision for cell in cells if cell.revision.commit},
        )
        claim = out_folder.claim(out, run_id)
        spec.save(journal.run_folder(run_id))
    (out / SUMMARY).unlink(missing_ok=True)  # Or an earlier run's would pass for this one's.
    record = RunRecord(
        id=run_id,
        matrix=plan.name,
        named=bool(request.arguments.name),
        started=started,
        out=str(out),
        leases=request.leases and not fleet.remote_execution,
        cells=tuple(
            CellRecord(
                id=cell.id,
                matrix=_matrix_name(cell, plan, request.arguments.name),
                values=dict(cell.values),
                allow_failure=cell.allow_failure,
            )
            for cell in cells
        ),
    )
    return OpenRun(record=record, spec=spec, cells=cells, out_claim=claim)


def snapshot_plan(
    cells: Sequence[Cell], store: SourceStore, fleet: Fleet, skip: Sequence[Path], say: Callable[[str], None]
) -> dict[str, Snapshot]:
    """Leaves out farm's own folders besides `skip`, since people often keep them inside the source."""
    of_nodes = (place for node in fleet.nodes if node.local for place in (node.root, node.toolchains))
    own = [store.folder.parent, *(Path(place) for place in (fleet.cache.dir, *of_nodes) if place)]
    return snapshot_cells(store, cells, skip=[*skip, *own], say=say)


def image_digests(cells: Sequence[Cell], fleet: Fleet, say: Callable[[str], None]) -> dict[str, str]:
    """By reference. A tag may move, and all of a run's cells must get the same image."""
    downloads = Downloads(fleet.mirrors.rewrites)
    images = dict.fromkeys(cell.needs.image for cell in cells if cell.needs.image)
    return {image.reference: Puller(image, fleet.mirrors, downloads, say).digest() for image in images}


def _matrix_name(cell: Cell, plan: Plan, given: str | None) -> str:
    """The plan's last cell is of its top matrix. One that this needs is named after both."""
    if not given:
        return cell.matrix
    return given if cell.matrix == plan.cells[-1].matrix else f"{given}-{cell.matrix}"


def reopen_run(record: RunRecord, spec: RunSpec, say: Callable[[str], None]) -> OpenRun:
    if spec.matrix_changed:
        say(f"warning: {spec.matrix} has changed, and the cells still to build follow the new version.")
    cells, claim = spec.cells(), out_folder.claim(Path(record.out), record.id)
    Path(record.out, SUMMARY).unlink(missing_ok=True)
    return OpenRun(record=reopened(record), spec=spec, cells=cells, out_claim=claim)


def reopened(run: RunRecord) -> RunRecord:
    """What passed or failed on its own merits stays. All else is queued again."""
    cells = tuple(_requeued(it) if _was_cut_short(it) or _lost_artifacts(run, it) else it for it in run.cells)
    return dataclasses.replace(run, status=Status.RUNNING, finished=None, cells=cells)


def has_work_left(record: RunRecord) -> bool:
    cut_short = (cell for cell in record.cells if _was_cut_short(cell) and cell.status is not Status.SKIPPED)
    return (
        not record.status.final or any(cut_short) or any(_lost_artifacts(record, it) for it in record.cells)
    )


def _requeued(cell: CellRecord) -> CellRecord:
    on_a_node = any(it.status is Status.RUNNING and not it.helper for it in cell.attempts)
    return dataclasses.replace(
        cell,
        status=Status.RUNNING if on_a_node else Status.QUEUED,
        failure=None,
        notes=(),
        artifacts=(),
        checks={},
        tests=(),
    )


def _was_cut_short(cell: CellRecord) -> bool:
    by_the_fleet = (
        cell.status is Status.FAILED and cell.failure is not None and cell.failure.blame is Blame.FLEET
    )
    return by_the_fleet or cell.status in (Status.CANCELLED, Status.SKIPPED)


def _lost_artifacts(run: RunRecord, cell: CellRecord) -> bool:
    """A later run may have used the same output folder."""
    paths = {Path(run.out, artifact.path): artifact.sha256 for artifact in cell.artifacts}
    intact = (path.is_file() and sha256(str(path)) == digest for path, digest in paths.items())
    return cell.status is Status.PASSED and not all(intact)


def fleet_caps(fleet: Fleet) -> list[str]:
    measured = on_each_node(fleet.nodes, fleet, measure_facts).values()
    reached = [facts for facts in measured if not isinstance(facts, FarmError)]
    if measured and not reached:
        raise next(error for error in measured if isinstance(error, FarmError))
    return sorted({gpu.compute_cap for facts in reached for gpu in facts.gpus if gpu.compute_cap}, key=float)


def _not_yet_passed(plan: Plan, journal: Journal) -> list[Cell]:
    """The cells that did not pass when they were last built, and those that they are built against."""
    latest: dict[str, Status] = {}
    for run in itertools.islice(journal.runs(plan.name), RUNS_SEARCHED):
        latest = {cell.id: cell.status for cell in run.cells} | latest
    wanted = {cell for cell, status in latest.items() if status is not Status.PASSED}
    for cell in reversed(plan.cells):
        wanted.update(cell.after if cell.id in wanted else ())
    if not (cells := [cell for cell in plan.cells if cell.id in wanted]):
        cause = "no cell failed when it was last built" if latest else f"{plan.name} has not been built yet"
        raise BadInput(cause, place="--rerun-failed", remedy="Leave the flag out to build every cell.")
    return cells


def check_labels(cells: Sequence[Cell], fleet: Fleet) -> None:
    offered = {*(node.labels for node in fleet.nodes), *on_demand(fleet)}
    for cell in cells:
        if not any(cell.labels <= labels for labels in offered):
            cause = f"no node has the labels {', '.join(sorted(cell.labels))}"
            raise BadInput(cause, place=cell.id, remedy="Give a node these `labels`, or change `requires`.")
