"""The toolchain store: what a node has, installing into it, and what a build will then see."""

import hashlib
import json
import os
from typing import Mapping, NamedTuple, Optional, Sequence, Tuple

from farm.agent.protocol.operation import Operation


def name_for(label: str, content: object) -> str:
    """An installation's name, which stands for its content."""
    text = json.dumps(content, sort_keys=True, ensure_ascii=False)
    return f"{label}-{hashlib.sha256(os.fsencode(text)).hexdigest()[:12]}"


class Tool(NamedTuple):
    """A tool on a node, with the fields that its kind has. The store keeps one for each installation."""

    tool: str = ""
    version: str = ""
    name: str = ""
    """Its folder in the store. A tool of the node's own has none."""
    root: str = ""
    """The folder of a CUDA, or of a library for it, that is the node's own."""
    bin: str = ""
    command: Sequence[str] = ()
    programs: Sequence[str] = ()
    include: str = ""
    site_packages: str = ""
    digest: Optional[str] = None
    """Of a Python that is the node's own."""
    cxx: bool = False
    """Whether a compiler that farm may pick was seen to compile C++."""
    requires: Sequence[str] = ()
    """The installations that it cannot work without."""
    lends: Sequence[str] = ()
    """The keys of the archives whose files a later installation can take from it."""
    files: int = 0
    size: int = 0
    checked: float = 0


class Search(NamedTuple):
    """Where to look for a tool of the node's own: `system`, `default`, a folder or the program itself."""

    where: str
    version: Optional[str]


class ToolQuery(NamedTuple):
    """Asks what a node has. Without a `store`, the node picks its default one."""

    store: Optional[str]
    find: Mapping[str, Search]
    programs: Sequence[str]


class NodeTools(NamedTuple):
    """What is in a node's store, and which of the tools that were looked for the node has itself."""

    store: str
    folder: str
    arch: str
    glibc: Optional[str]
    codecs: Sequence[str]
    installed: Mapping[str, Tool]
    pins: Mapping[str, str]
    found: Mapping[str, Sequence[Tool]]
    programs: Mapping[str, Optional[str]]


class LenderQuery(NamedTuple):
    """Asks which installations already have the archives with these keys, for the one called `name`."""

    store: str
    name: str
    keys: Sequence[str]


class VenvSpec(NamedTuple):
    """A virtual environment's Python, the installations behind that, and a pip to borrow."""

    python: str = ""
    requires: Sequence[str] = ()
    pip: str = ""


class InstallRequest(NamedTuple):
    """Makes the upload into the installation `name`, and remembers that the order `key` came to it."""

    store: str
    key: str
    origin: str
    name: str
    tool: str
    version: str
    finish: str
    venv: VenvSpec


class Relocation(NamedTuple):
    """A file that holds the path where it was built, in place of the one where it is installed."""

    path: str
    placeholder: str
    is_binary: bool


class ItemHeader(NamedTuple):
    """Heads each archive of an upload, as a line of JSON. Its blocks follow, and `null` ends the upload."""

    name: str
    file: Optional[str] = None
    """The path that it gets, as it is. Without one it is a tar archive."""
    codec: str = ""
    skip: Optional[str] = None
    """A pattern for members to leave out."""
    relocate: Sequence[Relocation] = ()
    key: str = ""
    lender: Optional[str] = None
    """An installation that has its files already, so that no blocks follow."""


class ToolkitPart(NamedTuple):
    """CUDA or a library for it, with the files that each of its wanted parts must have."""

    tool: Tool
    origin: str
    needs: Mapping[str, Sequence[str]]

    def complaint(self, lacking: Sequence[str]) -> Tuple[str, str]:
        """The cause and the remedy."""
        cause = f"{self.tool.tool} {self.tool.version} from {self.origin} lacks {', '.join(lacking)}"
        return cause, f"Install what is missing there, or give `toolchain.{self.tool.tool}` another `from`."


class AssemblyRequest(NamedTuple):
    """The tools that were chosen for a cell."""

    store: str
    pins: Mapping[str, str]
    toolkit: Sequence[ToolkitPart]
    compilers: Mapping[str, Tool]
    programs: Mapping[str, Tool]
    native_cpu: bool
    wrapped: bool
    """Whether its compilers are to share their work."""
    image: str = ""
    """The digest of the image that this is asked in."""


class Assembly(NamedTuple):
    """What a build with those tools will see: its PATH, the folders that it is told of, and the measures."""

    path: Sequence[str]
    toolkit: str
    programs: str
    binutils: str
    measures: Mapping[str, str]
    compilers: Mapping[str, str]
    """The programs that builds are to call."""


class ThrowawayRequest(NamedTuple):
    """An environment for the uploaded wheels, with the installation `dependencies` linked into it."""

    store: str
    venv: VenvSpec
    dependencies: Optional[str]


class ProofRequest(NamedTuple):
    """A small CUDA program to build with a toolchain, and to run if there are `caps`."""

    store: str
    path: Sequence[str]
    fingerprint: str
    home: str
    gcc: str
    cudnn: str
    caps: Sequence[str]


class Installed(NamedTuple):
    """An installation as `farm nodes` and `farm clean` show it."""

    name: str
    """A tool such as `cuda`; or something made from tools, such as `toolkit` or `venv`; or `unfinished`."""
    version: str
    path: str
    size: int
    last_used: float


class UnusedRequest(NamedTuple):
    """Asks a node to remove the installations that were not used for `older_than` seconds."""

    store: Optional[str]
    older_than: float
    dry_run: bool


FIND_TOOLS = Operation[ToolQuery, NodeTools, None]("toolchains.assemble.survey")
FIND_LENDERS = Operation[LenderQuery, Mapping[str, str], None]("toolchains.lending.find_lenders")
INSTALL = Operation[InstallRequest, Tool, None]("toolchains.install.install")
ASSEMBLE = Operation[AssemblyRequest, Assembly, None]("toolchains.assemble.assemble")
FIND_LACKING = Operation[ToolkitPart, Sequence[str], None]("toolchains.toolkit.lacking_on_node")
"""Answers with each part that an installation of the node's own lacks, and the file that shows it."""
MAKE_THROWAWAY = Operation[ThrowawayRequest, str, None]("toolchains.python.make_throwaway")
REMOVE_THROWAWAY = Operation[str, None, None]("toolchains.python.remove_throwaway")
PROVE = Operation[ProofRequest, None, None]("toolchains.trial.try_toolchain")
LIST_INSTALLED = Operation[Optional[str], Sequence[Installed], None]("toolchains.store.installed")
REMOVE_UNUSED = Operation[UnusedRequest, Sequence[Installed], None]("toolchains.store.remove_unused")
"""Spares what a running process names in its arguments or environment."""
