"""The table of failures, read from `signatures.toml`."""

import functools
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from importlib import resources
from typing import TypeAlias

import re2

Pattern: TypeAlias = "re2._Regexp[bytes]"

_START = r"(?:^|[\s\]])"


class FindingRole(IntEnum):
    """A line shows a root cause, an error or only a symptom, and findings are listed in that order."""

    CAUSE = 0
    ERROR = 1
    SYMPTOM = 2


@dataclass(frozen=True, kw_only=True)
class Signature:
    """A signature knows one kind of failure by its patterns, and has its cause and fix."""

    kind: str
    role: FindingRole
    patterns: tuple[str, ...]
    cause: str
    fix: str


@dataclass(frozen=True, kw_only=True)
class SignatureTable:
    """The table holds every signature, and the patterns of a log's noise and turning points."""

    signatures: tuple[Signature, ...]
    chatter: tuple[str, ...]
    harmless: tuple[str, ...]
    next_step: tuple[str, ...]
    succeeded: tuple[str, ...]
    restarted: tuple[str, ...]
    failed: tuple[str, ...]


@functools.cache
def load_table() -> SignatureTable:
    data = tomllib.loads(resources.files(__package__).joinpath("signatures.toml").read_text("utf-8"))
    signatures = tuple(
        Signature(
            **{**entry, "role": FindingRole[entry["role"].upper()], "patterns": tuple(entry["patterns"])}
        )
        for entry in data.pop("signature")
    )
    return SignatureTable(signatures=signatures, **{name: tuple(patterns) for name, patterns in data.items()})


@functools.lru_cache(maxsize=256)
def any_of(patterns: tuple[str, ...], *, capture: bool = False) -> Pattern:
    """One automaton for all of `patterns`, so that a search costs the same however many there are."""
    options = re2.Options()
    # Every byte is a character, so broken UTF-8 hides nothing.
    options.encoding = re2.Options.Encoding.LATIN1  # type: ignore[attr-defined]
    options.never_nl = True
    options.never_capture = not capture
    options.max_mem = 64 << 20
    joined = "|".join(f"(?:{pattern})" for pattern in patterns).replace("{start}", _START)
    return re2.compile(f"(?m){joined}".encode(), options)


def patterns_of(signatures: Iterable[Signature]) -> tuple[str, ...]:
    return tuple(pattern for signature in signatures for pattern in signature.patterns)
