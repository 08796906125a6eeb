"""`farm report`."""

import sys
from pathlib import Path

import click

from farm.cli.options import history_option
from farm.cli.output import say
from farm.errors import BadInput
from farm.history.choice import meant_run
from farm.history.team import TeamHistory
from farm.report import html, junit, markdown
from farm.report.facts import find_run_obstacles, gather

FORMAT_OF_SUFFIX = {".html": "html", ".xml": "junit", ".md": "markdown"}
DEFAULT_FILE = Path("farm-report.html")


@click.command("report")
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMAT_OF_SUFFIX.values()), case_sensitive=False),
    help="Default: from the end of FILE's name (.xml, .md), else html.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help=f"Default: stdout, or {DEFAULT_FILE} for HTML on a terminal.",
)
@history_option
def command(history: TeamHistory, run_id: str | None, format_name: str | None, output: Path | None) -> None:
    """Write the report of a run (default: the latest from this folder), finished or not.

    \b
    Examples:
      farm report -o report.html
      farm report -o junit.xml
      farm report --format markdown >> "$GITHUB_STEP_SUMMARY"
    """
    format_name = format_name or FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "html")
    if not output and format_name == "html" and sys.stdout.isatty():
        output = DEFAULT_FILE
    report = _render(history, run_id, format_name).encode()
    if not output or str(output) == "-":
        click.echo(report, nl=False)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(report)
    except OSError as error:
        remedy = "Name another file with -o."
        raise BadInput(f"cannot be written: {error.strerror}", place=str(output), remedy=remedy) from error
    say(f"Wrote {output}")


def _render(history: TeamHistory, run_id: str | None, format_name: str) -> str:
    run = meant_run(history, run_id)
    # Obstacles cost a pass over every execution log, and only the page shows them.
    facts = gather(history, run, find_run_obstacles(history, run) if format_name == "html" else {})
    return {"html": html.render, "junit": junit.render, "markdown": markdown.render}[format_name](facts)
