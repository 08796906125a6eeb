"""`farm provision`."""

import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from farm.agent.protocol.host import Facts
from farm.cli.options import complete_nodes, fleet_option
from farm.config.fleet import Fleet, NodeSpec
from farm.config.tools import Toolchain
from farm.doctor.rehearsal import rehearse, unplaceable
from farm.errors import BadInput, FarmError
from farm.home import farm_home
from farm.matrix.cell import Cell
from farm.matrix.load import load_plan
from farm.nodes.each import on_each_node
from farm.nodes.facts import measure_facts
from farm.nodes.merging import group
from farm.nodes.node import Node
from farm.nodes.providers.provider import on_demand
from farm.nodes.selection import fold_names, select_nodes
from farm.preflight.checks import Preflight
from farm.preflight.problem import Problem
from farm.run.opening import fleet_caps, snapshot_plan
from farm.sources.store import SourceStore
from farm.toolchains.lookup import Goal
from farm.toolchains.provision import Provisioner
from farm.toolchains.trial import try_toolchain
from farm.units import format_duration

Outcome = tuple[list[str], list[Problem]]
"""What there is to say of a node, and what is wrong there."""
ANY: frozenset[str] = frozenset()


@click.command()
@click.argument("nodes", nargs=-1, shell_complete=complete_nodes)
@click.option(
    "-l", "--label", "labels", metavar="LABEL", multiple=True, help="Only nodes with it. Repeatable."
)
@click.option(
    "--matrix", type=click.Path(path_type=Path), metavar="FILE", help="Install what its cells need."
)
@click.option("--dry-run", is_flag=True, help="Say what would be installed, or refused. Install nothing.")
@click.option("--refresh", is_flag=True, help="Look up the newest matching versions again.")
@fleet_option
def command(
    fleet: Fleet,
    nodes: Sequence[str],
    labels: Sequence[str],
    matrix: Path | None,
    dry_run: bool,
    refresh: bool,
) -> None:
    """Install toolchains on nodes, and prove each CUDA with a small program.

    Without --matrix it installs the fleet file's `toolchain`, else what ./matrix.yaml needs. What is there
    already is left alone, so it is safe to repeat.

    \b
    Examples:
      farm provision --matrix matrix.yaml
      farm provision 'node[1-4]' --dry-run
    """
    for name in nodes:
        if name.endswith((".yaml", ".yml")) and all(spec.name != name for spec in fleet.nodes):
            remedy = f"For a matrix file, write `--matrix {shlex.quote(name)}`."
            raise BadInput(f"the fleet has no node {name!r}", remedy=remedy)
    specs = select_nodes(fleet, ",".join(nodes) or None, labels)
    if not matrix and not fleet.toolchains and Path("matrix.yaml").exists():
        matrix = Path("matrix.yaml")
    if not matrix and not fleet.toolchains:
        click.echo("No toolchains are named. Give --matrix FILE, or add `toolchain` to farm.yaml.", err=True)
    if dry_run:
        sys.exit(_preview(matrix, fleet, specs, refresh))
    provisioner = Provisioner(fleet, refresh=refresh)
    preflight = Preflight(fleet.mirrors, provisioner)
    sources = SourceStore(farm_home())
    with sources.held():
        wanted = (
            _goals_of(matrix, fleet, sources)
            if matrix
            else [(Goal(needs=it), ANY) for it in fleet.toolchains]
        )

        def provision(node: Node) -> Outcome:
            goals = list(dict.fromkeys(goal for goal, labels in wanted if labels <= node.spec.labels))
            found: list[Problem] = []
            preflight.check_goals(node, goals, found.append)
            if refusals := [problem for problem in found if problem.fatal and problem.settled]:
                return [], refusals
            return _provision(provisioner, node, goals), []

        outcomes = on_each_node(specs, fleet, provision)
    sys.exit(_report(outcomes))


def _goals_of(matrix: Path, fleet: Fleet, sources: SourceStore) -> list[tuple[Goal, frozenset[str]]]:
    """Each with the labels of the nodes that it is for."""
    cells = load_plan(matrix).cells
    # A source is fetched and edited only if it has to say which Bazel it wants.
    asked = [
        it for it in cells if not it.needs.bazel.version and (it.edits or not isinstance(it.source, Path))
    ]
    snapshots = snapshot_plan(asked, sources, fleet, (), say=lambda _: None)

    def workspace(cell: Cell) -> Path | None:
        if cell.id in snapshots:
            return sources.version_folder(snapshots[cell.id].tree, cell.workspace)
        return cell.source / cell.workspace if isinstance(cell.source, Path) else None

    return [(Goal(needs=it.needs, workspace=workspace(it)), it.labels) for it in cells]


def _preview(matrix: Path | None, fleet: Fleet, specs: Sequence[NodeSpec], refresh: bool) -> int:
    cells = load_plan(matrix, native_caps=lambda: fleet_caps(fleet)).cells if matrix else None
    answered: list[tuple[NodeSpec, Facts]] = []

    def preview(node: Node) -> Outcome:
        facts = measure_facts(node)
        answered.append((node.spec, facts))
        forecasts, problems = rehearsal.on(node, facts)
        orders = (
            order for forecast in forecasts.values() if not forecast.errors for order in forecast.orders
        )
        lines = list(dict.fromkeys(f"would install {order.title} from {order.origin}" for order in orders))
        is_refused = any(problem.fatal for problem in (*problems, *rehearsal.problems))
        return lines or ([] if is_refused else ["nothing to install"]), problems

    with rehearse(cells, fleet, farm_home(), refresh=refresh) as rehearsal:
        outcomes = on_each_node(specs, fleet, preview)
    problems = list(rehearsal.problems)
    if len(answered) == len(fleet.nodes) and not on_demand(fleet):
        problems += unplaceable([cell for cell in cells or () if cell.gpu], answered)
    return _report(outcomes, problems)


def _provision(provisioner: Provisioner, node: Node, goals: Sequence[Goal]) -> list[str]:
    started, steps = time.monotonic(), []

    def progress(text: str) -> None:
        steps.append(text)
        click.echo(f"{node.name}: {text}", err=True)

    with_cuda: dict[str, Toolchain] = {}
    for goal in goals:
        toolchain = provisioner.ensure(node, goal.needs, workspace=goal.workspace, progress=progress)
        with_cuda |= {toolchain.fingerprint: toolchain} if goal.needs.cuda else {}
    gpus = measure_facts(node).gpus if with_cuda else ()
    lines = [try_toolchain(node, toolchain, gpus) for toolchain in with_cuda.values()]
    if steps:
        progress(f"done in {format_duration(time.monotonic() - started)}")
    return [*dict.fromkeys(lines), "ready" if steps else "ready, with nothing to install"]


def _report(outcomes: Mapping[str, Outcome | FarmError], anywhere: Sequence[Problem] = ()) -> int:
    said, found = [], [("", problem) for problem in anywhere]
    for node, outcome in outcomes.items():
        lines, problems = (
            ([], [Problem(check="node", error=outcome)]) if isinstance(outcome, FarmError) else outcome
        )
        said += [(node, tuple(lines))] if lines else []
        found += ((node, problem) for problem in problems)
    for nodes, text in group(said):
        click.echo("\n".join(f"{fold_names(nodes)}: {line}" for line in text))
    told = dict.fromkeys((node, (it.fatal, it.cause_on(node), it.error.remedy)) for node, it in found)
    for nodes, (fatal, cause, remedy) in group(told):
        where = f"{fold_names([node for node in nodes if node])}: " if any(nodes) else ""
        click.echo(f"{'error' if fatal else 'warning'}: {where}{cause}\n  {remedy}".rstrip(), err=True)
    return max((problem.error.exit_status for _, problem in found if problem.fatal), default=0)
