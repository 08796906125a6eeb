"""What farm adds to a build of many short actions: python -m benchmarks.short_actions [ACTIONS]

The peer is plain Bazel with its default flags, on the same `farm cache serve`. Each starts its own server and
builds twice: with nothing in the cache, and with everything in it. The CPU time is that of every process.
"""

import collections
import contextlib
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from farm.agent.bazel import servers
from farm.system import files, processes
from tests.parts.bazel import bazel_command
from tests.parts.cache_server import cache_server
from tests.parts.project import Project

SET_CHILD_SUBREAPER = 36
GROUP = 100
RULES = """\
def _run(ctx, name, command, inputs):
    output = ctx.actions.declare_file(name)
    ctx.actions.run_shell(
        command = command + " > " + output.path,
        inputs = inputs,
        outputs = [output],
        execution_requirements = {"no-sandbox": ""},
    )
    return output

def _join(ctx):
    names = ["%s-%d" % (ctx.label.name, n) for n in range(ctx.attr.count)]
    parts = ctx.files.srcs + [_run(ctx, it, "echo %s %s" % (ctx.var["side"], it), []) for it in names]
    joined = _run(ctx, ctx.label.name + ".txt", "cat " + " ".join([it.path for it in parts]), parts)
    return DefaultInfo(files = depset([joined]))

join = rule(_join, attrs = {"count": attr.int(), "srcs": attr.label_list()})
"""


def write_source(project, groups):
    project.write("source/WORKSPACE", "")
    project.write("source/.bazelrc", "common --noenable_bzlmod --repository_disable_download\n")
    project.write("source/rules.bzl", RULES)
    names = f'["g%d" % n for n in range({groups})]'
    parts = f"[join(name = it, count = {GROUP - 1}) for it in {names}]"
    project.write(
        "source/BUILD", f'load(":rules.bzl", "join")\n{parts}\njoin(name = "top", srcs = {names})\n'
    )


def cpu_seconds():
    """Of all that this process has started, by kind. What detaches itself is adopted, and so counts."""
    spent = collections.Counter({"the rest": sum(os.times()[2:4])})
    for pid in set(processes.ProcessTable().refresh().family(os.getpid())) - {os.getpid()}:
        line = " ".join(processes.arguments(pid))
        ticks = [int(it) for it in Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]]
        is_bazel = line.startswith("bazel(")
        kind = "Bazel" if is_bazel else "the cache" if "cache serve" in line else "the rest"
        spent[kind] += sum(ticks[:2]) / processes.TICKS
        spent["actions" if is_bazel else kind] += sum(ticks[2:]) / processes.TICKS
    return spent


def reap():
    """A process that has ended counts only once it has been waited for."""
    time.sleep(1)
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def measured(name, build, expected):
    reap()
    before, began = cpu_seconds(), time.monotonic()
    text = build()
    seconds = time.monotonic() - began
    reap()
    spent = cpu_seconds() - before
    assert text == expected
    parts = ", ".join(f"{kind} {it:.1f}" for kind, it in sorted(spent.items()))
    print(f"{name}: {seconds:.1f} s, {spent.total():.1f} CPU s ({parts})", flush=True)
    return seconds, spent.total()


def compare(project, cache, groups):
    base, url = project.folder / "plain", f"grpc://{cache.address}"
    project.local_fleet(1, jobs=os.cpu_count(), cache={"url": url})

    def with_farm():
        bazel = {"version": "7.7.1", "from": "conda"}
        build = {"targets": "//:top", "flags": "--define=side=farm", "artifacts": "bazel-bin/top.txt"}
        assert project.build({"source": "source", "toolchain": {"bazel": bazel}, **build})["leases"]
        return project.artifacts()[""]

    def plain():
        command = [*bazel_command(), f"--output_base={base}", "build", "//:top", "--define=side=bare"]
        source = project.folder / "source"
        subprocess.run([*command, f"--remote_cache={url}"], cwd=source, check=True, capture_output=True)
        return (source / "bazel-bin/top.txt").read_text()

    def expected(side):
        return "".join(f"{side} g{group}-{n}\n" for group in range(groups) for n in range(GROUP - 1))

    write_source(project, 1)
    with_farm()  # Installs the tools and the agent.
    write_source(project, groups)
    for state in ("an empty cache", "a full cache"):
        project.delete_outputs()
        theirs = measured(f"{state}, plain Bazel", plain, expected("bare"))
        servers.stop_server(str(base))
        files.remove(str(base))
        ours = measured(f"{state}, farm", with_farm, expected("farm"))
        print(f"{state}: {ours[0] / theirs[0]:.2f}x the time, {ours[1] / theirs[1]:.2f}x the CPU")


def main(actions="20000"):
    bazel_command()
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        cache_server(Path(folder, "cache")) as cache,
        Project(Path(folder, "project")) as project,
    ):
        compare(project, cache, int(actions) // GROUP)


if __name__ == "__main__":
    main(*sys.argv[1:])
