"""The `matrix` label of a run that `--name` named. Names come from CI, so their number must be bounded."""

import re
from collections.abc import Collection
from dataclasses import replace

from farm.history.records import RunRecord

MOST_NAMES = 50
OTHER = "other"
# A number, a date or a commit, as a word of its own or after a word such as `pr`.
_SERIAL = re.compile(
    r"(?<![a-z0-9])(?:(?=[a-f]*\d)[0-9a-f]{7,}|v?\d[\d.t:z]*)(?![a-z0-9])|(?:(?<=\bpr)|(?<=\bmr))\d+|\d{4,}",
    re.IGNORECASE,
)


def folded(name: str) -> str:
    """`pr-1234` and `nightly-2026-03-01` are `pr` and `nightly`."""
    return "-".join(re.findall(r"[^\W_]+", _SERIAL.sub(" ", name))) or OTHER


def labelled(run: RunRecord, shown: Collection[str]) -> RunRecord:
    """The run with its matrices called by their labels. `shown` are the labels that are in use."""
    if not run.named:
        return run

    def label(name: str) -> str:
        return folded(name) if folded(name) in shown or len(shown) < MOST_NAMES else OTHER

    return replace(run, cells=tuple(replace(cell, matrix=label(cell.matrix)) for cell in run.cells))
