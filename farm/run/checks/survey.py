"""A run's use of the checks: each node is checked for every waiting cell before it takes the first."""

import contextlib
from collections.abc import Sequence

from farm.errors import BadInput, FarmError
from farm.history.records import Blame, Failure
from farm.matrix.cell import Cell
from farm.nodes.node import Node
from farm.preflight.problem import Problem
from farm.run.context import RunContext
from farm.run.scheduler.messages import CellsRefused, Noted
from farm.system.threads import in_background

PATIENCE = 45.0
"""How long a node waits for a source that is slow to answer. The checks then go on beside its builds."""


def survey(context: RunContext, node: Node, cells: Sequence[Cell]) -> None:
    refused: set[str] = set()

    def report(problem: Problem) -> None:
        if problem.settled and problem.fatal:
            refused.update(problem.cells)
            context.post(CellsRefused(node.name, problem.cells, _failure(problem, node.name)))
        elif problem.settled:
            context.post(Noted(f"warning: {problem.error}. {problem.error.remedy}"))

    def check() -> None:
        subjects = [
            context.preparer.subjects.of(cell, context.spec.snapshots[cell.id].tree) for cell in cells
        ]
        for problem in (problem for subject in subjects for problem in subject.problems):
            report(problem)
        # An attempt meets the same trouble, and knows how to reconnect and whom to blame.
        with contextlib.suppress(FarmError):
            context.preparer.preflight.check_cells(
                node, [it for it in subjects if it.cell.id not in refused], report
            )

    checking = in_background(check)
    checking.join(PATIENCE)


def _failure(problem: Problem, node: str) -> Failure:
    cause, fix = problem.cause_on(node), problem.error.remedy
    if isinstance(problem.error, BadInput):
        return Failure(blame=Blame.CODE, cause=cause, fix=fix)
    return Failure(blame=Blame.FLEET, cause=f"{node}: {cause}", fix=fix)
