"""The batch job of a Slurm allocation, run as `python3 -c` before the agent is there.

It starts what must outlive a job step (see `farm.agent.host.detach`), and ends when no one uses it.
"""

import contextlib
import ctypes
import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import time
from typing import List

PR_SET_CHILD_SUBREAPER = 36


def address(job: str) -> str:
    return f"\0farm-batch-{os.getuid()}-{job}"


def is_ours(peer: socket.socket) -> bool:
    """Any user of the node can reach an abstract socket."""
    _, user, _ = struct.unpack("iII", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.getuid())


def serve(root: str, job: str, patience: float) -> None:
    used = time.monotonic()

    def note_use(*_: object) -> None:
        nonlocal used
        used = time.monotonic()

    # The controller's sign of life. SIGWINCH, because it does no harm if it comes before this line.
    signal.signal(signal.SIGWINCH, note_use)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address(job))
    listener.listen(16)
    listener.settimeout(1)
    while time.monotonic() - used < patience:
        with contextlib.suppress(OSError, ValueError), listener.accept()[0] as step:
            if is_ours(step):
                _start(step, root)
                note_use()
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if _is_busy(root):
            note_use()


def _start(step: socket.socket, root: str) -> None:
    step.settimeout(60)
    with step.makefile("rb") as requests:
        request = json.loads(requests.readline().decode())
    failure = ""
    try:
        with open(request["log"], "ab") as log:
            subprocess.Popen(
                request["argv"],
                cwd=root,
                env=request["env"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
    except OSError as error:
        failure = str(error)
    step.sendall(json.dumps(failure).encode() + b"\n")


def _is_busy(root: str) -> bool:
    try:
        with open(os.path.join(root, "busy.lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _children() -> List[int]:
    children = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{process}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(process))
    return children


def _clean_up(root: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for children in iter(_children, []):  # The children of each that dies become ours.
        for child in children:
            with contextlib.suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    subprocess.call(["chmod", "-R", "u+rwX", root])  # Bazel leaves folders read-only.
    subprocess.call(["rm", "-rf", root])


def main(roots: str, patience: str) -> None:
    job = os.environ["SLURM_JOB_ID"]
    root = os.path.join(os.path.abspath(os.path.expanduser(roots)), f"slurm-{job}")
    # Daemons such as Bazel's server stay below this process, where every way of tracking a job finds them.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        serve(root, job, float(patience))
    finally:
        _clean_up(root)


if __name__ == "__main__":
    main(*sys.argv[1:])
