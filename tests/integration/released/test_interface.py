"""Today's commands, file keys and Python names include all the released ones."""

import json
import os
import subprocess
import sys

import pytest

from tests.parts import released


def test_every_released_command_flag_and_python_name_is_still_there():
    command = [sys.executable, "-P", released.ROOT / "tests/parts/public_interface.py"]
    then, now = (
        set(subprocess.check_output(command, env=os.environ | env, text=True).splitlines())
        for env in (released.environment(), {})
    )
    assert {"farm cache serve", "farm.matrix.load.load_plan().cells.needs"} <= then
    assert sorted(then - now) == []


def accepted(schema, whole, path=""):
    """The keys and the choices that a JSON Schema allows, whatever its definitions are called."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield from accepted(whole["$defs"][schema["$ref"].rpartition("/")[2]], whole, path)
    yield from (f"{path}={choice}" for choice in schema.get("enum", ()))
    for key, part in schema.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from accepted(part, whole, f"{path}.{key}")
    others = [schema.get("items"), schema.get("additionalProperties")]
    for part in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ()), *others):
        yield from accepted(part, whole, path)


@pytest.mark.parametrize("file", ["matrix", "fleet", "recipe"])
def test_every_released_file_key_is_still_in_the_schema(project, file):
    schemas = [json.loads(it.farm("schema", file).stdout) for it in (released.view_of(project), project)]
    then, now = (set(accepted(schema, schema)) for schema in schemas)
    assert len(then) > 10
    assert sorted(then - now) == []
