"""Runs the real `farm` command on files in a folder, as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from farm.agent.bazel import servers
from farm.system import files, processes


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "home"
        self.out = self.folder / "out"
        self.env = {}
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.wait()
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def write(self, name, content):
        """Anything but text is written as JSON, which is YAML too."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
        return path

    def local_fleet(self, count, jobs=2, **more):
        names = [f"node{number + 1}" for number in range(count)]
        nodes = {name: {"local": True, "jobs": jobs, "root": str(self.root(name))} for name in names}
        self.write("farm.yaml", {"nodes": nodes, **more})

    def ssh_fleet(self, server, names, jobs=2, **more):
        toolchains = os.environ["FARM_TOOLCHAINS"]
        nodes = {
            name: {"jobs": jobs, "root": str(self.root(name)), "toolchains": toolchains} for name in names
        }
        self.write("farm.yaml", {"ssh_config": str(server.ssh_config), "nodes": nodes, **more})

    def slurm_fleet(self, cluster, count):
        self.env |= cluster.env
        slurm = {"partition": "build", "count": count, "jobs": 2, "root": str(self.folder / "nodes")}
        self.write("farm.yaml", {"slurm": slurm})

    def root(self, node):
        return self.folder / "nodes" / node

    def start(self, *arguments):
        """Its output goes to `farm.log`."""
        with (self.folder / "farm.log").open("ab") as log:
            process = subprocess.Popen(self._argv(arguments), stdout=log, stderr=log, **self._options())
        self._started.append(process)
        return process

    def farm(self, *arguments, status=0):
        result = subprocess.run(self._argv(arguments), capture_output=True, text=True, **self._options())
        assert result.returncode == status, result.stderr + self._log_ends()
        return result

    def build(self, matrix=None, *options, status=0):
        """Returns the summary."""
        if matrix:
            self.write("matrix.yaml", matrix)
        result = self.farm(
            "build-matrix", "matrix.yaml", "--out", self.out, "--json", *options, status=status
        )
        assert json.loads(result.stdout) == self.summary()
        return self.summary()

    def start_build(self, matrix, *options):
        self.write("matrix.yaml", matrix)
        return self.start("build-matrix", "matrix.yaml", "--out", self.out, *options)

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def artifacts(self):
        """The text of each cell's first artifact, by its values."""
        cells = [cell for cell in self.summary()["cells"] if cell["artifacts"]]
        return {
            " ".join(it["values"].values()): (self.out / it["artifacts"][0]["path"]).read_text()
            for it in cells
        }

    def processes(self, marked=("",)):
        """The command lines, by id, of the processes that name these folders or run in them."""
        markers = [f"{self.folder / name}/" for name in marked]
        found = {}
        for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
            with contextlib.suppress(OSError):
                line = " ".join(processes.arguments(pid))
                places = f"{line} {os.readlink(f'/proc/{pid}/cwd')}/"
                if any(marker in places for marker in markers) and pid != os.getpid():
                    found[pid] = line
        return found

    def strays(self):
        """Those that should not outlive a run. Bazel's servers stay warm on purpose."""
        lines = filter(None, self.processes(marked=("nodes", self.home.name)).values())
        return [line for line in lines if not line.startswith("bazel(")]

    def kill_node(self, node):
        """Kills the builds on a node, as a power cut would."""
        doomed = self.processes(marked=[self.root(node)])
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in doomed:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def bases(self):
        return list(self.folder.glob("nodes/*/bases/*/"))

    def delete_outputs(self):
        for base in self.bases():
            servers.stop_server(str(base))
            files.remove(str(base))

    def _argv(self, arguments):
        return [sys.executable, "-P", "-m", "farm", *map(str, arguments)]

    def _options(self):
        env = {**os.environ, "FARM_HOME": str(self.home), **self.env}
        return {"cwd": self.folder, "env": env, "stdin": subprocess.DEVNULL}

    def _log_ends(self):
        return "".join(f"\n--- {log.name}\n{log.read_text()[-3000:]}" for log in self.out.glob("logs/*.log"))
