"""`farm init`"""

import os
from pathlib import Path

import click

from farm.starter.project import survey_project
from farm.starter.templates import FLEET, starter_matrix
from farm.starter.workspaces import locate

MOST_LISTED = 5


@click.command()
@click.argument("folder", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a starter matrix.yaml and farm.yaml for the Bazel workspace around or inside FOLDER.

    It recognises TensorFlow, Addons, JAX, rules_cuda and CUDA sources. A file that exists is left as it is.

    \b
    Example:
      cd ~/src/tensorflow && farm init
    """
    here = folder.resolve()
    location = locate(here)
    project = survey_project(location)
    for name, text in (("matrix.yaml", starter_matrix(here, location, project)), ("farm.yaml", FLEET)):
        file = folder / name
        if existing := next(filter(os.path.lexists, [file, file.with_suffix(".yml")]), None):
            click.echo(f"Kept {click.format_filename(existing)}, which exists.")
        else:
            file.write_text(text)
            click.echo(f"Wrote {click.format_filename(file)}.")
    if location.workspace != location.source:
        inner, source = map(click.format_filename, (location.workspace, location.source))
        click.echo(f"Bazel will run in {inner}, and nodes will be sent all of {source}.")
    if others := [click.format_filename(os.path.relpath(it, here)) for it in location.others]:
        listed = ", ".join(others[:MOST_LISTED]) + (" and more" if len(others) > MOST_LISTED else "")
        click.echo(f"To build another workspace, set `workspace` to it: {listed}")
    if not (project.pins_bazel or project.inherited_bazel or project.recipe):
        click.echo("With no .bazelversion and no `toolchain.bazel`, farm chooses the Bazel version.")
    click.echo("Next, in that folder: farm doctor --matrix matrix.yaml && farm build-matrix matrix.yaml")
