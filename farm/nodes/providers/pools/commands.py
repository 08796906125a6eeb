"""Runs a pool's `start` and `stop` commands, and reads what `start` printed."""

import contextlib
import logging
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

from farm.config.fleet import NodeSpec, PoolSpec
from farm.errors import FleetError
from farm.nodes.node import REMOTE_ROOT
from farm.nodes.providers.pools.records import PoolMachine, PoolOrder
from farm.redaction import redact, secrets_among

TAIL = 1 << 16
TERMINATE_PATIENCE = 10.0
ADDRESS = re.compile(
    r"(?:(?P<user>\w[\w.@-]*)@)?"
    r"(?:(?:\[(?P<bracketed>[0-9a-fA-F:.]+)\]|(?P<name>\w[\w.-]*))(?::(?P<port>[1-9][0-9]{0,4}))?"
    r"|(?P<bare>[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*))"
)
NO_ADDRESS = ("None", "null")
"""What `aws` and `jq` print for a machine that has none."""
HOST_KEY = re.compile(r"(?:^|\s)((?:ssh|ecdsa)-[\w-]+ AAAA[\w+/=]+)")


def run_command(
    key: str,
    order: PoolOrder,
    machine: PoolMachine,
    is_overdue: Callable[[], bool],
    on_start: Callable[[int], object] = lambda pid: None,
) -> str:
    """Returns what the command printed. That goes to files, which nothing that it leaves behind holds up."""
    env = {
        **os.environ,
        "FARM_RUN": order.run,
        "FARM_NODE": machine.name,
        "FARM_NODE_NUMBER": str(machine.number),
        "FARM_NODE_HOST": (machine.node and machine.node.host) or "",
    }
    logging.info("%s: %s", machine.name, key)
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            ["/bin/sh", "-ec", getattr(order.pool, key)],
            # A CI job's folder may be gone by the time that its machines are stopped.
            cwd=order.pool.folder if os.path.isdir(order.pool.folder) else "/",
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        on_start(process.pid)
        status = _wait(process, is_overdue)
        printed, complaint = _tail(stdout), _tail(stderr)
    secrets = secrets_among(env.items())
    logging.info(
        "%s: %s ended with status %s\n%s", machine.name, key, status, redact(printed + complaint, secrets)
    )
    if status != 0:
        ending = "did not end in time" if status is None else f"ended with status {status}"
        last_words = " ".join(redact(complaint.strip() or printed, secrets).split())[-300:]
        raise FleetError(f"`{key}` {ending}{': ' if last_words else ''}{last_words}")
    return printed


def read_answer(
    printed: str, pool: PoolSpec, machine: PoolMachine, folder: Path
) -> tuple[NodeSpec, list[str]]:
    """The node at the last address that `start` printed, and any host keys that it printed too."""
    lines = [line.strip() for line in printed.splitlines() if line.strip() and not HOST_KEY.search(line)]
    found = ADDRESS.fullmatch(lines[-1].strip("\"'")) if lines else None
    if not found or found["name"] in NO_ADDRESS or int(found["port"] or 0) > 65535:
        last = f"{redact(lines[-1], secrets_among(os.environ.items()))[:100]!r} last" if lines else "nothing"
        raise FleetError(f"`start` printed {last}, where [USER@]HOST[:PORT] was expected")
    keys = HOST_KEY.findall(printed)
    node = replace(
        pool.node,
        name=machine.name,
        host=found["name"] or found["bracketed"] or found["bare"],
        user=found["user"] or pool.node.user,
        port=int(found["port"]) if found["port"] else pool.node.port,
        # By its number, so that a machine that keeps its disk finds its outputs again.
        root=f"{pool.node.root or f'{REMOTE_ROOT}/nodes'}/{pool.name}-{machine.number}",
        known_hosts=str(folder / "known_hosts") if keys or pool.trust_new_hosts else None,
    )
    return node, keys


def _wait(process: "subprocess.Popen[bytes]", is_overdue: Callable[[], bool]) -> int | None:
    """None if it had to be ended."""
    while not is_overdue():
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(0.2)
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(TERMINATE_PATIENCE)
    return None


def _tail(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL))
    return file.read().decode(errors="replace")
