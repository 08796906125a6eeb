"""`farm lock`."""

from pathlib import Path

import click

from farm.cli.matrix_options import ref_option, set_option
from farm.cli.options import fleet_option
from farm.cli.output import say
from farm.config.fleet import Fleet
from farm.home import farm_home
from farm.matrix.arguments import parse_arguments
from farm.matrix.load import load_plan
from farm.matrix.lock import lock_path, read_lock, write_lock
from farm.run.locking import lock_plan
from farm.sources.revisions import Revisions
from farm.sources.store import SourceStore
from farm.units import counted


@click.command()
@click.argument("matrix", type=click.Path(path_type=Path), default="matrix.yaml")
@click.option("--refresh", is_flag=True, help="Look everything up again. Default: keep what is pinned.")
@ref_option
@set_option
@fleet_option
def command(fleet: Fleet, matrix: Path, refresh: bool, ref: str | None, settings: tuple[str, ...]) -> None:
    """Pin MATRIX's git refs, images, toolchains and packages by checksum, in a file beside it.

    \b
    Example:
      farm lock matrix.yaml
      farm build-matrix matrix.yaml --locked
    """
    plan = load_plan(
        matrix,
        arguments=parse_arguments(None, ref, settings),
        revisions=Revisions(SourceStore(farm_home()).clones, say).of,
        find_lock=(lambda _: None) if refresh else read_lock,
    )
    lock = lock_plan(plan, fleet, farm_home(), refresh=refresh, say=say)
    write_lock(matrix, lock)
    packages = {it.name for entry in lock.toolchains for it in (*entry.packages, *entry.packages_no_deps)}
    counts = (
        counted(len(lock.sources), "git ref"),
        *([counted(len(lock.images), "image")] if lock.images else []),
        counted(len(lock.tools), "tool"),
        counted(len(packages), "package"),
    )
    click.echo(f"Wrote {lock_path(matrix)}: {', '.join(counts)}.")
