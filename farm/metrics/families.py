"""Every metric that farm exports about its builds, and the text that Prometheus reads."""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector


class Family(Enum):
    """A member's value is its help text. Those that end in `_TOTAL` are counters, and the rest gauges."""

    CELL_DURATION_SECONDS = "How long the cell's latest build took, without its time in the queue."
    CELL_STEP_DURATION_SECONDS = "How long each step of the cell's latest build took."
    CELL_CRITICAL_PATH_SECONDS = "The longest chain of dependent actions in the cell's latest build."
    CELL_LATEST_ACTIONS = "Actions in the cell's latest build, executed or cached."
    CELL_ARTIFACT_BYTES = "The size of all the artifacts of the cell's latest build."
    CELL_LAST_SUCCESS_TIMESTAMP_SECONDS = "When the cell last passed."
    CELL_BUILDS_TOTAL = "Builds of the cell, by how they ended."
    CELL_BUILD_SECONDS_TOTAL = "Time that the cell's passed and failed builds took."
    CELL_ACTIONS_TOTAL = "Actions, executed or cached."
    CELL_COMPILE_SECONDS_TOTAL = "Time that the executed actions took."
    CELL_SAVED_SECONDS_TOTAL = "Time that the cached actions took where they did run."
    CELL_COMPILES_TOTAL = "Compiles inside the executed actions: run, or shared by their content."
    CELL_COMPILES_SAVED_SECONDS_TOTAL = "Time that the shared compiles took where they did run."
    CELL_LEASE_WAIT_SECONDS_TOTAL = "Time with a free slot, while other nodes ran what the cell needed."
    CELL_RETRIES_TOTAL = "Attempts after the first."

    MATRIX_DURATION_SECONDS = "How long the matrix's latest passed run took."
    MATRIX_LAST_SUCCESS_TIMESTAMP_SECONDS = "When a run of the matrix last passed."
    MATRIX_SOURCE_INFO = "Each commit that the matrix's latest passed run built."
    MATRIX_AXIS_INFO = "Each label that tells the matrix's cells apart."
    MATRIX_RUNS_TOTAL = "Runs of the matrix, by how they ended."
    TARGET_COMPILE_SECONDS = "The costliest targets of the matrix's latest run that compiled anything."

    NODE_UP = "1 if the node was usable in its latest run, 0 if it was lost or set aside."
    NODE_SLOTS = "How many actions the node runs at once; 0 while it is lost."
    NODE_LAST_RUN_TIMESTAMP_SECONDS = "When the node was last part of a run."
    NODE_AVAILABLE_SECONDS_TOTAL = "Time that the node was part of a run."
    NODE_BUSY_SECONDS_TOTAL = "Time that the node worked on a cell, its own or another's."
    NODE_EXECUTED_ACTIONS_TOTAL = "Actions that the node executed."
    NODE_FAULTS_TOTAL = "Attempts that failed on the node through a fault of the fleet, not of the code."

    UNFINISHED_RUNS = "Runs that have not ended: running, or interrupted and waiting for farm resume."
    UNFINISHED_CELLS = "Cells of the running runs: queued or running."
    NODE_ACTIVE_CELLS = "Cells that the node is working on now."

    @cached_property
    def metric(self) -> str:
        return f"farm_{self.name.lower()}"

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_TOTAL")

    def labelled(self, /, **labels: str) -> "Series":
        # To Prometheus an empty label is an absent one, and two spellings of one series are an error.
        return Series(self.metric, tuple(sorted(label for label in labels.items() if label[1])))


class Series(NamedTuple):
    """A series is one metric with one set of labels."""

    metric: str
    labels: tuple[tuple[str, str], ...]


Samples = dict[Series, float]


class SampleCollector(Collector):
    """This hands samples to prometheus-client in the form that it takes."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples

    def collect(self) -> Iterable[Metric]:
        by_metric = defaultdict(list)
        for series, value in sorted(self._samples.items()):
            by_metric[series.metric].append((dict(series.labels), value))
        for family in Family:
            kind = "counter" if family.is_counter else "gauge"
            metric = Metric(family.metric.removesuffix("_total"), family.value, kind)
            for labels, value in by_metric[family.metric]:
                metric.add_sample(family.metric, labels, value)
            yield metric


def as_text(samples: Samples) -> bytes:
    return generate_latest(SampleCollector(samples))
