"""What sharing at the compiler saves and costs: python -m benchmarks.compiles [PART...]

The projects are configured as TensorFlow is, so that their cells have no action in common. Compiles are
counted from /proc, or by a ledger that the compiler signs. Nothing that farm reports is used.
"""

import contextlib
import functools
import itertools
import os
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.compiler_watch import CompilerWatch, cpu_seconds
from farm.agent.bazel import servers
from tests.parts import conda
from tests.parts.compilers import SigningCompiler
from tests.parts.cuda_project import write_c_project, write_cuda_project
from tests.parts.loopback import free_port, wait_until
from tests.parts.project import Project
from tests.parts.workbench import script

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


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def build(self, name, *options, nodes=2, caps=CAPS, pythons=PYTHONS, peer=None, peers_cpu=lambda: 0):
        """A cold build. Its CPU time is that of the brokers and of all that Bazel starts, links too."""
        with Project(self.folder / str(next(self._numbers))) as project:
            project.local_fleet(nodes, jobs=2 // nodes)
            matrix = write_cuda_project(project, caps, pythons, FILES, KERNELS)
            matrix["toolchain"]["gcc"] = "/usr/bin/gcc"
            if peer:
                for name in ("g++", "gcc"):
                    shim = script(project.folder / "bin" / name, BEHIND_A_PEER.format(peer=peer, name=name))
                matrix["toolchain"]["gcc"], matrix["flags"] = str(shim), NO_SANDBOX
                matrix["env"]["NVCC"] = f"{peer} ${{{{ cuda.home }}}}/bin/nvcc -ccbin /usr/bin/gcc"
            project.write("matrix.yaml", matrix)
            project.farm("provision")
            began = time.monotonic()
            with CompilerWatch(project.folder) as watch:
                project.build(None, *options)
            seconds = time.monotonic() - began
            cpu = sum(cpu_seconds(servers.server_pid(str(base)))[1] for base in project.bases())
            cpu += watch.runner_seconds + peers_cpu()
            self.source = project.folder / "source"
            runs = sum(watch.runs[it.name] for it in self.source.iterdir())  # Bazel's probes are of others.
            self.nvcc = next(project.bases()[0].glob("external/tools/nvcc")).read_text().split()[2]
        print(f"{name}: {runs} compiles, {cpu:.1f} CPU s, {seconds:.1f} s", flush=True)
        return runs, cpu

    @functools.cached_property
    def shared(self):
        return self.build("farm")

    def by_hand(self):
        """Two at a time, as in the builds."""
        include = f"-I{sysconfig.get_path('include')}"
        files = [*self.source.glob("words*.cc"), *[self.source / "module.cc"] * len(PYTHONS)]
        commands = [["/usr/bin/gcc", *BAZELS_FLAGS.split(), include, file] for file in files]
        for caps, file in itertools.product(CAPS, self.source.glob("*.cu")):
            codes = [f"-gencode=arch=compute_{it},code=sm_{it}" for it in caps.replace(".", "").split(",")]
            commands.append([self.nvcc, "-ccbin=/usr/bin/gcc", *codes, "-O2", "-Xcompiler=-fPIC", file])
        assert len(commands) == DISTINCT
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        with ThreadPoolExecutor(2) as pool:
            whole = [[*command, "-c", "-o", self.folder / f"{n}.o"] for n, command in enumerate(commands)]
            list(pool.map(subprocess.check_call, reversed(whole)))
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def matrix(self):
        (runs, cpu), by_hand = self.shared, self.by_hand()
        print(f"runs for each of the {DISTINCT} distinct compiles: {runs / DISTINCT:.2f}")
        print(f"against each once by hand ({by_hand:.1f} CPU s): {cpu / by_hand:.2f}x", flush=True)

    def plain(self):
        _, cpu = self.build("--no-compiler-cache", "--no-compiler-cache")
        print(f"farm's CPU against --no-compiler-cache: {self.shared[1] / cpu:.2f}x", flush=True)

    def peers(self):
        programs = conda.install("ccache", "sccache") / "bin"
        ccache = script(
            self.folder / "peers/ccache",
            f'CCACHE_DIR={self.folder}/ccache CCACHE_NOHASHDIR=1 exec {programs}/ccache "$@"',
        )
        costs = {"ccache": self.build("ccache", "--no-compiler-cache", peer=ccache)}
        with self._sccache(programs) as (sccache, its_cpu):
            costs["sccache"] = self.build("sccache", "--no-compiler-cache", peer=sccache, peers_cpu=its_cpu)
        for name, (_, cpu) in costs.items():
            print(f"farm's CPU against {name}: {self.shared[1] / cpu:.2f}x", flush=True)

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
        ways = {"one cell": [], "one cell, --no-compiler-cache": ["--no-compiler-cache"]}
        costs = {name: [] for name in ways}
        for name in (*ways, *reversed(ways)):  # So that a drift in the machine's speed cancels out.
            costs[name].append(one(name, *ways[name])[1])
        ours, plain = map(statistics.mean, costs.values())
        print(f"one cold cell against --no-compiler-cache: {ours / plain:.2f}x the CPU", flush=True)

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
