"""Handing a finished run to the monitoring system, which must never fail or hold up a build."""

import functools
import time
from collections.abc import Callable
from pathlib import Path

from farm.config.fleet import MetricsSpec
from farm.history.journal import Journal
from farm.history.records import RunRecord
from farm.metrics.families import as_text
from farm.metrics.ledger import open_ledger
from farm.metrics.pushgateway import Gateway, push
from farm.system.files import locked, write_text
from farm.system.threads import in_background

PATIENCE = 15.0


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
        push(gateway, ledger, {cell.matrix for cell in run.cells})
