"""All that passes between the scheduler and the rest of a run: events come in, and commands go out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from farm.agent.protocol.host import Facts
from farm.agent.protocol.turns import Standing
from farm.config.fleet import NodeSpec
from farm.history.records import Artifact, CellRecord, Check, Failure, RunRecord, Status, TargetResult
from farm.matrix.cell import Cell
from farm.nodes.providers.provider import Supply


class Now(NamedTuple):
    """The time by two clocks: records take the wall's, and patience is measured by one that never jumps."""

    wall: float
    steady: float


class Stage(Enum):
    """The stages of an attempt, in order. `farm.run.attempt` carries them out."""

    PROVISION = auto()
    SEND = auto()
    BUILD = auto()
    COLLECT = auto()
    CHECK = auto()
    SMOKE = auto()
    PUBLISH = auto()


class Ending(Enum):
    """How an attempt ended, which decides whether the cell gets another."""

    PASSED = auto()
    CANCELLED = auto()
    FAILED = auto()
    """No other node would do better."""
    NODE_FAILED = auto()
    OUT_OF_MEMORY = auto()
    NODE_BUSY = auto()
    """A build that did not wait for its turn has the node, so nothing was tried."""
    CANNOT_HELP = auto()
    """The node's action keys would differ from the owner's, so nothing was tried."""

    @property
    def status(self) -> Status:
        if self in (Ending.NODE_BUSY, Ending.CANNOT_HELP):
            return Status.QUEUED
        return {Ending.PASSED: Status.PASSED, Ending.CANCELLED: Status.CANCELLED}.get(self, Status.FAILED)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What an attempt learnt about its cell. These are fields of `CellRecord`."""

    steps: dict[str, float]
    cached: int = 0
    critical_path_seconds: float = 0
    lease_wait_seconds: float = 0
    commit: str | None = None
    toolchain: dict[str, str] = field(default_factory=dict)
    fingerprint: str = ""
    key: dict[str, str] = field(default_factory=dict)
    artifacts: tuple[Artifact, ...] = ()
    variant: str = ""
    checks: dict[str, Check] = field(default_factory=dict)
    tests: tuple[TargetResult, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """The end of an attempt."""

    ending: Ending
    failure: Failure | None = None
    executed: int = 0
    findings: Findings | None = None


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far an attempt has come, for the display and for choosing which cell to help."""

    step: str = "provision"
    detail: str = ""
    fingerprint: str = ""
    done: int = 0
    total: int = 0
    backlog: int = 0
    """Actions that are ready, and that no node has a slot for."""
    executed: int | None = None
    """While Bazel runs, only leases tell."""


@dataclass(frozen=True)
class NodesOffered:
    """What each provider has now. A run's first event."""

    supplies: Sequence[Supply]


@dataclass(frozen=True)
class NodeConnected:
    """A node answers, and can reach the cache."""

    node: str
    facts: Facts


@dataclass(frozen=True)
class NodeSurveyed:
    """The answer to `Survey`, after which the node takes work."""

    node: str


@dataclass(frozen=True)
class CellsRefused:
    """These cells would fail on this node. They go to others, and fail untried if all refuse them."""

    node: str
    cells: Sequence[str]
    failure: Failure


@dataclass(frozen=True)
class TurnMoved:
    """The first answer to `AskTurn`, and each that differs from the last."""

    node: str
    turn: str
    standing: Standing


@dataclass(frozen=True)
class NodeUnreachable:
    """A node did not answer, or stopped answering."""

    node: str
    cause: str
    remedy: str = ""
    may_return: bool = True


@dataclass(frozen=True)
class StageReached:
    """An attempt asks to begin a stage, and waits for `Proceed` or `Drop`."""

    job: str
    stage: Stage


@dataclass(frozen=True)
class Progressed:
    """An attempt's latest progress."""

    job: str
    progress: Progress


@dataclass(frozen=True)
class AttemptEnded:
    """An attempt has nothing left on its node."""

    job: str
    outcome: Outcome


@dataclass(frozen=True)
class Noted:
    """Something that the user should be told once, and that the run's record keeps."""

    message: str


@dataclass(frozen=True)
class CannotStart:
    """The cache or a provider failed before any cell was built."""

    failure: Failure


class Cancelled:
    """The user wants the run stopped."""


class Tick:
    """Time has passed."""


Event = (
    NodesOffered | NodeConnected | NodeSurveyed | CellsRefused | TurnMoved | NodeUnreachable
    | StageReached | Progressed | AttemptEnded
    | Noted | CannotStart | Cancelled | Tick
)  # fmt: skip


@dataclass(frozen=True)
class Connect:
    """Keep trying to reach this node."""

    spec: NodeSpec


@dataclass(frozen=True)
class Disconnect:
    """Its provider has taken the node back, or is about to."""

    node: str


@dataclass(frozen=True, kw_only=True)
class Survey:
    """Find out which of these cells the node could not build."""

    node: str
    cells: Sequence[Cell]
    has_strays: bool
    """Whether to stop this run's jobs there first, since nobody follows them."""
    resumed_job: str | None
    """The one job that is no stray."""


@dataclass(frozen=True, kw_only=True)
class AskTurn:
    """Go to the back of the node's line, which ends any turn that the run has there."""

    node: str
    turn: str
    helper: bool
    holding: bool = False
    """The run has a job there already, so it does not wait."""


@dataclass(frozen=True)
class LeaveLine:
    """Give up the run's place in the node's line, or its turn."""

    node: str


@dataclass(frozen=True, kw_only=True)
class Start:
    """Begin an attempt, or take up the one that an earlier controller began."""

    job: str
    node: str
    cell: Cell
    slots: int
    upstream: Sequence[CellRecord]
    """The cells that this one is built against."""
    helper: bool
    fingerprint: str
    """For a helper, the owner's toolchain."""


@dataclass(frozen=True)
class Proceed:
    """The attempt may begin the stage that it asked for."""

    job: str


@dataclass(frozen=True)
class Stop:
    """Stop the attempt's job on its node, and report its end."""

    job: str


@dataclass(frozen=True)
class Drop:
    """The attempt is over as far as the run is concerned. Begin nothing more for it."""

    job: str


@dataclass(frozen=True)
class SaveCell:
    """Write a cell's record to the history, before acting on any later command."""

    cell: CellRecord
    is_news: bool
    """Whether its status changed."""


@dataclass(frozen=True)
class SaveRun:
    """Write the run's own record, which leaves the cells out."""

    run: RunRecord


@dataclass(frozen=True)
class Say:
    """Tell the user."""

    message: str


Command = (
    Connect | Disconnect | Survey | AskTurn | LeaveLine
    | Start | Proceed | Stop | Drop
    | SaveCell | SaveRun | Say
)  # fmt: skip
