"""Handing a finished run to the monitoring system, which must never fail or hold up a build.

A Pushgateway replaces values and never adds them up. CI machines come and go, each with an empty history, so
farm does the adding: it reads the gateway's counters and raises each by what this history has gained since
its last push. There is one group for each matrix and one for the nodes, however many controllers push.
"""

import base64
import functools
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client import push_to_gateway
from prometheus_client.parser import text_string_to_metric_families

from farm.config.fleet import MetricsSpec
from farm.history.journal import Journal
from farm.history.records import RunRecord
from farm.metrics.families import Family, SampleCollector, Samples, Series, as_text
from farm.metrics.ledger import open_ledger
from farm.metrics.names import labelled
from farm.system.files import locked, write_text
from farm.system.threads import in_background

PATIENCE = 15.0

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


def export_metrics(spec: MetricsSpec, journal: Journal, run: RunRecord) -> list[str]:
    """Returns a warning for each export that failed, within `PATIENCE` seconds. The run is already saved."""
    exports: dict[str, Callable[[], None]] = {}
    if spec.textfile:
        exports[str(spec.textfile)] = functools.partial(_write_textfile, spec.textfile, journal.home)
    if spec.pushgateway:
        gateway = Gateway.parse(spec.pushgateway)
        exports[gateway.url] = functools.partial(_push, gateway, journal.home, run)
    problems = dict.fromkeys(exports, f"not done after {PATIENCE:g} s")

    def attempt(place: str) -> None:
        try:
            exports[place]()
        except Exception as error:
            problems[place] = str(getattr(error, "reason", error))
        else:
            del problems[place]

    # A socket's timeout bounds neither a name lookup, nor a server that drips, nor a hung network disk.
    deadline = time.monotonic() + PATIENCE
    for thread in [in_background(attempt, place) for place in exports]:
        thread.join(deadline - time.monotonic())
    return [
        f"the metrics did not reach {place}: {problem}. The next run's export makes up for it."
        for place, problem in problems.copy().items()
    ]


def _write_textfile(path: Path, home: Path) -> None:
    with locked(str(home / "textfile.lock")), open_ledger(home) as ledger:
        ledger.catch_up()
        path.parent.mkdir(parents=True, exist_ok=True)
        # The node exporter runs as another user.
        write_text(str(path), as_text(ledger.samples()).decode(), mode=0o644)


def _push(gateway: Gateway, home: Path, run: RunRecord) -> None:
    with locked(str(home / "pushgateway.lock")), open_ledger(home) as ledger:
        ledger.catch_up()
        ours, theirs, pushed = ledger.samples(), _read_counters(gateway), ledger.pushed(gateway.url)
        cells = labelled(run, ledger.matrices()).cells
        for matrix in (*sorted({cell.matrix for cell in cells}), None):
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
