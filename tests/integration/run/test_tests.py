"""A cell's `tests` run where there is a GPU for them, and each one's result and log come back."""

import shutil
from xml.etree import ElementTree

from tests.parts.example import EXAMPLE
from tests.parts.sshd import sshd
from tests.parts.workbench import script
from tests.parts.workload import BAZELRC

NVIDIA_SMI = """\
case $HOME in
  */gpu*) echo "GPU-1, 81559, 580.65, 9.0, Disabled, NVIDIA H100" ;;
  *) echo "No devices were found"; exit 6 ;;
esac"""
RULES = """\
def _script_test(ctx):
    program = ctx.actions.declare_file(ctx.label.name)
    command = 'printf "#!/bin/sh\\\\n%s\\\\n" "$1" > $2; chmod +x $2; pwd >> {ledger}'
    ctx.actions.run_shell(
        outputs = [program], command = command, arguments = [ctx.attr.script, program.path],
        execution_requirements = {{"no-sandbox": ""}},
    )
    return DefaultInfo(executable = program)

script_test = rule(_script_test, test = True, attrs = {{"script": attr.string()}})
"""
BUILD = """\
load(":rules.bzl", "script_test")
script_test(name = "sound", script = "echo cap $FARM_GPU in $PWD")
script_test(name = "broken", script = "echo '<wrong>' hunter22; exit 1")
"""


def test_tests_are_built_on_one_node_and_run_on_another_and_each_is_a_case(project):
    ledger = project.folder / "ledger"
    for name, text in {"WORKSPACE": "", "BUILD": BUILD, "rules.bzl": RULES.format(ledger=ledger)}.items():
        project.write(f"source/{name}", text)
    project.write("source/.bazelrc", (EXAMPLE / ".bazelrc").read_text() + BAZELRC)
    shutil.copytree(EXAMPLE / "third_party", project.folder / "source/third_party")
    matrix = {
        "source": "source",
        "matrix": {"compute_cap": ["9.0"], "suite": ["sound", "all"]},
        "toolchain": {"bazel": {"version": "7.7.1", "from": "conda"}},
        "requires": {"labels": ["builds"]},
        "env": {"API_TOKEN": "hunter22"},
        "tests": "//:${{ matrix.suite }}",
        "artifacts": "bazel-bin/sound",
    }
    with sshd(project.folder / "sshd", ["builder", "gpu"]) as server:
        script(server.folder / "bin/nvidia-smi", NVIDIA_SMI)
        project.ssh_fleet(server, ["builder", "gpu"])
        fleet = (project.folder / "farm.yaml").read_text()
        project.write("farm.yaml", fleet.replace('"builder": {', '"builder": {"labels": ["builds"],'))
        passed, failed = project.build(matrix, status=1)["cells"]

    assert [str(project.root("builder")) in line for line in ledger.read_text().splitlines()] == [True, True]
    assert (passed["node"], passed["checks"]["tests"]) == ("builder", "passed")
    assert f"cap 9.0 in {project.root('gpu')}" in (project.out / passed["tests"][0]["log"]).read_text()
    results = [(it["label"], it["status"], it["node"]) for it in failed["tests"]]
    assert results == [("//:broken", "FAILED", "gpu"), ("//:sound", "PASSED", "gpu")]
    assert all("/nodes/gpu" in (project.out / it["log"]).read_text() for it in failed["tests"][1:])
    assert [it.name for it in (project.out / "artifacts").iterdir()] == [passed["id"]]

    junit = ElementTree.fromstring(project.farm("report", "--format", "junit").stdout)
    assert len(junit.findall(".//testcase[@name='//:sound']")) == 2
    assert "<wrong> ***" in junit.find(".//testcase[@name='//:broken']/failure").text
    assert "&lt;wrong&gt; ***" in project.farm("report", "--format", "html").stdout
    assert "2 of 3 tests passed" in project.farm("report", "--format", "markdown").stdout
