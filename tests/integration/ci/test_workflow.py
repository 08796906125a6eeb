"""The workflow in the docs, and the commits that CI asks for."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from farm.matrix.cell import GitSource
from farm.metrics.ledger import current_samples
from farm.sources.revisions import Revisions
from tests.parts import conda
from tests.parts.git import git, make_repository
from tests.parts.git_server import serve_git
from tests.parts.workbench import script

PAGE = (Path(__file__).parents[3] / "docs/ci.md").read_text()
MATRIX, WORKFLOW = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def checkout(project):
    """The page's matrix, one commit after the tag v1.2."""
    project.local_fleet(1)
    bazel = script(project.folder / "bazel", "echo bazel 7.7.1")
    folder = project.write("repo/matrix.yaml", f"{MATRIX}toolchain: {{bazel: {{from: {bazel}}}}}\n").parent
    script(folder / "package.sh", 'mkdir dist; echo "$1|$2|$(cat WORKSPACE)" > dist/stamp')
    project.write("repo/WORKSPACE", "first")
    make_repository(folder)
    git(folder, "tag", "v1.2")
    project.write("repo/WORKSPACE", "second")
    git(folder, "commit", "--all", "--message=Second")
    return folder


def test_the_workflow_is_valid(tmp_path):
    (tmp_path / "build.yml").write_text(WORKFLOW)
    subprocess.run([conda.install("actionlint") / "bin/actionlint", "build.yml"], cwd=tmp_path, check=True)


def test_the_workflows_commands_build_and_report_and_keep_channels_apart(project, checkout):
    summary = project.folder / "summary.md"
    env = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "FARM_HOME": str(project.home),
        "FARM_CONFIG": str(project.folder / "farm.yaml"),
        "GITHUB_SHA": git(checkout, "rev-parse", "HEAD"),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    steps = YAML(typ="safe").load(WORKFLOW)["jobs"]["build"]["steps"]
    for channel in ("pr", "nightly"):
        for step in (step for step in steps if "run" in step and step.get("if") != "cancelled()"):
            subprocess.run(
                ["bash", "-ec", step["run"]], cwd=checkout, env=env | {"CHANNEL": channel}, check=True
            )

    stamp = (checkout / "farm-out/artifacts/opt/stamp").read_text()
    assert stamp == f"nightly|{git(checkout, 'describe', '--tags')}|second\n"
    assert "`kernels-pr`: passed" in summary.read_text()
    assert 'failures="0"' in (checkout / "farm-out/junit.xml").read_text()
    names = {dict(series.labels).get("matrix") for series in current_samples(project.home)}
    assert names == {"kernels-pr", "kernels-nightly", None}
    assert len(list(project.root("node1").glob("workspaces/*"))) == 1


def test_a_detached_run_builds_the_ref_and_not_the_edits_and_its_input_stays_text(project, checkout):
    project.write("repo/WORKSPACE", "edited")
    value = "a=b $(touch ran) '${{ matrix.mode }}"
    options = ("--ref", "v1.2", "--set", f"channel={value}", "--only", "mode=opt", "--out", project.out)

    run = project.farm("build-matrix", "repo/matrix.yaml", *options, "--detach").stdout.strip()
    project.farm("resume", run)

    assert project.artifacts() == {"opt": f"{value}|v1.2|first\n"}
    assert project.summary()["cells"][0]["commit"] == git(checkout, "rev-parse", "v1.2")
    (cell, _) = json.loads(project.farm("plan", "repo/matrix.yaml", "--json").stdout)["cells"]
    assert cell["package"][0]["env"]["FARM_SOURCE_DESCRIBE"] == git(checkout, "describe", "--tags") + "-dirty"


def test_a_repository_behind_a_login_is_described(project, checkout):
    with serve_git(project.folder, "ci:hunter22") as server:
        source = GitSource(url=f"http://ci:hunter22@{server.address}/repo/.git")
        revision = Revisions(project.folder / "clones", print).of("cell", source, True)

    assert revision.commit == git(checkout, "rev-parse", "HEAD")
    assert revision.describe == git(checkout, "describe", "--tags")
    assert not any("hunter22" in line for line in server.command_lines)


def test_a_shallow_clone_is_warned_of(project, checkout):
    git(project.folder, "clone", "--quiet", "--depth=1", f"file://{checkout}", "shallow")
    said = []
    Revisions(None, said.append).of("cell", project.folder / "shallow", True)
    assert "fetch-depth: 0" in said[0]
