"""What is under `artifacts/` is this cell's own, whole and checked."""

import json
import os
import subprocess

from tests.parts.commands import FARM
from tests.parts.loopback import wait_until
from tests.parts.workload import BAZELRC

RULES = """\
def _make(ctx):
    out = ctx.actions.declare_file(ctx.attr.out)
    command = "echo %s > %s" % (ctx.attr.text, out.path)
    ctx.actions.run_shell(inputs = ctx.files.srcs, outputs = [out], command = command)
    return DefaultInfo(files = depset([out]))

make = rule(_make, attrs = {"out": attr.string(), "text": attr.string(), "srcs": attr.label_list()})
"""
BUILD = """\
load(":rules.bzl", "make")
make(name = "part", out = "{}", text = "{}")
make(name = "top", out = "top.txt", srcs = [":part"])
"""


def delivered(project, kind="artifacts"):
    folder = project.out / kind
    return {str(it.relative_to(folder)): it.read_text() for it in folder.rglob("*") if it.is_file()}


def test_a_named_artifact_is_delivered_only_while_the_build_still_makes_it(project):
    project.local_fleet(1)
    for name, text in {"WORKSPACE": "", ".bazelrc": BAZELRC, "rules.bzl": RULES}.items():
        project.write(f"source/{name}", text)
    project.write("source/BUILD", BUILD.format("libk.so", "old"))
    bazel = {"bazel": {"version": "7.7.1", "from": "conda"}}
    matrix = {"source": "source", "toolchain": bazel, "targets": "//:top", "artifacts": "bazel-bin/libk.so"}

    for _ in ("cold", "warm"):
        project.build(matrix)
        assert delivered(project) == {"default/libk.so": "old\n"}

    project.write("source/BUILD", BUILD.format("libk2.so", "new"))
    (cell,) = project.build(status=1)["cells"]
    assert cell["failure"]["cause"] == "no artifact matches bazel-bin/libk.so"
    assert delivered(project) == {}


def test_a_second_run_is_kept_out_of_a_folder_and_an_earlier_runs_files_go_at_the_start(project, scripts):
    began, go = project.folder / "began", project.folder / "go"
    cells = {**scripts, "matrix": {"n": ["a", "b"]}, "artifacts": "*.so"}
    project.build({**cells, "package": "echo old > old.so"})
    wait = f"touch {began}; until [ -e {go} ]; do sleep 0.05; done; echo ${{{{ matrix.n }}}} > lib.so"
    first = project.start_build({**cells, "package": wait})
    wait_until(began.exists, "the first run's step")
    assert delivered(project) == {}

    project.write("other.yaml", {**cells, "package": "echo other > lib.so"})
    refusal = project.farm("build-matrix", "other.yaml", "--out", project.out, status=2).stderr
    go.touch()

    assert first.wait() == 0
    assert f"run {project.summary()['run']} is writing its results there" in refusal
    assert delivered(project) == {"a/lib.so": "a\n", "b/lib.so": "b\n"}


def test_what_fails_its_checks_is_set_aside_and_takes_an_earlier_artifact_with_it(project, scripts):
    matrix = {**scripts, "matrix": {"mode": ["dbg"]}, "artifacts": "*.o"}
    project.build({**matrix, "package": "echo 'int x;' | cc -g -c -x c - -o good.o"})

    (cell,) = project.build({**matrix, "package": "echo 'int x;' | cc -c -x c - -o bare.o"}, status=1)[
        "cells"
    ]

    assert "no debug information" in cell["failure"]["cause"]
    assert [it["path"] for it in cell["artifacts"]] == ["rejected/dbg/bare.o"]
    assert [str(it.relative_to(project.out)) for it in project.out.rglob("*.o")] == ["rejected/dbg/bare.o"]


def test_a_file_that_changes_after_the_build_is_not_delivered(project, scripts):
    began, go, kept = (project.folder / name for name in ("began", "go", "kept"))
    wait = f"touch {began}; until [ -e {go} ]; do sleep 0.05; done; echo built > lib.so; ln -f lib.so {kept}"
    controller = project.start_build({**scripts, "package": wait, "artifacts": "lib.so"})
    wait_until(began.exists, "the step")
    controller.kill()
    controller.wait()
    go.touch()
    wait_until(lambda: list(project.root("node1").glob("jobs/*/result.json")), "the job's end")
    kept.write_text("rotten")

    (cell,) = json.loads(project.farm("resume", "--json").stdout)["cells"]

    assert cell["attempts"][0]["failure"]["cause"] == "lib.so did not arrive as it was built"
    assert delivered(project) == {"default/lib.so": "built\n"}


def test_a_full_folder_fails_the_cell_once_and_holds_no_part_of_a_file(project, scripts):
    tries = project.folder / "tries"
    step = f"echo >> {tries}; head -c 2M /dev/zero > lib.so"
    project.write("matrix.yaml", {**scripts, "package": step, "artifacts": "lib.so"})
    project.out.mkdir()
    inside = 'mount -t tmpfs -o size=1m tmpfs out; "$@" --out out; echo "status $?"; find out -name "*.so"'

    done = subprocess.run(
        [
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            inside,
            "-",
            *FARM,
            "build-matrix",
            "matrix.yaml",
        ],
        cwd=project.folder,
        env={**os.environ, "FARM_HOME": str(project.home)},
        capture_output=True,
        text=True,
    )

    assert done.stdout.endswith("status 3\n"), done
    assert "on the controller" in done.stderr
    assert tries.read_text() == "\n"
