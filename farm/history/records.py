"""A run, as the journal keeps it. Times are Unix seconds. A new field needs a default, so old runs open."""

from dataclasses import dataclass, field
from enum import StrEnum

STEPS = ("queue", "provision", "source", "configure", "analysis", "execution", "package", "verify")
UNTESTED = "The smoke test did not run"
"""How a cell's note begins. In a run from before there were `checks`, nothing else says so."""


class Status(StrEnum):
    """A run, a cell or an attempt is in one of these states."""

    QUEUED = "queued"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self not in (Status.QUEUED, Status.RUNNING)


class Blame(StrEnum):
    """A failure is the fault of the project's code, or of the fleet that built it."""

    CODE = "code"
    FLEET = "fleet"


@dataclass(frozen=True, kw_only=True)
class Failure:
    """A failure says why a cell or an attempt did not pass, and what to do about it."""

    blame: Blame
    cause: str
    fix: str = ""
    line: int | None = None
    """In the cell's log."""
    text: str = ""
    """That line."""


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """An artifact is a file that a cell built and that farm brought back."""

    path: str
    """Relative to the run's `out`."""
    sha256: str
    size: int


class Check(StrEnum):
    """What became of one of the checks that a cell asks for. One that failed is the cell's failure."""

    PASSED = "passed"
    NOT_RUN = "not run"
    """No node could run it, so the cell's artifacts are not released."""


@dataclass(frozen=True, kw_only=True)
class TargetResult:
    """This is how one of a cell's test targets did."""

    label: str
    status: str
    """Bazel's word: PASSED, FLAKY, FAILED, TIMEOUT, or another for a test that did not run to its end."""
    seconds: float = 0
    cached: bool = False
    node: str = ""
    log: str = ""
    """Relative to the run's `out`."""
    excerpt: str = ""
    """The end of the log of one that failed."""

    @property
    def passed(self) -> bool:
        return self.status in ("PASSED", "FLAKY")

    @property
    def failed(self) -> bool:
        return self.status in ("FAILED", "TIMEOUT", "REMOTE_FAILURE")


@dataclass(frozen=True, kw_only=True)
class SlowAction:
    """This Bazel action was among the slowest that a cell ran."""

    target: str
    mnemonic: str
    output: str
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    """Something that kept a cell from sharing with another."""

    reason: str
    actions: int
    seconds: float
    examples: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Compiles:
    """What became of the compiles inside the actions that were run."""

    run: int = 0
    shared: int = 0
    seconds: float = 0
    saved_seconds: float = 0
    """What the shared ones took where they did run."""
    ran_alone: int = 0
    """Those that were killed, and were run again with the node to themselves."""
    peak_bytes: int = 0
    not_shared: tuple[Obstacle, ...] = ()
    """Each reason once, the costliest first."""


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """A stretch of one node's time, spent on one cell."""

    job: str
    node: str
    started: float
    finished: float | None = None
    status: Status = Status.RUNNING
    helper: bool = False
    """The node joined a cell that another node owns."""
    executed: int = 0
    failure: Failure | None = None


@dataclass(frozen=True, kw_only=True)
class CellRecord:
    """The history keeps this about one cell of a run: its result, times and artifacts."""

    id: str
    matrix: str
    values: dict[str, str]
    status: Status = Status.QUEUED
    allow_failure: bool = False
    node: str | None = None
    seconds: float = 0
    """From its first attempt's start to its end."""
    steps: dict[str, float] = field(default_factory=dict)
    """Seconds, for those of `STEPS` that it went through."""
    executed: int = 0
    cached: int = 0
    critical_path_seconds: float = 0
    lease_wait_seconds: float = 0
    """How long its node had a free slot while other nodes ran what it needed."""
    compile_seconds: float = 0
    saved_seconds: float = 0
    """What its cached actions took where they did run."""
    compiles: Compiles = Compiles()
    slowest: tuple[SlowAction, ...] = ()
    target_seconds: dict[str, float] = field(default_factory=dict)
    """The compile time of its costliest targets."""
    commit: str | None = None
    toolchain: dict[str, str] = field(default_factory=dict)
    """Versions, by tool."""
    fingerprint: str = ""
    key: dict[str, str] = field(default_factory=dict)
    """All that farm put into every action's key: a hash of each value, by a name that a user knows."""
    artifacts: tuple[Artifact, ...] = ()
    variant: str = ""
    """The local version that tells its wheels from other cells'."""
    checks: dict[str, Check] = field(default_factory=dict)
    tests: tuple[TargetResult, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    failure: Failure | None = None
    notes: tuple[str, ...] = ()

    @property
    def retries(self) -> int:
        return max(0, sum(not attempt.helper for attempt in self.attempts) - 1)

    @property
    def is_releasable(self) -> bool:
        untested = Check.NOT_RUN in self.checks.values() or any(it.startswith(UNTESTED) for it in self.notes)
        return self.status is Status.PASSED and not untested


@dataclass(frozen=True, kw_only=True)
class NodeRecord:
    """The history keeps this about a node's part in a run."""

    name: str
    jobs: int = 0
    lost: bool = False
    """It could not be reached, or was set aside."""
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The history keeps this about one run of a matrix, with its nodes and cells."""

    id: str
    matrix: str
    started: float
    out: str
    status: Status = Status.RUNNING
    finished: float | None = None
    leases: bool = True
    named: bool = False
    """`--name` gave it the name in `matrix`."""
    nodes: tuple[NodeRecord, ...] = ()
    cells: tuple[CellRecord, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_timed(self) -> bool:
        """False if there were actions and none has a time, as with Bazel 4. Zero would then be untrue."""
        has_times = any(cell.compile_seconds or cell.saved_seconds for cell in self.cells)
        return has_times or not any(cell.executed or cell.cached for cell in self.cells)

    @property
    def visited_nodes(self) -> frozenset[str]:
        return frozenset(attempt.node for cell in self.cells for attempt in cell.attempts)
