"""Pools whose commands start and stop real sshds."""

import json
import os
import signal
import time

import pytest

from farm.agent.protocol.host import ARM_SELF_STOP, SelfStop
from farm.agent.protocol.turns import LEAVE_LINE, SHOW_TICKET, LineTicket, Party, TurnRequest
from tests.parts.cloud import Cloud
from tests.parts.loopback import wait_until
from tests.parts.workbench import script


@pytest.fixture
def cloud(project):
    cloud = Cloud(project.folder / "cloud")
    yield cloud
    for name in cloud.running():
        cloud.power_off(name)


@pytest.fixture
def matrix(project):
    """Each cell signs in with its machine's home, and waits for the file `go`."""
    project.write("source/WORKSPACE", "")
    bazel = script(project.folder / "bazel", "echo bazel 7.7.1")

    def make(*cells):
        wait = f"until [ -e {project.folder}/go ]; do sleep 0.1; done"
        return {
            "source": "source",
            "matrix": {"part": list(cells)},
            "toolchain": {"bazel": {"from": str(bazel)}},
            "steps": f'echo "${{HOME##*/}}" >> {project.folder}/began; {wait}; echo built > out.txt',
            "artifacts": ["out.txt"],
        }

    return make


def use(project, pool):
    config = project.write(
        "ssh_config", "UserKnownHostsFile /dev/null\nIdentitiesOnly yes\nIdentityAgent none\n"
    )
    project.write("farm.yaml", {"ssh_config": str(config), "on_demand": {"gpu": pool}})


def began(project, count):
    def machines():
        names = (project.folder / "began").read_text().split() if (project.folder / "began").exists() else []
        return names if len(names) >= count else None

    return wait_until(machines, f"{count} cells to begin")


def wardens(project):
    return [pid for pid, line in project.processes().items() if "pools.warden" in line]


def test_work_starts_on_each_machine_as_it_arrives_up_to_the_limit_and_all_are_stopped(
    project, cloud, matrix
):
    second_is_slow = '[ "$FARM_NODE_NUMBER" = 1 ] || until [ -e began ]; do sleep 0.1; done'
    use(project, cloud.pool(max=2, start=f"{second_is_slow}; {cloud.command('start')}", self_stop="true"))
    build = project.start_build(matrix(*"abc"))

    machines = began(project, 2)
    assert project.farm("shell", machines[0], "--", "sh", "-c", "echo $HOME").stdout.endswith(
        f"{machines[0]}\n"
    )
    assert len(list(cloud.folder.glob("*/homes/*/.cache/farm/nodes/gpu-?/self-stop.json"))) == 2
    (project.folder / "go").touch()

    assert build.wait() == 0
    assert sorted(cloud.events()) == sorted((verb, name) for verb in ("start", "stop") for name in machines)
    assert {cell["node"] for cell in project.summary()["cells"]} == set(machines)
    assert (cloud.running(), wardens(project), list((project.home / "machines").iterdir())) == ([], [], [])


def test_a_killed_controllers_machines_are_stopped_and_resume_starts_others(project, cloud, matrix):
    use(project, cloud.pool(idle="0s"))
    build = project.start_build(matrix("a"))
    (first,) = began(project, 1)

    build.kill()
    wait_until(lambda: not wardens(project), "the warden to finish")
    assert (cloud.running(), cloud.events()) == ([], [("start", first), ("stop", first)])

    (project.folder / "go").touch()
    project.farm("resume")
    assert project.summary()["cells"][0]["node"] == began(project, 2)[1] != first
    assert cloud.running() == []


def test_cancel_stops_what_a_killed_warden_left_and_tells_of_what_would_not_stop(project, cloud, matrix):
    use(
        project,
        cloud.pool(
            stop=f'[ -e mended ] || {{ echo "key $API_TOKEN expired" >&2; exit 7; }}; {cloud.command("stop")}'
        ),
    )
    project.env["API_TOKEN"] = "hunter2hunter2"
    build = project.start_build(matrix("a"))
    (machine,) = began(project, 1)
    build.kill()
    build.wait()
    os.kill(*wardens(project), signal.SIGKILL)

    warning = f"{machine} may still be running: `stop` ended with status 7: key *** expired"
    assert warning in project.farm("cancel").stderr
    assert cloud.running() == [machine]
    (project.folder / "mended").touch()
    assert "still be running" not in project.farm("cancel").stderr
    assert cloud.running() == []


def test_machines_that_never_come_fail_the_cells_with_the_commands_last_words(project, cloud, matrix):
    use(
        project,
        cloud.pool(max=2, start="echo InsufficientInstanceCapacity >&2; exit 254", stop="echo >> stops"),
    )

    summary = project.build(matrix(*"ab"), status=3)

    assert "`start` ended with status 254: InsufficientInstanceCapacity" in json.dumps(
        summary["cells"][1]["failure"]
    )
    assert len((project.folder / "stops").read_text()) == 6


def test_a_machine_stops_itself_only_once_no_run_has_use_for_it(node, tmp_path):
    request = TurnRequest(node.lock, LineTicket(Party("run"), "turn"))
    node.call(SHOW_TICKET, request)
    node.call(ARM_SELF_STOP, SelfStop(f"touch {tmp_path}/stopped", 0.3, node.lock))
    time.sleep(1.5)
    assert not (tmp_path / "stopped").exists()
    node.call(LEAVE_LINE, request)
    wait_until((tmp_path / "stopped").exists, "the machine to stop itself")
