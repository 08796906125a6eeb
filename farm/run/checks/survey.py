"""A run's use of the checks: each node is checked for every waiting cell before it takes the first."""

import contextlib
import threading
from collections.abc import Sequence

from farm.errors import BadInput, FarmError
from farm.history.records import Blame, Failure
from farm.matrix.cell import Cell
from farm.nodes.node import Node
from farm.preflight.problem import Problem
from farm.run.context import Context
from farm.run.scheduler.health import Member

PATIENCE = 45.0
"""How long a node waits for a source that is slow to answer. The checks then go on beside its builds."""


def check_on_arrival(context: Context, member: Member, node: Node) -> None:
    board, preparer = context.board, context.preparer

    def report(problem: Problem) -> None:
        if problem.settled and problem.fatal:
            board.refuse(member, problem.cells, _failure(problem, node.name))
        elif problem.settled:
            board.note(f"warning: {problem.error}. {problem.error.remedy}")

    def check(cells: Sequence[Cell]) -> None:
        subjects = [preparer.subjects.of(cell, context.order.snapshots[cell.id].tree) for cell in cells]
        for subject in subjects:
            for problem in subject.problems:
                report(problem)
        # An attempt meets the same trouble, and knows how to reconnect and whom to blame.
        with contextlib.suppress(FarmError):
            left = [subject for subject in subjects if subject.cell.id not in member.refused]
            preparer.preflight.check_cells(node, left, report)

    checking = threading.Thread(target=check, args=[board.waiting_for(member)], daemon=True)
    checking.start()
    checking.join(PATIENCE)


def _failure(problem: Problem, node: str) -> Failure:
    cause, fix = problem.cause_on(node), problem.error.remedy
    if isinstance(problem.error, BadInput):
        return Failure(blame=Blame.CODE, cause=cause, fix=fix)
    return Failure(blame=Blame.FLEET, cause=f"{node}: {cause}", fix=fix)
