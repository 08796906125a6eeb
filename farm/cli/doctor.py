"""`farm doctor`"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from farm.cli.options import complete_nodes, fleet_option, json_option
from farm.cli.output import echo_json
from farm.config.fleet import Fleet
from farm.doctor.records import Advice, Severity
from farm.errors import FleetError
from farm.home import farm_home
from farm.nodes.selection import fold_names, select_nodes
from farm.units import counted

COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}


@click.command()
@click.argument("nodes", nargs=-1, shell_complete=complete_nodes)
@click.option("--matrix", type=click.Path(path_type=Path), metavar="FILE", help="Check what it needs, too.")
@json_option
@fleet_option
def command(fleet: Fleet, nodes: Sequence[str], matrix: Path | None, as_json: bool) -> None:
    """Find what would break a build, and say how to mend it. Installs nothing.

    Exits with 3 if a build would fail, and with 0 if there are only warnings.

    \b
    Example:
      farm doctor --matrix matrix.yaml
    """
    from farm.doctor.examine import examine_fleet

    specs = select_nodes(fleet, ",".join(nodes) or None)
    findings = examine_fleet(fleet, specs, farm_home(), matrix)
    if as_json:
        echo_json({"findings": list(map(asdict, findings))})
    else:
        _print(findings, len(specs))
    if any(finding.severity is Severity.ERROR for finding in findings):
        sys.exit(FleetError.exit_status)


def _print(findings: Sequence[Advice], node_count: int) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False, soft_wrap=not sys.stdout.isatty())
    for finding in findings:
        where = f"{fold_names(finding.nodes)}: " if finding.nodes else ""
        label = (f"{finding.severity}: ", COLOURS[finding.severity])
        console.print(Text.assemble(label, (where, "bold"), finding.cause))
        if finding.remedy:
            console.print(Text(f"  {finding.remedy}"))
    counts = Counter(finding.severity for finding in findings if finding.severity is not Severity.NOTE)
    verdict = ", ".join(counted(count, severity) for severity, count in counts.items()) or "no problems"
    console.print(Text(f"Checked {counted(node_count, 'node')}: {verdict}."))
