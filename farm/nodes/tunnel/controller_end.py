"""The controller's end of one node's tunnel. `farm.agent.net.relay` is the other."""

import contextlib
import logging
import socket
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from farm.agent.protocol.host import RELAY, RelayRequest
from farm.agent.protocol.operation import EVENT, ErrorReply, dumps, loads
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FarmError, FleetError, LoginRefused, NodeGone, NodeLost
from farm.nodes.node import Node
from farm.nodes.transports.transport import Process
from farm.system.streams import FRAME_HEADER, NUMBER, OPEN, PING, RESET, Streams, read_frames
from farm.system.threads import in_background

PING_INTERVAL = 15
FIRST_PAUSE, LONGEST_PAUSE = 0.2, 10.0

log = logging.getLogger(__name__)


class _Relay(NamedTuple):
    """The running relay on a node, and what it sends."""

    node: Node
    process: Process
    frames: Iterator[tuple[bytes, bytes]]


class Tunnel:
    """Once it has been open, it restores itself, with the same port on the node, until it is closed."""

    def __init__(
        self, spec: NodeSpec, fleet: Fleet, target: Callable[[], int], secret: str, port: int | None
    ) -> None:
        self.spec = spec
        self.port = port
        self._fleet = fleet
        self._target = target
        self._secret = secret
        self._relay: _Relay | None = None
        self._opening = threading.Lock()
        self._closed = threading.Event()

    def open(self) -> int:
        with self._opening:
            if not self._relay:
                self._relay = self._start_relay()
                in_background(self._carry, self._relay)
            assert self.port
            return self.port

    def restore(self) -> None:
        pause = FIRST_PAUSE
        while not self._closed.wait(pause):
            try:
                self.open()
                return
            except NodeGone:
                return
            except (FarmError, OSError) as error:
                log.warning("%s", error)
                pause = error.PAUSE if isinstance(error, LoginRefused) else min(2 * pause, LONGEST_PAUSE)

    def close(self) -> None:
        self._closed.set()
        if relay := self._relay:
            relay.node.close()

    def _start_relay(self) -> _Relay:
        with contextlib.ExitStack() as on_failure:
            node = on_failure.enter_context(contextlib.closing(Node.open(self.spec, self._fleet)))
            process = node.connection.start(node.argv(RELAY.name))
            on_failure.callback(process.close)
            with contextlib.suppress(BrokenPipeError):
                process.write(dumps(RelayRequest(self.port, self._secret)) + b"\n")
            frames = read_frames(process.read)
            kind, body = next(frames, (None, b""))
            if kind is None:
                cause = f"the tunnel's relay ended at once. {process.wait()[1].decode(errors='replace')}"
                raise NodeLost(cause.strip(), place=node.name, remedy="`farm doctor` checks the node.")
            if kind != EVENT:
                refusal = loads(ErrorReply, body)
                raise FleetError(refusal.cause, place=node.name, remedy=refusal.remedy)
            self.port = RELAY.read_event(body)
            on_failure.pop_all()
        log.info("%s: port %s is open", node.name, self.port)
        return _Relay(node, process, frames)

    def _carry(self, relay: _Relay) -> None:
        node, process, frames = relay

        def send(kind: bytes, body: bytes) -> None:
            try:
                process.write(FRAME_HEADER.pack(kind, len(body)) + body)
            except (NodeLost, ValueError):  # ValueError: the pipe was closed on this side.
                raise BrokenPipeError from None

        streams, ended = Streams(send), threading.Event()
        in_background(_ping, streams, ended)
        with contextlib.suppress(NodeLost, OSError):
            for kind, body in frames:
                if kind == OPEN:
                    self._connect(streams, NUMBER.unpack(body)[0])
                else:
                    streams.receive(kind, body)
        log.warning("%s: the tunnel broke", node.name)
        ended.set()
        streams.close()
        with self._opening:
            self._relay = None
        node.close()
        process.close()
        self.restore()

    def _connect(self, streams: Streams, number: int) -> None:
        try:
            peer = socket.create_connection(("127.0.0.1", self._target()))
        except OSError:
            streams.send(RESET, number)
        else:
            streams.add(number, peer)


def _ping(streams: Streams, ended: threading.Event) -> None:
    with contextlib.suppress(OSError):
        while not ended.wait(PING_INTERVAL):
            streams.send(PING)
