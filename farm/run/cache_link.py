"""A run's cache, and each node's way to it."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

from farm.agent.protocol.bazel import DELIVER_OUTBOX, PROBE_CACHE, Remote
from farm.cache.embedded.control import EmbeddedCache
from farm.config.fleet import Endpoint, Fleet
from farm.errors import FleetError
from farm.nodes.node import Node
from farm.nodes.tunnel.tunnels import Tunnels


def remote_of(endpoint: Endpoint) -> Remote:
    names = ("ca_certificate", "client_certificate", "client_key")
    pems = {name: path.read_text() for name in names if (path := getattr(endpoint, name))}
    return Remote(endpoint.url, endpoint.instance, dict(endpoint.headers), pems)


class CacheLink:
    """A cache or a Remote Execution service. One that already runs needs no care, so here none is taken."""

    def start(self) -> None: ...

    def wait_ready(self) -> None: ...

    def revive(self) -> str | None:
        """Restarts what has died or hangs. Returns a note for the user if it was the cache."""

    def leave(self) -> None:
        """Has it stop by itself, without waiting for that."""

    def stop(self, progress: Callable[[str], None]) -> str | None:
        """Returns a note for the user if something had to be left undone."""

    def reach(self, node: Node) -> Remote:
        """The node's way to the cache, by which it also hands in what it built without it."""
        remote = self._find_way(node)
        node.call(DELIVER_OUTBOX, remote)
        return remote

    def _find_way(self, node: Node) -> Remote:
        raise NotImplementedError


class ExternalCache(CacheLink):
    """A service that nodes reach by themselves."""

    def __init__(self, fleet: Fleet, endpoint: Endpoint) -> None:
        self._fleet, self._remote = fleet, remote_of(endpoint)

    def _find_way(self, node: Node) -> Remote:
        probe = node.call(PROBE_CACHE, self._remote)
        if probe.problem:
            remedy = "Check the address in the fleet file, as this node sees it, and that the service runs."
            raise FleetError(
                f"cannot use {self._remote.url}: {probe.problem}", place=node.name, remedy=remedy
            )
        if executor := self._fleet.remote_execution:
            return self._remote._replace(executor_jobs=executor.jobs, properties=dict(executor.properties))
        downloads = bool(self._fleet.cache.download_hosts)
        return self._remote._replace(
            own=probe.own, read_only=probe.read_only, compress=probe.own, downloads=downloads
        )


class OwnCache(CacheLink):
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

    def start(self) -> None:
        self._cache.start()

    def wait_ready(self) -> None:
        self._cache.wait_ready()
        self._ready.set()

    def revive(self) -> str | None:
        trouble = self._cache.revive()
        self._tunnels.revive()
        return trouble and f"warning: the cache {trouble}, and was restarted. Its log is {self._cache.log}."

    def leave(self) -> None:
        self._tunnels.stop()
        self._cache.ask_to_stop()

    def stop(self, progress: Callable[[str], None]) -> str | None:
        with contextlib.suppress(FleetError):
            self._tunnels.stop()
        return self._cache.stop(progress)

    def _find_way(self, node: Node) -> Remote:
        self._ready.wait()
        port = self._tunnels.open(node.spec)
        return Remote(
            url=f"grpc://127.0.0.1:{port}",
            headers={"authorization": f"Bearer {self._cache.token}"},
            own=True,
            compress=not node.spec.local,
            downloads=self._downloads,
            identity=self._cache.identity,
        )


def link_cache(fleet: Fleet, home: Path, state: Path) -> CacheLink:
    endpoint = fleet.remote_execution.endpoint if fleet.remote_execution else fleet.cache.endpoint
    return ExternalCache(fleet, endpoint) if endpoint else OwnCache(fleet, home, state)
