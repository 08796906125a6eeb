"""The table of failures, read from the files in `known/`. The README there gives their form."""

import functools
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from importlib import resources
from typing import Any, TypeAlias, cast

import re2

Pattern: TypeAlias = "re2._Regexp[bytes]"
Match: TypeAlias = "re2._Match[bytes]"

TOPICS = ("machine", "downloads", "cuda", "compilers", "linkers", "python", "programs", "bazel", "general")
"""The first signature that matches a line claims it, so the specific come before the general."""


class FindingRole(IntEnum):
    """A line shows a root cause, an error, the header of a message, or only a symptom, best first."""

    CAUSE = 0
    ERROR = 1
    HEADER = 2
    SYMPTOM = 3


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A remedy is one piece of advice, with the facts about a cell that rule it out or call for it."""

    say: str
    unless: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    when: Mapping[str, str] = field(default_factory=dict)
    """Each of these groups must match its expression. One that the log does not give is empty."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Signature:
    """A signature knows one kind of failure by its patterns, and has its cause and its remedies."""

    kind: str
    role: FindingRole
    patterns: tuple[str, ...]
    cause: str
    fix: tuple[Remedy, ...]
    before: tuple[str, ...] = ()
    """One of these must match just before the line, or on it."""
    after: tuple[str, ...] = ()
    """One of these must match soon after the line."""
    reads: str = ""
    """For a header, what follows it: a `message` or an action's `output`."""


@dataclass(frozen=True, kw_only=True)
class LogShape:
    """These are the patterns of a log's noise and turning points. `known/shape.toml` explains each."""

    chatter: tuple[str, ...]
    harmless: tuple[str, ...]
    next_step: tuple[str, ...]
    succeeded: tuple[str, ...]
    restarted: tuple[str, ...]
    failed: tuple[str, ...]
    filler: tuple[str, ...]
    resumed: tuple[str, ...]
    complaint: tuple[str, ...]
    macros: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class AdviceLookup:
    """A lookup turns a captured group, such as a header, into what advice names, such as a part of CUDA."""

    of: str
    values: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class SignatureTable:
    """The table holds every signature, and the lookups that their advice uses."""

    signatures: tuple[Signature, ...]
    lookups: Mapping[str, AdviceLookup]


@functools.cache
def load_table() -> SignatureTable:
    topics = [read_known(topic) for topic in TOPICS]
    return SignatureTable(
        signatures=tuple(_signature(entry) for topic in topics for entry in topic["signature"]),
        lookups={
            name: AdviceLookup(**it) for topic in topics for name, it in topic.get("lookup", {}).items()
        },
    )


@functools.cache
def load_shape() -> LogShape:
    return LogShape(**with_tuples(read_known("shape")))


@functools.cache
def read_known(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(f"known/{name}.toml").read_text("utf-8"))


def with_tuples(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}


def read_remedies(fix: Any, shared: Mapping[str, list[Any]]) -> tuple[Remedy, ...]:
    """`fix` is one remedy or a list. `{use = "NAME"}` stands for the list of that name in `shared`."""
    listed = []
    for it in fix if isinstance(fix, list) else [fix]:
        listed += shared[it["use"]] if isinstance(it, dict) and "use" in it else [it]
    return tuple(Remedy(say=it) if isinstance(it, str) else Remedy(**with_tuples(it)) for it in listed)


def _signature(entry: Mapping[str, Any]) -> Signature:
    fix = read_remedies(entry["fix"], shared={})
    return Signature(**with_tuples({**entry, "role": FindingRole[entry["role"].upper()], "fix": fix}))


def expanded(pattern: str) -> str:
    for name, text in load_shape().macros.items():
        pattern = pattern.replace(f"{{{name}}}", text)
    return pattern


@functools.lru_cache(maxsize=512)
def any_of(patterns: tuple[str, ...], *, capture: bool = False) -> Pattern:
    """One automaton for all of `patterns`, so that a search costs the same however many there are."""
    return re2.compile(_joined(patterns), _options(capture=capture))


def signatures_matching(line: bytes) -> list[Signature]:
    """In the order of the table."""
    signatures = load_table().signatures
    numbers = cast("list[int] | None", _every_signature().Match(line))  # The stubs have the wrong type.
    return [signatures[number] for number in sorted(numbers or ())]


@functools.cache
def _every_signature() -> "re2.Set":
    every = re2.Set.SearchSet(_options(capture=False))
    for signature in load_table().signatures:
        every.Add(_joined(signature.patterns))
    every.Compile()
    return every


def _joined(patterns: tuple[str, ...]) -> bytes:
    return ("(?m)" + expanded("|".join(f"(?:{pattern})" for pattern in patterns))).encode()


def _options(*, capture: bool) -> re2.Options:
    options = re2.Options()
    # Every byte is a character, so broken UTF-8 hides nothing.
    options.encoding = re2.Options.Encoding.LATIN1  # type: ignore[attr-defined]
    options.never_nl = True
    options.never_capture = not capture
    options.max_mem = 64 << 20
    return options


def patterns_of(signatures: Iterable[Signature]) -> tuple[str, ...]:
    return tuple(pattern for signature in signatures for pattern in signature.patterns)
