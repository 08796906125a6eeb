"""`farm nodes`"""

import json
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import click

from farm.agent.call import Json
from farm.cli.node_status import NodeStatus, read_status
from farm.cli.options import complete_nodes, fleet_option, json_option
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError
from farm.nodes.each import on_each_node
from farm.nodes.facts import Facts
from farm.nodes.merging import group
from farm.nodes.selection import fold_names, select_nodes
from farm.toolchains.compatibility import release
from farm.toolchains.store import Installed
from farm.units import format_size

NARROWEST_TABLE = 100
"""Columns of a terminal. In fewer, each node gets a paragraph."""


@click.command()
@click.argument("nodes", nargs=-1, shell_complete=complete_nodes)
@click.option("-l", "--label", "labels", metavar="LABEL", multiple=True, help="Only nodes with this label.")
@json_option
@fleet_option
def command(fleet: Fleet, nodes: Sequence[str], labels: Sequence[str], as_json: bool) -> None:
    """Show each node's cores, memory, free disk, GPUs, toolchains and current work.

    \b
    Examples:
      farm nodes
      farm nodes 'node[1-4]' --json
    """
    specs = select_nodes(fleet, ",".join(nodes) or None, labels)
    statuses = on_each_node(specs, fleet, read_status)
    if as_json:
        click.echo(json.dumps({"nodes": [_record(spec, statuses[spec.name]) for spec in specs]}, indent=2))
        return
    _print({spec.name: _describe(spec, statuses[spec.name]) for spec in specs})
    errors = [(name, (it.cause, it.remedy)) for name, it in statuses.items() if isinstance(it, FarmError)]
    for names, (cause, remedy) in group(errors):
        click.echo(f"{fold_names(names)}: {cause}\n  {remedy}".rstrip(), err=True)
    if fleet.slurm:
        click.echo("Slurm's nodes exist only during a run, and are not shown.", err=True)


def _record(spec: NodeSpec, status: NodeStatus | FarmError) -> Json:
    record = {"name": spec.name, "labels": sorted(spec.labels), "reachable": isinstance(status, NodeStatus)}
    if isinstance(status, FarmError):
        return {**record, "cause": status.cause, "remedy": status.remedy}
    details = {**asdict(status), "work": [job._asdict() for job in status.work]}
    return {**record, **details.pop("facts"), **details}


def _describe(spec: NodeSpec, status: NodeStatus | FarmError) -> dict[str, list[str]]:
    """The lines under each heading."""
    if isinstance(status, FarmError):
        return {"state": ["unreachable"], "labels": sorted(spec.labels)}
    return {
        "state": [f"{work.cell}: {work.step or 'starting'}, run {work.run}" for work in status.work]
        or ["idle"],
        "cores": [str(status.facts.cores)],
        "jobs": [str(status.jobs)],
        "memory": [format_size(status.facts.memory)],
        "free disk": [format_size(status.facts.free_disk)],
        "GPUs": _gpus(status.facts),
        "toolchains": _toolchains(status.toolchains),
        "labels": sorted(spec.labels),
    }


def _gpus(facts: Facts) -> list[str]:
    if not facts.gpus:
        return ["broken: see `farm doctor`"] if facts.gpu_problem else []
    kinds = Counter(facts.gpus).items()
    lines = [f"{count} x {gpu.name} (cap {gpu.compute_cap or 'unknown'})" for gpu, count in kinds]
    return [*lines, f"driver {facts.gpus[0].driver}"]


def _toolchains(tools: Sequence[Installed]) -> list[str]:
    versions = group(sorted({(tool.version, tool.name) for tool in tools}, key=lambda it: release(it[0])))
    return sorted(" ".join([name, *numbers]) for numbers, name in versions)


def _print(nodes: Mapping[str, Mapping[str, list[str]]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    is_terminal = sys.stdout.isatty()
    # Through a pipe, each node stays on one line, for grep.
    console = Console(width=None if is_terminal else 10_000)
    if console.width < NARROWEST_TABLE:
        for name, details in nodes.items():
            paragraph = Table.grid(Column(width=12), Column(overflow="fold"), padding=(0, 1))
            for heading in filter(details.get, details):
                paragraph.add_row(f"  {heading}", Text("\n".join(details[heading])))
            console.print(Text(name, "bold"), paragraph)
        return
    fullest: Mapping[str, list[str]] = max(nodes.values(), key=len, default={})
    headings = [heading for heading in fullest if any(details.get(heading) for details in nodes.values())]
    table = Table(*(Column(text, overflow="fold") for text in ["node", *headings]), box=None, pad_edge=False)
    separator = "\n" if is_terminal else ", "
    for name, details in nodes.items():
        table.add_row(Text(name), *(Text(separator.join(details.get(it, [])) or "-") for it in headings))
    console.print(table)
