"""A machine with farm's agent on it."""

import contextlib
import copy
import functools
import hashlib
import io
import itertools
import os
import sys
import threading
import time
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path

from farm.agent.protocol.jobs import LockName
from farm.agent.protocol.operation import (
    DATA,
    EVENT,
    REPLY,
    SERIES,
    ErrorReply,
    Event,
    Operation,
    Reply,
    Request,
    dumps,
    loads,
)
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput, FleetError, NodeLost
from farm.home import farm_home
from farm.nodes.transports.transport import Connection, Process, connect
from farm.system.streams import read_frames

AGENT = Path(__file__).parent.parent / "agent"
REMOTE_ROOT = "~/.cache/farm"
IDLE_SECONDS = 5.0
ENTRY_POINT = "import sys\nfrom farm.agent.serve import main\nmain(*sys.argv[1:])\n"
_PACKING = threading.Lock()


class Node:
    """Calls the agent's operations on one machine. Safe to share between threads."""

    def __init__(self, spec: NodeSpec, connection: Connection) -> None:
        self.spec = spec
        self.name = spec.name
        self.connection = connection
        self._idle: tuple[Process | None, float] = (None, 0)
        self._lock = threading.Lock()
        self.entrance: tuple[str, ...] = ()
        self._insides: dict[tuple[str, ...], Node] = {}
        self.root, self._agent, self.python = self._install_agent()

    @classmethod
    def open(cls, spec: NodeSpec, fleet: Fleet) -> "Node":
        connection = connect(spec, fleet)
        try:
            return cls(spec, connection)
        except BaseException:
            connection.close()
            raise

    @property
    def chosen_store(self) -> str | None:
        """The toolchain store that the user named. Without one, the node picks its default."""
        if self.spec.toolchains or not self.spec.local:
            return self.spec.toolchains
        chosen = os.environ.get("FARM_TOOLCHAINS")
        return os.path.abspath(os.path.expanduser(chosen)) if chosen else None

    @property
    def lock(self) -> LockName:
        return LockName(self.name, shared=self.spec.is_open_to_others)

    def within(self, entrance: tuple[str, ...]) -> "Node":
        """This node with its agent inside an image. `entrance` is the command that starts a Python there."""
        with self._lock:
            if entrance and entrance not in self._insides:
                inside = self._insides[entrance] = copy.copy(self)
                inside.entrance, inside._idle = entrance, (None, 0)
            return self._insides.get(entrance, self)

    def close(self) -> None:
        for idle in filter(None, [node._take_idle() for node in (self, *self._insides.values())]):
            _dismiss(idle)
        self.connection.close()

    def argv(self, operation: str) -> list[str]:
        """The command line of `farm.agent.<operation>` on the node. With more arguments it is a program."""
        return [*(self.entrance or [self.python]), "-I", "-S", self._agent, self.root, operation]

    def call(
        self,
        operation: Operation[Request, Reply, Event],
        request: Request,
        *,
        upload: Iterable[bytes] | None = None,
        on_event: Callable[[Event], object] = lambda event: None,
        on_data: Callable[[bytes], object] = lambda data: None,
    ) -> Reply:
        """Runs an operation on the node. The request travels on stdin, so it may hold secrets."""
        if upload is not None:
            with contextlib.closing(self.connection.start(self.argv(operation.name))) as process:
                _send(process, itertools.chain([dumps(request) + b"\n"], upload))
                return self._answer(process, operation, on_event, on_data)
        process = self._take_idle() or self.connection.start(self.argv(SERIES))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(process.close)
            with contextlib.suppress(BrokenPipeError):
                process.write(b"%s %s\n" % (operation.name.encode(), dumps(request)))
            reply = self._answer(process, operation, on_event, on_data)
            on_failure.pop_all()
        if surplus := self._take_idle(leaving=process):
            _dismiss(surplus)
        return reply

    def _take_idle(self, leaving: Process | None = None) -> Process | None:
        """One that has waited long is not used, since its connection may have broken meanwhile."""
        with self._lock:
            (process, since), self._idle = self._idle, (leaving, time.monotonic())
        if process and time.monotonic() - since > IDLE_SECONDS:
            _dismiss(process)
            return None
        return process

    def _answer(
        self,
        process: Process,
        operation: Operation[Request, Reply, Event],
        on_event: Callable[[Event], object],
        on_data: Callable[[bytes], object],
    ) -> Reply:
        for kind, body in read_frames(process.read):
            if kind == DATA:
                on_data(body)
            elif kind == EVENT:
                on_event(operation.read_event(body))
            elif kind == REPLY:
                return operation.read_reply(body)
            else:
                error = loads(ErrorReply, body)
                raise (BadInput if error.bad_input else FleetError)(
                    error.cause, remedy=error.remedy, place=self.name
                )
        status, stderr = process.wait()
        cause = (
            f"{operation.name} ended with status {status} and no answer. {stderr.decode(errors='replace')}"
        )
        raise NodeLost(cause.strip(), place=self.name, remedy="`farm doctor` checks the node.")

    def _install_agent(self) -> list[str]:
        here = self.spec.is_this_machine
        # Named after the node, since a cluster's nodes often share one home folder.
        root = self.spec.root or f"{farm_home() if here else REMOTE_ROOT}/nodes/{self.name}"
        with _PACKING:  # A fleet's nodes are all opened at once, and each would pack its own.
            archive = _agent_archive()
        argv = [sys.executable if here else "python3", "-I", "-S", "-c", (AGENT / "bootstrap.py").read_text()]
        version = hashlib.sha256(archive).hexdigest()[:16]
        with contextlib.closing(self.connection.start([*argv, root, version])) as process:
            _send(process, [archive])
            output = b"".join(iter(lambda: process.read(4096), b""))
            status, stderr = process.wait()
        if status != 0:
            raise FleetError(
                f"farm's agent did not start: {stderr.decode(errors='replace').strip()}",
                place=self.name,
                remedy=f"A node needs python3, 3.6 or later, on its PATH, and a writable `root` ({root}).",
            )
        return os.fsdecode(output).split("\0")


def _dismiss(idle: Process) -> None:
    idle.close_input()  # It then ends by itself, and need not be killed.
    idle.close()


def _send(process: Process, upload: Iterable[bytes]) -> None:
    with contextlib.suppress(BrokenPipeError):  # The agent refused early, and its answer says why.
        for block in upload:
            process.write(block)
        process.close_input()


@functools.cache
def _agent_archive() -> bytes:
    """The same bytes for the same code, so that its hash can name the agent's folder."""
    members = {"__main__.py": ENTRY_POINT.encode(), "farm/__init__.py": b""}
    sources = [*AGENT.rglob("*.py"), *AGENT.with_name("system").glob("*.py")]
    members |= {str(path.relative_to(AGENT.parents[1])): path.read_bytes() for path in sources}
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name in sorted(members):
            writer.writestr(zipfile.ZipInfo(name), members[name], zipfile.ZIP_DEFLATED)
    return archive.getvalue()
