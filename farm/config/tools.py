"""What a build asks for, and what it gets on a node."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from farm.config.pins import Pins


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """A build asks for one tool by its version and by where it comes from."""

    version: str | None = None
    """As typed: `12.6` means the newest 12.6.x."""
    source: str | None = None
    """`from`: nvidia, conda, system, bazelisk, a URL, or an absolute path to a folder or an archive."""
    sha256: str | None = None
    parts: tuple[str, ...] = ()
    """For CUDA, the libraries wanted beyond the compiler and the runtime, such as cublas or cupti."""
    at_least: str | None = None
    """For a compiler, the oldest version that can build the project."""


@dataclass(frozen=True, kw_only=True)
class ImageSpec:
    """A container image to build in."""

    reference: str
    """A name in a registry, or the absolute path of an OCI layout."""
    digest: str | None = None
    """What that stands for, once a lock or a run has settled it."""

    @property
    def is_local(self) -> bool:
        return self.reference.startswith("/")


@dataclass(frozen=True, kw_only=True)
class ToolchainSpec:
    """A build needs these tools and Python packages installed on its node."""

    bazel: ToolSpec = ToolSpec()
    cuda: ToolSpec | None = None
    cudnn: ToolSpec | None = None
    nccl: ToolSpec | None = None
    tensorrt: ToolSpec | None = None
    gcc: ToolSpec | None = None
    clang: ToolSpec | None = None
    python: ToolSpec | None = None
    programs: tuple[str, ...] = ()
    """conda-forge's packages, each a name and perhaps, after a space, its versions: `patchelf >=0.14`."""
    packages: tuple[str, ...] = ()
    """pip requirements for the Python's virtual environment."""
    packages_no_deps: tuple[str, ...] = ()
    wheels: tuple[Path, ...] = ()
    """Wheels on the controller that go into the environment too: what an earlier cell built."""
    native_cpu: bool = False
    """`-march=native` is in play, so the CPU is part of the fingerprint."""
    glibc: str | None = None
    """The oldest glibc that what is built must run on. The compiler is then one that farm installs."""
    image: ImageSpec | None = None
    """In an image, what would be the node's own is the image's."""
    pins: Pins | None = None


VARIABLES = {
    "cuda": ("home", "version"),
    "cudnn": ("home", "version"),
    "nccl": ("home", "version"),
    "tensorrt": ("home", "version"),
    "gcc": ("bin", "binutils", "version"),
    "clang": ("bin", "binutils", "version"),
    "programs": ("bin",),
    "python": ("bin", "home", "include", "site_packages", "version"),
}
"""The `${{ tool.name }}` variables that each tool defines once it is installed."""


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    """This is a `ToolchainSpec` once it is installed. Every path is on the node."""

    store: str
    bazel: tuple[str, ...]
    """The command that runs Bazel, with the startup options that this installation needs."""
    bazel_version: str
    path: tuple[str, ...]
    """PATH for Bazel and its actions. It has a `python`, but not the cell's, which would split the cache."""
    env: Mapping[str, str]
    """What Bazel needs to find these tools, such as CC. Nothing in it depends on the cell's Python."""
    variables: Mapping[str, str]
    """By dotted name, such as `cuda.home`."""
    measures: Mapping[str, str]
    """What Bazel cannot see, by name: compilers, binutils, libc, CUDA's libraries, the Python on `path`."""
    fingerprint: str
    """A hash of `measures`."""
    entrance: tuple[str, ...] = ()
    """For `Node.within`, if it is all inside an image."""
