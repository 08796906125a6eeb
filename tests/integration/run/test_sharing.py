import shutil

from tests.parts.example import EXAMPLE
from tests.parts.loopback import wait_until
from tests.parts.minio import minio
from tests.parts.sshd import sshd
from tests.parts.workload import BAZELRC, Workload


def test_four_flavors_on_four_nodes_run_each_of_132_actions_once(project):
    workload = Workload(project.folder / "source", seconds=0.5)
    project.local_fleet(4, jobs=4)

    summary = project.build(workload.matrix("abcd"))

    assert list(workload.ran().values()) == [1] * 132
    assert sum(cell["actions"]["executed"] for cell in summary["cells"]) == 132
    assert project.artifacts() == {flavor: workload.expected(flavor) for flavor in "abcd"}
    assert max(workload.most_at_once(project.root(f"node{n}")) for n in (1, 2, 3, 4)) <= 4

    # With nothing to do, each cell finds the node that is warm for it.
    again = project.build()
    assert [(it["node"], it["actions"]["executed"]) for it in again["cells"]] == [
        (it["node"], 0) for it in summary["cells"]
    ]

    # Nodes with no cell of their own join the only one.
    workload = Workload(project.folder / "source", shared=20, own=0, seconds=0.1)
    hold = workload.hold()
    controller = project.start_build(workload.matrix("a"))
    wait_until(lambda: len(workload.ran()) == 16, "all four nodes to fill their slots")
    hold.unlink()

    assert controller.wait() == 0
    assert list(workload.ran().values()) == [1] * 21
    assert project.summary()["cells"][0]["actions"] == {"executed": 21, "cached": 0}
    assert project.strays() == []


def test_an_action_that_fails_or_is_never_uploaded_stalls_nobody(project):
    workload = Workload(
        project.folder / "source", shared=8, own=1, seconds=0.5, failing="shared-0-2", unshared="shared-0-5"
    )
    project.local_fleet(2)
    matrix = workload.matrix("ab")
    matrix["flags"].append("--keep_going")

    summary = project.build(matrix, status=1)

    assert {it["failure"]["text"] for it in summary["cells"]} == {
        "shared-0-2.cc:1:1: error: this action fails"
    }
    assert {(it["failure"]["blame"], it["retries"]) for it in summary["cells"]} == {("code", 0)}
    ran = workload.ran()
    assert ran["shared-0-2"] >= 2
    assert ran["shared-0-5"] >= 2
    assert len(ran) == 10


def test_three_ssh_nodes_share_through_s3_and_a_new_controller_compiles_nothing(project):
    workload = Workload(project.folder / "source", shared=12, own=1, seconds=0.3)
    names = ("node1", "node2", "node3")
    with sshd(project.folder / "sshd", names) as server, minio(project.folder / "minio") as s3:
        project.env |= s3.env
        project.ssh_fleet(server, names, cache={"s3": s3.url})

        summary = project.build(workload.matrix("abc"))

        assert {cell["node"] for cell in summary["cells"]} == set(names)
        assert list(workload.ran().values()) == [1] * 18
        assert project.artifacts() == {flavor: workload.expected(flavor) for flavor in "abc"}

        project.delete_outputs()
        project.home = project.folder / "another-home"
        project.ssh_fleet(server, names[:1], cache={"s3": s3.url})
        summary = project.build()

        assert sum(workload.ran().values()) == 18
        assert summary["cells"][0]["actions"] == {"executed": 0, "cached": 14}
        assert project.artifacts() == {flavor: workload.expected(flavor) for flavor in "abc"}


TEST_RULE = """\
def _check(ctx):
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(script, "#!/bin/sh\\n" + ctx.attr.script, is_executable = True)
    return [DefaultInfo(executable = script)]

check_test = rule(_check, test = True, attrs = {"script": attr.string()})
"""


def test_a_failing_bazel_test_fails_each_cell_and_stalls_none(project):
    project.local_fleet(2, jobs=1)
    shutil.copytree(EXAMPLE / "third_party", project.folder / "source" / "third_party")
    project.write("source/.bazelrc", (EXAMPLE / ".bazelrc").read_text() + BAZELRC)
    project.write("source/WORKSPACE", "")
    project.write("source/rules.bzl", TEST_RULE)
    project.write(
        "source/BUILD",
        'load(":rules.bzl", "check_test")\n'
        'check_test(name = "good", script = "true")\n'
        'check_test(name = "bad", script = "sleep 2; echo sums differ; exit 1")\n',
    )
    bazel = {"version": "7.7.1", "from": "conda"}
    matrix = {
        "source": "source",
        "matrix": {"copy": ["a", "b"]},
        "toolchain": {"bazel": bazel},
        "tests": "//:all",
    }

    for cell in project.build(matrix, status=1)["cells"]:
        assert (cell["failure"]["blame"], cell["retries"]) == ("code", 0)
        assert "//:bad" in cell["failure"]["text"]
        assert "sums differ" in (project.out / cell["log"]).read_text()
    assert project.build({**matrix, "tests": "//:good"})["status"] == "passed"


def test_actions_that_take_all_of_a_nodes_cores_keep_their_leases_while_they_queue(project):
    project.local_fleet(2, jobs=4)
    workload = Workload(project.folder / "source", shared=8, own=0, seconds=2, cores=4)
    project.build(workload.matrix("ab"))
    assert list(workload.ran().values()) == [1] * 10
    assert [workload.most_at_once(project.root(node)) for node in ("node1", "node2")] == [1, 1]
