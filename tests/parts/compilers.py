"""Real compilers that sign a ledger, and jobs that stay open so that a test can call their wrappers."""

import collections
import contextlib
import itertools
import json
import subprocess
from pathlib import Path

from tests.parts.loopback import wait_until
from tests.parts.workbench import script
from tests.parts.workload import Entry

SHIM = """\
case " $* " in *" -E "* | *" -### "* | *" -print-"* | *" -dump"* | *" /dev/null "*) exec {real} "$@" ;; esac
name=link
for word; do case $word in *.c | *.cc | *.cu | *.cpp) name=${{word##*/}} ;; esac; done
echo "start $name $(date +%s.%N) $(pwd -P)" >> {ledger}
for hook in {ledger}.$name {ledger}.all; do [ -e $hook ] && . $hook && break; done
{real} "$@"
status=$?
echo "end $name $(date +%s.%N) $(pwd -P)" >> {ledger}
exit $status"""


class SigningCompiler:
    """Stands in for `real`, and notes each compile and link that really runs, whatever farm reports."""

    def __init__(self, folder, real="/usr/bin/gcc", name="gcc"):
        self.ledger = Path(folder) / f"{name}.ledger"
        self.path = Path(folder) / f"signing-{name}/bin" / name
        self.become(real)
        self.ledger.write_text("")

    def become(self, real):
        script(self.path, SHIM.format(real=real, ledger=self.ledger))

    def before(self, name, commands):
        """Has the compile of this file, or of `all` others, run these commands first."""
        Path(f"{self.ledger}.{name}").write_text(commands + "\n")

    def entries(self):
        fields = (line.split(" ", 3) for line in self.ledger.read_text().splitlines())
        return [Entry(event, name, float(time), folder) for event, name, time, folder in fields]

    def started(self):
        return [entry.action for entry in self.entries() if entry.event == "start"]

    def ran(self):
        return collections.Counter(self.started())

    def most_at_once(self, root):
        there = sorted(
            (it for it in self.entries() if it.folder.startswith(f"{root}/")), key=lambda it: it.time
        )
        return max(itertools.accumulate(1 if it.event == "start" else -1 for it in there), default=0)


class OpenJob:
    """A running job on one node. Each of its sandboxes is a new folder, as Bazel's are."""

    def __init__(self, root, path):
        self.root, self._path = root, path
        self._numbers = itertools.count()

    def sandbox(self, files):
        folder = self.root / "sandbox" / f"{id(self)}-{next(self._numbers)}" / "execroot/main"
        for name, text in {**files, "out/.keep": ""}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    def start(self, folder, *argv, **env):
        pipe = subprocess.PIPE
        return subprocess.Popen(argv, cwd=folder, env={"PATH": self._path, **env}, stdout=pipe, stderr=pipe)

    def compile(self, name, text=None):
        """Starts a C compile in a sandbox of its own."""
        folder = self.sandbox({name: text or f"int {name[0]}(void) {{ return 1; }}"})
        return self.start(folder, "gcc", "-c", name, "-o", f"out/{name}.o")


@contextlib.contextmanager
def open_jobs(project, toolchain, count=1):
    """One on each of the project's first nodes. Afterwards the run has ended, and has its summary."""
    project.write("source/WORKSPACE", "")
    hold, said = project.write("hold", ""), project.folder / "jobs"
    said.write_text("")
    step = f"""echo "[\\"$PWD\\", \\"$PATH\\"]" >> {said}; while [ -e {hold} ]; do sleep 0.05; done"""
    bazel = {"from": str(script(project.folder / "bazel", "echo bazel 7.7.1"))}
    matrix = {"n": list(map(str, range(count)))}
    controller = project.start_build(
        {"source": "source", "matrix": matrix, "toolchain": {"bazel": bazel, **toolchain}, "steps": step}
    )
    wait_until(
        lambda: said.read_text().count("\n") == count or controller.poll() is not None, "the jobs", 900
    )
    assert controller.poll() is None, (project.folder / "farm.log").read_text()
    jobs = sorted(map(json.loads, said.read_text().splitlines()))
    yield [OpenJob(Path(workspace).parents[2], path) for workspace, path in jobs]
    hold.unlink()
    assert controller.wait() == 0, (project.folder / "farm.log").read_text()
