"""How well four nodes share a matrix: python -m benchmarks.sharing [matrix] [cell] [kill] [idle] [example]

Actions sleep, so that one small machine can stand in for a fleet, and they sign a ledger that farm does not
write. Cold means an empty cache and no outputs, with toolchains installed and Bazel's servers up.
"""

import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from farm.agent.bazel import servers
from farm.system import processes
from tests.parts.bazel import bazel_command
from tests.parts.example import build_example
from tests.parts.loopback import wait_until
from tests.parts.project import Project
from tests.parts.workload import Workload

NODES, SLOTS, FLAVORS, SECONDS = ("node1", "node2", "node3", "node4"), 4, "abcd", 4
PERFECT = (96 + 8 * len(FLAVORS)) * SECONDS / (len(NODES) * SLOTS)


class Bench:
    def __init__(self, project):
        self.project = project
        project.local_fleet(len(NODES), jobs=SLOTS)
        project.build(Workload(project.folder / "source", seconds=0).matrix(FLAVORS))

    def bazel(self, node, *arguments):
        """Starts bare Bazel on the node's own server."""
        root = self.project.root(node)
        (base,), (workspace,) = root.glob("bases/*/"), root.glob("workspaces/*/source")
        startup = [f"--output_base={base}", f"--output_user_root={root}/bazel", "--max_idle_secs=900"]
        return subprocess.Popen(
            [*bazel_command(), *startup, *arguments], cwd=workspace, stderr=subprocess.DEVNULL
        )

    def cold(self, **shape):
        for cleaning in [self.bazel(node, "clean") for node in NODES]:
            assert cleaning.wait() == 0
        shutil.rmtree(self.project.home / "cache")
        return Workload(self.project.folder / "source", seconds=SECONDS, **shape)

    def build(self, workload, flavors, *options):
        began = time.monotonic()
        self.project.build(workload.matrix(flavors), *options)
        seconds = time.monotonic() - began
        assert self.project.artifacts() == {flavor: workload.expected(flavor) for flavor in flavors}
        assert all(workload.most_at_once(self.project.root(node)) <= SLOTS for node in NODES)
        return seconds

    def matrix(self):
        times = {}
        for name, layers, options in (("flat", 1, []), ("layered", 4, []), ("no leases", 1, ["--no-leases"])):
            workload = self.cold(layers=layers)
            times[name] = self.build(workload, FLAVORS, *options)
            runs, distinct = workload.ran().total(), len(workload.ran())
            print(f"cold, {name}: {times[name]:.1f} s, {runs}/{distinct} actions ({runs / distinct:.2f})")
        print(f"against --no-leases: {times['no leases'] / times['flat']:.2f}x faster")
        for name in ("flat", "layered"):
            print(f"{name}, against perfectly spread work ({PERFECT:.0f} s): {times[name] / PERFECT:.2f}x")

    def cell(self):
        four = self.build(self.cold(), "a")
        workload = self.cold()
        self.project.local_fleet(1, jobs=SLOTS)
        one = self.build(workload, "a")
        self.project.local_fleet(len(NODES), jobs=SLOTS)
        print(f"one cell: {four:.1f} s on four nodes, {one:.1f} s on one: {one / four:.2f}x faster")

    def kill(self):
        workload = self.cold()
        controller = self.project.start_build(workload.matrix(FLAVORS))
        wait_until(lambda: workload.ran().total() >= 64, "half of the work")
        time.sleep(SECONDS / 2)
        self.project.kill_node(NODES[-1])
        there = [it for it in workload.entries() if it.folder.startswith(str(self.project.root(NODES[-1])))]
        running = {it.action for it in there} - {it.action for it in there if it.event == "end"}
        assert controller.wait() == 0
        repeated = {action for action, count in workload.ran().items() if count > 1}
        print(
            f"a node killed: {len(repeated & running)} of its {len(running)} running actions repeated, "
            f"and {len(repeated - running)} others"
        )

    def idle(self):
        workload = Workload(self.project.folder / "source", seconds=0)
        with_farm = [self.build(workload, FLAVORS) for _ in range(8)][1:]
        placed = {cell["node"]: cell["values"]["flavor"] for cell in self.project.summary()["cells"]}

        def bare():
            began = time.monotonic()
            builds = [
                self.bazel(node, "build", f"--define=flavor={it}", "//:all_parts")
                for node, it in placed.items()
            ]
            assert not any(build.wait() for build in builds)
            return time.monotonic() - began

        ours, theirs = statistics.median(with_farm), statistics.median([bare() for _ in range(8)][1:])
        print(f"nothing to do: {ours:.2f} s, bare Bazel {theirs:.2f} s: {ours - theirs:.2f} s more")


def example(folder):
    """Real compilers. Their CPU time is that of the children of Bazel's servers."""
    for name, options in (("leases", []), ("no leases", ["--no-leases"])):
        with Project(folder / name.replace(" ", "-")) as project:
            project.local_fleet(len(NODES), jobs=1)
            summary = build_example(project, *options)
            stats = (
                Path(f"/proc/{servers.server_pid(str(base))}/stat").read_text() for base in project.bases()
            )
            ticks = itertools.chain(*(stat.rpartition(")")[2].split()[13:15] for stat in stats))
            cpu = sum(map(int, ticks)) / processes.TICKS
            actions = sum(cell["actions"]["executed"] for cell in summary["cells"])
            print(f"the example, {name}: {cpu:.1f} compiler CPU s, {actions} actions")


def main(parts):
    with tempfile.TemporaryDirectory() as scratch:
        if simulated := [part for part in parts if part != "example"]:
            with Project(Path(scratch, "fleet")) as project:
                bench = Bench(project)
                for part in simulated:
                    getattr(bench, part)()
        if "example" in parts:
            example(Path(scratch))


if __name__ == "__main__":
    main(sys.argv[1:] or ["idle", "matrix", "cell", "kill", "example"])
