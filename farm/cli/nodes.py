"""`farm nodes`"""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import click

from farm.agent.protocol.host import Facts
from farm.agent.protocol.jobs import LIST_JOBS, RunningJob
from farm.agent.protocol.operation import plain
from farm.agent.protocol.toolchains import LIST_INSTALLED, Installed
from farm.agent.protocol.turns import LIST_WAITING, Party
from farm.cli.options import complete_nodes, fleet_option, json_option
from farm.cli.output import echo_json, printable, say
from farm.config.fleet import Fleet, NodeSpec
from farm.config.tools import VARIABLES
from farm.errors import FarmError
from farm.history.activity import name_of
from farm.nodes.each import on_each_node
from farm.nodes.facts import measure_facts
from farm.nodes.merging import group
from farm.nodes.node import Node
from farm.nodes.providers.provider import on_demand
from farm.nodes.selection import fold_names, select_nodes
from farm.toolchains.compatibility import release
from farm.units import format_size

NARROWEST_TABLE = 100
"""Columns of a terminal. In fewer, each node gets a paragraph."""
TOOLS = frozenset({"bazel", *VARIABLES})
"""The store also holds what farm makes from these, such as virtual environments."""


class NodeStatus(NamedTuple):
    """What a node has, and what it is working on."""

    facts: Facts
    jobs: int
    toolchains: Sequence[Installed]
    work: Sequence[RunningJob]
    waiting: Sequence[Party]


@click.command()
@click.argument("nodes", nargs=-1, shell_complete=complete_nodes)
@click.option("-l", "--label", "labels", metavar="LABEL", multiple=True, help="Only nodes with this label.")
@json_option
@fleet_option
def command(fleet: Fleet, nodes: Sequence[str], labels: Sequence[str], as_json: bool) -> None:
    """Show each node's cores, memory, free disk, GPUs, toolchains, current work and waiting runs.

    \b
    Examples:
      farm nodes
      farm nodes 'node[1-4]' --json
    """
    specs = select_nodes(fleet, ",".join(nodes) or None, labels)
    statuses = on_each_node(specs, fleet, _read_status)
    if as_json:
        echo_json({"nodes": [_record(spec, statuses[spec.name]) for spec in specs]})
        return
    _print({spec.name: _describe(spec, statuses[spec.name]) for spec in specs})
    errors = [(name, (it.cause, it.remedy)) for name, it in statuses.items() if isinstance(it, FarmError)]
    for names, (cause, remedy) in group(errors):
        say(f"{fold_names(names)}: {cause}\n  {remedy}".rstrip())
    if on_demand(fleet):
        say("The nodes that exist only during a run, such as Slurm's or a pool's, are not shown.")


def _read_status(node: Node) -> NodeStatus:
    facts = measure_facts(node)
    tools = [tool for tool in node.call(LIST_INSTALLED, node.chosen_store) if tool.name in TOOLS]
    work, waiting = node.call(LIST_JOBS, None), node.call(LIST_WAITING, node.lock)
    return NodeStatus(facts, node.spec.jobs or facts.default_jobs, tools, work, waiting)


def _record(spec: NodeSpec, status: NodeStatus | FarmError) -> dict[str, object]:
    record = {"name": spec.name, "labels": sorted(spec.labels), "reachable": isinstance(status, NodeStatus)}
    if isinstance(status, FarmError):
        return {**record, "cause": status.cause, "remedy": status.remedy}
    details = plain(status)
    return {**record, **details.pop("facts"), **details}


def _describe(spec: NodeSpec, status: NodeStatus | FarmError) -> dict[str, list[str]]:
    """The lines under each heading."""
    if isinstance(status, FarmError):
        return {"state": ["unreachable"], "labels": sorted(spec.labels)}
    return {
        "state": [f"{work.cell}: {work.step or 'starting'}, run {work.run}" for work in status.work]
        or ["idle"],
        "waiting": [printable(name_of(it)) for it in status.waiting],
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
