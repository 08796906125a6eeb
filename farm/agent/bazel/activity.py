"""What a Bazel server is doing, as seen from outside."""

import contextlib
import os
import signal
import time
from typing import Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from farm.agent.bazel import servers
from farm.system import processes

BUSY_CORES = 0.08
BUSY_BYTES_PER_SECOND = 256 << 10
BUSY_WINDOW = 0.5
SETTLING = 1.0
"""Seconds that an action may take to reach its compiler's wrapper."""


class Activity(NamedTuple):
    """The actions that a server is running, and for how many seconds each has run."""

    pids: List[int]
    ages: List[float]
    busy: bool
    """The server itself is working: analysing, hashing, uploading or downloading."""


class ServerWatch:
    """Looks at a server's processes, and remembers them in case the server is killed."""

    def __init__(self) -> None:
        self.actions: Dict[int, processes.Stat] = {}
        self.table = processes.ProcessTable()
        self._sample: Tuple[Optional[int], float, float, int] = (None, 0, 0, 0)
        self._busy = True

    def look(self, base: Optional[str]) -> Activity:
        server = servers.server_pid(base) if base else None
        found = processes.stat(server) if server else None
        if not server or not found:
            self.kill_orphans()
            return Activity([], [], False)
        # A persistent worker is always there, whether or not it works.
        children = self.table.refresh().children(server).items()
        self.actions = {
            pid: it for pid, it in children if "--persistent_worker" not in processes.arguments(pid)
        }
        self._measure(server, found.cpu_seconds)
        now = processes.uptime()
        return Activity(sorted(self.actions), [now - it.started for it in self.actions.values()], self._busy)

    def kill_orphans(self) -> None:
        """A killed server leaves its compilers running."""
        for pid, found in self.actions.items():
            processes.kill_tree(pid, found.started)
        self.actions = {}

    def _measure(self, server: int, cpu: float) -> None:
        last_server, then, last_cpu, last_moved = self._sample
        seconds = time.monotonic() - then
        if server == last_server and seconds < BUSY_WINDOW:
            return
        moved = processes.bytes_moved(server)
        self._sample = (server, time.monotonic(), cpu, moved)
        self._busy = (
            server != last_server
            or cpu - last_cpu > BUSY_CORES * seconds
            or moved - last_moved > BUSY_BYTES_PER_SECOND * seconds
        )


class Brake:
    """Pauses the actions that are too many for the slots, where Bazel was allowed to start more.

    Leases keep their number down, but not when the cache is away or an action never asks it. The broker
    looks after those that are compiling.
    """

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._paused: Set[int] = set()

    def apply(self, watch: ServerWatch, wrappers: Sequence[int]) -> None:
        actions, surplus = watch.actions, set()
        if len(actions) > self._slots:
            families = {pid: watch.table.family(pid) for pid in actions}
            others = sorted(
                (actions[pid].started, pid) for pid in actions if set(families[pid]).isdisjoint(wrappers)
            )
            settled = processes.uptime() - SETTLING
            surplus = {
                it for started, pid in others[self._slots :] if started < settled for it in families[pid]
            }
        for pids, number in (
            (self._paused - surplus, signal.SIGCONT),
            (surplus - self._paused, signal.SIGSTOP),
        ):
            for pid in pids:
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
        self._paused = surplus
