"""A summary in GitHub's Markdown, for $GITHUB_STEP_SUMMARY or a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from farm.history.records import CellRecord, Status
from farm.report.changes import Changes
from farm.report.facts import RunFacts
from farm.report.text import Publisher, code_spans
from farm.units import counted, format_duration

# GitHub drops a summary of over 1 MiB. These keep it well below.
MAX_ROWS = 500
MAX_CAUSES = 10
MAX_NAMED = 12
MAX_TESTS = 50
MAX_TEXT = 600
FOLD_AFTER_ROWS = 30
MARKS = {Status.PASSED: "✅", Status.FAILED: "❌", Status.SKIPPED: "⏭️", Status.CANCELLED: "🚫"}


def render(facts: RunFacts) -> str:
    return "\n\n".join(_Summary(facts).blocks()) + "\n"


class _Summary:
    """This writes a run's facts as blocks of Markdown, with all text escaped."""

    def __init__(self, facts: RunFacts) -> None:
        self._facts = facts
        self._publish = Publisher()

    def blocks(self) -> Iterator[str]:
        facts, run = self._facts, self._facts.run
        yield f"## {MARKS.get(run.status, '⏳')} {self._code(run.matrix)}: {facts.status}"
        outcomes = ", ".join(f"{count:,} {status}" for status, count in facts.outcomes.most_common())
        saved = (
            f", which saved {format_duration(facts.saved_seconds)} of compiling" if facts.run.is_timed else ""
        )
        yield (
            f"{counted(len(run.cells), 'cell')} in **{format_duration(facts.seconds)}**: {outcomes}. "
            f"{counted(facts.executed, 'action')} executed and {facts.cached:,} cached{saved}. "
            f"Run {self._code(run.id)}."
        )
        if (compiles := facts.compiles).run or compiles.shared:
            yield (
                f"In the executed actions, {counted(compiles.run, 'file')} compiled and {compiles.shared:,} "
                f"shared, which saved {format_duration(compiles.saved_seconds)} more."
            )
        yield from (f"> {self._prose(note)}" for note in run.notes[:MAX_NAMED])
        if facts.changes:
            yield self._changes(facts.changes)
        yield from self._failures()
        yield from self._tests()
        if len(run.cells) > FOLD_AFTER_ROWS:
            yield from ("<details><summary>Cells</summary>", *self._table(), "</details>")
        else:
            yield from self._table()

    def _changes(self, changes: Changes) -> str:
        took = format_duration(self._facts.previous_seconds)
        sentences = [f"The previous run {changes.previous.status} in {took}."]
        for title, cells in (("Newly failed", changes.broken), ("Fixed", changes.fixed)):
            if cells:
                sentences.append(f"{title}: {self._named(cells)}.")
        return " ".join(sentences)

    def _failures(self) -> Iterator[str]:
        failures = self._facts.failures
        for failure, cells in failures[:MAX_CAUSES]:
            yield f"### {self._prose(failure.cause)}"
            yield f"A failure of the {failure.blame}, in {self._named(cells)}."
            if failure.fix:
                yield f"**Fix:** {self._prose(failure.fix)}"
            if log := "\n".join(text for _, text in self._facts.excerpts.get(cells[0].id, ())):
                fence = _fence(log, at_least=3)
                yield f"{fence}text\n{log}\n{fence}"
        if len(failures) > MAX_CAUSES:
            yield f"The HTML report has {counted(len(failures) - MAX_CAUSES, 'more cause')}."

    def _tests(self) -> Iterator[str]:
        tests = [(cell, test) for cell in self._facts.run.cells for test in cell.tests]
        others = [(cell, test) for cell, test in tests if test.status != "PASSED"]
        if tests:
            yield f"{sum(test.passed for _, test in tests):,} of {counted(len(tests), 'test')} passed."
        if others:
            lines = (
                f"- {self._code(it.label)} in {self._code(cell.id)}: {self._code(it.status)}"
                for cell, it in others[:MAX_TESTS]
            )
            yield "\n".join(lines)

    def _table(self) -> Iterator[str]:
        cells = sorted(self._facts.run.cells, key=lambda cell: cell.status is not Status.FAILED)
        head = [
            "| Cell | Status | Node | Time | Change | Executed | Cached |",
            "|---|---|---|--:|--:|--:|--:|",
        ]
        yield "\n".join([*head, *map(self._row, cells[:MAX_ROWS])])
        if len(cells) > MAX_ROWS:
            yield f"The HTML report has {counted(len(cells) - MAX_ROWS, 'more cell')}."

    def _row(self, cell: CellRecord) -> str:
        shift = self._facts.changes.shifts.get(cell.id) if self._facts.changes else None
        allowed = " (allowed)" if cell.allow_failure and cell.status is Status.FAILED else ""
        columns = (
            self._code(cell.id),
            f"{MARKS.get(cell.status, '⏳')} {cell.status}{allowed}",
            self._code(cell.node) if cell.node else "",
            format_duration(cell.seconds) if cell.attempts else "",
            f"{shift.share:+.0%}" if shift and shift.notable else "",
            f"{cell.executed:,}",
            f"{cell.cached:,}",
        )
        return "| " + " | ".join(column.replace("|", r"\|") for column in columns) + " |"

    def _named(self, cells: Sequence[CellRecord]) -> str:
        more = f" and {len(cells) - MAX_NAMED:,} more" if len(cells) > MAX_NAMED else ""
        return ", ".join(self._code(cell.id) for cell in cells[:MAX_NAMED]) + more

    def _code(self, text: str) -> str:
        text = self._one_line(text)
        fence = _fence(text, at_least=1)
        return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"

    def _prose(self, text: str) -> str:
        # GitHub finds links and @mentions after it has undone escapes, but never inside code.
        text = re.sub(r"`[^`]+`|(\S*(?:@|://|www\.)\S*)", _in_backticks, self._one_line(text))
        # Two spans that touch would be read as one run of backticks, so a space parts them.
        return "".join(
            f"`{piece}`" if is_code else re.sub(r"[\\*_\[\]<>&#|~$]", r"\\\g<0>", piece).replace("`", "'")
            for piece, is_code in code_spans(text)
        ).replace("``", "` `")

    def _one_line(self, text: str) -> str:
        return " ".join(self._publish(text).split())[:MAX_TEXT]


def _in_backticks(found: re.Match[str]) -> str:
    return f"`{found[1].replace('`', '')}`" if found[1] else found[0]


def _fence(text: str, at_least: int) -> str:
    """More backticks than the text has in a row, so that nothing in it can end the code."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
