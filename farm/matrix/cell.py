"""An expanded matrix, as records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from farm.config.tools import ToolchainSpec


@dataclass(frozen=True, kw_only=True)
class GitSource:
    """The source is fetched from this git repository, at this ref."""

    url: str
    ref: str | None = None
    commit: str | None = None
    """What the ref stands for, once that is settled."""

    @property
    def exact(self) -> "GitSource":
        return replace(self, ref=self.commit or self.ref)


@dataclass(frozen=True, kw_only=True)
class Revision:
    """What `${{ source.commit }}` and `${{ source.describe }}` stand for, as far as it is known."""

    commit: str | None = None
    describe: str | None = None


RevisionFinder = Callable[[str, Path | GitSource, bool], Revision]
"""Takes a cell's id, its source, and whether `describe` is wanted, which may take a fetch."""


@dataclass(frozen=True, kw_only=True)
class Patch:
    """This unified diff is applied to the source before the build."""

    file: Path
    place: str
    """The file and line that asked for it."""
    strip: int = 1


@dataclass(frozen=True, kw_only=True)
class Replacement:
    """This text is replaced in one file of the source before the build."""

    path: str
    old: str
    new: str
    place: str


@dataclass(frozen=True, kw_only=True)
class Step:
    """A script for `sh -e`. Values reach it through `env` alone, so they stay text."""

    name: str
    script: str
    env: Mapping[str, str] = field(default_factory=dict)
    timeout: float | None = None


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The only actions that a value can change behind Bazel's back. Empty: Bazel sees all that it changes."""

    sources: tuple[str, ...] = ()
    """Globs of C++ and CUDA sources, such as `*.cu.cc`."""
    targets: tuple[str, ...] = ()
    """Target patterns, such as `//kernels/...`."""
    mnemonics: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Build:
    """What to do in the workspace, in this order, with every variable filled in."""

    env: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    """Bazel's build options, the mode's among them."""
    configure: tuple[Step, ...] = ()
    targets: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    """Build steps that call Bazel themselves."""
    tests: tuple[str, ...] = ()
    package: tuple[Step, ...] = ()
    artifacts: tuple[str, ...] = ()
    smoke: Step | None = None
    """Runs with the wheels installed, on a node whose GPU can run them."""


@dataclass(frozen=True, kw_only=True)
class Verify:
    """Which checks the artifacts must pass."""

    caps: bool = True
    debug_info: bool = True
    wheels: bool = True
    imports: tuple[str, ...] = ()
    """Default: each wheel's top-level modules."""
    packages: tuple[str, ...] = ()
    """pip requirements for the import check and the smoke test, beyond what the wheels name."""


@dataclass(frozen=True, kw_only=True)
class Wheels:
    """What is done with a cell's wheels once they are built."""

    variant: str = ""
    """Their local version."""
    python: str = ""
    """What is added to that where a wheel's tag does not show the cell's Python."""
    manylinux: str | None = None
    """The oldest glibc that they must run on, such as 2.28."""
    exclude: tuple[str, ...] = ()
    """Globs of libraries that their users are trusted to have."""


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A cell is one combination of a matrix's values, with all that it takes to build it."""

    id: str
    """Safe as a file name, and unique in its plan."""
    matrix: str
    """Its file's `name`, whatever `--name` says, so that runs of any name share a warm workspace."""
    values: Mapping[str, str]
    source: Path | GitSource
    bind: Callable[[Mapping[str, str]], Build] = field(compare=False, repr=False)
    """Takes `Toolchain.variables`, which are known only on a node."""
    revision: Revision = Revision()
    inputs: Mapping[str, str] = field(default_factory=dict)
    workspace: str = "."
    """The folder inside the source where Bazel and the steps run."""
    needs: ToolchainSpec = field(default_factory=ToolchainSpec)
    """The tools and packages to install: the file's `toolchain` and `packages`, not its `needs`."""
    edits: tuple[Patch | Replacement, ...] = ()
    affects: Mapping[str, Scope] = field(default_factory=dict)
    """By environment variable. One that is not here affects every action."""
    after: tuple[str, ...] = ()
    """The ids of the cells whose wheels this one is built against, from the file's `needs`."""
    labels: frozenset[str] = frozenset()
    gpu: bool = False
    timeout: float | None = None
    allow_failure: bool = False
    wheels: Wheels = Wheels()
    verify: Verify = Verify()
    smoke_required: bool = False
    publish: str | None = None
    """An `s3://` prefix for the artifacts."""

    def with_digests(self, digests: Mapping[str, str]) -> "Cell":
        """With its image settled, if that is among these references."""
        image = self.needs.image
        if not image or image.reference not in digests:
            return self
        return replace(self, needs=replace(self.needs, image=replace(image, digest=digests[image.reference])))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A plan holds the cells that a matrix file expands to, and the warnings about them."""

    name: str
    file: Path
    cells: tuple[Cell, ...]
    """Each after the cells that it depends on."""
    warnings: tuple[str, ...] = ()
