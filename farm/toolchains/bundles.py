"""What is downloaded and sent to a node to become one folder in its store."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from farm.agent.protocol.toolchains import name_for
from farm.errors import FarmError

Progress = Callable[[str], None]

LAYOUT = 1
"""Raised when farm would make a different folder from the same archives."""


@dataclass(frozen=True, kw_only=True)
class Archive:
    """A file that the controller fetches or reads, and sends to a node."""

    name: str
    sha256: str
    size: int
    url: str | None = field(default=None, repr=False)
    """May hold a password, so it stays on the controller."""
    path: str | None = None
    """A file of the user's. With neither this nor `url`, only the download cache has it."""
    file: str | None = None
    """The path that it gets, as it is, in the folder. Without one it is unpacked."""
    cuda: int | None = None
    """The major release to take a library's build for, should the archive hold several."""


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """The archives that become one installation, and how the node finishes it."""

    tool: str
    version: str
    """Empty where only unpacking will tell."""
    archives: tuple[Archive, ...]
    finish: str
    """What the node does after unpacking: a key of `farm.agent.toolchains.install.FINISH`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else shapes the folder."""

    @property
    def name(self) -> str:
        content = sorted((archive.sha256, archive.file or "") for archive in self.archives)
        label = f"{self.tool}-{self.version}".rstrip("-")
        return name_for(label, [LAYOUT, content, self.finish, dict(self.settings)])

    def key_of(self, archive: Archive) -> str:
        """The same wherever the archive comes to the same files. Those of a wheel depend on the Python."""
        terms = [LAYOUT, archive.sha256.lower(), self.settings.get("python"), self.settings.get("digest")]
        return hashlib.sha256(json.dumps(terms).encode()).hexdigest()[:16]

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Bundle":
        return cls(**{**data, "archives": tuple(Archive(**archive) for archive in data["archives"])})


@dataclass(frozen=True, kw_only=True)
class Order:
    """A wish that takes the network, or hashing, to turn into a bundle. So the answer is remembered."""

    tool: str
    version: str | None
    origin: str
    """Where it comes from, for people."""
    terms: tuple[object, ...] = field(repr=False)
    """All else that the answer depends on."""
    resolve: Callable[[], Bundle] = field(compare=False, repr=False)
    remedy: str = ""
    """For a download that fails."""
    preview: Callable[[], Bundle] | None = field(default=None, compare=False, repr=False)
    """Stands in for a `resolve` that downloads. It refuses the same, but may not know the checksums."""
    base: Callable[[], str] | None = field(default=None, compare=False, repr=False)
    """For a source that lists its files, the address that they are below."""

    @property
    def key(self) -> str:
        terms = json.dumps([LAYOUT, self.tool, self.version, self.origin, self.terms])
        return hashlib.sha256(terms.encode()).hexdigest()[:32]

    @property
    def title(self) -> str:
        return f"{self.tool} {self.version}" if self.version else self.tool

    def explained(self, error: FarmError) -> FarmError:
        remedy = " ".join(filter(None, [error.remedy, self.remedy]))
        return type(error)(error.cause, place=error.place or self.title, remedy=remedy)


@dataclass(frozen=True, kw_only=True)
class Machine:
    """What decides which builds of a package a node can run."""

    arch: str
    glibc: str | None
    """The version to choose packages for. It is the same for all recent nodes, so that they get the same."""
