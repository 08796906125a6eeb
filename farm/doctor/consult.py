"""`farm doctor` from start to end: examine the nodes, judge what was seen, and say each thing once."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from farm.archives.rewrites import downloader_config
from farm.config.fleet import CacheSpec, Fleet, NodeSpec
from farm.doctor.examine import examine, services
from farm.doctor.fleet_checks import check_cells, check_rewrites, check_sharing
from farm.doctor.node_checks import check_node, low_disk
from farm.doctor.records import Examination, Finding, Severity
from farm.doctor.rehearsal import rehearse
from farm.errors import FarmError
from farm.matrix.cell import Plan
from farm.matrix.load import load_plan
from farm.nodes.each import on_each_node
from farm.nodes.facts import Facts, measure_facts
from farm.run.cache_link import OwnCache


def consult(fleet: Fleet, specs: Sequence[NodeSpec], home: Path, matrix: Path | None) -> list[Finding]:
    """The gravest first."""
    plan = load_plan(matrix, native_caps=lambda: _native_caps(fleet, specs)) if matrix else None
    cells = plan.cells if plan else None
    with rehearse(cells, fleet, home) as rehearsal, _trial_cache(fleet, specs) as embedded:
        outcomes = on_each_node(specs, fleet, lambda node: examine(node, fleet, rehearsal, embedded))
    examined = [seen for seen in outcomes.values() if isinstance(seen, Examination)]

    findings = list(_check_controller(fleet, home))
    findings += map(Finding.of, rehearsal.problems)
    for name, seen in outcomes.items():
        found = [_from_error("node", seen)] if isinstance(seen, FarmError) else check_node(seen)
        findings += (replace(finding, nodes=(name,)) for finding in found)
    findings += check_sharing(examined)
    if plan:
        findings += _check_plan(plan, fleet, examined)
    return merge(findings)


def merge(findings: Iterable[Finding]) -> list[Finding]:
    nodes: dict[Finding, dict[str, None]] = {}
    for finding in findings:
        nodes.setdefault(replace(finding, nodes=()), {}).update(dict.fromkeys(finding.nodes))
    merged = [replace(finding, nodes=tuple(names)) for finding, names in nodes.items()]
    return sorted(merged, key=lambda finding: list(Severity).index(finding.severity))


@contextlib.contextmanager
def _trial_cache(fleet: Fleet, specs: Sequence[NodeSpec]) -> Iterator[OwnCache | None]:
    """An empty embedded cache, to try the tunnels with. The real one may be in use by a run."""
    if services(fleet) or all(spec.local for spec in specs):
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="farm-doctor-") as folder:
        cache = OwnCache(replace(fleet, cache=CacheSpec()), Path(folder), Path(folder, "state"))
        try:
            cache.start()
            cache.wait_ready()
            yield cache
        finally:
            cache.stop(progress=lambda _: None)


def _native_caps(fleet: Fleet, specs: Sequence[NodeSpec]) -> list[str]:
    answers = [
        facts for facts in on_each_node(specs, fleet, measure_facts).values() if isinstance(facts, Facts)
    ]
    return [gpu.compute_cap for facts in answers for gpu in facts.gpus if gpu.compute_cap]


def _check_plan(plan: Plan, fleet: Fleet, examined: Sequence[Examination]) -> Iterator[Finding]:
    for warning in plan.warnings:
        yield Finding(severity=Severity.WARNING, check="matrix", cause=warning)
    if examined and not fleet.slurm:
        yield from check_cells(plan.cells, examined)
    if fleet.mirrors.rewrites:
        yield from check_rewrites(plan.cells)


def _check_controller(fleet: Fleet, home: Path) -> Iterator[Finding]:
    for folder, setting in ((home, "FARM_HOME"), (fleet.cache.dir, "`cache.dir`")):
        if folder:
            free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
            yield from low_disk(str(folder), free, f"Free some space, or move {setting} to a larger disk.")
    if (archives := fleet.mirrors.archives) and not archives.is_dir():
        cause, remedy = f"`mirrors.archives`, {archives}, is not a folder", "`farm mirror add` creates it."
        yield Finding(severity=Severity.WARNING, check="mirror", cause=cause, remedy=remedy)
    try:
        downloader_config(fleet.mirrors.rewrites)
    except FarmError as error:
        yield replace(_from_error("mirror", error), cause=str(error))
    if fleet.cache.s3:
        yield from _check_bucket(fleet.cache.s3)
    if fleet.slurm:
        cause = "Slurm's nodes exist only during a run, so they were not examined"
        yield Finding(severity=Severity.NOTE, check="node", cause=cause)


def _check_bucket(url: str) -> Iterator[Finding]:
    from farm.cache.s3.bucket import Bucket
    from farm.cache.s3.objects import Objects

    try:
        bucket = Bucket(url, attempts=1, timeout=5)
        with bucket.explained():
            Objects(bucket).check()
    except FarmError as error:
        yield replace(_from_error("cache", error), cause=str(error))


def _from_error(check: str, error: FarmError) -> Finding:
    """Without the error's place, so that the same trouble on many nodes reads as one."""
    return Finding(severity=Severity.ERROR, check=check, cause=error.cause, remedy=error.remedy)
