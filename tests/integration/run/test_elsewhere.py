"""Runs on what already exists: Slurm, a Remote Execution service, and a cache that many runs share."""

import os
import subprocess

import pytest

from tests.parts import conda
from tests.parts.bazel import offline_workspace
from tests.parts.cache_peers import casd
from tests.parts.cache_server import cache_server
from tests.parts.loopback import free_port, is_listening, wait_until
from tests.parts.project import Project
from tests.parts.slurm import slurm
from tests.parts.tls import certificate
from tests.parts.workload import Workload


@pytest.mark.soak
def test_a_preempted_allocation_is_a_lost_node_and_the_rest_are_released(project):
    workload = Workload(project.folder / "source", shared=6, own=1, seconds=0.1)
    hold = workload.hold()
    with slurm(project.folder / "slurm") as cluster:
        project.slurm_fleet(cluster, count=2)
        controller = project.start_build(workload.matrix("ab"))
        wait_until(lambda: len(workload.ran()) == 4, "both allocations to work", 300)
        preempted = cluster.jobs()[0]
        cluster.run("scancel", preempted)
        wait_until(lambda: "out of reach" in (project.folder / "farm.log").read_text(), "the loss to be seen")
        hold.unlink()

        assert controller.wait() == 0
        assert project.artifacts() == {flavor: workload.expected(flavor) for flavor in "ab"}
        assert [node["name"] for node in project.summary()["nodes"] if node["lost"]] == [f"slurm-{preempted}"]
        wait_until(lambda: not cluster.jobs(), "the allocations to end")


def test_two_runs_on_one_cache_server_with_mutual_tls_compile_each_action_once(project):
    folder = project.folder
    workload = Workload(folder / "source", shared=6, own=1, seconds=0.1)
    hold = workload.hold()
    token = project.write("token", "a-token-for-the-whole-team\n")
    (cert, key), (client_cert, client_key) = certificate(folder, "server"), certificate(folder, "client")
    flags = ["--token-file", token, "--tls-cert", cert, "--tls-key", key, "--client-ca", client_cert]
    files = {
        "token_file": token,
        "ca_certificate": cert,
        "client_certificate": client_cert,
        "client_key": client_key,
    }
    with (
        cache_server(folder / "cache", *flags) as server,
        Project(folder / "first") as first,
        Project(folder / "second") as second,
    ):
        cache = {"url": f"grpcs://{server.address}", **{name: str(path) for name, path in files.items()}}
        for each in (first, second):
            each.local_fleet(1, cache=cache)
        runs = [first.start_build(workload.matrix("a")), second.start_build(workload.matrix("b"))]
        wait_until(lambda: workload.ran().total() >= 4, "both runs to fill their slots", 300)
        hold.unlink()

        assert [run.wait() for run in runs] == [0, 0]
        assert list(workload.ran().values()) == [1] * 10

        token.write_text("wrong-wrong-wrong\n")
        assert "refused" in first.build(status=3)["cells"][0]["failure"]["cause"]


# The service's sandbox holds nothing but the action's inputs, so the tool is a static program.
TOOL = r"""
#include <stdio.h>
#include <unistd.h>
int main(int count, char** arguments) {
  FILE* output = fopen(arguments[1], "w");
  fprintf(output, "%s %s", arguments[2], access("/etc/passwd", F_OK) ? "remotely" : "locally");
  return fclose(output);
}
"""
RULES = """\
def _say(ctx):
    output = ctx.actions.declare_file("said")
    arguments = [output.path, ctx.var["word"]]
    ctx.actions.run(executable = ctx.file.tool, arguments = arguments, outputs = [output])
    return [DefaultInfo(files = depset([output]))]

say = rule(_say, attrs = {"tool": attr.label(allow_single_file = True)})
"""


def test_a_matrix_runs_on_a_remote_execution_service(project):
    source = project.folder / "source"
    project.write("source/rules.bzl", RULES)
    project.write("source/BUILD", 'load(":rules.bzl", "say")\nsay(name = "say", tool = "bin/tool")')
    tool = project.write("source/bin/tool.c", TOOL)
    subprocess.run(["gcc", "-static", tool, "-o", source / "bin/tool"], check=True)
    port = free_port()
    project.local_fleet(
        1, remote_execution={"url": f"grpc://127.0.0.1:{port}", "headers": {"x-team": "kernels"}}
    )
    matrix = {
        "source": "source",
        "matrix": {"word": ["one", "two"]},
        "toolchain": {"bazel": {"version": "9.0.0", "from": "conda"}},
        "targets": ["//:say"],
        "flags": ["--define=word=${{ matrix.word }}", *offline_workspace(source, "9.0.0")],
        "artifacts": ["bazel-bin/said"],
    }
    path = f"{casd().parent}:{conda.install('bubblewrap')}/bin:{os.environ['PATH']}"
    serve = [casd(), f"--bind=127.0.0.1:{port}", f"--buildbox-run={casd().with_name('buildbox-run')}"]
    with subprocess.Popen([*serve, project.folder / "casd"], env={"PATH": path}) as service:
        try:
            wait_until(lambda: is_listening(port), "the service")
            summary = project.build(matrix)
        finally:
            service.kill()

    assert project.artifacts() == {"one": "one remotely", "two": "two remotely"}
    assert [cell["actions"]["executed"] for cell in summary["cells"]] == [1, 1]
