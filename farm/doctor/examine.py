"""`farm doctor` from start to end: examine the nodes, judge what was seen, and say each thing once."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from farm.agent.protocol.bazel import PROBE_CACHE, CacheProbe
from farm.agent.protocol.host import EXAMINE_HOST
from farm.agent.protocol.images import FIND_HINDRANCE
from farm.agent.protocol.toolchains import LIST_INSTALLED
from farm.archives.rewrites import downloader_config
from farm.config.fleet import CacheSpec, Endpoint, Fleet, NodeSpec
from farm.doctor.fleet_checks import check_cells, check_rewrites, check_sharing
from farm.doctor.node_checks import check_node, low_disk
from farm.doctor.records import Advice, Examination, NotInstalled, Readiness, Severity, error, note, warning
from farm.doctor.rehearsal import Rehearsal, rehearse
from farm.errors import FarmError, NodeLost
from farm.matrix.cell import Plan
from farm.matrix.load import load_plan
from farm.nodes.each import on_each_node
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.nodes.providers.provider import on_demand
from farm.run.cache_link import OwnCache, remote_of
from farm.run.opening import fleet_caps
from farm.toolchains.lookup import Forecast, Goal
from farm.toolchains.provision import Provisioner


def examine_fleet(fleet: Fleet, specs: Sequence[NodeSpec], home: Path, matrix: Path | None) -> list[Advice]:
    """Examines the nodes, the controller and any matrix. The gravest finding comes first."""
    if fleet.remote_execution:  # Its service is then the cache too.
        fleet = replace(fleet, cache=CacheSpec())
    chosen = replace(fleet, nodes=tuple(specs))
    plan = load_plan(matrix, native_caps=lambda: fleet_caps(chosen)) if matrix else None
    cells = plan.cells if plan else None
    with rehearse(cells, fleet, home) as rehearsal, _trial_cache(fleet, specs) as embedded:
        outcomes = on_each_node(specs, fleet, lambda node: _examine_node(node, fleet, rehearsal, embedded))
    examined = [seen for seen in outcomes.values() if isinstance(seen, Examination)]

    findings = list(_check_controller(fleet, home))
    findings += map(Advice.of, rehearsal.problems)
    for name, seen in outcomes.items():
        # An error goes without its place, so that the same trouble on many nodes reads as one.
        found = [error("node", seen.cause, seen.remedy)] if isinstance(seen, FarmError) else check_node(seen)
        findings += (replace(finding, nodes=(name,)) for finding in found)
    findings += check_sharing(examined)
    if plan:
        findings += _check_plan(plan, fleet, examined)
    return merge(findings)


def merge(findings: Iterable[Advice]) -> list[Advice]:
    """The same finding on several nodes becomes one."""
    nodes: dict[Advice, dict[str, None]] = {}
    for finding in findings:
        nodes.setdefault(replace(finding, nodes=()), {}).update(dict.fromkeys(finding.nodes))
    merged = [replace(finding, nodes=tuple(names)) for finding, names in nodes.items()]
    return sorted(merged, key=lambda finding: list(Severity).index(finding.severity))


@contextlib.contextmanager
def _trial_cache(fleet: Fleet, specs: Sequence[NodeSpec]) -> Iterator[OwnCache | None]:
    """An empty embedded cache, to try the tunnels with. The real one may be in use by a run."""
    if _services(fleet) or all(spec.local for spec in specs):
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


def _check_plan(plan: Plan, fleet: Fleet, examined: Sequence[Examination]) -> Iterator[Advice]:
    yield from (warning("matrix", text) for text in plan.warnings)
    if examined and not on_demand(fleet):
        yield from check_cells(plan.cells, examined)
    if fleet.mirrors.rewrites:
        yield from check_rewrites(plan.cells)


def _check_controller(fleet: Fleet, home: Path) -> Iterator[Advice]:
    for folder, setting in ((home, "FARM_HOME"), (fleet.cache.dir, "`cache.dir`")):
        if folder:
            free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
            yield from low_disk(str(folder), free, f"Free some space, or move {setting} to a larger disk.")
    if (archives := fleet.mirrors.archives) and not archives.is_dir():
        cause, remedy = f"`mirrors.archives`, {archives}, is not a folder", "`farm mirror add` creates it."
        yield warning("mirror", cause, remedy)
    try:
        downloader_config(fleet.mirrors.rewrites)
    except FarmError as failure:
        yield error("mirror", str(failure), failure.remedy)
    if fleet.cache.s3:
        yield from _check_bucket(fleet.cache.s3)
    if on_demand(fleet):
        cause = "the nodes that exist only during a run, such as Slurm's, were not examined"
        yield note("node", cause)


def _check_bucket(url: str) -> Iterator[Advice]:
    from farm.cache.s3.bucket import Bucket
    from farm.cache.s3.objects import Objects

    try:
        bucket = Bucket(url, attempts=1, timeout=5)
        with bucket.explained():
            Objects(bucket).check()
    except FarmError as failure:
        yield error("cache", str(failure), failure.remedy)


def _examine_node(node: Node, fleet: Fleet, rehearsal: Rehearsal, embedded: OwnCache | None) -> Examination:
    """Gathers what the checks judge. It installs no tool."""
    facts = measure_facts(node)
    host = node.call(EXAMINE_HOST, node.chosen_store)
    forecasts, problems = rehearsal.on(node, facts)
    provisioner = Provisioner(fleet)
    probes = {key: node.call(PROBE_CACHE, remote_of(endpoint)) for key, endpoint in _services(fleet).items()}
    if embedded:
        probes["cache"] = _probe_tunnel(node, embedded)
    return Examination(
        spec=node.spec,
        facts=facts,
        host=host,
        installed_cuda=tuple(
            it.version for it in node.call(LIST_INSTALLED, node.chosen_store) if it.name == "cuda"
        ),
        toolchains={goal.needs: _readiness(provisioner, node, goal, it) for goal, it in forecasts.items()},
        problems=problems,
        no_images=node.call(FIND_HINDRANCE, None),
        unreachable={key: probe.problem for key, probe in probes.items() if probe.problem},
        cache_lacks_leases=probes.get("cache") in (CacheProbe(), CacheProbe(own=True, read_only=True)),
    )


def _services(fleet: Fleet) -> dict[str, Endpoint]:
    executor = fleet.remote_execution.endpoint if fleet.remote_execution else None
    services = {"cache": fleet.cache.endpoint, "remote_execution": executor}
    return {key: endpoint for key, endpoint in services.items() if endpoint}


def _probe_tunnel(node: Node, embedded: OwnCache) -> CacheProbe:
    try:
        return node.call(PROBE_CACHE, embedded.reach(node))
    except FarmError as failure:
        return CacheProbe(f"{failure.cause}. {failure.remedy}".strip())


def _readiness(provisioner: Provisioner, node: Node, goal: Goal, forecast: Forecast) -> Readiness:
    if forecast.orders or forecast.errors:
        return NotInstalled(titles=() if forecast.errors else tuple(order.title for order in forecast.orders))
    try:
        return provisioner.ensure(node, goal.needs, workspace=goal.workspace)
    except NodeLost:
        raise
    except FarmError as failure:
        return failure
