"""The exact files that a lock names for a toolchain. They hold no address, so any mirror can supply them."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PinnedFile:
    """A package, an archive or a wheel."""

    name: str
    sha256: str = ""
    """Empty for a wheel that pip builds from a source release, which is pinned by its version alone."""
    size: int = 0
    path: str = ""
    """Below the address of the channel or the site, for those that list their files."""


@dataclass(frozen=True, kw_only=True)
class PinnedTool:
    """What one tool came to."""

    tool: str
    asked: str | None
    version: str
    finish: str
    files: tuple[PinnedFile, ...]


@dataclass(frozen=True, kw_only=True)
class PlatformPins:
    """What a toolchain came to for the nodes of one kind."""

    arch: str
    glibc: str | None
    tools: tuple[PinnedTool, ...] = ()
    packages: tuple[PinnedFile, ...] = ()
    packages_no_deps: tuple[PinnedFile, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Pins:
    """What a lock says about one toolchain."""

    platforms: tuple[PlatformPins, ...] = ()
    strict: bool = False
    """What it does not cover is refused, and not looked up."""

    def on(self, arch: str, glibc: str | None) -> PlatformPins | None:
        return next((it for it in self.platforms if (it.arch, it.glibc) == (arch, glibc)), None)
