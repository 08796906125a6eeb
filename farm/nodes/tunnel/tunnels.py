"""Leads a loopback port on each node to a port on the controller.

A detached process, `farm.nodes.tunnel.keeper`, holds the tunnels, so that they outlive the controller.
"""

import contextlib
import functools
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from farm import errors
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FleetError
from farm.system.files import locked
from farm.system.processes import detach

START_TIMEOUT = 120
NODE_KEYS = (
    "name",
    "local",
    "host",
    "user",
    "port",
    "identity_file",
    "root",
    "toolchains",
    "jobs",
    "slurm_job",
)
"""A keeper that an earlier release started takes no others, and opens a tunnel anew if one changes."""
LOCK, LOG, SOCKET, STATE = "tunnels.lock", "tunnels.log", "tunnels.sock", "tunnels.json"


class Tunnels:
    """A controller's handle on one run's tunnels, whichever controller opened them."""

    def __init__(self, state_dir: Path, fleet: Fleet, port: int) -> None:
        self._state_dir = state_dir.absolute()
        self._ssh_config = fleet.ssh_config and str(fleet.ssh_config.absolute())
        self._port = port
        self._ask = functools.partial(_ask, self._state_dir)
        self._starting = threading.Lock()

    def open(self, spec: NodeSpec) -> int:
        """The port on the node, which stays the same for this `state_dir`."""
        if spec.is_this_machine:
            return self._port
        node = {key: getattr(spec, key) for key in NODE_KEYS}
        node |= {"known_hosts": spec.known_hosts} if spec.known_hosts else {}
        request: dict[str, Any] = {"node": node, "ssh_config": self._ssh_config, "target": self._port}
        request["agent"] = os.environ.get("SSH_AUTH_SOCK", "")
        if not (answer := self._ask(request)):
            self._start_keeper()
            answer = self._ask(request)
        if not answer:
            raise self._keeper_failed()
        if "error" in answer:
            raise getattr(errors, answer["error"])(answer["cause"], remedy=answer["remedy"], place=spec.name)
        return int(answer["port"])

    def revive(self) -> None:
        """Restarts the keeper if it has died. It restores the tunnels by itself."""
        if (self._state_dir / STATE).exists():
            self._start_keeper()

    def stop(self) -> None:
        self._ask({"stop": True})  # It never answers: the end of the connection is the end of the keeper.

    def _start_keeper(self) -> None:
        folder = self._state_dir
        folder.mkdir(parents=True, exist_ok=True)
        with self._starting, locked(str(folder / "tunnels.start.lock")):
            if self._ask({}):
                return
            # -P: a `farm` folder where the user stands must not take the place of the package.
            argv = [sys.executable, "-P", "-m", "farm.nodes.tunnel.keeper", str(folder), str(self._port)]
            detach(argv, str(folder / LOG))
            deadline = time.monotonic() + START_TIMEOUT
            while not self._ask({}):
                if time.monotonic() > deadline:
                    raise self._keeper_failed()
                time.sleep(0.02)

    def _keeper_failed(self) -> FleetError:
        return FleetError("the process that holds the tunnels ended", remedy=f"See {self._state_dir / LOG}.")


def close_tunnel(state_dir: Path, node: str) -> None:
    """For a node that is gone for good, whose address may soon be another's."""
    _ask(state_dir, {"close": node})


def _ask(state_dir: Path, request: dict[str, Any]) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as keeper:
        with socket_address(state_dir) as address:
            keeper.connect(address)
        keeper.sendall(json.dumps(request).encode() + b"\n")
        with keeper.makefile("rb") as answers:
            return dict(json.loads(answers.readline()))
    return None


@contextlib.contextmanager
def socket_address(state_dir: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so a long one is reached through a descriptor."""
    if len(os.fsencode(state_dir / SOCKET)) < 100:
        yield str(state_dir / SOCKET)
        return
    folder = os.open(state_dir, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET}"
    finally:
        os.close(folder)
