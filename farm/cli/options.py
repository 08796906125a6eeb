"""Options that several commands take."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from farm.cli.output import say
from farm.errors import BadInput, FarmError

if TYPE_CHECKING:
    from farm.config.fleet import Fleet
    from farm.history.journal import Journal
    from farm.history.team import TeamHistory

config_option = click.option(
    "--config", metavar="FILE", help="The fleet file. Default: $FARM_CONFIG, else ./farm.yaml."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
only_option = click.option(
    "--only", metavar="AXIS=VALUE", multiple=True, help="Keep only cells with this value. Repeatable."
)


def chosen_config(config: str | None) -> Path | None:
    """The file that a command's `--config` names, or else the one before the command."""
    chosen = config or click.get_current_context().find_root().params.get("config")
    return Path(chosen) if chosen else None


def fleet_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--config`, and passes the command the `fleet` that it names."""

    @config_option
    @functools.wraps(command)
    def with_fleet(config: str | None, **arguments: Any) -> Any:
        return command(fleet=_load_fleet(chosen_config(config)), **arguments)

    return with_fleet


def history_option(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--config`, and passes the command the `history`: this FARM_HOME's, and the one that it names."""

    @config_option
    @functools.wraps(command)
    def with_history(config: str | None, **arguments: Any) -> Any:
        with contextlib.closing(open_history(config)) as history:
            return command(history=history, **arguments)

    return with_history


def open_history(config: str | None) -> "TeamHistory":
    """A fleet file that is only lying there, and is half edited, does not keep anyone from their own runs."""
    from farm.config.fleet_file import load_history
    from farm.history.team import TeamHistory
    from farm.home import farm_home

    chosen = chosen_config(config)
    try:
        spec = load_history(chosen)
    except BadInput as error:
        if chosen:
            raise
        say(f"warning: only this FARM_HOME's runs are shown: {error}")
        spec = None
    return TeamHistory(farm_home(), spec, say)


def check_own_run(journal: "Journal", run_id: str | None, config: str | None, doing: str) -> None:
    """Says where another controller's run can be resumed, cancelled or entered."""
    if run_id and not journal.has_run(run_id):
        with contextlib.closing(open_history(config)) as history:
            history.run(run_id)
            origin = history.origin(run_id)
        raise BadInput(
            f"run {run_id} was begun by {origin.user} on {origin.host}, with another FARM_HOME",
            remedy=f"{doing} there.",
        )


def fleet_of_run(config: str | None, recorded: Path | None) -> "Fleet":
    """A run keeps the fleet file that it began with, wherever the user stands, unless told otherwise."""
    from farm.config.fleet import Fleet

    chosen = chosen_config(config) or recorded
    return _load_fleet(chosen) if chosen else Fleet()


def complete_nodes(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from farm.config.fleet_file import load_fleet

    try:
        with context.scope(cleanup=False):  # While it completes, click has no current context.
            fleet = load_fleet(chosen_config(context.params.get("config")))
    except FarmError:
        return []
    return [node.name for node in fleet.nodes if node.name.startswith(typed)]


def _load_fleet(path: Path | None) -> "Fleet":
    from farm.config.fleet_file import load_fleet

    fleet = load_fleet(path)
    for warning in fleet.warnings:
        say(f"warning: {warning}")
    return fleet
