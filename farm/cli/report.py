"""`farm report`."""

import contextlib
import sys
from pathlib import Path

import click

from farm.errors import BadInput
from farm.history.journal import Journal
from farm.home import farm_home
from farm.report import html, junit, markdown
from farm.report.facts import gather
from farm.why.compare import obstacles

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
def command(run_id: str | None, format_name: str | None, output: Path | None) -> None:
    """Write the report of a run (default: the latest), finished or not.

    \b
    Examples:
      farm report -o report.html
      farm report -o junit.xml
      farm report --format markdown >> "$GITHUB_STEP_SUMMARY"
    """
    format_name = format_name or FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "html")
    if not output and format_name == "html" and sys.stdout.isatty():
        output = DEFAULT_FILE
    report = _render(run_id, format_name).encode()
    if not output or str(output) == "-":
        click.echo(report, nl=False)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(report)
    except OSError as error:
        remedy = "Name another file with -o."
        raise BadInput(f"cannot be written: {error.strerror}", place=str(output), remedy=remedy) from error
    click.echo(f"Wrote {output}", err=True)


def _render(run_id: str | None, format_name: str) -> str:
    with contextlib.closing(Journal(farm_home())) as journal:
        run = journal.run(run_id)
        # Obstacles cost a pass over every execution log, and only the page shows them.
        facts = gather(journal, run, obstacles(journal, run) if format_name == "html" else {})
    return {"html": html.render, "junit": junit.render, "markdown": markdown.render}[format_name](facts)
