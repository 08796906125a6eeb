"""Jobs. A job is one cell's steps on one node, and every operation on it is safe to repeat."""

import enum
from typing import Mapping, NamedTuple, Optional, Sequence

from farm.agent.protocol.bazel import BazelSpec
from farm.agent.protocol.operation import Operation

SHELL = "job.shell.main"
"""The program that opens a shell in an interactive job. It takes the job's id and, optionally, a command."""
LOOK_AHEAD = 16
"""How many compiles Bazel may start before there are slots for them, so that the longest can go first."""


class LockName(NamedTuple):
    """How the jobs of different runs recognise the node that they take turns on."""

    node: str
    shared: bool
    """Whether other people, with roots of their own, may use it too."""


class JobStep(NamedTuple):
    """A command to run in the workspace, with farm's `bazel` on its PATH."""

    phase: str
    name: str
    argv: Sequence[str]
    env: Mapping[str, str] = {}
    timeout: Optional[float] = None


class JobSpec(NamedTuple):
    """All that a node needs to run a job. It holds secrets."""

    id: str
    run: str
    cell: str
    lock: LockName
    interactive: bool
    """It is a person's shell, which the controller opens itself."""
    tree: str
    checkout: str
    """The folder that is to hold the source."""
    workspace: str
    env: Mapping[str, str]
    path: str
    bazel: BazelSpec
    steps: Sequence[JobStep]
    artifacts: Sequence[str]
    timeout: Optional[float]
    max_disk: Optional[int]
    slots: int
    sharers: int
    """How many nodes share leases, or 0 without them."""
    secrets: Sequence[str]
    shares_compiles: bool = False
    helper: bool = False
    """It only helps another node, so it stops as soon as another run wants this one."""


class JobStatus(NamedTuple):
    """A running job, some times a second."""

    step: str = "source"
    progress: Sequence[int] = ()
    """Bazel's count of finished actions and of all, once it has one."""
    backlog: int = 0
    stored: Optional[int] = None
    """How many results it has uploaded. Only leases tell."""
    beat: float = 0
    is_alone: bool = False
    """The cache has stopped answering, and the job goes on without it."""


class JobOutcome(enum.Enum):
    """How a job ended."""

    PASSED = "passed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"
    NO_ARTIFACT = "no-artifact"
    BUSY = "busy"
    DIED = "died"


class CallSummary(NamedTuple):
    """What one of a job's Bazel calls did."""

    key: Mapping[str, str]
    """A hash of each value in its salt."""
    exit_status: Optional[int] = None
    """None if Bazel died before it could say."""
    executed: int = 0
    cached: int = 0
    execution_seconds: float = 0
    critical_path_seconds: float = 0


class CompileRecord(NamedTuple):
    """One compile, or a link, which has no source. A job leaves a list of them in `compiles-1.json`."""

    source: str
    output: str
    shared: bool
    seconds: float
    """What the compiler took, here or where it did run."""
    waited: float
    """Seconds in which its action only waited, for a slot or for another node."""
    peak: int = 0
    why: str = ""
    """Why it was not shared."""
    ran_alone: bool = False
    """It was killed the first time."""


class JobResult(NamedTuple):
    """The end of a job."""

    outcome: JobOutcome
    step: str = ""
    status: int = 0
    """That step's exit status."""
    pattern: str = ""
    """The one that matched no artifact."""
    complaint: str = ""
    """The last words of a job that died."""
    uncached: str = ""
    """Why it did without the cache, if it did."""
    stored: int = 0
    starved: float = 0
    """How long it had a free slot while other nodes ran what it needed."""
    times: Mapping[str, float] = {}
    calls: Sequence[CallSummary] = ()


class Following(NamedTuple):
    """A job, and how much of its log the controller already has."""

    job: str
    offset: int


class RunJobs(NamedTuple):
    """The jobs of a run, but for one."""

    run: str
    keep: Optional[str] = None


class ResultFile(NamedTuple):
    """The file whose bytes follow: an artifact, or else a profile or a log of actions or compiles."""

    name: str
    is_artifact: bool
    is_program: bool


class RunningJob(NamedTuple):
    """A job as `farm nodes` shows it."""

    run: str
    cell: str
    started: float
    step: Optional[str] = None


class TrialSpec(NamedTuple):
    """A short check of what was built, which runs in an empty folder while the controller waits."""

    argv: Sequence[str]
    env: Mapping[str, str]
    timeout: float
    secrets: Sequence[str]


START_JOB = Operation[JobSpec, Sequence[str], None]("job.operations.start")
"""Starts the job unless it exists, or answers with the hashes of the source files that the node lacks."""
FOLLOW_JOB = Operation[Following, JobResult, JobStatus]("job.operations.follow")
"""Streams the log and the status until the job ends."""
CANCEL_JOB = Operation[str, None, None]("job.operations.cancel")
"""Returns at once. Whoever follows the job sees it end."""
COLLECT_JOB = Operation[str, None, ResultFile]("job.operations.collect")
STOP_JOBS = Operation[RunJobs, None, None]("job.operations.stop_run")
"""Returns when they have ended."""
LIST_JOBS = Operation[None, Sequence[RunningJob], None]("job.operations.current")
RUN_TRIAL = Operation[TrialSpec, Optional[int], None]("job.trial.run")
"""Streams its output, and answers with its exit status: none if it ran out of time."""
