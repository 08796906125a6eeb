import shlex
import subprocess
from pathlib import Path

import pytest

from farm.config.tools import ToolchainSpec, ToolSpec
from farm.matrix.cell import Build, Cell, Step
from farm.preflight.programs import Use, commands_in, judge_uninstalled, uses_of
from farm.preflight.subjects import check_workspace

GONE = "no-such-program"
FATAL = [
    "GONE",
    "true\nGONE -a b\ntrue",
    "A=1 B='x y' GONE \"$A\" ${B} $(echo a) 2>&1; true",
    "echo 'a\nb' \"c $(echo d)\" # it's (fine)\n\n  GONE \\\n  more",
    "echo a |\n GONE\ntrue",
    "cd . && GONE",
    "set -eu\nGONE\nif true; then true; fi",
]
HARMLESS = [
    "echo GONE",
    "echo a \\\n GONE",
    "echo 'a\nGONE'",
    'echo "a $(echo "b\nGONE\n")"',
    "true # ; GONE",
    "GONE || true",
    "GONE &&\n true ||\n true",
    "GONE | cat",
    "GONE && true\ntrue",
    "false && GONE\ntrue",
    "GONE &\ntrue",
    "! GONE",
    "set +e\nGONE\ntrue",
    "true && exit 0\nGONE",
    "if false; then\nGONE\nfi",
    "for a in; do\nGONE\ndone",
    "cat <<END\nGONE\nEND",
    "f() {\nGONE\n}",
    "f ()\n{\nGONE\n}",
    "alias GONE=true\nGONE",
    "A=1 eval 'alias GONE=true'\nGONE",
    "command eval 'alias GONE=true'\nGONE",
    "echo a >|GONE",
    "echo ${A:-a;GONE}",
    "echo $(true; GONE) `true; GONE`",
]


@pytest.mark.parametrize("script", FATAL + HARMLESS)
def test_a_missing_program_is_called_fatal_only_where_the_shell_agrees(script, tmp_path):
    text = script.replace("GONE", GONE)
    status = subprocess.run(["/bin/sh", "-ec", text], cwd=tmp_path, capture_output=True).returncode
    foreseen = any(command.program == GONE and command.fatal for command in commands_in(text))
    assert foreseen == (status == 127) == (script in FATAL), shlex.quote(text)


def uses(configure, files=(), env=()):
    steps = {"configure": (Step(name="a", script=configure),), "package": (Step(name="b", script="ninja"),)}
    found = uses_of(Build(env=dict(env), **steps), lambda name: dict(files).get(name, ""))
    return [bool(use.doubt) for use in found if use.program == "ninja"]


def test_a_program_that_an_earlier_step_may_install_is_only_doubted():
    assert uses("./configure", {"./configure": "#!/bin/sh\necho Please install Bazel"}) == [False]
    assert uses("./configure", {"./configure": "python -m pip install -r tools.txt"}) == [True]
    assert uses("pip install -r tools.txt") == [True]
    assert uses("sh fetch.sh ninja") == [True]
    assert uses('cp tools/* "$(dirname "$FARM_PYTHON")"') == [True]
    assert uses("true", env={"PATH": "tools"}) == []


def cell(**fields):
    return Cell(id="a", matrix="m", values={}, source=Path(), bind=None, **fields)


@pytest.mark.parametrize(
    ("needs", "program", "fatal"),
    [
        (ToolchainSpec(cuda=ToolSpec(), python=ToolSpec()), "rsync", [True]),
        (ToolchainSpec(cuda=ToolSpec()), "nvcc", []),
        (ToolchainSpec(cuda=ToolSpec()), "strip", []),
        (ToolchainSpec(), "nvcc", [True]),
        (ToolchainSpec(programs=("rsync >=3",)), "rsync", []),
        (ToolchainSpec(packages=("Cython<3",)), "cythonize", [False]),
    ],
)
def test_a_tool_that_is_not_installed_yet_is_not_held_against_a_cell(needs, program, fatal):
    problems = judge_uninstalled(cell(needs=needs), [Use(program=program, step="package")])
    assert [problem.fatal for problem in problems] == fatal


def test_a_workspace_may_be_above_the_folder_or_be_made_by_a_step():
    tree, build = {"a/WORKSPACE": ["f", ""], "a/b/BUILD": ["f", ""]}, Build(targets=("//...",))
    assert not list(check_workspace(cell(workspace="a/b"), build, tree))
    configured = Build(targets=build.targets, configure=(Step(name="a", script="./bootstrap"),))
    assert [problem.fatal for problem in check_workspace(cell(), configured, tree)] == [False]
