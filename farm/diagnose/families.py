"""Sorts a blamed line into a family, by where its error lies and what surrounds it.

This runs once for each finding, so families add nothing to the cost of searching a log.
"""

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from farm.diagnose.signatures import Remedy, any_of, read_known, read_remedies

TOPICS = ("headers", "dependencies", "compiling", "linking", "scripts", "starlark", "setup")
"""The first family that fits takes the line, so the specific come before the general."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FailureFamily:
    """A family is the failures that one remedy mends, whatever their exact words."""

    kind: str
    of: tuple[str, ...]
    """The kinds of signature whose lines it may take."""
    patterns: tuple[str, ...]
    near: tuple[str, ...]
    """One of these must match in the failure's own part of the log."""
    cause: str
    fix: tuple[Remedy, ...]


@functools.cache
def load_families() -> tuple[FailureFamily, ...]:
    return tuple(_family(entry) for topic in TOPICS for entry in read_known(f"families/{topic}")["family"])


@functools.cache
def load_clues() -> Mapping[str, list[str]]:
    return dict(read_known("families/shared")["clue"])


def family_of(kind: str, line: bytes, own_text: bytes) -> tuple[FailureFamily, dict[str, bytes]] | None:
    """The family, with the groups that its patterns and the clues captured."""
    for family in load_families():
        if kind not in family.of or (groups := first_groups(family.patterns, line)) is None:
            continue
        if (near := first_groups(family.near, own_text) if family.near else {}) is not None:
            clues = (first_groups(patterns, own_text) or {} for patterns in load_clues().values())
            return family, {name: value for found in (*clues, near, groups) for name, value in found.items()}
    return None


def first_groups(patterns: Iterable[str], text: bytes) -> dict[str, bytes] | None:
    """The groups of the first pattern that matches, or None if none does."""
    for pattern in patterns:
        if match := any_of((pattern,), capture=True).search(text):
            return {os.fsdecode(name): value or b"" for name, value in match.groupdict().items()}
    return None


def _family(entry: Mapping[str, Any]) -> FailureFamily:
    shared = _shared_advice()
    fix = entry["fix"] if isinstance(entry["fix"], list) else [entry["fix"]]
    return FailureFamily(
        kind=entry["kind"],
        of=tuple(entry["of"]),
        patterns=tuple(entry["patterns"]),
        near=tuple(entry.get("near", ())),
        cause=entry["cause"],
        fix=read_remedies(
            [
                each
                for it in fix
                for each in (shared[it["use"]] if isinstance(it, dict) and "use" in it else [it])
            ]
        ),
    )


@functools.cache
def _shared_advice() -> Mapping[str, list[Any]]:
    return dict(read_known("families/shared")["advice"])
