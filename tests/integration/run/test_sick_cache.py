"""A cache that is frozen, dead or full costs a build seconds, once, and no finished action is lost."""

import os
import shutil
import signal

import pytest

from tests.parts import conda
from tests.parts.cache_server import cache_server
from tests.parts.loopback import wait_until
from tests.parts.project import Project
from tests.parts.sshd import sshd
from tests.parts.tls import certificate
from tests.parts.workload import BAZELRC, Workload

BAZELS_RETRIES = 35
"""Seconds. Bazel spends more than this on each call that it keeps trying again."""
LOSING = """\
def _losing(ctx):
    large, gone, count = [ctx.actions.declare_file(name) for name in ("large", "gone", "count.txt")]
    ctx.actions.run_shell(outputs = [large], command = "head -c 3000K /dev/zero > " + large.path)
    ctx.actions.run_shell(
        outputs = [gone],
        command = "sleep 2; find {cache} -size 3000k -delete; touch " + gone.path,
        execution_requirements = {{"no-sandbox": ""}},
    )
    command = "wc -c < %s > %s" % (large.path, count.path)
    ctx.actions.run_shell(inputs = [large, gone], outputs = [count], command = command)
    return [DefaultInfo(files = depset([count])), OutputGroupInfo(large = [large])]

losing = rule(_losing)
"""
LARGE = """\
def _chain(ctx):
    made = []
    for number in range(3):
        made.append(ctx.actions.declare_file("%d.bin" % number))
        command = "head -c {size} /dev/urandom > " + made[-1].path
        ctx.actions.run_shell(inputs = made[-2:-1], outputs = made[-1:], command = command)
    return DefaultInfo(files = depset(made))

chain = rule(_chain)
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Its node has Python 3.6, and a Bazel server that stays warm from test to test."""
    with (
        Project(tmp_path_factory.mktemp("sick")) as project,
        sshd(project.folder / "sshd", ["node1"]) as server,
    ):
        (server.folder / "bin/python3").unlink()
        (server.folder / "bin/python3").symlink_to(conda.install("python=3.6") / "bin/python3")
        project.use_cache = lambda **cache: project.ssh_fleet(server, ["node1"], cache=cache)
        yield project


@pytest.fixture
def chain(fleet, request):
    return Workload(fleet.folder / "source", shared=4, own=0, layers=4, seconds=0.1, salt=request.node.name)


def start_held(fleet, chain):
    (fleet.folder / "farm.log").write_text("")
    held, controller = chain.hold(), fleet.start_build(chain.matrix("a"))
    wait_until(chain.ran, "the first action")
    return held, controller


def embedded_cache(fleet):
    (pid,) = [pid for pid, line in fleet.processes().items() if "farm.cache" in line]
    return pid


def assert_all_reached_the_cache(fleet, chain):
    assert fleet.artifacts() == {"a": chain.expected("a")}
    fleet.build(chain.matrix("a", configure=None, steps=["bazel clean"], targets=[], artifacts=[]))
    assert fleet.build(chain.matrix("a"))["cells"][0]["actions"]["cached"] == 5
    assert list(chain.ran().values()) == [1] * 5


def test_a_frozen_cache_is_replaced_and_the_run_says_so(fleet, chain):
    fleet.use_cache()
    held, controller = start_held(fleet, chain)
    os.kill(embedded_cache(fleet), signal.SIGSTOP)
    held.unlink()
    assert controller.wait() == 0
    assert "the cache stopped answering, and was restarted" in (fleet.folder / "farm.log").read_text()
    assert_all_reached_the_cache(fleet, chain)


def test_a_node_whose_controller_and_cache_died_builds_alone_and_hands_its_results_in_later(fleet, chain):
    fleet.use_cache()
    held, controller = start_held(fleet, chain)
    controller.kill()
    os.kill(embedded_cache(fleet), signal.SIGKILL)
    held.unlink()
    wait_until(lambda: "link-a" in chain.ran(), "the node to finish alone", 2 * BAZELS_RETRIES)
    wait_until(lambda: list(fleet.root("node1").glob("jobs/*/result.json")), "the job to end")
    assert "the node built alone" in fleet.farm("resume").stderr
    assert_all_reached_the_cache(fleet, chain)
    assert [path.name for path in fleet.root("node1").glob("outbox-1/*/*")] == ["lock"]


def test_a_teams_cache_that_thaws_gets_what_was_built_meanwhile(fleet, chain, tmp_path):
    cert, key = certificate(tmp_path, "cache")
    with cache_server(tmp_path / "cache", "--tls-cert", cert, "--tls-key", key) as server:
        fleet.use_cache(url=f"grpcs://{server.address}", ca_certificate=str(cert))
        held, controller = start_held(fleet, chain)
        server.process.send_signal(signal.SIGSTOP)
        held.unlink()
        wait_until(lambda: len(chain.ran()) > 1, "the node to go on alone", 2 * BAZELS_RETRIES)
        held.touch()
        wait_until(lambda: "node1 builds alone" in (fleet.folder / "farm.log").read_text(), "the warning")
        server.process.send_signal(signal.SIGCONT)
        wait_until(lambda: server.metric("lease_sessions"), "the node to return")
        held.unlink()
        assert controller.wait() == 0
        assert_all_reached_the_cache(fleet, chain)


def test_a_full_cache_makes_room_and_bazel_does_not_try_again_what_can_never_fit(fleet, tmp_path):
    shutil.rmtree(fleet.folder / "source", ignore_errors=True)
    for name, text in {"WORKSPACE": "", ".bazelrc": BAZELRC}.items():
        fleet.write(f"source/{name}", text)
    fleet.write("source/BUILD", 'load(":chain.bzl", "chain")\nchain(name = "chain")\n')
    twice = "bazel build //:chain && bazel clean && bazel build //:chain"
    matrix = {
        "source": "source",
        "toolchain": {"bazel": {"version": "7.7.1", "from": "conda"}},
        "steps": twice,
    }

    def build(size):
        fleet.write("source/chain.bzl", LARGE.format(size=size))
        return fleet.build(matrix)

    fleet.use_cache(dir=str(tmp_path / "small"), max_size="16MiB")
    assert build("5000K")["cells"][0]["actions"] == {"executed": 3, "cached": 3}
    summary = build("5001K")
    assert summary["cells"][0]["actions"] == {"executed": 3, "cached": 3}
    assert "filled up" in " ".join(summary["notes"])

    with cache_server(tmp_path / "cache", "--max-size=16MiB") as server:
        fleet.use_cache(url=f"grpc://{server.address}")
        assert "did not fully use the cache" in " ".join(build("16M")["notes"])
        assert server.metric("refusals_total", status="RESOURCE_EXHAUSTED") == 6


def test_a_build_that_bazel_repeats_for_a_lost_file_still_gives_its_artifact(project):
    project.local_fleet(1)
    for name, text in {"WORKSPACE": "", ".bazelrc": BAZELRC}.items():
        project.write(f"source/{name}", text)
    project.write("source/losing.bzl", LOSING.format(cache=project.home / "cache"))
    project.write("source/BUILD", 'load(":losing.bzl", "losing")\nlosing(name = "count")\n')

    project.build(
        {
            "source": "source",
            "toolchain": {"bazel": {"version": "7.7.1", "from": "conda"}},
            "steps": "bazel build //:count --output_groups=large && bazel clean && bazel build //:count",
            "artifacts": "bazel-bin/*.txt",
        }
    )

    assert "retrying the build" in project.farm("logs", "default").stdout
    assert list(project.artifacts().values()) == ["3072000\n"]
