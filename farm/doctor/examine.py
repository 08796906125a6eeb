"""Gathers what the checks judge. It installs no tool."""

from farm.agent.protocol.bazel import PROBE_CACHE, CacheProbe
from farm.config.fleet import Endpoint, Fleet
from farm.doctor.records import Disk, Examination, Host, NotInstalled, Readiness
from farm.doctor.rehearsal import Rehearsal
from farm.errors import FarmError, NodeLost
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.run.cache_link import OwnCache, remote_of
from farm.toolchains.lookup import Forecast, Goal
from farm.toolchains.provision import Provisioner
from farm.toolchains.store import chosen_store, installed


def examine(node: Node, fleet: Fleet, rehearsal: Rehearsal, embedded: OwnCache | None) -> Examination:
    facts = measure_facts(node)
    host = node.call_untyped("host.checkup.measure", {"store": chosen_store(node)})
    forecasts, problems = rehearsal.on(node, facts)
    provisioner = Provisioner(fleet)
    probes = {key: node.call(PROBE_CACHE, remote_of(endpoint)) for key, endpoint in services(fleet).items()}
    if embedded:
        probes["cache"] = _probe_tunnel(node, embedded)
    return Examination(
        spec=node.spec,
        facts=facts,
        host=Host(**{**host, "root": Disk(**host["root"]), "store": Disk(**host["store"])}),
        installed_cuda=tuple(tool.version for tool in installed(node) if tool.name == "cuda"),
        toolchains={goal.needs: _readiness(provisioner, node, goal, it) for goal, it in forecasts.items()},
        problems=problems,
        unreachable={key: probe.problem for key, probe in probes.items() if probe.problem},
        cache_lacks_leases=probes.get("cache") in (CacheProbe(), CacheProbe(own=True, read_only=True)),
    )


def services(fleet: Fleet) -> dict[str, Endpoint]:
    executor = fleet.remote_execution.endpoint if fleet.remote_execution else None
    services = {"cache": fleet.cache.endpoint, "remote_execution": executor}
    return {key: endpoint for key, endpoint in services.items() if endpoint}


def _probe_tunnel(node: Node, embedded: OwnCache) -> CacheProbe:
    try:
        return node.call(PROBE_CACHE, embedded.reach(node))
    except FarmError as error:
        return CacheProbe(f"{error.cause}. {error.remedy}".strip())


def _readiness(provisioner: Provisioner, node: Node, goal: Goal, forecast: Forecast) -> Readiness:
    if forecast.orders or forecast.errors:
        return NotInstalled(titles=() if forecast.errors else tuple(order.title for order in forecast.orders))
    try:
        return provisioner.ensure(node, goal.needs, workspace=goal.workspace)
    except NodeLost:
        raise
    except FarmError as error:
        return error
