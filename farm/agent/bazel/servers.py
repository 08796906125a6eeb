"""Bazel's servers on a node: one for each output base, a few kept warm."""

import contextlib
import os
import signal
import time
from typing import Optional

from farm.system import processes

WARM_SERVERS = 2
"""A server for TensorFlow holds several GiB that the compilers need more."""


def server_pid(base: str) -> Optional[int]:
    try:
        with open(os.path.join(base, "server", "server.pid.txt")) as file:
            pid = int(file.read())
    except (OSError, ValueError):
        return None
    return pid if f"--output_base={base}" in processes.arguments(pid) else None


def stop_server(base: str, patience: float = 10) -> None:
    pid = server_pid(base)
    found = processes.stat(pid) if pid else None
    if not pid or not found:
        return
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + patience
    while processes.stat(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    processes.kill_tree(pid, found.started)


def make_room(base: str) -> None:
    """Marks `base` as just used, and stops the servers that have been idle longest."""
    os.makedirs(base, exist_ok=True)
    os.utime(base)
    others = [entry.path for entry in os.scandir(os.path.dirname(base)) if entry.path != base]
    for other in sorted(filter(server_pid, others), key=os.path.getmtime, reverse=True)[WARM_SERVERS - 1 :]:
        stop_server(other)
