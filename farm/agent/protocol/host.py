"""The node itself: what it has, the tunnel's end there, and freeing space in its root."""

from typing import Mapping, NamedTuple, Optional, Sequence

from farm.agent.protocol.jobs import LockName
from farm.agent.protocol.operation import Operation

BATCH_JOB = "FARM_BATCH_JOB"
"""Set in each step that farm starts in a Slurm allocation."""
MEMORY_PER_JOB = 2 << 30
"""nvcc, and gcc on template-heavy code, peak at about this much."""


class Gpu(NamedTuple):
    """A GPU, or a MIG instance, that builds on a node may use."""

    name: str
    compute_cap: str
    """Dotted, such as `8.6`. Empty if the driver would not say."""
    memory: int
    """0 for a GPU that shares the machine's memory."""
    driver: str


class Facts(NamedTuple):
    """What a node has. Its cores and memory are what cgroups and Slurm leave to farm."""

    arch: str
    cores: int
    memory: int
    free_disk: int
    gpus: Sequence[Gpu] = ()
    gpu_problem: str = ""
    """Why nvidia-smi, though installed, listed no GPU."""
    clock_offset: float = 0.0
    """Seconds by which the node's clock is surely ahead of the controller's; negative if behind."""

    @property
    def default_jobs(self) -> int:
        return max(1, min(self.cores, self.memory // MEMORY_PER_JOB))


class Volume(NamedTuple):
    """The file system that holds `path`."""

    path: str
    kind: str
    free: int
    free_inodes: Optional[int]
    runs_programs: bool


class Host(NamedTuple):
    """What `farm doctor` asks of a node beyond its facts."""

    root: Volume
    store: Volume
    open_files: Optional[int]
    gcc: Optional[str]
    libc: str
    python: str


class ProgramQuery(NamedTuple):
    """Programs to look for on a PATH, or in the system's folders if that is empty."""

    names: Sequence[str]
    path: Sequence[str]


class RelayRequest(NamedTuple):
    """The port that a relay is to listen on, if it had one before, and the secret that takes it over."""

    port: Optional[int]
    secret: str


class SweepRequest(NamedTuple):
    """Asks a node to remove what farm has not used for `older_than` seconds."""

    older_than: float
    dry_run: bool


class Swept(NamedTuple):
    """What a node freed, in bytes by kind, and how many jobs it kept because their results are unfetched."""

    freed: Mapping[str, int]
    awaited: int


class SelfStop(NamedTuple):
    """A shell command for a node to run once nobody has used it for `after` seconds."""

    command: str
    after: float
    lock: LockName


MEASURE_FACTS = Operation[None, Facts, float]("host.checkup.facts")
"""First reports the node's clock, so that a slow nvidia-smi is not mistaken for a wrong one."""
EXAMINE_HOST = Operation[Optional[str], Host, None]("host.checkup.examine")
MEASURE_STORE = Operation[Optional[str], Volume, None]("host.checkup.store_volume")
FIND_ABSENT = Operation[ProgramQuery, Sequence[str], None]("host.checkup.absent_programs")
RELAY = Operation[RelayRequest, None, int]("net.relay.serve")
"""Reports its port, and then carries frames of `farm.system.streams` both ways for as long as it lives."""
ARM_SELF_STOP = Operation[SelfStop, None, None]("host.self_stop.arm")
SWEEP = Operation[SweepRequest, Optional[Swept], None]("host.cleanup.sweep")
"""Touches nothing, and answers with nothing, while a job runs on the node."""
