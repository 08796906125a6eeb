"""Machines on demand that vanish, or that outlive all of farm's processes, with real Bazel and sshd."""

import os
import signal

from tests.parts.cloud import Cloud
from tests.parts.loopback import wait_until
from tests.parts.project import Project
from tests.parts.workload import Workload


def test_a_machine_that_vanishes_is_replaced_and_the_next_run_stops_a_forgotten_one(tmp_path):
    with Project(tmp_path) as project:
        cloud, workload = (
            Cloud(tmp_path / "cloud"),
            Workload(tmp_path / "source", shared=4, own=1, seconds=0.1),
        )
        config = project.write("ssh_config", "UserKnownHostsFile /dev/null\nIdentityAgent none\n")
        # It prints no host key, so each new machine's is trusted.
        pool = cloud.pool(
            start=f"{cloud.command('start')} > $FARM_NODE; tail -1 $FARM_NODE",
            trust_new_hosts=True,
            idle="0s",
        )
        project.write("farm.yaml", {"ssh_config": str(config), "on_demand": pool})
        held = workload.hold()
        killed = project.start_build(workload.matrix("a"))
        wait_until(workload.ran, "the first machine to build")
        (forgotten,) = cloud.running()
        killed.kill()
        killed.wait()
        os.kill(*(pid for pid, line in project.processes().items() if "pools.warden" in line), signal.SIGKILL)

        build = project.start_build(workload.matrix("a"))
        wait_until(lambda: forgotten not in cloud.running(), "the forgotten machine to be stopped")
        wait_until(
            lambda: any(forgotten not in it.folder for it in workload.entries()), "the second to build"
        )
        (vanished,) = cloud.running()
        cloud.power_off(vanished)
        held.unlink()

        assert build.wait() == 0
        (cell,) = project.summary()["cells"]
        assert [(it["node"] == vanished, it["status"]) for it in cell["attempts"]] == [
            (True, "failed"),
            (False, "passed"),
        ]
        assert project.artifacts() == {"a": workload.expected("a")}
        assert ("stop", vanished) in cloud.events()
        assert cloud.running() == []
