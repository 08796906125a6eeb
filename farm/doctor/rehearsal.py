"""The start of a run without the run, for `farm doctor` and `farm provision --dry-run`."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.agent.protocol.host import Facts
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput, FarmError, FleetError
from farm.matrix.cell import Cell
from farm.nodes.node import Node
from farm.nodes.providers.provider import on_demand
from farm.preflight.checks import Preflight
from farm.preflight.problem import Problem
from farm.preflight.subjects import Subject, Subjects
from farm.run.opening import check_labels, snapshot_plan
from farm.run.scheduler.placement import Traits
from farm.sources.snapshot import Snapshot
from farm.sources.store import SourceStore
from farm.toolchains.lookup import Forecast, Goal
from farm.toolchains.provision import Provisioner


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """The cells as a run would begin with them, ready to be checked on any node."""

    preflight: Preflight
    subjects: Sequence[Subject] | None
    """The cells whose source could be read. Without a matrix, the fleet's toolchains are checked."""
    problems: Sequence[Problem] = ()
    """Those that hold on any node."""
    fleet: Fleet

    def on(self, node: Node, facts: Facts) -> tuple[dict[Goal, Forecast], list[Problem]]:
        """For the work that could come to this node."""
        found: list[Problem] = []
        if self.subjects is None:
            goals = [Goal(needs=needs) for needs in self.fleet.toolchains]
            forecasts = self.preflight.check_goals(node, goals, found.append)
        else:
            suitable = [it for it in self.subjects if can_build(it.cell, node.spec, facts)]
            forecasts = self.preflight.check_cells(node, suitable, found.append)
        return forecasts, sorted(found, key=lambda problem: str(problem.error))


def can_build(cell: Cell, spec: NodeSpec, facts: Facts) -> bool:
    return Traits.asked_by(cell).met_by(Traits(spec.labels, bool(facts.gpus)))


def unplaceable(cells: Sequence[Cell], nodes: Sequence[tuple[NodeSpec, Facts]]) -> Iterator[Problem]:
    for cell in (cell for cell in cells if not any(can_build(cell, *node) for node in nodes)):
        cause = f"some cells require {Traits.asked_by(cell)}, which no node that answered has"
        error = FleetError(cause, remedy="Add such a node to farm.yaml, or change `requires`.")
        yield Problem(check="matrix", error=error, cells=(cell.id,))


@contextlib.contextmanager
def rehearse(
    cells: Sequence[Cell] | None, fleet: Fleet, home: Path, *, refresh: bool = False
) -> Iterator[Rehearsal]:
    """Fetches, copies and edits the sources as a run does, which the next run then need not repeat."""
    sources, problems = SourceStore(home), []
    snapshots: dict[str, Snapshot] = {}
    with sources.held():
        try:
            snapshots = snapshot_plan(cells or (), sources, fleet, (), say=lambda _: None)
            check_labels(cells or (), fleet)
        except FarmError as error:
            problems.append(Problem(check="matrix", error=error))
        preflight, reader = Preflight(fleet.mirrors, Provisioner(fleet, refresh=refresh)), Subjects(sources)
        subjects = [reader.of(cell, snapshots[cell.id].tree) for cell in cells or () if cell.id in snapshots]
        problems += (problem for subject in subjects for problem in subject.problems)
        kinds = set(on_demand(fleet))
        if goals := dict.fromkeys(it.goal for it in subjects for labels in kinds if it.cell.labels <= labels):
            problems += _ask_sources(preflight, list(goals), fleet)
        yield Rehearsal(
            preflight=preflight, subjects=None if cells is None else subjects, problems=problems, fleet=fleet
        )


def _ask_sources(preflight: Preflight, goals: Sequence[Goal], fleet: Fleet) -> list[Problem]:
    """This machine stands in, before the sources, for the nodes that exist only during a run."""
    found: list[Problem] = []
    with tempfile.TemporaryDirectory(prefix="farm-rehearsal-") as root:
        spec = NodeSpec(name="controller", local=True, root=root, toolchains=f"{root}/toolchains")
        with contextlib.closing(Node.open(spec, fleet)) as node:
            preflight.check_goals(node, goals, found.append)
    return [problem for problem in found if isinstance(problem.error, BadInput)]
