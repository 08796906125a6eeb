"""A team on one fleet: controllers with empty homes, and real Bazel, sshd and MinIO."""

import contextlib
import json

import pytest

from tests.parts.loopback import wait_until
from tests.parts.minio import minio
from tests.parts.project import Project
from tests.parts.sshd import sshd
from tests.parts.workload import Workload

NODES = ("node1", "node2")


@pytest.fixture
def controller(tmp_path):
    with contextlib.ExitStack() as stack:
        stack.enter_context(Project(tmp_path))
        s3 = stack.enter_context(minio(tmp_path / "minio"))
        server = stack.enter_context(sshd(tmp_path / "sshd", NODES))

        def make(name, nodes=NODES):
            project = stack.enter_context(Project(tmp_path / name))
            project.env |= {**s3.env, "LOGNAME": name}
            project.ssh_fleet(server, nodes, history=f"{s3.url}-history", cache={"s3": s3.url})
            return project

        yield make


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_helping_node_gives_way_with_or_without_its_controller(controller, tmp_path, is_killed):
    nightly, other = controller("nightly"), controller("other")
    long = Workload(tmp_path / "long", shared=12, own=0, seconds=0)
    held = long.hold()
    build = nightly.start_build(long.matrix("a"))
    wait_until(lambda: len(long.ran()) == 4, "the second node to help")
    if is_killed:
        build.kill()

    other.build(Workload(tmp_path / "short", shared=1, own=0, seconds=0).matrix("b"))

    held.unlink()
    assert nightly.farm("resume") if is_killed else build.wait() == 0
    (cell,) = nightly.summary()["cells"]
    assert nightly.artifacts() == {"a": long.expected("a")}
    assert (cell["retries"], {cell["node"], other.summary()["cells"][0]["node"]}) == (0, set(NODES))


def test_a_fresh_controller_places_cells_knows_what_was_saved_and_explains_an_edit(controller, tmp_path):
    workload = Workload(tmp_path / "source", shared=4, own=1, seconds=0.5)
    matrix = workload.matrix(["quick", "slow"], package='[ "$FLAVOR" = quick ] || sleep 30')
    matrix["env"] = {"FLAVOR": "${{ matrix.flavor }}"}
    controller("first", NODES[:1]).build(matrix)

    fresh = controller("fresh", NODES[:1])
    quick, slow = fresh.build(matrix | {"package": "true"})["cells"]
    assert slow["attempts"][0]["started"] < quick["attempts"][0]["started"]
    assert (slow["actions"]["executed"], slow["saved_seconds"] >= 5 * 0.5) == (0, True)

    editor = controller("editor", NODES[:1])
    Workload(workload.folder, shared=4, own=1, seconds=0.1)
    editor.build(matrix | {"package": "true"})
    answer = json.loads(editor.farm("why", "slow", "--json").stdout)
    assert (answer["b"]["run"], answer["b"]["cell"]) == (fresh.summary()["run"], "slow")
    assert answer["b"]["logged_actions"] > 0
    assert answer["obstacles"]
