"""The `farm` command: finds the subcommand, and turns errors into a message and an exit status."""

import gc
import importlib
import os
import sys

import click

from farm.cli.options import config_option
from farm.documents.suggest import suggest
from farm.errors import FarmError, FleetError
from farm.redaction import redact

# Each is the `command` of the module of its name. It is imported only when used, so that `--help` is instant.
COMMANDS = {
    "build-matrix": "Build every cell of a matrix.",
    "plan": "Expand and check a matrix, without building.",
    "lock": "Pin a matrix's sources, toolchains and packages.",
    "init": "Write starter files for a Bazel workspace.",
    "recipe": "List or print the built-in recipes.",
    "schema": "Print the JSON Schema of a file, for editors.",
    "runs": "List past and current runs.",
    "logs": "Print or follow a cell's log.",
    "resume": "Re-attach to a run and finish it.",
    "cancel": "Stop a run.",
    "why": "Explain why two builds did not share work.",
    "diagnose": "Explain a failed build's log.",
    "report": "Write a run's HTML, JUnit or Markdown report.",
    "index": "Make a package index of a run's wheels.",
    "serve": "Serve web pages of the team's runs.",
    "nodes": "Show the fleet.",
    "provision": "Install toolchains on nodes.",
    "doctor": "Find what would break a build.",
    "shell": "Open a terminal on a node.",
    "exec": "Run one command on many nodes.",
    "clean": "Free disk space on nodes.",
    "mirror": "Keep archives that will not download.",
    "cache": "Serve and maintain the build cache.",
    "metrics": "Export build metrics for Prometheus.",
}


class LazyGroup(click.Group):
    """This group imports a subcommand only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"farm.cli.{cmd_name.replace('-', '_')}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {args[0]!r}. {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(COMMANDS.items())


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@config_option
@click.version_option(package_name="farm")
def farm(config: str | None) -> None:
    """Build a Bazel CUDA matrix across nodes, compiling each distinct action once.

    \b
    Example:
      farm build-matrix matrix.yaml
    """


def main() -> None:
    gc.set_threshold(50_000)  # Start-up makes many objects and little garbage.
    try:
        sys.exit(farm.main(prog_name="farm", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
    except FarmError as error:
        _fail(error)
    except OSError as error:
        place = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes) else ""
        remedy = "Check the path, its permissions and the free disk space."
        _fail(FleetError(error.strerror or str(error), place=place, remedy=remedy))


def _fail(error: FarmError) -> None:
    click.echo(f"error: {redact(str(error))}", err=True)
    if error.remedy:
        click.echo(f"  {redact(error.remedy)}", err=True)
    sys.exit(error.exit_status)
