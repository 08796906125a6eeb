"""Finds why a build failed, in one pass over its log."""

import io
import os
import re
from dataclasses import dataclass
from pathlib import Path

from farm.diagnose.blocks import read_blocks
from farm.diagnose.signatures import FindingRole, Pattern, Signature, any_of, load_table, patterns_of
from farm.redaction import redact

MAX_TEXT = 400
# How much of a very long line is looked at, on each side of a match.
REACH = 16 << 10
# After this many matches in a block that changed nothing, its warnings are dropped in one go.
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


def diagnose(log: Path) -> list[Finding]:
    """The root cause first. Empty if the log shows no error. The file may be gzipped."""
    with log.open("rb") as stream:
        return diagnose_stream(stream)


def diagnose_stream(stream: io.BufferedReader) -> list[Finding]:
    scan = _Scan()
    for block in read_blocks(stream):
        scan.feed(block)
    return scan.findings()


class _Scan:
    """Searches for every signature at once, and drops each from the search when it can add nothing more.

    So Python sees a few lines of a log, even of one that repeats an error a million times.
    """

    def __init__(self) -> None:
        self._table = load_table()
        self._line = 1
        self._found: dict[Signature, Finding] = {}
        self._failed = False
        self._earlier: list[Finding] = []
        """From an earlier step or Bazel call, in case nothing better follows."""
        prefixes = b"|".join(re.escape(prefix.encode()) for prefix in self._table.chatter)
        self._chatter = re.compile(rb"\n(?:%s)(?!Build completed)[^\r\n]*" % prefixes)

    def feed(self, block: bytes) -> None:
        position = counted = vain = 0
        search = self._search()
        while position < len(block) and (match := search.search(block, position)):
            start, position = _line_around(block, match.end() - 1, match.start())
            self._line += block.count(b"\n", counted, start)
            counted = start
            if self._read(block[start:position]):
                search = self._search()
            elif (vain := vain + 1) == FLOOD:
                block = block[:position] + self._chatter.sub(b"\n", block[position:])
        self._line += block.count(b"\n", counted)

    def findings(self) -> list[Finding]:
        ranked = sorted(self._found.items(), key=lambda found: (found[0].role, found[1].line))
        causes, errors, symptoms = (
            [found for each, found in ranked if each.role is role] for role in FindingRole
        )
        if causes:
            # An error after a known cause is its echo. One before it may be a failure of its own.
            return causes + [error for error in errors if error.line < causes[0].line]
        return errors or self._earlier or symptoms

    def _wanted(self, signature: Signature) -> bool:
        if signature.role is FindingRole.CAUSE:
            return signature not in self._found
        return not any(found.role <= signature.role for found in self._found)

    def _search(self) -> Pattern:
        table = self._table
        patterns = patterns_of(filter(self._wanted, table.signatures))
        if self._found or self._earlier:
            patterns += table.next_step + table.succeeded + table.restarted
            patterns += () if self._failed else table.failed
        return any_of(patterns)

    def _read(self, line: bytes) -> bool:
        """Whether the line changed anything."""
        table = self._table
        if any_of(table.next_step).search(line):
            return self._start_afresh(keep=True)
        if any_of(table.succeeded).search(line):
            return self._start_afresh(keep=self._failed)
        if any_of(table.restarted).search(line):
            self._failed = False
            return self._start_afresh(keep=False)
        if line.startswith(tuple(prefix.encode() for prefix in table.chatter)):
            return False
        if harmless := any_of(table.harmless).search(line):
            first = any_of(patterns_of(table.signatures)).search(line)
            if not first or harmless.start() <= first.start():
                return False
        gave_up = not self._failed and any_of(table.failed).search(line) is not None
        self._failed |= gave_up
        signature = next((each for each in table.signatures if any_of(each.patterns).search(line)), None)
        if signature is None or not self._wanted(signature):
            return gave_up
        self._found[signature] = _finding(signature, line, self._line)
        return True

    def _start_afresh(self, *, keep: bool) -> bool:
        self._earlier = self.findings() if keep else []
        self._found = {}
        return True


def _line_around(block: bytes, inside: int, match_start: int) -> tuple[int, int]:
    """A carriage return bounds it too, since a progress bar writes many messages on one numbered line."""
    first = match_start + (block[match_start] == ord("\r"))
    low, high = max(0, first - REACH), min(len(block), inside + REACH)
    start = max(low, block.rfind(b"\n", low, first) + 1, block.rfind(b"\r", low, first) + 1)
    ends = (block.find(b"\n", inside, high), block.find(b"\r", inside, high))
    end = min((end for end in ends if end >= 0), default=high)
    return start, max(end, inside + 1)


def _finding(signature: Signature, line: bytes, number: int) -> Finding:
    matches = (any_of((pattern,), capture=True).search(line) for pattern in signature.patterns)
    match = next(filter(None, matches))
    groups = {os.fsdecode(name): _readable(value) for name, value in match.groupdict().items()}
    shown = line if match.start() < MAX_TEXT * 0.8 else b"... " + line[match.start() - 80 :]
    cause, fix = signature.cause.format_map(groups), signature.fix.format_map(groups)
    return Finding(signature.kind, cause, fix, number, _readable(shown))


def _readable(raw: bytes | None) -> str:
    """Findings go into summaries and reports, so they hold no terminal codes and no URL's credentials."""
    text = _CONTROL.sub(" ", (raw or b"")[: MAX_TEXT * 8].decode(errors="replace")).strip()
    text = redact(text)
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 4] + " ..."
