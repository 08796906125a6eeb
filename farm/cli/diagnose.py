"""`farm diagnose`."""

import dataclasses
import sys
from pathlib import Path

import click

from farm.cli.options import json_option
from farm.cli.output import echo_json, wrapped
from farm.diagnose.log import Finding, diagnose, diagnose_stream
from farm.errors import BadInput


@click.command()
@click.argument("log", type=click.Path(allow_dash=True, readable=False))
@json_option
def command(log: str, as_json: bool) -> None:
    """Explain a failed build's log: the root cause, its line and the fix.

    LOG is any build's output, plain or gzipped, or - for standard input. Exits 0 whatever it finds.

    \b
    Example:
      farm diagnose build.log
      bazel build //... 2>&1 | farm diagnose -
    """
    findings = _read(log)
    if as_json:
        echo_json({"findings": [dataclasses.asdict(finding) for finding in findings]})
    else:
        click.echo("\n\n".join(map(_describe, findings)) or "The log shows no error.")


def _read(log: str) -> list[Finding]:
    try:
        if log != "-":
            return diagnose(Path(log))
        with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
            return diagnose_stream(stream)
    except OSError as error:
        remedy = "Name a build's log. For a cell of a run: farm logs CELL | farm diagnose -"
        raise BadInput(error.strerror or str(error), place=log, remedy=remedy) from error


def _describe(finding: Finding) -> str:
    quoted = click.style(f"  line {finding.line}: {finding.text}", dim=True)
    return "\n".join([_wrap(finding.cause, ""), quoted, _wrap(f"Fix: {finding.fix}", "  ")])


def _wrap(text: str, indent: str) -> str:
    return wrapped(indent + text, indent, widest=110) if sys.stdout.isatty() else indent + text
