"""What a large run costs its controller: python -m benchmarks.scale

The controller, its journal and its cache process are real. The nodes are not: each replays what the real
agent answered in a one-cell run, with a build of some seconds that prints as Bazel does. There is no SSH.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from farm.agent.job.operations import EVENT_INTERVAL
from farm.agent.protocol.jobs import CANCEL_JOB, FOLLOW_JOB, STOP_JOBS
from farm.agent.protocol.operation import DATA, EVENT, SERIES
from farm.agent.protocol.turns import LEAVE_LINE
from farm.cli.main import farm
from farm.nodes.transports.local import LocalConnection, LocalProcess
from farm.system.streams import FRAME_HEADER
from tests.parts.project import Project
from tests.parts.workload import Workload

BUILD_SECONDS = 6
ANSWERS = {}
"""The agent's last output for each operation."""


def operation(argv, written):
    return "hello" if "-c" in argv else written.split()[0].decode() if argv[-1] == SERIES else argv[-1]


class Recording(LocalProcess):
    def __init__(self, argv):
        super().__init__(argv)
        self.argv = argv

    def write(self, data):
        self.heard = ANSWERS[operation(self.argv, data)] = bytearray()
        super().write(data)

    def read(self, size):
        block = super().read(size)
        self.heard += block
        return block


class Replay:
    def __init__(self, argv):
        self.argv = argv

    def write(self, data):
        self.blocks = self._answer(operation(self.argv, data))

    def _answer(self, name):
        for done in range(int(BUILD_SECONDS / EVENT_INTERVAL) if name == FOLLOW_JOB.name else 0):
            time.sleep(EVENT_INTERVAL)
            status = json.dumps({"step": "execution", "progress": [done, 100]}).encode()
            line = b"[%d / 100] Compiling something.cc; 1s linux-sandbox\n" % done
            yield FRAME_HEADER.pack(EVENT, len(status)) + status + FRAME_HEADER.pack(DATA, len(line)) + line
        # A helper that is called off is told things that the recorded run was not, and answers nothing.
        yield bytes(ANSWERS[LEAVE_LINE.name if name in (CANCEL_JOB.name, STOP_JOBS.name) else name])

    def read(self, size):
        return next(self.blocks, b"")

    def wait(self):
        return 0, b""

    def close_input(self):
        pass

    def close(self):
        pass


def build(project, process):
    arguments = ["build-matrix", "matrix.yaml", "--out", str(project.out)]
    with mock.patch.object(LocalConnection, "start", lambda _, argv: process(argv)):
        try:
            farm.main(arguments, standalone_mode=False)
        except SystemExit as end:
            status = end.code
    assert status == 0


def measure(nodes, cells, folder):
    """Runs in a process of its own, so that the peak of memory is this size's alone."""
    with Project(folder) as project:
        os.chdir(project.folder)
        os.environ["FARM_HOME"] = str(project.home)
        workload = Workload(project.folder / "source", shared=8, own=1, seconds=0)
        project.local_fleet(1)
        project.write("matrix.yaml", workload.matrix("a"))
        build(project, Recording)

        project.local_fleet(nodes)
        project.write("matrix.yaml", workload.matrix(f"f{number}" for number in range(cells)))
        began, cpu = time.monotonic(), time.process_time()
        build(project, Replay)
        seconds, cpu = time.monotonic() - began, time.process_time() - cpu
        assert [cell["status"] for cell in project.summary()["cells"]] == ["passed"] * cells
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": seconds, "cpu": cpu, "memory": memory}))


def main():
    cost = {}
    for nodes, cells in ((20, 200), (200, 2000)):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "benchmarks.scale", str(nodes), str(cells), folder]
            child = subprocess.run(command, capture_output=True, text=True)
        assert child.returncode == 0, child.stderr[-3000:]
        it = cost[nodes] = json.loads(child.stdout.splitlines()[-1])
        print(
            f"{nodes} nodes, {cells} cells: {it['seconds']:.0f} s, {it['cpu']:.1f} CPU s "
            f"({it['cpu'] / it['seconds']:.2f} of a core), {it['memory']:.0f} MiB"
        )
    print(f"ten times the size costs {cost[200]['cpu'] / cost[20]['cpu']:.1f}x the CPU")


if __name__ == "__main__":
    measure(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])) if sys.argv[1:] else main()
