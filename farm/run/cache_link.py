"""A run's cache, and each node's way to it."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable
from pathlib import Path

from farm.agent.bazel.flags import TLS_FLAGS, Remote
from farm.agent.call import Json
from farm.cache.embedded import EmbeddedCache
from farm.config.fleet import Endpoint, Fleet, NodeSpec
from farm.errors import FleetError
from farm.nodes.node import Node
from farm.nodes.tunnel.tunnels import Tunnels


def describe(endpoint: Endpoint) -> Json:
    """An endpoint as the agent takes it."""
    return for_agent(_remote(endpoint))


def for_agent(remote: Remote) -> Json:
    return {"url": remote.url, "instance": remote.instance, "headers": dict(remote.headers), **remote.pems}


def _remote(endpoint: Endpoint) -> Remote:
    pems = {name: path.read_text() for name in TLS_FLAGS if (path := getattr(endpoint, name))}
    return Remote(url=endpoint.url, instance=endpoint.instance, headers=endpoint.headers, pems=pems)


class ExternalCache:
    """A cache or a Remote Execution service that already runs. Nodes reach it by themselves."""

    def __init__(self, fleet: Fleet, endpoint: Endpoint) -> None:
        self._fleet = fleet
        self._remote = _remote(endpoint)

    def start(self) -> None:
        pass

    def wait_ready(self) -> None:
        pass

    def revive(self) -> None:
        pass

    def stop(self, progress: Callable[[str], None]) -> str | None:
        return None

    def reach(self, node: Node) -> Remote:
        answer = node.call_untyped("net.leases.probe", {"endpoint": for_agent(self._remote)})
        if not answer["reachable"]:
            remedy = "Check the address in the fleet file, as this node sees it, and that the service runs."
            raise FleetError(
                f"cannot use {self._remote.url}: {answer['problem']}", place=node.name, remedy=remedy
            )
        if executor := self._fleet.remote_execution:
            return dataclasses.replace(
                self._remote, executor_jobs=executor.jobs, properties=executor.properties
            )
        own, downloads = answer["leases"], bool(self._fleet.cache.download_hosts)
        return dataclasses.replace(self._remote, own=own, compress=own, downloads=downloads)


class OwnCache:
    """The embedded cache and the tunnels to it. Both outlive the controller, and a new one finds them."""

    def __init__(self, fleet: Fleet, home: Path, state: Path) -> None:
        spec = fleet.cache
        self._downloads = bool(spec.download_hosts)
        self._cache = EmbeddedCache(
            state,
            spec.dir or home / "cache",
            s3=spec.s3,
            max_size=spec.max_size,
            download_hosts=spec.download_hosts,
        )
        self._tunnels = Tunnels(state, fleet, self._cache.port)
        self._ready = threading.Event()
        self._tunnelled: dict[str, NodeSpec] = {}

    def start(self) -> None:
        self._cache.start()

    def wait_ready(self) -> None:
        self._cache.wait_ready()
        self._ready.set()

    def revive(self) -> None:
        self._cache.start()
        # Any one tunnel will do: opening it restarts their keeper, which restores the others.
        for spec in list(self._tunnelled.values())[:1]:
            try:
                self._tunnels.open(spec)
            except FleetError:
                self._tunnelled[spec.name] = self._tunnelled.pop(spec.name)

    def stop(self, progress: Callable[[str], None]) -> str | None:
        with contextlib.suppress(FleetError):
            self._tunnels.stop()
        return self._cache.stop(progress)

    def reach(self, node: Node) -> Remote:
        self._ready.wait()
        port = self._tunnels.open(node.spec)
        self._tunnelled[node.name] = node.spec
        return Remote(
            url=f"grpc://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {self._cache.token}"},
            own=True,
            compress=not node.spec.local,
            downloads=self._downloads,
        )


CacheLink = OwnCache | ExternalCache


def link_cache(fleet: Fleet, home: Path, state: Path) -> CacheLink:
    endpoint = fleet.remote_execution.endpoint if fleet.remote_execution else fleet.cache.endpoint
    return ExternalCache(fleet, endpoint) if endpoint else OwnCache(fleet, home, state)
