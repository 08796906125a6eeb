"""`farm exec`."""

import contextlib
import functools
import sys
import time
from collections.abc import Iterable, Sequence

import click

from farm.cli.options import complete_nodes, fleet_option
from farm.cli.output import say
from farm.config.fleet import Fleet
from farm.errors import BadInput, FarmError
from farm.nodes.broadcast import Report, broadcast
from farm.nodes.merging import LineMerger, group
from farm.nodes.selection import fold_names, select_nodes

Outcomes = dict[str, int | FarmError]


class SplitAtDashes(click.Command):
    """NODES may be left out, so only `--` can tell where the command starts."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            if "--" in args:
                raise
            raise click.UsageError(f"{error.message} Put `--` before the command.", ctx) from None
        ctx.params["argv"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


@click.command(cls=SplitAtDashes)
@click.argument("nodes", nargs=-1, shell_complete=complete_nodes)
@click.option(
    "-l", "--label", "labels", metavar="LABEL", multiple=True, help="Only nodes with it. Repeatable."
)
@click.option("--gather", is_flag=True, help="Wait for the end, and print each distinct answer whole.")
@click.option("--parallel", type=click.IntRange(1), default=64, show_default=True, help="Nodes at once.")
@fleet_option
def command(
    fleet: Fleet,
    nodes: Sequence[str],
    labels: Sequence[str],
    gather: bool,
    parallel: int,
    argv: Sequence[str],
) -> None:
    """Run one command on many nodes. A line that several print is shown once.

    The arguments arrive unchanged, so pipes and variables need `sh -c`. Exits with 1 if the command failed
    anywhere, and with 3 if a node could not be reached.

    \b
    Examples:
      farm exec 'node[1-8]' -- nvidia-smi -L
      farm exec --label gpu -- sh -c 'df -h ~ | tail -1'
    """
    if not argv or not (nodes or labels):
        cause = "no nodes are named" if argv else "no command follows `--`"
        raise BadInput(cause, remedy="For example: farm exec all -- uptime")
    specs = select_nodes(fleet, ",".join(nodes) or None, labels)
    names = [spec.name for spec in specs]
    with contextlib.closing(broadcast(specs, fleet, argv, parallel)) as reports:
        outcomes = (_gather if gather else _stream)(names, reports)
    sys.exit(_summarize(outcomes))


def _stream(names: Sequence[str], reports: Iterable[Report | None]) -> Outcomes:
    merger = LineMerger(names)
    outcomes: Outcomes = {}
    for report in reports:
        if report:
            merger.add(report.node, report.lines, time.monotonic())
            if report.outcome is not None:
                outcomes[report.node] = report.outcome
                merger.finish(report.node)
        _print(merger.take(time.monotonic()))
    return outcomes


def _gather(names: Sequence[str], reports: Iterable[Report | None]) -> Outcomes:
    answers: dict[str, list[bytes]] = {name: [] for name in names}
    outcomes: Outcomes = {}
    for report in filter(None, reports):
        answers[report.node] += report.lines
        if report.outcome is not None:
            outcomes[report.node] = report.outcome
    for nodes, lines in group((name, tuple(lines)) for name, lines in answers.items()):
        _print((nodes, line) for line in lines)
    return outcomes


def _print(lines: Iterable[tuple[tuple[str, ...], bytes]]) -> None:
    if text := b"".join(_prefix(nodes) + line + b"\n" for nodes, line in lines):
        click.echo(text, nl=False)


@functools.lru_cache(maxsize=4096)
def _prefix(nodes: tuple[str, ...]) -> bytes:
    return f"{fold_names(nodes)}: ".encode()


def _summarize(outcomes: Outcomes) -> int:
    errors = {node: error for node, error in outcomes.items() if isinstance(error, FarmError)}
    failures = {node: status for node, status in outcomes.items() if status and node not in errors}
    for nodes, status in group(failures.items()):
        say(f"{fold_names(nodes)}: exited with status {status}")
    for nodes, cause in group((node, error.cause) for node, error in errors.items()):
        say(f"error: {fold_names(nodes)}: {cause}\n  {errors[nodes[0]].remedy}".rstrip())
    return max((error.exit_status for error in errors.values()), default=int(bool(failures)))
