"""`farm why`."""

import dataclasses

import click

from farm.cli.options import history_option, json_option
from farm.cli.output import echo_json
from farm.errors import BadInput
from farm.history.choice import meant_cell, previous_build, was_edited
from farm.history.journal import Journal
from farm.history.records import CellRecord, Obstacle, RunRecord
from farm.history.team import TeamHistory
from farm.units import counted, format_duration
from farm.why.build import LoggedBuild
from farm.why.compare import load_build, nearest
from farm.why.differences import find_obstacles

MOST_SHOWN = 15
WARM = "Bazel does not log what is already in a warm output base"

Side = tuple[RunRecord, CellRecord]


@click.command()
@click.argument("cell")
@click.argument("other_cell", required=False)
@click.option("--run", metavar="RUN", help="The run that CELL is in. Default: its latest from this folder.")
@click.option("--against", metavar="RUN", help="The run to compare with. Default: the same.")
@json_option
@history_option
def command(
    history: TeamHistory,
    cell: str,
    other_cell: str | None,
    run: str | None,
    against: str | None,
    as_json: bool,
) -> None:
    """Explain what kept CELL from sharing work, ranked by time lost.

    It is compared with OTHER_CELL, or with itself in the run given by --against. With neither, it is compared
    with its own previous build after an edit or if it was alone, and else with its run's most similar cell.

    \b
    Example:
      farm why opt-3.10 opt-3.12
      farm why opt-3.10 --against 20250301-101500-ba29
    """
    ours = meant_cell(history, cell, run)
    theirs = _other_side(history, ours, other_cell, against)
    for its_run, its_cell in (ours, theirs):
        history.fetch_actions(its_run.id, [its_cell])
    builds = load_build(history, *ours), load_build(history, *theirs)
    obstacles = find_obstacles(*builds)
    notes = [note for side, build in zip((ours, theirs), builds, strict=True) if (note := _note(side, build))]
    compiles = ours[1].compiles
    counts = [len(build.actions) for build in builds]
    if all(counts) and counts[0] != counts[1]:
        notes.append(f"they logged {counts[0]} and {counts[1]} actions. {WARM}.")
    if as_json:
        sides = {"a": _about(ours, builds[0]), "b": _about(theirs, builds[1])}
        found = [dataclasses.asdict(obstacle) for obstacle in obstacles]
        echo_json({**sides, "obstacles": found, "compiles": dataclasses.asdict(compiles), "notes": notes})
        return
    click.echo(f"{_name(ours)} against {_name(theirs)}\n")
    for obstacle in obstacles[:MOST_SHOWN]:
        click.echo(_describe(obstacle))
    if len(obstacles) > MOST_SHOWN:
        click.echo(f"... and {len(obstacles) - MOST_SHOWN} smaller reasons, which --json lists.")
    if not obstacles:
        click.echo("The logs show nothing that kept them from sharing.")
    if compiles.run or compiles.shared:
        saved = format_duration(compiles.saved_seconds)
        total = counted(compiles.run + compiles.shared, "compile")
        click.echo(
            f"\nWithin those actions, {compiles.shared:,} of {total} were shared, which saved {saved}."
        )
    for obstacle in compiles.not_shared[:MOST_SHOWN]:
        click.echo(_describe(obstacle, "compile"))
    for note in notes:
        click.echo(f"\nNote: {note}")


def _other_side(journal: Journal, ours: Side, other_cell: str | None, against: str | None) -> Side:
    run, cell = ours
    if other_cell or against:
        other_run, other = journal.find_cell(other_cell or cell.id, against or run.id)
        if (other_run.id, other.id) == (run.id, cell.id):
            raise BadInput(
                f"both sides are {_name(ours)}", remedy="Name another cell, or another run with --against."
            )
        return other_run, other
    previous, neighbour = previous_build(journal, run, cell), nearest(cell, run.cells)
    if previous and (not neighbour or was_edited(journal, previous[0], run)):
        return previous
    if neighbour:
        return run, neighbour
    raise BadInput(
        f"there is no other build to compare {cell.id} with", remedy="Build it again, or add a cell."
    )


def _name(side: Side) -> str:
    return f"{side[1].id} of run {side[0].id}"


def _about(side: Side, build: LoggedBuild) -> dict[str, object]:
    return {"run": side[0].id, "cell": side[1].id, "logged_actions": len(build.actions)}


def _note(side: Side, build: LoggedBuild) -> str | None:
    if build.actions:
        return None
    if side[1].executed or side[1].cached:
        return f"{_name(side)} has no readable execution log, so only the keys were compared."
    return f"{_name(side)} logged no actions. {WARM}, so only the keys were compared."


def _describe(obstacle: Obstacle, noun: str = "action") -> str:
    cost = counted(obstacle.actions, noun)
    if obstacle.seconds:  # Bazel 4 logs no times.
        cost += f", {format_duration(obstacle.seconds)}"
    return "\n    ".join([f"{click.style(cost, bold=True)}: {obstacle.reason}", *obstacle.examples])
