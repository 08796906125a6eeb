"""`farm shell`."""

import contextlib
import sys
from collections.abc import Sequence

import click

from farm.cli.options import check_own_run, complete_nodes, fleet_option
from farm.cli.output import say
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput
from farm.home import farm_home
from farm.nodes.node import Node
from farm.nodes.providers.provider import node_on_demand
from farm.nodes.selection import fold_names, select_nodes
from farm.nodes.shell import attach


@click.command()
@click.argument("node", shell_complete=complete_nodes)
@click.argument("argv", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@click.option("--cell", metavar="ID", help="Start in this cell's workspace, with its environment.")
@click.option(
    "--run", metavar="RUN", help="The run that the cell is in. Default: its latest from this folder."
)
@fleet_option
def command(fleet: Fleet, node: str, argv: Sequence[str], cell: str | None, run: str | None) -> None:
    """Open a terminal on a node, or run one command there and exit with its status.

    \b
    Examples:
      farm shell node3
      farm shell node3 -- nvidia-smi
      farm shell node3 --cell sm80-opt -- bazel build //:wheel
    """
    if run and cell is None:
        raise click.UsageError("--run needs --cell.")
    spec = _find(fleet, node)
    sys.exit(attach(spec, fleet, argv) if cell is None else _enter_cell(spec, fleet, cell, run, argv))


def _enter_cell(spec: NodeSpec, fleet: Fleet, cell: str, run_id: str | None, argv: Sequence[str]) -> int:
    from farm.history.choice import meant_cell
    from farm.history.journal import Journal
    from farm.run.shell import cell_shell

    with contextlib.closing(Journal(farm_home())) as journal:
        check_own_run(journal, run_id, str(fleet.file or ""), "Open the shell")
        run, _ = meant_cell(journal, cell, run_id)
        with (
            contextlib.closing(Node.open(spec, fleet)) as node,
            cell_shell(node, fleet, journal, run, cell, argv, say) as in_cell,
        ):
            return attach(spec, fleet, in_cell)


def _find(fleet: Fleet, name: str) -> NodeSpec:
    is_listed = any(node.name == name for node in fleet.nodes)
    if not is_listed and (spec := node_on_demand(fleet, name)):
        return spec
    specs = select_nodes(fleet, name)
    if len(specs) > 1:
        names = fold_names([spec.name for spec in specs])
        raise BadInput(f"{names} is more than one node", remedy="`farm exec` runs a command on many.")
    return specs[0]
