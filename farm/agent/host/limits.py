"""The share of the machine that a container, a systemd slice or Slurm allows this process."""

import math
import os
from typing import Iterator, List, Mapping


def cores(environment: Mapping[str, str], proc: str = "/proc/self") -> int:
    limits = [len(os.sched_getaffinity(0)), *_numbers(environment.get("SLURM_CPUS_ON_NODE", ""))]
    for group in _cgroups("cpu", proc):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            quota_and_period = _numbers(" ".join(_read(group, name) for name in names))
            if len(quota_and_period) == 2:
                limits.append(math.ceil(quota_and_period[0] / quota_and_period[1]))
    return min(limits)


def memory(environment: Mapping[str, str], proc: str = "/proc/self") -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroups("memory", proc):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(_read(group, name))
    limits += [size << 20 for size in _numbers(environment.get("SLURM_MEM_PER_NODE", ""))]
    for cpus in _numbers(environment.get("SLURM_CPUS_ON_NODE", "")):
        limits += [cpus * size << 20 for size in _numbers(environment.get("SLURM_MEM_PER_CPU", ""))]
    return min(limits)


def _cgroups(controller: str, proc: str) -> Iterator[str]:
    """The folders of this process's groups and of their ancestors, whose limits bind it too."""
    groups = {}
    for line in _read(proc, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), path))
    for line in _read(proc, "mountinfo").splitlines():
        fields = line.split(" ")
        top, mount, kind, options = fields[3], fields[4], fields[-3], fields[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            # A container mounts only its own part of the tree, which starts at `top`.
            below = os.path.relpath(groups.get("" if kind == "cgroup2" else controller, top), top).split("/")
            for depth in range(1 if ".." in below else len(below) + 1):
                yield os.path.join(mount, *below[:depth])


def _numbers(text: str) -> List[int]:
    """Leaves out the ways to say "no limit": `max`, -1 and 0."""
    return [int(word) for word in text.split() if word.isdecimal() and int(word) > 0]


def _read(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), encoding="utf-8", errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""
