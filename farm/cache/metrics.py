"""The server's numbers at /metrics. They are read when Prometheus asks, so calls pay nothing for them."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from farm.cache.disk.entries import Disk
from farm.cache.leases.gate import LeaseGate
from farm.cache.settings import Address
from farm.cache.traffic import BOUNDS, Traffic
from farm.errors import FleetError

if TYPE_CHECKING:
    from farm.cache.s3.store import S3Store


def measure(traffic: Traffic, disk: Disk, gate: LeaseGate, s3: "S3Store | None") -> Iterator[Metric]:
    lookups = {"hit": traffic.hits, "miss": traffic.misses}
    yield _counters("action_lookups", "Action lookups answered.", "result", lookups)
    yield _counters("compile_lookups", "Lookups by compiler wrappers.", "result", traffic.compiles)
    moved = {"in": traffic.bytes_in, "out": traffic.bytes_out}
    yield _counters("transferred_bytes", "Bytes of blobs and results, as sent.", "direction", moved)
    yield _counters("refusals", "Calls and blobs turned down, misses aside.", "status", traffic.refusals)
    yield _counters("downloads", "Remote Asset requests.", "result", traffic.downloads)
    yield _durations(traffic)

    totals = disk.totals()
    yield _gauge("disk_bytes", "Disk space that entries take.", totals.cost)
    yield _gauge("disk_limit_bytes", "The limit on that space.", disk.limit)
    yield _gauge("disk_entries", "Blobs and results on disk.", totals.entries)
    yield _counter("evicted_bytes", "Disk space freed by eviction.", disk.evicted_bytes)
    yield _counter("damaged_entries", "Entries on disk that failed their checksum.", disk.damaged_entries)

    yield _gauge("s3_backlog_bytes", "Bytes waiting to go to S3.", totals.queued_bytes)
    yield _gauge("s3_backlog_objects", "Objects waiting to go to S3.", totals.queued_entries)
    yield _counter("s3_errors", "Requests to S3 that failed.", s3.errors + s3.backlog.errors if s3 else 0)
    yield _counter("s3_fetched_bytes", "Bytes of blobs read from S3.", s3.fetched_bytes if s3 else 0)

    sessions = gate.table.sessions.values()
    yield _gauge("lease_sessions", "Builds that take part in leases.", len(sessions))
    yield _gauge(
        "leases", "Actions that some node is running for all.", sum(len(it.leases) for it in sessions)
    )
    yield _gauge("compile_leases", "Compiles that some node runs for all.", len(gate.compiles.compiles))
    yield _gauge("held_lookups", "Lookups being held open.", len(gate.held))
    yield _counter("leases_granted", "Leases granted.", gate.table.granted)
    yield _counter("leases_abandoned", "Leases that ended with no result.", gate.table.abandoned)
    yield _counter("shared_results", "Held lookups answered with another node's result.", gate.shared)
    yield _counter("lease_wait_seconds", "Time that lookups were held.", gate.waited_seconds)


def serve_metrics(address: Address, read: Callable[[], Iterable[Metric]]) -> None:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_OnLoop(read))
    try:
        start_http_server(address.port, address.host, registry)
    except OSError as error:
        remedy = "Choose a free port, on an address of this machine."
        cause = f"cannot listen on {address}: {error.strerror}"
        raise FleetError(cause, place="--metrics-listen", remedy=remedy) from error


class _OnLoop(Collector):
    """Reads the numbers on the event loop, which owns them, for scrapes that arrive on other threads."""

    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read
        self._loop = asyncio.get_running_loop()

    def collect(self) -> list[Metric]:
        return asyncio.run_coroutine_threadsafe(self._collect(), self._loop).result(timeout=30)

    async def _collect(self) -> list[Metric]:
        return list(self._read())


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"farm_cache_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"farm_cache_{name}", meaning, value)


def _counters(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = CounterMetricFamily(f"farm_cache_{name}", meaning, labels=[label])
    for value, count in values.items():
        family.add_metric([value], count)
    return family


def _durations(traffic: Traffic) -> Metric:
    meaning = "Time to answer a call, any wait for a lease included."
    family = HistogramMetricFamily("farm_cache_request_duration_seconds", meaning, labels=["method"])
    bounds = [*(str(float(bound)) for bound in BOUNDS), "+Inf"]
    for method, durations in traffic.durations.items():
        family.add_metric(
            [method], list(zip(bounds, accumulate(durations.counts), strict=True)), durations.seconds
        )
    return family
