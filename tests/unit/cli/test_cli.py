import json
import subprocess
import sys

import click
import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from farm.cli.main import COMMANDS, farm
from farm.cli.results import conclude
from tests.parts.history import cell, run


def leaves(name):
    command = farm.get_command(click.Context(farm), name)
    return [[name, sub] for sub in command.commands] if isinstance(command, click.Group) else [[name]]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    for words in leaves(name):
        assert (
            f"farm {' '.join(words)}"
            in CliRunner().invoke(farm, [*words, "--help"]).output.partition("Example")[2]
        )


def test_help_loads_nothing_heavy():
    script = "import sys, farm.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"boto3", "grpc", "paramiko", "pydantic", "rich", "ruamel.yaml"}


def test_completion_knows_node_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "farm.yaml").write_text("nodes:\n  gpu[1-2]: {}\n  cpu: {}\n")
    completions = ShellComplete(farm, {}, "farm", "_FARM_COMPLETE").get_completions(["shell"], "g")
    assert [item.value for item in completions] == ["gpu1", "gpu2"]


def test_a_mistyped_command_gets_a_suggestion():
    assert "build-matrix" in CliRunner().invoke(farm, ["build"]).output


BOTH = "cache: {max_size: 1GiB}\nremote_execution: grpc://rbe\n"


@pytest.mark.parametrize(
    ("text", "warned"),
    [
        (BOTH, True),
        ("cache: {url: 'grpc://cache'}\nremote_execution: grpc://rbe\n", True),
        ("cache:\nremote_execution: grpc://rbe\n", False),
        ("cache: {max_size: 1GiB}\n", False),
    ],
)
def test_a_cache_beside_remote_execution_is_accepted_with_a_warning(tmp_path, text, warned):
    file = tmp_path / "fleet.yaml"
    file.write_text(text)
    arguments = ["--config", str(file), "mirror", "list", "--json"]
    result = CliRunner().invoke(farm, arguments, env={"FARM_HOME": str(tmp_path / "home")})
    assert (result.exit_code, json.loads(result.stdout)["archives"]) == (0, [])
    assert result.stderr.count(f"warning: {file}: builds ignore `cache`") == warned


def test_completion_follows_config_and_prints_no_warning(tmp_path, capsys):
    file = tmp_path / "fleet.yaml"
    file.write_text(BOTH + "nodes: gpu\n")
    for words in (["--config", str(file), "shell"], ["shell", "--config", str(file)]):
        completions = ShellComplete(farm, {}, "farm", "_FARM_COMPLETE").get_completions(words, "g")
        assert [item.value for item in completions] == ["gpu"]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("seconds", "said"),
    [(3, "Ran 4 actions (3.0 s of compile time) and shared 2 (0.0 s)."), (0, "Ran 4 actions and shared 2.")],
)
def test_the_last_lines_give_no_time_where_the_logs_gave_none(capsys, seconds, said):
    with pytest.raises(SystemExit):
        conclude(run(cell(executed=4, cached=2, compile_seconds=seconds)), as_json=False)
    assert said in capsys.readouterr().out.splitlines()
