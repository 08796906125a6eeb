"""Starts processes that outlive their parent, and reads what Linux knows of any process."""

import contextlib
import os
import signal
import subprocess
from typing import Dict, List, NamedTuple, Optional, Sequence

from farm.system.threads import in_background

TICKS = os.sysconf("SC_CLK_TCK")


class Stat(NamedTuple):
    """What /proc says of a living process."""

    parent: int
    cpu_seconds: float
    started: float
    """Seconds after boot."""


def detach(
    argv: Sequence[str], log: str, folder: Optional[str] = None, pass_fds: Sequence[int] = ()
) -> "subprocess.Popen[bytes]":
    """Starts `argv` in a session of its own, so that it outlives this process and its terminal."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            argv,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=pass_fds,
            start_new_session=True,
        )
    in_background(process.wait)  # If it ends first, it leaves no zombie.
    return process


def _read(pid: object, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def uptime() -> float:
    return float(_read(".", "uptime").split()[0])


def stat(pid: int) -> Optional[Stat]:
    """None once the process has ended."""
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields or fields[0] in b"ZX":
        return None
    return Stat(int(fields[1]), (int(fields[11]) + int(fields[12])) / TICKS, int(fields[19]) / TICKS)


def arguments(pid: int) -> List[str]:
    return os.fsdecode(_read(pid, "cmdline")).split("\0")


def bytes_moved(pid: int) -> int:
    return sum(int(line.split()[1]) for line in _read(pid, "io").splitlines()[:2])


class ProcessTable:
    """Every process, read once: a node polls this several times a second."""

    def __init__(self) -> None:
        self._known: Dict[int, Optional[Stat]] = {}

    def refresh(self) -> "ProcessTable":
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        self._known = {pid: self._known[pid] if pid in self._known else stat(pid) for pid in pids}
        return self

    def children(self, parent: int) -> Dict[int, Stat]:
        return {pid: found for pid, found in self._known.items() if found and found.parent == parent}

    def family(self, pid: int) -> List[int]:
        """The process and all its descendants."""
        members = [pid]
        for parent in members:
            members.extend(self.children(parent))
        return members


def kill_tree(pid: int, started: float) -> None:
    """Kills a process and its descendants, unless its id has passed to another."""
    found = stat(pid)
    if not found or found.started != started:
        return
    for process in ProcessTable().refresh().family(pid):
        with contextlib.suppress(OSError):
            os.kill(process, signal.SIGKILL)
