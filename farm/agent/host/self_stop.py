"""Stops a machine that was started on demand, when the machine that should have stopped it is gone."""

import os
import subprocess
import time

from farm.agent.host import detach, line, node_lock
from farm.agent.protocol import host, operation
from farm.agent.protocol.operation import Call
from farm.agent.serve import program
from farm.system import files

SETTINGS = "self-stop.json"


@host.ARM_SELF_STOP.serves
def arm(request: host.SelfStop, call: Call[None]) -> None:
    path = os.path.join(call.root, SETTINGS)
    operation.save(path, request)
    argv = program(call.root, "host.self_stop.watch", path)
    detach.spawn(call.root, argv, os.path.join(call.root, "self-stop.log"))


def watch(root: str, path: str) -> int:
    """The machine is in use while a job runs there or a run stands in its line."""
    settings = operation.load(path, host.SelfStop)
    assert settings
    locks, used, armed = node_lock.lock_paths(root, settings.lock), time.monotonic(), _version(path)
    while time.monotonic() - used < settings.after:
        time.sleep(min(5, settings.after / 10))
        if _version(path) != armed:  # Another watcher has taken over, or the root is gone.
            return 0
        if node_lock.is_held(locks) or line.tickets(locks):
            used = time.monotonic()
    files.remove(path)
    return subprocess.call(["/bin/sh", "-ec", settings.command])


def _version(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
