"""The options that change what a matrix file says."""

import functools
from collections.abc import Callable
from typing import Any

import click

from farm.matrix.arguments import parse_arguments


def matrix_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds them, and passes the command their `arguments`."""

    @click.option("--ref", metavar="REF", help="Build this tag, branch or commit of the source.")
    @click.option("--set", "settings", metavar="NAME=VALUE", multiple=True, help="Give an input. Repeatable.")
    @click.option(
        "--name", metavar="NAME", help="The name in the history and metrics. Default: the matrix's."
    )
    @functools.wraps(command)
    def with_arguments(name: str | None, ref: str | None, settings: tuple[str, ...], **others: Any) -> Any:
        return command(arguments=parse_arguments(name, ref, settings), **others)

    return with_arguments
