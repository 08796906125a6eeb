"""Which release of a project a cell builds, and the ranges of releases that recipes speak of."""

import re
from dataclasses import dataclass

from farm.toolchains.compatibility import Release, release

NIGHTLY: Release = (10**9,)
"""The main branch, which comes after every release."""

_NUMBERS = r"([0-9]+(?:\.[0-9]+)*|nightly)"


@dataclass(frozen=True)
class Releases:
    """`2.4`, `2.2 to 2.16`, `2.17 and later` or `nightly`. An end includes its patch releases."""

    text: str
    first: Release
    last: Release

    def __contains__(self, version: Release) -> bool:
        return self.first[: len(version)] <= version and version[: len(self.last)] <= self.last


def parse_releases(text: str) -> Releases:
    match = re.fullmatch(f"{_NUMBERS}(?: to {_NUMBERS}|( and later))?", text)
    if not match:
        raise ValueError(f"{text!r} is not a range such as `2.4`, `2.2 to 2.16` or `2.17 and later`")
    first, last = (release(end or "") or NIGHTLY for end in match.group(1, 2))
    return Releases(str(text), first, last if match[2] or match[3] else first)


def release_of(ref: str) -> Release | None:
    """The release in a tag or branch such as `v2.3.1`, `r2.16` or `jax-v0.4.35`; None for a commit."""
    if ref.rpartition("/")[2] in ("master", "main", "nightly", "HEAD"):
        return NIGHTLY
    match = re.search(r"[0-9]+(\.[0-9]+)+", ref)
    return release(match[0]) if match else None


def disagree(one: str, other: str) -> bool:
    """As far as both versions go, so 12 agrees with 12.6."""
    return any(a != b for a, b in zip(release(one), release(other), strict=False))
