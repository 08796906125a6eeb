"""Which run a person means, when they name none."""

import itertools

from farm.errors import BadInput
from farm.history.journal import RUNS_SEARCHED, Journal
from farm.history.origin import RunFilter, this_folder
from farm.history.records import CellRecord, RunRecord, Status

MOST_LISTED = 5


def meant_run(journal: Journal, run_id: str | None) -> RunRecord:
    """The run that was named, else the latest begun from this folder, else the latest of all."""
    return journal.run(run_id) if run_id else next(journal.runs_from(this_folder()), None) or journal.run()


def meant_cell(journal: Journal, cell_id: str, run_id: str | None) -> tuple[RunRecord, CellRecord]:
    """In the run that was named, else in the latest that has it. Runs from this folder come first."""
    if run_id:
        return journal.find_cell(cell_id, run_id)
    for runs in (journal.runs_from(this_folder()), journal.runs()):
        for run in itertools.islice(runs, RUNS_SEARCHED):
            for cell in run.cells:
                if cell.id == cell_id:
                    return run, cell
    return journal.find_cell(cell_id, meant_run(journal, None).id)  # Refuses, with a suggestion.


def run_to_cancel(journal: Journal) -> RunRecord:
    """Stopping the wrong run costs someone hours, so this refuses wherever there is a doubt."""
    folder = this_folder()
    going = list(journal.search(RunFilter(status=Status.RUNNING)))
    here = [run for run in going if journal.origin(run.id).folder == folder]
    if len(here) == 1:
        return here[0]
    if not here and (ended := next(journal.runs_from(folder), None)):
        return ended
    if not going:
        return journal.run()
    if len(going) == 1 and not journal.origin(going[0].id).folder:  # An earlier release began it.
        return going[0]
    cause = (
        f"{len(here)} runs from this folder have not ended" if here else "no run was begun from this folder"
    )
    choices = (
        f"\n    farm cancel {run.id}  # {run.matrix}, {journal.shown_status(run)}"
        + (f", from {origin}" if (origin := journal.origin(run.id).folder) and not here else "")
        for run in (here or going)[:MOST_LISTED]
    )
    raise BadInput(cause, remedy=f"Name the run to stop:{''.join(choices)}")


def was_edited(journal: Journal, earlier: RunRecord, run: RunRecord) -> bool:
    """Whether the source or the matrix file changed between them. An earlier release's run does not say."""
    before, after = journal.origin(earlier.id).inputs, journal.origin(run.id).inputs
    return bool(before and after) and before != after


def previous_build(journal: Journal, run: RunRecord, cell: CellRecord) -> tuple[RunRecord, CellRecord] | None:
    """The cell's last build before this one. One from the same folder comes before a colleague's."""
    folder = journal.origin(run.id).folder
    for runs in (journal.runs_from(folder, before=run.started), journal.runs(run.matrix, before=run.started)):
        for earlier in itertools.islice(runs, RUNS_SEARCHED):
            for same in earlier.cells:
                is_same = same.matrix == cell.matrix and (same.id == cell.id or same.values == cell.values)
                if is_same and same.attempts and same.status in (Status.PASSED, Status.FAILED):
                    return earlier, same
    return None
