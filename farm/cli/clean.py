"""`farm clean`"""

import sys
from collections.abc import Sequence
from contextlib import closing

import click

from farm.clean import Cleaned, clean_home, clean_node
from farm.cli.options import complete_nodes, fleet_option
from farm.config.fleet import Fleet
from farm.errors import BadInput, FarmError
from farm.history.journal import Journal
from farm.home import farm_home
from farm.nodes.each import on_each_node
from farm.nodes.selection import select_nodes
from farm.units import format_size, parse_duration

DEFAULT_AGE = "7d"


@click.command()
@click.argument("nodes", nargs=-1, shell_complete=complete_nodes)
@click.option(
    "--older-than", metavar="AGE", help=f"Remove what is unused for so long. Default: {DEFAULT_AGE}."
)
@click.option(
    "--all", "everything", is_flag=True, help="Remove even what was just used, toolchains included."
)
@click.option(
    "--controller", is_flag=True, help="Clean FARM_HOME instead: old runs' logs, and copies of sources."
)
@click.option("-n", "--dry-run", is_flag=True, help="Say what would be freed, and remove nothing.")
@fleet_option
def command(
    fleet: Fleet,
    nodes: Sequence[str],
    older_than: str | None,
    everything: bool,
    controller: bool,
    dry_run: bool,
) -> None:
    """Free disk space on nodes: output bases, workspaces, sources, archives and toolchains.

    Only what farm made is removed. A node that is building is left alone, and so is the build cache.

    \b
    Examples:
      farm clean
      farm clean 'node[1-4]' --all --dry-run
      farm clean --controller --older-than 30d
    """
    age = _age(older_than, everything)
    verb = "would free" if dry_run else "freed"
    if controller and nodes:
        raise BadInput("--controller takes no nodes", remedy="Clean the nodes with a command of their own.")
    if controller:
        with closing(Journal(farm_home())) as journal:
            click.echo(f"{journal.home}: {_freed(clean_home(journal, age, dry_run=dry_run), verb)}")
        return
    specs = select_nodes(fleet, ",".join(nodes) or None)
    outcomes = on_each_node(specs, fleet, lambda node: clean_node(node, age, dry_run=dry_run))

    total = 0
    local_toolchains: set[str] = set()  # Local nodes may share a store, which must count once.
    for spec in specs:
        outcome = outcomes[spec.name]
        if isinstance(outcome, FarmError):
            click.echo(f"error: {spec.name}: {outcome.cause}\n  {outcome.remedy}".rstrip(), err=True)
            continue
        counted = local_toolchains if spec.local else set()
        toolchains = sum(tool.size for tool in outcome.toolchains if tool.path not in counted)
        counted.update(tool.path for tool in outcome.toolchains)
        sizes = {**outcome.freed, "toolchains": toolchains}
        total += sum(sizes.values())
        click.echo(f"{spec.name}: {_describe(outcome, sizes, verb)}")
    if len(specs) != 1:
        click.echo(f"In all, {verb} {format_size(total)}.")
    sys.exit(max((it.exit_status for it in outcomes.values() if isinstance(it, FarmError)), default=0))


def _age(older_than: str | None, everything: bool) -> float:
    if everything and older_than is not None:
        raise BadInput("--all and --older-than contradict each other", remedy="Give one of them.")
    try:
        return 0 if everything else parse_duration(DEFAULT_AGE if older_than is None else older_than)
    except ValueError as error:
        raise BadInput(str(error), place="--older-than", remedy="For three days, write 3d.") from None


def _describe(cleaned: Cleaned, sizes: dict[str, int], verb: str) -> str:
    if cleaned.busy:
        return "busy with a build, so left alone"
    awaited = f"; unfetched results kept for `farm resume`: {cleaned.awaited}" if cleaned.awaited else ""
    return _freed(sizes, verb) + awaited


def _freed(sizes: dict[str, int], verb: str) -> str:
    parts = ", ".join(f"{kind} {format_size(size)}" for kind, size in sizes.items() if size)
    return f"{verb} {format_size(sum(sizes.values()))} ({parts})" if parts else "nothing to remove"
