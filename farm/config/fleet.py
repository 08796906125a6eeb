"""What `farm.yaml` says, as records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from farm.config.tools import ToolchainSpec


@dataclass(frozen=True, kw_only=True)
class NodeSpec:
    """The fleet file says this about one node: how to reach it, and what farm may use there."""

    name: str
    local: bool = False
    host: str | None = None
    """The SSH destination, if it is not the name."""
    user: str | None = None
    port: int | None = None
    identity_file: str | None = None
    root: str | None = None
    """Where farm keeps its work on the node. Absolute for a local node."""
    toolchains: str | None = None
    """The toolchain store on the node."""
    jobs: int | None = None
    max_disk: int | None = None
    """The most bytes that builds leave under `root`."""
    labels: frozenset[str] = frozenset()
    slurm_job: str | None = None
    """The allocation that this node is. `local` and `host` then say where Slurm's commands run."""
    known_hosts: str | None = None
    """A file for its host key alone, under its name, since a new machine may have an old one's address."""

    @property
    def is_this_machine(self) -> bool:
        return self.local and not self.slurm_job

    @property
    def is_open_to_others(self) -> bool:
        """Whether other people may build there at the same time. A cluster keeps them apart by itself."""
        return not self.local and not self.slurm_job


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """A gRPC service that already runs: a cache, or a Remote Execution service."""

    url: str
    instance: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Secret. A token is here as `authorization: Bearer ...`."""
    ca_certificate: Path | None = None
    client_certificate: Path | None = None
    client_key: Path | None = None


@dataclass(frozen=True, kw_only=True)
class CacheSpec:
    """The fleet file says here which cache the builds share."""

    endpoint: Endpoint | None = None
    """Without one the cache is embedded, and the other fields apply."""
    s3: str | None = None
    dir: Path | None = None
    max_size: int | None = None
    download_hosts: tuple[str, ...] = ()
    """Hosts that the cache fetches archives from for the nodes. For an endpoint, any entry turns that on."""


@dataclass(frozen=True, kw_only=True)
class RemoteExecution:
    """This Remote Execution service runs the actions in place of the nodes."""

    endpoint: Endpoint
    jobs: int = 200
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SlurmSpec:
    """Each run asks Slurm for these allocations, and uses them as nodes."""

    count: int = 1
    partition: str | None = None
    account: str | None = None
    gpus: str | None = None
    cpus: int | None = None
    memory: int | None = None
    time_limit: float | None = None
    options: tuple[str, ...] = ()
    """More arguments for sbatch."""
    login: str | None = None
    """The SSH host that runs Slurm's commands. Default: this machine."""
    root: str | None = None
    jobs: int | None = None
    labels: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class PoolSpec:
    """A pool's machines are started and stopped by the user's commands, as each run needs them."""

    name: str
    start: str
    stop: str
    folder: str
    """Where those commands run."""
    max: int
    idle: float = 60
    start_timeout: float = 600
    trust_new_hosts: bool = False
    self_stop: str | None = None
    node: NodeSpec
    """What all of its machines have in common."""


@dataclass(frozen=True, kw_only=True)
class Mirrors:
    """Downloads come from these places instead of their usual ones."""

    conda: str | None = None
    nvidia: str | None = None
    bazel: str | None = None
    pip: str | None = None
    archives: Path | None = None
    """A folder of archives for Bazel's repository rules. Default: `archives` in FARM_HOME."""
    rewrites: Mapping[str, str] = field(default_factory=dict)
    """URL prefixes, and what to try in their place."""


@dataclass(frozen=True, kw_only=True)
class MetricsSpec:
    """Metrics go to these places after each run."""

    pushgateway: str | None = None
    textfile: Path | None = None


@dataclass(frozen=True, kw_only=True)
class HistorySpec:
    """Every controller that names this place in S3 sees the same runs."""

    s3: str
    artifacts: bool = True
    """Whether a run's artifacts are kept there too."""


@dataclass(frozen=True, kw_only=True)
class Fleet:
    """A fleet is the nodes that build and the services that they share, as `farm.yaml` gives them."""

    file: Path | None = None
    nodes: tuple[NodeSpec, ...] = (NodeSpec(name="local", local=True),)
    ssh_config: Path | None = None
    slurm: SlurmSpec | None = None
    on_demand: tuple[PoolSpec, ...] = ()
    cache: CacheSpec = CacheSpec()
    remote_execution: RemoteExecution | None = None
    mirrors: Mirrors = field(default_factory=Mirrors)
    metrics: MetricsSpec = MetricsSpec()
    history: HistorySpec | None = None
    toolchains: tuple[ToolchainSpec, ...] = ()
    """What `farm provision` installs when it is given no matrix."""
