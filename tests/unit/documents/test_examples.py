"""The YAML that the docs and examples show is accepted by farm, and by the schemas that editors use."""

import json
import re
import textwrap
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner
from ruamel.yaml import YAML

from farm.cli.schema import command as schema_command
from farm.config.fleet_file import load_fleet
from farm.matrix.load import load_plan
from farm.recipes import built_in

ROOT = Path(__file__).parents[3]
KINDS = {"matrix.yaml": "matrix", "farm.yaml": "fleet"}
BLOCKS = {
    f"{page.name}-{number}": (name, textwrap.dedent(block))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, (block, name) in enumerate(
        re.findall(r"```ya?ml\n( *# (matrix\.yaml|farm\.yaml)\b.*?)```", page.read_text(), re.DOTALL)
    )
}


def schema(kind):
    return json.loads(CliRunner().invoke(schema_command, [kind]).output)


def validate(text, kind):
    jsonschema.Draft7Validator(schema(kind)).validate(YAML(typ="safe").load(text))


def with_what_it_names(text, folder, monkeypatch):
    """Creates the variables and files that an example refers to, moving absolute paths into `folder`."""
    for variable in re.findall(r"(?:token_env|\benv): (\w+)", text):
        monkeypatch.setenv(variable, "secret")
    keys = "token_file|ca_certificate|client_certificate|client_key|inventory|needs|file|recipe"
    text = re.sub(rf"\b({keys}): ~?/", r"\1: ./", text)
    for name in re.findall(rf"\b(?:{keys}): ([\w.-]*[./][\w./-]+)", text) + re.findall(
        r"[\w/-]+\.patch", text
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        is_inventory = re.search(rf"inventory:\s+(\{{?file: )?{re.escape(name)}", text)
        (folder / name).write_text("gpu:\n  hosts:\n    node1:\n" if is_inventory else "{}")
    return text


@pytest.mark.parametrize("block", BLOCKS)
def test_an_example_in_the_docs_loads(block, tmp_path, monkeypatch):
    name, text = BLOCKS[block]
    (tmp_path / name).write_text(with_what_it_names(text, tmp_path, monkeypatch))
    if name == "matrix.yaml":
        assert load_plan(tmp_path / name).cells
    else:
        fleet = load_fleet(tmp_path / name)
        assert fleet.nodes or fleet.slurm or fleet.on_demand
    validate(text, KINDS[name])


def test_the_docs_have_examples_of_both_files():
    assert {name for name, _ in BLOCKS.values()} == set(KINDS)


EXAMPLES = [path for name in KINDS for path in sorted(ROOT.glob(f"examples/*/{name}"))]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_example_fits_the_schema(path):
    validate(path.read_text(), KINDS[path.name])


@pytest.mark.parametrize("name", built_in())
def test_a_recipe_fits_the_schema(name):
    validate(built_in()[name].read_text(), "recipe")


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("matrix", "target: //:a"),
        ("matrix", "replace: [{file: a, old: b}]"),
        ("matrix", "toolchain: {cuda: {form: conda}}"),
        ("fleet", "nodes: {a: {job: 1}}"),
    ],
)
def test_the_schemas_catch_slips(kind, text):
    with pytest.raises(jsonschema.ValidationError):
        validate(text, kind)
