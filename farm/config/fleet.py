"""What `farm.yaml` says, as records. A record that is read just as it is written declares its own keys."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from farm.config.tools import ToolchainSpec
from farm.documents.scalars import (
    BOOLEAN,
    COUNT,
    HOST,
    LABELS,
    PATH,
    S3_URL,
    STRING,
    STRING_TABLE,
    STRINGS,
    TIME_LIMIT,
    matching,
)
from farm.documents.shapes import TEXT
from farm.documents.tree import Text
from farm.units import parse_size


def _slurm_memory(typed: Text) -> int:
    if re.fullmatch(r"[0-9]+", typed):
        raise ValueError("it needs a unit, as in 64GiB")
    return parse_size(typed)


def _mirror(typed: Text) -> str:
    return str(typed) if "://" in typed else typed.place.path(typed).as_uri()


_MEMORY = TEXT.then(_slurm_memory)
_MIRROR = TEXT.then(_mirror)
_HTTP_URL = matching(r"https?://\S+", "an http:// or https:// URL").then(str)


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

    count: Annotated[int, COUNT.about("How many allocations to ask for.")] = 1
    partition: Annotated[str | None, STRING.about("sbatch's --partition.")] = None
    account: Annotated[str | None, STRING.about("sbatch's --account.")] = None
    gpus: Annotated[str | None, STRING.about("GPUs for each allocation, such as 1 or a100:2.")] = None
    cpus: Annotated[int | None, COUNT.about("Cores for each allocation.")] = None
    memory: Annotated[int | None, _MEMORY.about("Memory for each allocation, such as 64GiB.")] = None
    time_limit: Annotated[float | None, TIME_LIMIT.about("Such as 8h.")] = None
    options: Annotated[tuple[str, ...], STRINGS.about("More arguments for sbatch.")] = ()
    login: Annotated[
        str | None, HOST.about("The SSH host that runs Slurm's commands. Default: this machine.")
    ] = None
    root: Annotated[str | None, STRING.about("Where farm keeps its work on an allocated node.")] = None
    jobs: Annotated[int | None, COUNT.about("How many actions each allocation runs at once.")] = None
    labels: Annotated[frozenset[str], LABELS.about("Labels for every allocation.")] = frozenset()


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

    conda: Annotated[str | None, _MIRROR.about("In place of conda-forge.")] = None
    nvidia: Annotated[str | None, _MIRROR.about("In place of NVIDIA's download site.")] = None
    bazel: Annotated[str | None, _MIRROR.about("In place of Bazel's releases.")] = None
    pip: Annotated[str | None, _MIRROR.about("In place of PyPI.")] = None
    archives: Annotated[Path | None, PATH.about("A folder of archives for Bazel's repository rules.")] = None
    """Default: `archives` in FARM_HOME."""
    rewrites: Annotated[
        Mapping[str, str], STRING_TABLE.about("URL prefixes, and what to try in their place.")
    ] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class MetricsSpec:
    """Metrics go to these places after each run."""

    pushgateway: Annotated[str | None, _HTTP_URL.about("A Pushgateway that gets each run's metrics.")] = None
    textfile: Annotated[Path | None, PATH.about("A file for node_exporter's textfile collector.")] = None


@dataclass(frozen=True, kw_only=True)
class HistorySpec:
    """Every controller that names this place in S3 sees the same runs."""

    s3: Annotated[str, S3_URL.about("s3://BUCKET/PREFIX")]
    artifacts: Annotated[bool, BOOLEAN.about("Keep the runs' artifacts there too. Default: true.")] = True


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

    @property
    def warnings(self) -> Iterator[str]:
        """What is allowed, but is more often a slip."""
        if self.remote_execution and self.cache != CacheSpec():
            yield (
                f"{self.file}: builds ignore `cache`, since `remote_execution` serves as the cache too; "
                "remove one of them"
            )
