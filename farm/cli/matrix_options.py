"""The options that change what a matrix file says."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import click

from farm.matrix.arguments import parse_arguments

ref_option = click.option("--ref", metavar="REF", help="Take this tag, branch or commit of the source.")
set_option = click.option(
    "--set", "settings", metavar="NAME=VALUE", multiple=True, help="Give one of its `inputs`. Repeatable."
)


def matrix_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds them all, and passes the command their `arguments`."""

    @ref_option
    @set_option
    @click.option(
        "--name", metavar="NAME", help="Its name in the history and metrics. Default: the matrix's."
    )
    @click.option("--locked", is_flag=True, help="Refuse a lock that is missing or stale.")
    @functools.wraps(command)
    def with_arguments(
        name: str | None, ref: str | None, settings: tuple[str, ...], locked: bool, **others: Any
    ) -> Any:
        return command(arguments=replace(parse_arguments(name, ref, settings), locked=locked), **others)

    return with_arguments
