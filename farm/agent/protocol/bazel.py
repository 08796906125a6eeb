"""How a job is to call Bazel, and what each release of Bazel can do for farm."""

import re
from typing import Mapping, NamedTuple, Optional, Sequence, Tuple

from farm.agent.protocol.operation import Operation

Version = Tuple[int, ...]

CACHE_SINCE = (2,)
"""Before this Bazel cannot send the header that carries the cache's token."""
LEASES_SINCE = (3,)
REWRITES_SINCE = (4,)
COMPACT_LOG_SINCE = (7, 4)
CONDENSED_LOG = ".condensed-1.gz"
"""Ends the name of an older Bazel's execution log, once a node has put it into the compact format."""
LARGEST_GROUP = 16
"""The most nodes that work on one cell. Each of their actions ties up a thread in every other's Bazel."""


def parse_version(text: str) -> Version:
    """`7.7.1` or `8.0.0-pre.1`. One with no number, built from source, counts as the newest."""
    numbers = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, numbers.group().split("."))) if numbers else (999,)


class Remote(NamedTuple):
    """The cache, or the Remote Execution service, as one node reaches it."""

    url: str
    instance: str = ""
    headers: Mapping[str, str] = {}
    pems: Mapping[str, str] = {}
    """The text of `ca_certificate`, `client_certificate` and `client_key`, where they are given."""
    own: bool = False
    """It is farm's cache, which keeps instance names apart."""
    read_only: bool = False
    """farm's cache takes no results with this token, and so grants it no leases."""
    compress: bool = False
    downloads: bool = False
    executor_jobs: Optional[int] = None
    """Set when the service runs the actions too."""
    properties: Mapping[str, str] = {}
    identity: str = ""
    """Names a cache whose address changes from run to run."""

    def __repr__(self) -> str:
        return f"Remote({self.url})"  # The headers and keys are secret.


class CacheProbe(NamedTuple):
    """What a node found when it tried a cache."""

    problem: str = ""
    """Why it cannot be used, if it cannot."""
    own: bool = False
    read_only: bool = False


class Value(NamedTuple):
    """Something that can change a build behind Bazel's back."""

    origin: str
    """How it reaches the build: `env`, `--repo_env`, `toolchain`, `configure`..."""
    name: str
    value: str


CONTENT_OF = "content of "
"""With a path after it, the origin of a value that is a file's or a folder's hash."""
NODE = "FARM_NODE_FILES"
"""The name of the values for the node's own files, where no variable leads to them."""


class Reach(NamedTuple):
    """The only actions that a variable can change, as the matrix's `affects` has them."""

    sources: Sequence[str] = ()
    targets: Sequence[str] = ()
    mnemonics: Sequence[str] = ()


class MirrorRequest(NamedTuple):
    """The archives that Bazel is to find on the node."""

    sizes: Mapping[str, int]
    """By checksum."""
    distdirs: Sequence[Mapping[str, str]]
    """Each folder's checksums, by file name."""
    downloader_config: str


class NodeMirror(NamedTuple):
    """Where those archives are on the node."""

    distdirs: Sequence[str] = ()
    downloader_config: str = ""
    """A file's path, if there are rewrites."""
    missing: Sequence[str] = ()
    """The checksums of those that are still to be sent."""


class ArchiveUpload(NamedTuple):
    """The archive whose bytes follow."""

    name: str
    sha256: str


class BazelSpec(NamedTuple):
    """A cell's Bazel, and all that the launcher needs to work out its flags."""

    command: Sequence[str]
    version: str
    env: Mapping[str, str]
    path: str
    store: str
    flags: Sequence[str]
    """The cell's own."""
    remote: Remote
    mirror: NodeMirror
    values: Sequence[Value]
    """Those that the controller knows. The launcher adds the environment, and what rc files set."""
    affects: Mapping[str, Reach]
    steps: str = ""
    """The text of the steps that can run before a build."""


PROBE_CACHE = Operation[Remote, CacheProbe, None]("net.leases.probe")
DELIVER_OUTBOX = Operation[Remote, None, None]("net.outbox.deliver")
"""Uploads what the node built while that cache was away."""
ARRANGE_MIRROR = Operation[MirrorRequest, NodeMirror, None]("bazel.archives.arrange")
RECEIVE_ARCHIVE = Operation[ArchiveUpload, None, None]("bazel.archives.receive")
