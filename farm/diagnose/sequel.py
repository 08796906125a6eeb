"""Reads on from a header, such as Bazel's `failed: (Exit 1)` or `Traceback`, to the words that say why."""

from collections.abc import Iterator
from typing import NamedTuple

from farm.diagnose.signatures import any_of, load_shape

MOST_LINES = 400
MOST_JOINED = 4


class Sequel(NamedTuple):
    """This is what follows a header. Its lines are counted from the header, which is 0."""

    length: int
    """How many lines belong to the header."""
    offset: int = 0
    line: bytes = b""
    """The line that says why, if any does."""
    message: bytes = b""


def unprefixed(line: bytes) -> bytes:
    """The line without what a CI system, Docker or a timestamp put before it."""
    match = any_of(("{line}",)).match(line)
    return line[match.end() :] if match else line


def read_sequel(reads: str, following: bytes) -> Sequel:
    """`following` starts with the header's line ending.

    A `message` begins with its cause. An action's `output` is mostly progress, so there the cause is the
    first line that complains, or else the last.
    """
    shape = load_shape()
    lines = list(_own_lines(following))
    noise = any_of(shape.filler + shape.harmless)
    words = [(n, line) for n, line in enumerate(lines, 1) if not noise.search(unprefixed(line))]
    if not words:
        return Sequel(len(lines))
    if reads == "message":
        message = b" ".join(unprefixed(line).strip() for _, line in words[:MOST_JOINED])
        return Sequel(len(lines), *words[0], message)
    complaints = (word for word in words if any_of(shape.complaint).search(unprefixed(word[1])))
    offset, line = next(complaints, words[-1])
    return Sequel(len(lines), offset, line, unprefixed(line))


def _own_lines(following: bytes) -> Iterator[bytes]:
    """A traceback's line of source is left empty, since only its place tells it from a message."""
    resumed = any_of(load_shape().resumed)
    frame = any_of((r'^\s*File ".*", line \d+',))
    is_source = False
    for raw in following.split(b"\n", MOST_LINES + 1)[1 : MOST_LINES + 1]:
        line = raw.rstrip(b"\r").rpartition(b"\r")[2]
        plain = unprefixed(line)
        if resumed.search(plain):
            return
        yield b"" if is_source and plain[:1].isspace() else line
        is_source = frame.search(plain) is not None
