"""Costs and obstacles, from the execution logs of a real Bazel that has a disk cache."""

import json
import subprocess
from contextlib import closing

import pytest
from click.testing import CliRunner

from farm.agent.bazel.flags import log_flags
from farm.agent.bazel.spawn_log import condensing
from farm.cli.why import command
from farm.history.journal import Journal
from farm.why.compare import load_build, obstacles
from farm.why.costs import add_costs
from farm.why.differences import find_obstacles
from farm.why.execution_log import read_actions
from tests.parts import history
from tests.parts.bazel import bazel_command

RULES = """\
def _step(ctx, name, inputs, script, **options):
    out = ctx.actions.declare_file(name)
    command = "(%s; cat /dev/null %s) > %s" % (script, " ".join([f.path for f in inputs]), out.path)
    ctx.actions.run_shell(inputs = inputs, outputs = [out], command = command, mnemonic = "Step", **options)
    return out

def _parts(ctx):
    fixed = {"PATH": "/usr/bin:/bin"}
    slow = _step(ctx, "slow", ctx.files.srcs, "sleep 0.3", env = fixed)
    flagged = _step(ctx, "flagged", [], "echo " + ctx.var.get("flag", "-O1"), env = fixed)
    python = _step(ctx, "python", [], "echo $PYTHON_BIN_PATH", use_default_shell_env = True)
    middle = _step(ctx, "middle", [slow, flagged], "true", env = fixed)
    return DefaultInfo(files = depset([_step(ctx, "link", [middle, python], "true", env = fixed)]))

parts = rule(_parts, attrs = {"srcs": attr.label_list(allow_files = True)})
"""
BUILD = 'load(":rules.bzl", "parts")\nparts(name = "parts", srcs = ["source.txt"])\n'


class Project:
    def __init__(self, root, version):
        self.version = tuple(map(int, version.split(".")))
        self.root, self.source = root, root / "source"
        self.journal = Journal(root / "home")
        self.bazel = [*bazel_command(version), "--ignore_all_rc_files", f"--output_base={root}/base"]
        self.source.mkdir()
        for name, text in {"WORKSPACE": "", "rules.bzl": RULES, "BUILD": BUILD}.items():
            (self.source / name).write_text(text)

    def call(self, *arguments):
        subprocess.run([*self.bazel, *arguments], cwd=self.source, check=True)

    def build(self, name, *flags, source="one", warm=False):
        (self.source / "source.txt").write_text(source)
        folder = self.journal.cell_folder("run-1", name)
        folder.mkdir(parents=True)
        offline = ["--noenable_bzlmod"] if self.version >= (6,) else []
        if not warm:
            self.call("clean", *offline)
        logging = log_flags(
            self.version, str(folder / ("actions-1" if self.version >= (7, 4) else "spawns-1"))
        )
        with condensing(str(folder)):
            self.call("build", "//:parts", f"--disk_cache={self.root}/cache", *offline, *logging, *flags)
        return history.cell(name, values={})


@pytest.fixture(scope="module", params=["7.7.1", "6.5.0"])
def built(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("why"), request.param)
    with closing(project.journal):
        try:
            cells = [
                project.build("base"),
                project.build("warm", warm=True),
                project.build("same"),
                project.build("source", source="two"),
                project.build("flag", "--define=flag=-O2"),
                project.build("env", "--action_env=PYTHON_BIN_PATH=/hunter2/python"),
                project.build("dbg", "--compilation_mode=dbg"),
                project.build("platform", "--remote_default_exec_properties=silo=1"),
            ]
        finally:
            project.call("shutdown")
        run = add_costs(project.journal, history.run(*cells))
        project.journal.save_run(run)
        yield project.journal, run, {cell.id: cell for cell in run.cells}


def against_base(built, name):
    journal, run, cells = built
    return find_obstacles(load_build(journal, run, cells[name]), load_build(journal, run, cells["base"]))


def test_a_cell_is_charged_what_it_ran_and_credited_what_it_fetched(built):
    base, same, warm = (built[2][name] for name in ("base", "same", "warm"))
    slow = next(action for action in base.slowest if action.output.endswith("/slow"))
    assert (len(base.slowest), slow.target.lstrip("@"), slow.mnemonic) == (5, "//:parts", "Step")
    assert base.compile_seconds >= slow.seconds >= 0.3
    assert list(base.target_seconds.values()) == pytest.approx([base.compile_seconds])
    assert (base.saved_seconds, same.compile_seconds, warm.saved_seconds) == (0, 0, 0)
    assert same.saved_seconds == pytest.approx(base.compile_seconds, abs=0.01)


def test_equal_cells_have_no_obstacle(built):
    assert against_base(built, "same") == []


@pytest.mark.parametrize(
    ("cell", "reason", "first", "actions"),
    [
        ("source", "the source source.txt differs", "slow", 3),
        ("flag", "flags differ: -O2 against -O1", "flagged", 3),
        ("env", "PYTHON_BIN_PATH is in --action_env", "python", 2),
    ],
)
def test_one_cause_is_named_once_with_its_first_action(built, cell, reason, first, actions):
    (obstacle,) = against_base(built, cell)
    assert obstacle.reason.startswith(reason)
    assert ([example.split()[-1] for example in obstacle.examples], obstacle.actions) == ([first], actions)
    assert obstacle.seconds == pytest.approx(built[2][cell].compile_seconds, abs=0.01)


@pytest.mark.parametrize(
    ("cell", "reason"), [("dbg", "mode differs: dbg against fastbuild"), ("platform", "silo")]
)
def test_a_difference_in_every_action_is_one_obstacle(built, cell, reason):
    (obstacle,) = against_base(built, cell)
    assert reason in obstacle.reason
    assert obstacle.actions == 5


def test_the_report_gets_the_obstacles_of_the_cells_that_compiled(built):
    assert set(obstacles(*built[:2])) == {"source", "flag", "env", "dbg", "platform"}


def test_a_log_cut_anywhere_gives_its_first_actions(built, tmp_path):
    (log,) = built[0].cell_folder("run-1", "base").iterdir()
    whole, data = list(read_actions(log)), log.read_bytes()
    for size in range(len(data)):
        (tmp_path / log.name).write_bytes(data[:size])
        part = [action.output for action in read_actions(tmp_path / log.name)]
        assert part == [action.output for action in whole[: len(part)]]


def test_the_command_hides_values_and_admits_a_warm_build(built, monkeypatch):
    monkeypatch.setenv("FARM_HOME", str(built[0].home))
    text = CliRunner().invoke(command, ["env", "base"]).stdout
    assert "2 actions, " in text
    assert "hunter2" not in text
    answer = json.loads(CliRunner().invoke(command, ["warm", "base", "--json"]).stdout)
    assert answer["obstacles"] == []
    assert "warm output base" in answer["notes"][0]
