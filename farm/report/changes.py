"""How a run differs from the one before it. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from farm.history.records import CellRecord, RunRecord, Status

# A change in time is noise unless it is both of these.
NOTABLE_SHARE = 0.1
NOTABLE_SECONDS = 1.0


@dataclass(frozen=True)
class Shift:
    """A cell that passed in both runs."""

    before: CellRecord
    after: CellRecord

    @property
    def seconds(self) -> float:
        return self.after.seconds - self.before.seconds

    @property
    def share(self) -> float:
        return self.seconds / self.before.seconds if self.before.seconds else 0

    @property
    def notable(self) -> bool:
        return abs(self.seconds) >= NOTABLE_SECONDS and abs(self.share) >= NOTABLE_SHARE

    @property
    def step(self) -> str:
        """The step that explains most of it."""
        before, after = self.before.steps, self.after.steps
        steps = sorted((before.keys() | after.keys()) - {"queue"})
        return max(
            steps, key=lambda step: (after.get(step, 0) - before.get(step, 0)) * self.seconds, default=""
        )


@dataclass(frozen=True, kw_only=True)
class Changes:
    """These cells, times and inputs differ between a run and the one before it."""

    previous: RunRecord
    broken: list[CellRecord]
    fixed: list[CellRecord]
    added: list[CellRecord]
    removed: list[CellRecord]
    shifts: dict[str, Shift]
    """By cell id, the largest first."""
    inputs: list[tuple[str, str, str]]
    """Each commit and tool that changed: its name, before and after."""

    @property
    def notable(self) -> list[Shift]:
        return [shift for shift in self.shifts.values() if shift.notable]


def compare(previous: RunRecord, run: RunRecord) -> Changes:
    before = {_identity(cell): cell for cell in previous.cells}
    now = {_identity(cell): cell for cell in run.cells}
    pairs = [(before[identity], cell) for identity, cell in now.items() if identity in before]

    def went(old: Status, new: Status) -> list[tuple[CellRecord, CellRecord]]:
        return [pair for pair in pairs if (pair[0].status, pair[1].status) == (old, new)]

    shifts = sorted(
        (Shift(*pair) for pair in went(Status.PASSED, Status.PASSED)), key=lambda s: -abs(s.seconds)
    )
    return Changes(
        previous=previous,
        broken=[cell for _, cell in went(Status.PASSED, Status.FAILED)],
        fixed=[cell for _, cell in went(Status.FAILED, Status.PASSED)],
        added=[cell for identity, cell in now.items() if identity not in before],
        removed=[cell for identity, cell in before.items() if identity not in now],
        shifts={shift.after.id: shift for shift in shifts},
        inputs=sorted({change for pair in pairs for change in _changed_inputs(*pair)}),
    )


def _identity(cell: CellRecord) -> tuple[str, frozenset[tuple[str, str]]]:
    """Not its id, which depends on the other cells of its matrix."""
    return cell.matrix, frozenset(cell.values.items())


def _changed_inputs(*cells: CellRecord) -> Iterator[tuple[str, str, str]]:
    before, after = ({"commit": (cell.commit or "")[:12], **cell.toolchain} for cell in cells)
    for name, old in before.items():
        if old and (new := after.get(name)) and new != old:
            yield name, old, new
