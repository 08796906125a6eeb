"""Finds why a build failed, in one pass over its log."""

import io
import itertools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from farm.diagnose.advice import advise
from farm.diagnose.blocks import read_blocks
from farm.diagnose.families import family_of, first_match, groups_of, own_text
from farm.diagnose.sequel import Sequel, read_sequel, unprefixed
from farm.diagnose.signatures import (
    FindingRole,
    Pattern,
    Signature,
    any_of,
    expanded,
    load_shape,
    load_table,
    patterns_of,
    signatures_matching,
)
from farm.redaction import redact

MAX_TEXT = 400
# How much of a very long line is looked at, on each side of a match.
REACH = 16 << 10
# How far a signature's `before` and `after` look, and how far a header is followed.
NEAR = 4 << 10
AHEAD = 128 << 10
# How far a family looks for clues. A command that Bazel prints in full can be this long.
AROUND = 32 << 10
# After this many matches in a block that changed nothing, their like are dropped in one go.
FLOOD = 20

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Finding:
    """A finding explains one line of a log, and says how to fix it."""

    kind: str
    cause: str
    fix: str
    line: int
    """From 1."""
    text: str
    """That line, without colour, shortened if it is long."""


def diagnose(log: Path, *, facts: Collection[str] | None = None) -> list[Finding]:
    """The root cause first. Empty if the log shows no error. The file may be gzipped.

    With a cell's `facts`, from `cell_facts`, no fix suggests what that cell already has.
    """
    with log.open("rb") as stream:
        return diagnose_stream(stream, facts=facts)


def diagnose_stream(stream: io.BufferedReader, *, facts: Collection[str] | None = None) -> list[Finding]:
    scan, behind = _Scan(), b""
    for block, following in itertools.pairwise(itertools.chain(read_blocks(stream), [b""])):
        scan.feed(block, behind, following[:AHEAD])
        behind = block[-AROUND:]
    return [_finding(hit, facts) for hit in scan.ranked()]


class _Hit(NamedTuple):
    """A signature claimed this line."""

    signature: Signature
    number: int
    line: bytes
    around: tuple[bytes, bytes, bytes]
    """The claimed line, between the text before it and the text after it."""
    sequel: Sequel | None = None


class _Spot(NamedTuple):
    """This is one line in its block, with the ends of the blocks on either side."""

    block: bytes
    start: int
    end: int
    behind: bytes
    ahead: bytes

    def before(self, size: int) -> bytes:
        return (self.behind[-size:] + self.block[max(0, self.start - size) : self.start])[-size:]

    def after(self, size: int) -> bytes:
        return (self.block[self.end : self.end + size] + self.ahead[:size])[:size]


class _Scan:
    """Searches for every signature at once, and drops each from the search when it can add nothing more.

    So Python sees a few lines of a log, even of one that repeats an error a million times.
    """

    def __init__(self) -> None:
        self._signatures = load_table().signatures
        self._shape = load_shape()
        self._line = 1
        self._found: dict[Signature, _Hit] = {}
        self._misses: Counter[Signature] = Counter()
        """How many lines of this block each cause matched and did not claim."""
        self._failed = False
        self._earlier: list[_Hit] = []
        """From an earlier step or Bazel call, in case nothing better follows."""
        self._chatter = tuple(word.encode() for word in self._shape.chatter)

    def feed(self, block: bytes, behind: bytes, ahead: bytes) -> None:
        position = counted = vain = 0
        self._misses.clear()
        search = self._search()
        while position < len(block) and (match := search.search(block, position)):
            start, position = _line_around(block, match.end() - 1, match.start())
            self._line += block.count(b"\n", counted, start)
            counted = start
            if self._read(_Spot(block, start, position, behind, ahead)):
                search = self._search()
            elif (vain := vain + 1) == FLOOD:
                block = block[:position] + self._without_chatter(block[position:], block[start:position])
        self._line += block.count(b"\n", counted)

    def ranked(self) -> list[_Hit]:
        hits = sorted(self._found.values(), key=lambda hit: hit.number)
        causes, errors, headers, symptoms = (
            [hit for hit in hits if hit.signature.role is role] for role in FindingRole
        )
        # A header's own words count as the first error, unless a line among them is recognised.
        for header in headers:
            reach = header.number + (header.sequel.length if header.sequel else 0)
            if header.sequel and header.sequel.line and all(hit.number > reach for hit in causes + errors):
                errors = [_spoken(header, header.sequel)]
        if causes:
            # An error after a known cause is its echo. One before it may be a failure of its own.
            return causes + [error for error in errors if error.number < causes[0].number]
        return errors or self._earlier or sorted(headers + symptoms, key=lambda hit: hit.number)[:1]

    def _wanted(self, signature: Signature) -> bool:
        if signature.role is FindingRole.CAUSE:
            return signature not in self._found
        # A header that had nothing to say leaves room for one of another kind.
        return signature not in self._found and not any(
            found.role <= signature.role
            and (hit.sequel is None or hit.sequel.line or signature.role is not FindingRole.HEADER)
            for found, hit in self._found.items()
        )

    def _search(self) -> Pattern:
        shape = self._shape
        patterns = patterns_of(it for it in self._signatures if self._misses[it] < FLOOD and self._wanted(it))
        if self._found or self._earlier:
            patterns += shape.next_step + shape.succeeded + shape.restarted
            patterns += () if self._failed else shape.failed
        return any_of(patterns)

    def _read(self, spot: _Spot) -> bool:
        """Whether the line changed anything."""
        shape = self._shape
        raw = spot.block[spot.start : spot.end]
        line = unprefixed(raw)
        if any_of(shape.next_step).search(line):
            return self._start_afresh(keep=True)
        if any_of(shape.succeeded).search(line):
            return self._start_afresh(keep=self._failed)
        if any_of(shape.restarted).search(line):
            self._failed = False
            return self._start_afresh(keep=False)
        if line.startswith(self._chatter):
            return False
        if harmless := any_of(shape.harmless).search(line):
            first = any_of(patterns_of(self._signatures)).search(line)
            if not first or harmless.start() <= first.start():
                return False
        gave_up = not self._failed and any_of(shape.failed).search(line) is not None
        self._failed |= gave_up
        return self._claim(spot, raw, line) or gave_up

    def _claim(self, spot: _Spot, raw: bytes, line: bytes) -> bool:
        matching = signatures_matching(line)
        signature = next((each for each in matching if _fits(each, spot)), None)
        if signature and self._wanted(signature):
            sequel = read_sequel(signature.reads, spot.after(AHEAD)) if signature.reads else None
            around = (spot.before(AROUND), raw, spot.after(AROUND))
            self._found[signature] = _Hit(signature, self._line, raw, around, sequel)
            return True
        missed = [each for each in matching if each.role is FindingRole.CAUSE and self._wanted(each)]
        self._misses.update(missed)
        return any(self._misses[each] == FLOOD for each in missed)

    def _start_afresh(self, *, keep: bool) -> bool:
        self._earlier = self.ranked() if keep else []
        self._found = {}
        self._misses.clear()
        return True

    def _without_chatter(self, text: bytes, sample: bytes) -> bytes:
        """Looking for a prefix costs time, so that is done only if the `sample` line has one."""
        prefix = expanded("(?:{prefix}){0,3}").encode() if unprefixed(sample) != sample else b""
        words = b"|".join(map(re.escape, self._chatter))
        return re.sub(rb"\n%s(?:%s)(?!Build completed)[^\r\n]*" % (prefix, words), b"\n", text)


def _fits(signature: Signature, spot: _Spot) -> bool:
    if signature.before and not any_of(signature.before).search(
        spot.before(NEAR) + spot.block[spot.start : spot.end]
    ):
        return False
    return not signature.after or any_of(signature.after).search(spot.after(NEAR)) is not None


def _spoken(header: _Hit, sequel: Sequel) -> _Hit:
    """The words after a header, as an error that farm knows no remedy for."""
    unknown = next(each for each in load_table().signatures if each.kind == "error")
    return _Hit(unknown, header.number + sequel.offset, sequel.line, header.around, sequel)


def _line_around(block: bytes, inside: int, match_start: int) -> tuple[int, int]:
    """A carriage return bounds it too, since a progress bar writes many messages on one numbered line."""
    first = match_start + (block[match_start] == ord("\r"))
    low, high = max(0, first - REACH), min(len(block), inside + REACH)
    start = max(low, block.rfind(b"\n", low, first) + 1, block.rfind(b"\r", low, first) + 1)
    ends = (block.find(b"\n", inside, high), block.find(b"\r", inside, high))
    end = min((end for end in ends if end >= 0), default=high)
    return start, max(end, inside + 1)


def _finding(hit: _Hit, facts: Collection[str] | None) -> Finding:
    signature, shown, line = hit.signature, hit.line, unprefixed(hit.line)
    if hit.sequel and not signature.reads:
        line = hit.sequel.message
        captured = {"message": line}
    else:
        match = first_match(signature.patterns, line)
        assert match
        captured, start = {"message": line, **groups_of(match)}, match.start()
        shown = shown if start < MAX_TEXT * 0.8 else b"... " + line[start - 80 :]
    known, details = family_of(signature.kind, line.rstrip(), own_text(*hit.around)) or (signature, {})
    groups = {name: _readable(value) for name, value in {**captured, **details}.items()}
    cause, fix = known.cause.format_map(groups), advise(known.fix, groups, facts)
    return Finding(known.kind, cause, fix, hit.number, _readable(shown))


def _readable(raw: bytes) -> str:
    """Findings go into summaries and reports, so they hold no terminal codes and no URL's credentials."""
    text = _CONTROL.sub(" ", raw[: MAX_TEXT * 8].decode(errors="replace")).strip()
    text = redact(text)
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 4] + " ..."
