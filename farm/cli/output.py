"""Prints JSON, tables and paragraphs. Every command may import this, so it loads nothing heavy."""

import json
import re
import shutil
import sys
import textwrap

import click


def say(message: str) -> None:
    """Progress and warnings go to stderr, so that stdout holds only the result."""
    click.echo(message, err=True)


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def echo_lines(lines: list[str], *, err: bool = False) -> None:
    """A narrow terminal breaks them between words. A pipe gets them whole."""
    if (sys.stderr if err else sys.stdout).isatty():
        lines = [wrapped(part, indent="    ") for line in lines for part in line.split("\n")]
    click.echo(printable("\n".join(lines)), err=err)


def wrapped(line: str, indent: str, widest: int = sys.maxsize) -> str:
    """Breaks `line` between words to fit the terminal, and indents what runs over."""
    width = min(shutil.get_terminal_size().columns, widest)
    return textwrap.fill(
        line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def printable(text: str) -> str:
    """Logs and axis values may hold terminal codes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def aligned(rows: list[list[str]], numbers_from: int = sys.maxsize) -> list[str]:
    """Pads the rows into columns. Those from `numbers_from` on are set flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            text.rjust(width) if index >= numbers_from else text.ljust(width)
            for index, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
