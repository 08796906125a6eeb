"""What sharing at the compiler saves and costs: python -m benchmarks.compiles [PART...]

The projects are configured as TensorFlow is, so that their cells have no action in common. Compiles are
counted from /proc, or by a ledger that the compiler signs. Nothing that farm reports is used.
"""

import collections
import contextlib
import functools
import itertools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.compiler_watch import CompilerWatch, cpu_seconds
from farm.agent.bazel import servers
from farm.config.tools import ToolSpec
from tests.parts import conda
from tests.parts.compilers import SigningCompiler
from tests.parts.cuda_project import write_c_project, write_cuda_project
from tests.parts.loopback import free_port, wait_until
from tests.parts.project import Project
from tests.parts.workbench import Workbench, script

CAPS, PYTHONS, FILES, KERNELS = ["8.0", "9.0", "8.0,9.0"], ["3.10", "3.12"], 8, 2
DISTINCT = FILES + KERNELS * len(CAPS) + len(PYTHONS)
BAZELS_FLAGS = """-U_FORTIFY_SOURCE -fstack-protector -Wall -fno-omit-frame-pointer -g0 -O2
    -D_FORTIFY_SOURCE=1 -DNDEBUG -ffunction-sections -fdata-sections -std=c++14 -fPIC"""
NO_SANDBOX = ["--spawn_strategy=local"]
"""The peers' best case: they can write to their stores, and paths stay the same on a node."""
BEHIND_A_PEER = """\
case "$*" in */dev/null*) exec /usr/bin/{name} "$@" ;; esac
exec {peer} /usr/bin/{name} "$@"
"""
"""Bazel's probes write to /dev/null. A peer that runs as root would rename its output over that device."""

Cost = collections.namedtuple("Cost", "runs cpu in_actions seconds")
"""`cpu` is that of the job runners and of all that Bazel starts. `in_actions` leaves out what Bazel runs
outside its actions, such as the probes of its toolchain rules and the setting up of sandboxes."""
EVENTS = "--build_event_text_file=../events-${{ matrix.compute_cap }}-${{ matrix.python }}.txt"
"""Beside each node's workspace."""


def bazels_cpu(base):
    """That of all the server's children, and that of its actions as Bazel itself adds it up."""
    children = cpu_seconds(servers.server_pid(str(base)))[1]
    events = base.parents[1].glob("workspaces/*/events-*")
    summaries = [it.read_text().partition("\n  action_summary {")[2] for it in events]
    if not (summaries and all(summaries)):  # A helper was called off, and never said what it had run.
        return children, children
    times = " ".join(re.findall(r"(?:user|system)_time \{([^}]*)\}", "".join(summaries)))
    units = {"seconds": 1, "nanos": 1e-9}
    return children, sum(int(it) * units[unit] for unit, it in re.findall(r"(\w+): (\d+)", times))


def side_by_side(*jobs):
    """The same work takes a tenth more or less CPU from one minute to the next, so peers run at once."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in list(map(pool.submit, jobs))]


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def build(self, name, *options, nodes=2, caps=CAPS, pythons=PYTHONS, peer=None, peers_cpu=lambda: 0):
        """The `Cost` of a cold build."""
        with Project(self.folder / str(next(self._numbers))) as project:
            project.local_fleet(nodes, jobs=2 // nodes)
            matrix = write_cuda_project(project, caps, pythons, FILES, KERNELS)
            matrix["toolchain"]["gcc"], matrix["flags"] = "/usr/bin/gcc", [EVENTS]
            if peer:
                for it in ("g++", "gcc"):
                    shim = script(project.folder / "bin" / it, BEHIND_A_PEER.format(peer=peer, name=it))
                matrix["toolchain"]["gcc"], matrix["flags"] = str(shim), [EVENTS, *NO_SANDBOX]
                matrix["env"]["NVCC"] = f"{peer} ${{{{ cuda.home }}}}/bin/nvcc -ccbin /usr/bin/gcc"
            project.write("matrix.yaml", matrix)
            project.farm("provision")
            began = time.monotonic()
            with CompilerWatch(project.folder) as watch:
                project.build(None, *options)
            seconds = time.monotonic() - began
            beside = watch.runner_seconds + peers_cpu()
            cpu, in_actions = (sum(it, beside) for it in zip(*map(bazels_cpu, project.bases()), strict=True))
            sources = (project.folder / "source").iterdir()
            runs = sum(watch.runs[it.name] for it in sources)  # Bazel's probes are of others.
        print(f"{name}: {runs} compiles, {cpu:.1f} CPU s, {seconds:.1f} s", flush=True)
        return Cost(runs, cpu, in_actions, seconds)

    def by_hand(self):
        """The CPU time of each distinct compile, run once."""
        project = Project(self.folder / "by-hand")
        write_cuda_project(project, CAPS, PYTHONS, FILES, KERNELS)
        cuda = Workbench(project.folder).ensure(cuda=ToolSpec(version="12.6", source="conda"))
        nvcc, source = f"{cuda.variables['cuda.home']}/bin/nvcc", project.folder / "source"
        include = f"-I{sysconfig.get_path('include')}"
        files = [*source.glob("words*.cc"), *[source / "module.cc"] * len(PYTHONS)]
        commands = [["/usr/bin/gcc", *BAZELS_FLAGS.split(), include, file] for file in files]
        for caps, file in itertools.product(CAPS, source.glob("*.cu")):
            codes = [f"-gencode=arch=compute_{it},code=sm_{it}" for it in caps.replace(".", "").split(",")]
            commands.append([nvcc, "-ccbin=/usr/bin/gcc", *codes, "-O2", "-Xcompiler=-fPIC", file])
        assert len(commands) == DISTINCT
        cpu = 0
        for command in commands:
            compiler = subprocess.Popen([*command, "-c", "-o", project.folder / "made.o"])
            _, status, used = os.wait4(compiler.pid, 0)
            assert status == 0
            cpu += used.ru_utime + used.ru_stime
        return cpu

    def matrix(self):
        ours, by_hand = side_by_side(lambda: self.build("farm"), self.by_hand)
        print(f"runs for each of the {DISTINCT} distinct compiles: {ours.runs / DISTINCT:.2f}")
        print(f"against each once by hand ({by_hand:.1f} CPU s): {ours.in_actions / by_hand:.2f}x")
        print(f"with Bazel's probes and sandboxes: {ours.cpu / by_hand:.2f}x", flush=True)

    def plain(self):
        """One after the other, since their times are compared too."""
        ours, plain = self.build("farm"), self.build("--no-compiler-cache", "--no-compiler-cache")
        cpu, speed = ours.cpu / plain.cpu, plain.seconds / ours.seconds
        print(f"against --no-compiler-cache: {cpu:.2f}x the CPU, and {speed:.1f}x faster", flush=True)

    def peers(self):
        programs = conda.install("ccache", "sccache") / "bin"
        ccache = script(
            self.folder / "peers/ccache",
            f'CCACHE_DIR={self.folder}/ccache CCACHE_NOHASHDIR=1 exec {programs}/ccache "$@"',
        )
        self._against("ccache", peer=ccache)
        with self._sccache(programs) as (sccache, its_cpu):
            self._against("sccache", peer=sccache, peers_cpu=its_cpu)

    def _against(self, name, **peer):
        ours, theirs = side_by_side(
            lambda: self.build("farm"), lambda: self.build(name, "--no-compiler-cache", **peer)
        )
        print(f"farm's CPU against {name}: {ours.cpu / theirs.cpu:.2f}x", flush=True)

    @contextlib.contextmanager
    def _sccache(self, programs):
        """Its server runs the compilers."""
        port = f"SCCACHE_SERVER_PORT={free_port()}"
        settings = [
            port,
            f"SCCACHE_DIR={self.folder}/sccache",
            "SCCACHE_NO_DAEMON=1",
            "SCCACHE_START_SERVER=1",
        ]
        server = subprocess.Popen(["env", *settings, programs / "sccache"])
        try:
            wait_until(lambda: len(os.listdir(f"/proc/{server.pid}/task")) > 1, "sccache")
            client = script(self.folder / "peers/sccache", f'{port} exec {programs}/sccache "$@"')
            yield client, lambda: sum(cpu_seconds(server.pid))
        finally:
            server.kill()

    def cold(self):
        one = functools.partial(self.build, nodes=1, caps=CAPS[:1], pythons=PYTHONS[:1])
        ours, plain = side_by_side(
            lambda: one("one cell"), lambda: one("one cell, --no-compiler-cache", "--no-compiler-cache")
        )
        print(f"one cold cell against --no-compiler-cache: {ours.cpu / plain.cpu:.2f}x the CPU", flush=True)

    def sleep(self, nodes=4, slots=2, files=64, seconds=8):
        """Bazel's servers are up, as in benchmarks.sharing."""
        with Project(self.folder / "sleep") as project:
            project.local_fleet(nodes, jobs=slots)
            gcc = SigningCompiler(project.folder)
            project.build(write_c_project(project, gcc.path, 1, cells=nodes))
            shutil.rmtree(project.home / "cache")
            shutil.rmtree(project.folder / "source")
            gcc.ledger.write_text("")
            gcc.before("all", f"case $name in part*) sleep {seconds} ;; esac")
            matrix = write_c_project(project, gcc.path, files, cells=nodes)
            project.write("source/part0.c", "int edited;\n")
            began = time.monotonic()
            project.build(matrix)
            took, perfect = time.monotonic() - began, files * seconds / (nodes * slots)
            assert all(gcc.most_at_once(project.root(f"node{n + 1}")) <= slots for n in range(nodes))
            runs = sum(count for name, count in gcc.ran().items() if name != "link")
        print(f"a compiler that sleeps: {runs}/{files} compiles, {took:.1f} s: {took / perfect:.2f}x perfect")


def main(parts):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch))
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main(sys.argv[1:] or ["matrix", "plain", "peers", "cold", "sleep"])
