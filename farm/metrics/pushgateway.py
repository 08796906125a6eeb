"""Pushing to a Pushgateway, which replaces values and never adds them up.

CI machines come and go, each with an empty history, so farm does the adding: it reads the gateway's counters
and raises each by what this history has gained since its last push. There is one group for each matrix and
one for the nodes, however many controllers push.
"""

import base64
import functools
import urllib.parse
import urllib.request
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from prometheus_client import push_to_gateway
from prometheus_client.parser import text_string_to_metric_families

from farm.metrics.families import Family, SampleCollector, Samples, Series
from farm.metrics.ledger import Ledger

JOB = "farm"
TIMEOUT = 5
COUNTERS = {family.metric: family for family in Family if family.is_counter}


@dataclass(frozen=True)
class Gateway:
    """A Pushgateway is reached at this address, with these headers to log in."""

    url: str
    """Without its user and password."""
    headers: Mapping[str, str] = field(repr=False)

    @classmethod
    def parse(cls, address: str) -> "Gateway":
        scheme, _, rest = address.strip().rpartition("://")
        login, _, place = rest.rpartition("@")
        basic = base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()
        url = f"{scheme or 'http'}://{place}".rstrip("/").removesuffix("/metrics")
        return cls(url, {"Authorization": f"Basic {basic}"} if login else {})


def push(gateway: Gateway, ledger: Ledger, matrices: Collection[str]) -> None:
    ours, theirs, pushed = ledger.samples(), _read_counters(gateway), ledger.pushed(gateway.url)
    for matrix in (*sorted(matrices), None):
        totals = _group(ours, matrix)
        shown = added_up(totals, _group(theirs, matrix), pushed)
        grouping = {"matrix": matrix} if matrix else {}
        push_to_gateway(
            gateway.url, JOB, SampleCollector(shown), grouping, handler=functools.partial(_put, gateway)
        )
        counters = (series for series in totals if series.metric in COUNTERS)
        ledger.note_push(gateway.url, {series: (totals[series], shown[series]) for series in counters})


def added_up(ours: Samples, theirs: Samples, pushed: Mapping[Series, tuple[float, float]]) -> Samples:
    """Our gauges, and the gateway's counters with our news added. One that it forgot goes on where it was."""
    shown = theirs | ours
    for series, total in ours.items():
        if series.metric in COUNTERS:
            total_then, shown_then = pushed.get(series, (0, 0))
            shown[series] = max(theirs.get(series, 0), shown_then) + (total - total_then)
    return shown


def _group(samples: Samples, matrix: str | None) -> Samples:
    return {series: value for series, value in samples.items() if dict(series.labels).get("matrix") == matrix}


def _read_counters(gateway: Gateway) -> Samples:
    request = urllib.request.Request(f"{gateway.url}/metrics", headers=dict(gateway.headers))
    with urllib.request.urlopen(request, timeout=TIMEOUT) as response:
        # A shared gateway holds much else, and the parser is slow.
        lines = [line for line in map(bytes.decode, response) if line.partition("{")[0] in COUNTERS]
    return {
        COUNTERS[sample.name].labelled(**sample.labels | {"job": ""}): sample.value
        for family in text_string_to_metric_families("".join(lines))
        for sample in family.samples
        if sample.labels.get("job") == JOB and not sample.labels.get("instance")
    }


def _put(
    gateway: Gateway, url: str, method: str, timeout: float, headers: Sequence[tuple[str, str]], data: bytes
) -> Callable[[], None]:
    """A `handler` for prometheus-client."""
    request = urllib.request.Request(url, data, {**dict(headers), **gateway.headers}, method=method)
    return lambda: urllib.request.urlopen(request, timeout=TIMEOUT).close()
