"""What a Bazel server is doing, as seen from outside."""

import time
from typing import Dict, List, NamedTuple, Optional, Tuple

from farm.agent.bazel import servers
from farm.system import processes

BUSY_CORES = 0.08
BUSY_BYTES_PER_SECOND = 256 << 10
BUSY_WINDOW = 0.5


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
        self._table = processes.ProcessTable()
        self._sample: Tuple[Optional[int], float, float, int] = (None, 0, 0, 0)
        self._busy = True

    def look(self, base: Optional[str]) -> Activity:
        server = servers.server_pid(base) if base else None
        found = processes.stat(server) if server else None
        if not server or not found:
            self.kill_orphans()
            return Activity([], [], False)
        # A persistent worker is always there, whether or not it works.
        children = self._table.refresh().children(server).items()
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
