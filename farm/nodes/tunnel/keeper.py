"""The process that holds a run's tunnels: `python -m farm.nodes.tunnel.keeper STATE_DIR PORT`."""

import contextlib
import json
import logging
import os
import resource
import secrets
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput, FarmError, FleetError, LoginRefused, NodeLost
from farm.nodes.tunnel.controller_end import Tunnel
from farm.nodes.tunnel.tunnels import LOCK, SOCKET, STATE, socket_address
from farm.system.files import locked, read_json, write_json
from farm.system.threads import in_background

FORMAT = 1
PATIENCE = float(os.environ.get("FARM_TUNNEL_PATIENCE", 900))
"""Seconds for which the controller's port may be dead before the keeper leaves."""


class Keeper:
    """Answers controllers on a socket, and remembers each tunnel's port in the run's folder."""

    def __init__(self, state_dir: Path, target: int) -> None:
        self._state_dir = state_dir
        self._file = str(state_dir / STATE)
        self._target = target
        self._lock = threading.Lock()
        fresh = {"format": FORMAT, "secret": secrets.token_hex(16), "nodes": {}}
        self._state = read_json(self._file, fresh) | {"pid": os.getpid()}
        write_json(self._file, self._state)
        self._tunnels = {name: self._make(record) for name, record in self._state["nodes"].items()}

    def serve(self) -> NoReturn:
        listener = socket.socket(socket.AF_UNIX)
        (self._state_dir / SOCKET).unlink(missing_ok=True)
        with socket_address(self._state_dir) as address:
            listener.bind(address)
        (self._state_dir / SOCKET).chmod(0o600)
        listener.listen(1024)
        for tunnel in self._tunnels.values():
            in_background(tunnel.restore)
        in_background(self._leave_when_useless)
        while True:
            in_background(self._answer, listener.accept()[0])

    def _answer(self, controller: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), controller, controller.makefile("rb") as requests:
            request = json.loads(requests.readline())
            if "stop" in request:
                self._leave()
            if "close" in request:
                self._close(request["close"], then=controller)
                return
            try:
                answer: dict[str, Any] = {"port": self._open(request) if request else None}
            except FarmError as error:
                kinds = (NodeLost, LoginRefused, BadInput)
                kind = next((kind for kind in kinds if isinstance(error, kind)), FleetError)
                answer = {"error": kind.__name__, "cause": error.cause, "remedy": error.remedy}
            controller.sendall(json.dumps(answer).encode() + b"\n")

    def _open(self, request: dict[str, Any]) -> int:
        self._target = request.pop("target")
        if agent := request.pop("agent"):  # The one that this process started with may have ended since.
            os.environ["SSH_AUTH_SOCK"] = agent
        name = request["node"]["name"]
        with self._lock:
            tunnel = self._tunnels.get(name)
            if not tunnel or tunnel.spec != _spec(request):
                if tunnel:
                    tunnel.close()
                tunnel = self._tunnels[name] = self._make(request | {"port": tunnel and tunnel.port})
        record = request | {"port": tunnel.open()}
        with self._lock:
            if self._state["nodes"].get(name) != record:
                self._state["nodes"][name] = record
                write_json(self._file, self._state)
        return int(record["port"])

    def _close(self, name: str, then: socket.socket) -> None:
        with self._lock:
            tunnel = self._tunnels.pop(name, None)
            if self._state["nodes"].pop(name, None):
                write_json(self._file, self._state)
        then.shutdown(socket.SHUT_RDWR)  # A tunnel that is being restored is slow to close.
        if tunnel:
            tunnel.close()

    def _make(self, record: dict[str, Any]) -> Tunnel:
        fleet = Fleet(ssh_config=record["ssh_config"] and Path(record["ssh_config"]))
        return Tunnel(_spec(record), fleet, lambda: self._target, self._state["secret"], record["port"])

    def _leave_when_useless(self) -> None:
        checks, misses = 30, 0
        while misses < checks and self._state_dir.exists():
            time.sleep(PATIENCE / checks)
            with socket.socket() as probe:
                misses = 0 if probe.connect_ex(("127.0.0.1", self._target)) == 0 else misses + 1
        self._leave()

    def _leave(self) -> NoReturn:
        for tunnel in list(self._tunnels.values()):
            tunnel.close()
        os._exit(0)


def _spec(record: dict[str, Any]) -> NodeSpec:
    return NodeSpec(**record["node"])


def main(state_dir: Path, target: int) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    logging.getLogger("paramiko").setLevel(logging.CRITICAL)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):  # Each connection of each node's Bazel takes one.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with locked(str(state_dir / LOCK)):
        Keeper(state_dir, target).serve()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
