"""Text from a build, made fit to publish: messages, and the lines of a log around its error."""

import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from farm.diagnose.blocks import read_blocks
from farm.redaction import redact, secrets_among

# Controls, which XML forbids or a terminal obeys, and the marks that reverse the direction of later text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

BEFORE, AFTER = 6, 12
WIDTH = 400

Excerpt = tuple[tuple[int, str], ...]
"""Lines with their numbers, from 1."""


class Publisher:
    """Nodes mask their logs. This also covers what the controller wrote, with the secrets that it can see."""

    def __init__(self) -> None:
        self._secrets = secrets_among(os.environ.items())

    def __call__(self, text: str) -> str:
        return _UNPRINTABLE.sub("\ufffd", redact(text, self._secrets))


def code_spans(text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of a message, and whether each stood between backticks."""
    for index, piece in enumerate(re.split(r"`([^`\n]+)`", text)):
        if piece:
            yield piece, index % 2 == 1


def excerpt(log: Path, line: int | None, publish: Callable[[str], str]) -> Excerpt:
    """The log's end if no line is given, and nothing if the log is gone."""
    try:
        with log.open("rb") as stream:
            lines = enumerate(_lines(read_blocks(stream)), 1)
            kept = deque(itertools.islice(lines, line and line + AFTER), maxlen=BEFORE + 1 + AFTER)
    except FileNotFoundError:
        return ()
    first = line - BEFORE if line else 1
    return tuple((number, _readable(raw, publish)) for number, raw in kept if number >= first)


def _lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for block in blocks:
        *lines, rest = block.split(b"\n")
        if lines and unfinished:
            lines[0], unfinished = unfinished, b""
        yield from lines
        unfinished = unfinished or rest
    if unfinished:
        yield unfinished


def _readable(raw: bytes, publish: Callable[[str], str]) -> str:
    # A terminal shows only what follows the last carriage return.
    shown = raw.rstrip(b"\r").rpartition(b"\r")[2]
    # Masked before it is shortened, since half a secret is not found.
    text = publish(shown[: 40 * WIDTH].decode(errors="replace"))
    return text if len(text) <= WIDTH else text[: WIDTH - 1] + "…"
