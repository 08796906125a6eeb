"""Sorts a blamed line into a family, by where its error lies and what surrounds it.

This runs once for each finding, so families add nothing to the cost of searching a log.
"""

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from farm.diagnose.sequel import unprefixed
from farm.diagnose.signatures import Match, Remedy, any_of, read_known, read_remedies, with_tuples

TOPICS = ("headers", "dependencies", "compiling", "linking", "scripts", "starlark", "setup")
"""The first family that fits takes the line, so the specific come before the general."""
_BOUNDARY = (r"^(ERROR|INFO|farm):",)


@dataclass(frozen=True, kw_only=True, eq=False)
class FailureFamily:
    """A family is the failures that one remedy mends, whatever their exact words."""

    kind: str
    of: tuple[str, ...]
    """The kinds of signature whose lines it may take."""
    patterns: tuple[str, ...]
    near: tuple[str, ...] = ()
    """One of these must match in the failure's own part of the log."""
    cause: str
    fix: tuple[Remedy, ...]


@functools.cache
def load_families() -> tuple[FailureFamily, ...]:
    shared = read_known("families/shared")["advice"]
    return tuple(
        FailureFamily(**with_tuples({**entry, "fix": read_remedies(entry["fix"], shared)}))
        for topic in TOPICS
        for entry in read_known(f"families/{topic}")["family"]
    )


def load_clues() -> Mapping[str, list[str]]:
    return dict(read_known("families/shared")["clue"])


def family_of(kind: str, line: bytes, own_text: bytes) -> tuple[FailureFamily, dict[str, bytes]] | None:
    """The family, with the groups that its patterns and the clues captured."""
    for family in load_families():
        if kind not in family.of or not (match := first_match(family.patterns, line)):
            continue
        if (near := first_match(family.near, own_text)) or not family.near:
            clues = (first_match(patterns, own_text) for patterns in load_clues().values())
            return family, groups_of(*clues, near, match)
    return None


def first_match(patterns: Iterable[str], text: bytes) -> "Match | None":
    """That of the first pattern that matches, wherever in `text` it does."""
    return next(filter(None, (any_of((pattern,), capture=True).search(text) for pattern in patterns)), None)


def groups_of(*matches: "Match | None") -> dict[str, bytes]:
    """Of two groups with one name, the later wins."""
    groups = (group for match in matches if match for group in match.groupdict().items())
    return {os.fsdecode(name): value or b"" for name, value in groups}


def own_text(before: bytes, line: bytes, after: bytes) -> bytes:
    """The line, then what Bazel printed with it, so that another action's output gives no clue.

    The header of a failed action comes before its output, or in old releases after it.
    """
    boundary = any_of(_BOUNDARY)
    own = [unprefixed(line)]
    for earlier in map(unprefixed, reversed(before.splitlines())):
        if boundary.search(own[-1]):
            break
        own.append(earlier)
    has_header = own[-1].startswith(b"ERROR:")
    for later in map(unprefixed, after.splitlines()):
        if boundary.search(later):
            if has_header or not later.startswith(b"ERROR:"):
                break
            has_header = True
        own.append(later)
    return b"\n".join(own)
