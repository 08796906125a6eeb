"""Measures the machine, for every run, for the checks before a build and for `farm doctor`."""

import os
import resource
import subprocess
import sys
import time
from typing import Optional, Sequence

from farm.agent.host import limits
from farm.agent.host.gpus import DriverProblem, find_gpus
from farm.agent.protocol import host
from farm.agent.protocol.operation import Call
from farm.agent.toolchains import find
from farm.agent.toolchains.measure import glibc_version
from farm.agent.toolchains.store import Store


@host.MEASURE_FACTS.serves
def facts(request: None, call: Call[float]) -> host.Facts:
    call.event(time.time())
    try:
        gpus, gpu_problem = find_gpus(), ""
    except DriverProblem as problem:
        gpus, gpu_problem = [], str(problem)
    cores, memory = limits.cores(os.environ), limits.memory(os.environ)
    return host.Facts(os.uname().machine, cores, memory, _volume(call.root).free, gpus, gpu_problem)


@host.EXAMINE_HOST.serves
def examine(store: Optional[str], call: Call[None]) -> host.Host:
    # Bazel's client raises its soft limits to the hard ones.
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return host.Host(
        root=_volume(call.root),
        store=store_volume(store, call),
        open_files=None if open_files == resource.RLIM_INFINITY else open_files,
        gcc=_first_line("gcc", "-dumpfullversion", "-dumpversion"),
        libc="glibc " + (glibc_version() or "absent"),
        python=sys.version.split()[0],
    )


@host.MEASURE_STORE.serves
def store_volume(store: Optional[str], call: Call[None]) -> host.Volume:
    return _volume(Store.open(store, call.root).path)


@host.FIND_ABSENT.serves
def absent_programs(query: host.ProgramQuery, call: Call[None]) -> Sequence[str]:
    """The shell that runs the steps is asked, since only it knows what is built into it."""
    script = 'for name; do command -v "$name" >/dev/null || echo "$name"; done'
    return find.run(["/bin/sh", "-c", script, "sh", *query.names], query.path or find.SYSTEM_PATH).split()


def _volume(path: str) -> host.Volume:
    disk = os.statvfs(path)
    inodes = disk.f_favail if disk.f_files else None  # Btrfs and others have no fixed number.
    free = disk.f_bavail * disk.f_frsize
    return host.Volume(path, _file_system(path), free, inodes, not disk.f_flag & os.ST_NOEXEC)


def _file_system(path: str) -> str:
    with open("/proc/self/mounts", encoding="utf-8", errors="surrogateescape") as file:
        kinds = {fields[1].replace("\\040", " "): fields[2] for fields in map(str.split, file)}
    path = os.path.realpath(path)
    while path not in kinds and path != "/":
        path = os.path.dirname(path)
    return kinds.get(path, "")


def _first_line(*argv: str) -> Optional[str]:
    try:
        output = subprocess.check_output(
            argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=30
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return output.decode(errors="replace").partition("\n")[0]
