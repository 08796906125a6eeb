"""`farm plan`."""

from dataclasses import replace
from pathlib import Path

import click

from farm.cli.matrix_options import matrix_options
from farm.cli.options import json_option, only_option
from farm.cli.output import aligned, echo_json, say
from farm.matrix.arguments import Arguments
from farm.matrix.cell import Cell, Plan
from farm.matrix.describe import cell_steps, plan_json
from farm.matrix.load import load_plan
from farm.matrix.review import beyond_sources
from farm.redaction import redact
from farm.sources.revisions import Revisions
from farm.units import counted

_MOST_SHOWN_IN_FULL = 4


@click.command()
@click.argument("matrix", type=click.Path(path_type=Path), default="matrix.yaml")
@only_option
@matrix_options
@click.option(
    "--steps/--no-steps",
    default=None,
    help=f"Show each cell's exact steps. Default: in a plan of up to {_MOST_SHOWN_IN_FULL} cells.",
)
@json_option
def command(
    matrix: Path, only: tuple[str, ...], arguments: Arguments, steps: bool | None, as_json: bool
) -> None:
    """Expand and check MATRIX, and show what each cell would do. It contacts no node.

    \b
    Example:
      farm plan matrix.yaml --only mode=dbg --steps
    """
    plan = load_plan(matrix, only=only, arguments=arguments, revisions=Revisions(None, say).of)
    plan = replace(plan, warnings=(*plan.warnings, *dict.fromkeys(beyond_sources(plan.cells))))
    if as_json:
        echo_json(plan_json(plan))
    else:
        _print_cells(plan)
        if steps or (steps is None and len(plan.cells) <= _MOST_SHOWN_IN_FULL):
            for cell in plan.cells:
                _print_steps(cell)
        elif steps is None:
            click.echo("\nAdd --steps to see what each cell does.")
    for warning in plan.warnings:
        say(f"warning: {redact(warning)}")


def _print_cells(plan: Plan) -> None:
    axes = list(dict.fromkeys(axis for cell in plan.cells for axis in cell.values))
    rows = [
        ["cell", *axes],
        *([c.id, *(redact(c.values.get(axis, "-")) for axis in axes)] for c in plan.cells),
    ]
    click.echo(f"{plan.name}: {counted(len(plan.cells), 'cell')}\n")
    click.echo("\n".join(aligned(rows)))


def _print_steps(cell: Cell) -> None:
    click.echo(f"\n{cell.id}")
    previous = ""
    for label, text in cell_steps(cell):
        for line in text.splitlines():
            click.echo(f"  {label if label != previous else '':<10} {line}")
            previous = label
