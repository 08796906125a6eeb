"""`farm schema`."""

import click

from farm.cli.output import echo_json
from farm.config.fleet_file import FLEET
from farm.matrix.keys import MATRIX_FILE, RECIPE


@click.command()
@click.argument("kind", type=click.Choice(["matrix", "fleet", "recipe"]))
def command(kind: str) -> None:
    """Print the JSON Schema of matrix.yaml, farm.yaml or a recipe, for completion in editors.

    \b
    Example:
      farm schema matrix > matrix.schema.json
    Then start matrix.yaml with:
      # yaml-language-server: $schema=matrix.schema.json
    """
    schema = {"matrix": MATRIX_FILE.schema, "fleet": FLEET.schema, "recipe": RECIPE.schema}[kind]
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"farm {kind} file"}
    echo_json({**header, **schema})
