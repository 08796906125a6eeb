"""Bazel's way to the cache during a job, which a cache that is dead or frozen cannot block.

Bazel cannot be told in mid-build to do without its cache, and waits or retries for every action. So it talks
to a port of the job's own, which leads to the cache while that answers, and otherwise to a stand-in.
"""

import contextlib
import enum
import os
import select
import socket
import threading
import time
from typing import Optional, Set

from farm.agent.net import methods
from farm.agent.net.grpc_client import Channel, dial
from farm.agent.net.outbox import Outbox
from farm.agent.net.protobuf import field
from farm.agent.net.stand_in import StandIn
from farm.agent.protocol.bazel import Remote
from farm.system.threads import in_background

PROBE_INTERVAL, PROBE_TIMEOUT = 1.0, 3.0
PATIENCE = 15.0
"""Seconds of silence that are waited out. A run restarts its own cache or tunnel sooner than that."""
LOSS_PATIENCE = 30.0
"""The same for a file that only the cache has, since Bazel must then build it again."""
PING_SIZE = 17
BLOCK = 1 << 18


class Probe(enum.Enum):
    """What came of asking the cache for its capabilities."""

    ANSWERED = enum.auto()
    FAILED = enum.auto()
    TIMED_OUT = enum.auto()


class CacheGateway:
    """Listens on loopback, for this user alone, and watches the cache from `start` to `stop`."""

    def __init__(self, remote: Remote, outbox: Outbox) -> None:
        self.was_away = False
        self._remote, self._outbox = remote, outbox
        self._listener = socket.socket()
        self._connections: Set[socket.socket] = set()
        self._lock = threading.Lock()
        self._heard = self._flowed = time.monotonic()
        self._is_there, self._stopping = threading.Event(), threading.Event()
        self._is_there.set()

    @property
    def is_away(self) -> bool:
        return not self._is_there.is_set()

    def start(self) -> Optional[Remote]:
        """The cache as Bazel is to reach it. None if it answers only under its own name, as a proxy may."""
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen(128)
        in_background(self._accept)
        near = self._remote._replace(url=f"grpc://127.0.0.1:{self._listener.getsockname()[1]}", pems={})
        if not _answers(near) and _answers(self._remote):
            return None
        in_background(self._watch)
        return near

    def stop(self) -> None:
        self._stopping.set()
        if not self.is_away:
            self._outbox.deliver()

    def _watch(self) -> None:
        channel = Channel(self._remote, PROBE_TIMEOUT)
        while not self._stopping.wait(PROBE_INTERVAL):
            answer = _probe(channel, self._remote)
            if answer is Probe.ANSWERED:
                self._heard = time.monotonic()
            elif answer is Probe.TIMED_OUT:  # Which it may on a crowded link.
                self._heard = max(self._heard, self._flowed)
            if self.is_away != (time.monotonic() - self._heard > PATIENCE):
                self._switch()

    def _switch(self) -> None:
        """Bazel makes its open calls again, on a new connection."""
        with self._lock:
            for connection in self._connections:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)  # Below TLS, which is in use.
            if self.is_away:
                self._is_there.set()
                in_background(self._outbox.deliver)
            else:
                self._is_there.clear()
                self.was_away = True

    def _accept(self) -> None:
        while True:
            try:
                in_background(self._serve, self._listener.accept()[0])
            except OSError:  # Out of descriptors, perhaps, until a connection ends.
                time.sleep(0.1)

    def _serve(self, bazel: socket.socket) -> None:
        with contextlib.suppress(OSError, IndexError), contextlib.ExitStack() as stack:
            self._hold(bazel, stack)
            if not _is_own(bazel):
                return None
            bazel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # While the call waits here Bazel does not back off, so it goes on the moment that it can.
            while not self.is_away:
                try:
                    cache = dial(self._remote, PROBE_TIMEOUT)
                except OSError:
                    time.sleep(0.2)
                else:
                    self._hold(cache, stack)
                    return self._pass_on(bazel, cache)
            return StandIn(bazel, self._outbox, self._await_return).serve()

    def _hold(self, connection: socket.socket, stack: contextlib.ExitStack) -> None:
        stack.enter_context(connection)
        with self._lock:
            self._connections.add(connection)
        stack.callback(self._drop, connection)

    def _drop(self, connection: socket.socket) -> None:
        with self._lock:
            self._connections.remove(connection)

    def _pass_on(self, bazel: socket.socket, cache: socket.socket) -> None:
        cache.settimeout(None)
        ends = {bazel.fileno(): (bazel, cache), cache.fileno(): (cache, bazel)}
        ready = select.poll()
        for descriptor in ends:
            ready.register(descriptor, select.POLLIN)
        while True:
            for source, target in (ends[descriptor] for descriptor, _ in ready.poll()):
                data = source.recv(BLOCK)
                if not data:
                    return
                # gRPC answers pings even for a server that hangs.
                if source is cache and len(data) != PING_SIZE:
                    self._flowed = time.monotonic()
                target.sendall(data)

    def _await_return(self) -> None:
        self._is_there.wait(self._heard + LOSS_PATIENCE - time.monotonic())


def _probe(channel: Channel, remote: Remote) -> Probe:
    try:
        answer = channel.call(methods.CAPABILITIES, field(1, remote.instance))
    except OSError as error:
        return Probe.TIMED_OUT if isinstance(error, socket.timeout) else Probe.FAILED
    return Probe.FAILED if answer is None else Probe.ANSWERED


def _answers(remote: Remote) -> bool:
    with contextlib.closing(Channel(remote, PROBE_TIMEOUT)) as channel:
        return _probe(channel, remote) is Probe.ANSWERED


def _is_own(connection: socket.socket) -> bool:
    """Others on the node must not borrow the client certificate, or put results into the outbox."""
    ports = [f"{address[1]:04X}" for address in (connection.getpeername(), connection.getsockname())]
    for path in filter(os.path.exists, ("/proc/net/tcp6", "/proc/net/tcp")):
        with open(path) as table:
            for _, local, remote, state, _, _, _, user, *_ in map(str.split, table):
                if [local[-13:], remote[-13:]] == [f"0100007F:{port}" for port in ports] and state == "01":
                    return user == str(os.geteuid())
    return False
