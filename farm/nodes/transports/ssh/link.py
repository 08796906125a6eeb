"""One authenticated SSH connection, opened through fabric and kept under watch."""

import contextlib
import functools
import logging
import random
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import fabric
import paramiko

from farm.errors import FleetError, LoginRefused, NodeLost
from farm.nodes.transports.ssh import settings as ssh_settings
from farm.nodes.transports.ssh.host_keys import KnownHosts
from farm.nodes.transports.ssh.identities import Identities
from farm.nodes.transports.ssh.settings import SshSettings
from farm.system.threads import in_background

WINDOW = 8 << 20
HANDSHAKES_AT_ONCE = 6
"""For each first hop. sshd drops connections at random once ten have not yet logged in."""
LONGEST_TURN = 3
"""A slower handshake gives up its place, so that dead nodes do not hold up the others."""
ATTEMPTS = 6
BROKEN = (paramiko.SSHException, EOFError, OSError)

_turns: defaultdict[str, threading.Semaphore] = defaultdict(lambda: threading.Semaphore(HANDSHAKES_AT_ONCE))
_turns_lock = threading.Lock()

# Without a handler, paramiko's thread prints a traceback for every connection that breaks.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class Link:
    """A link is one logged-in SSH connection, which notices when its node goes silent."""

    def __init__(self, settings: SshSettings) -> None:
        self.settings = settings
        self._closed = threading.Event()
        for attempt in range(1, ATTEMPTS + 1):
            try:
                with _turn(settings.first_hop):
                    self._transport = self._log_in()
                break
            except _TurnedAway:
                if attempt == ATTEMPTS:
                    raise
                time.sleep(random.uniform(0.05, 0.1) * 2**attempt)
        in_background(self._ask_for_signs_of_life)

    @property
    def is_open(self) -> bool:
        return self._transport.is_active() and not self._wire.went_silent

    def execute(self, command: str) -> paramiko.Channel | None:
        """None if the server allows no more sessions on this connection."""
        try:
            channel = self._transport.open_session(window_size=WINDOW)
        except BROKEN:
            if self._answers():
                return None
            raise self.lost() from None
        try:
            channel.update_environment(dict(self.settings.environment))
            channel.exec_command(command)
        except BROKEN:
            raise self.lost() from None
        return channel

    def lost(self) -> NodeLost:
        cause = f"the connection was lost: {self._wire.failure or 'it was closed'}"
        return NodeLost(cause, place=self.settings.node, remedy=self.settings.remedy)

    def close(self) -> None:
        self._closed.set()
        self._transport.close()

    def _log_in(self) -> paramiko.Transport:
        settings = self.settings
        known_hosts = KnownHosts(settings)
        try:
            self._wire = Wire(settings)
        except OSError as error:
            cause = f"cannot reach {settings.host} port {settings.port}: {error.strerror or error}"
            raise NodeLost(cause, place=settings.node, remedy=self.settings.remedy) from None
        connection = fabric.Connection(
            settings.host,
            user=settings.user,
            port=settings.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            connect_kwargs={
                "sock": self._wire,
                "transport_factory": functools.partial(_Transport, known_hosts),
                "auth_strategy": Identities(settings),
                "banner_timeout": settings.connect_timeout + 3 * ssh_settings.SILENCE_LIMIT,
            },
        )
        connection.client.set_missing_host_key_policy(known_hosts)
        try:
            connection.open()
        except BaseException as error:
            connection.client.close()
            self._wire.close()
            if isinstance(error, BROKEN):
                raise self._explain(error) from None
            raise
        transport: paramiko.Transport = connection.transport
        return transport

    def _explain(self, error: Exception) -> FleetError:
        wire, node, remedy = self._wire, self.settings.node, self.settings.remedy
        if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
            return FleetError(str(error), place=node, remedy="Allow current algorithms in its sshd_config.")
        if re.search("Permission denied|Host key verification failed", wire.failure):
            return LoginRefused(f"its jump host refused: {wire.failure}", place=node, remedy=remedy)
        cause = f"cannot connect: {wire.failure or 'the server hung up'}"
        busy = not wire.went_silent and not re.search("refused|resolve|open failed|not found", wire.failure)
        return (_TurnedAway if busy else NodeLost)(cause, place=node, remedy=remedy)

    def _answers(self) -> bool:
        with contextlib.suppress(*BROKEN):
            self._transport.global_request("keepalive@openssh.com", wait=True)
            return self.is_open
        return False

    def _ask_for_signs_of_life(self) -> None:
        """paramiko's own keepalive asks for no answer, and so cannot tell a quiet node from a dead one."""
        while not self._closed.wait(ssh_settings.SILENCE_LIMIT / 4) and self._answers():
            pass


class _TurnedAway(NodeLost):
    """What a busy sshd does, so it is worth another try at once."""


class _Transport(paramiko.Transport):
    """This is paramiko's transport with farm's choice of ciphers, timeouts and host keys."""

    def __init__(self, known_hosts: KnownHosts, sock: Any, **options: Any) -> None:
        super().__init__(sock, **options)
        self._known_hosts = known_hosts
        security = self.get_security_options()
        # AES-GCM needs no separate MAC, which halves paramiko's work.
        security.ciphers = sorted(security.ciphers, key=lambda cipher: "gcm" not in cipher)
        self.handshake_timeout = self.auth_timeout = 3 * ssh_settings.SILENCE_LIMIT
        # The server renews the keys. When paramiko starts that, it deadlocks if a channel closes meanwhile.
        self.packetizer.REKEY_BYTES = 1 << 40
        self.packetizer.REKEY_PACKETS = 1 << 31

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        return self._known_hosts.order(tuple(self.get_security_options().key_types))


@contextlib.contextmanager
def _turn(first_hop: str) -> Iterator[None]:
    with _turns_lock:
        turns = _turns[first_hop]
    over = threading.Event()

    def pass_on() -> None:
        over.wait(LONGEST_TURN)
        turns.release()

    turns.acquire()
    in_background(pass_on)
    try:
        yield
    finally:
        over.set()


class Wire:
    """As much of a socket as paramiko uses.

    Silence is counted in timeouts of a second, not by the clock, so that a controller that was suspended
    does not blame its nodes.
    """

    def __init__(self, settings: SshSettings) -> None:
        self.failure = ""
        self.went_silent = False
        self._closed = False
        self._silent_reads = self._silent_writes = 0
        self._patience = settings.connect_timeout
        self._proxy: subprocess.Popen[bytes] | None = None
        if settings.proxy:
            self._socket, theirs = socket.socketpair()
            self._proxy_errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
            self._errors_lock = threading.Lock()  # paramiko's thread closes the wire too.
            with theirs:
                self._proxy = subprocess.Popen(
                    settings.proxy,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._proxy_errors,
                    start_new_session=True,
                )
        else:
            self._socket = socket.create_connection((settings.host, settings.port), self._patience)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.settimeout(1)

    def settimeout(self, seconds: float) -> None:
        """paramiko would wake ten times a second to see whether it was closed. `close` wakes it instead."""

    def recv(self, size: int) -> bytes:
        try:
            data = self._socket.recv(size)
        except TimeoutError:
            self._silent_reads += 1
            self._check_silence()
            raise
        self._silent_reads = self._silent_writes = 0
        self._patience = ssh_settings.SILENCE_LIMIT
        if not data:
            self._note_proxy_errors()
        return data

    def send(self, data: bytes) -> int:
        try:
            sent = self._socket.send(data)
        except TimeoutError:
            self._silent_writes += 1
            self._check_silence()
            raise
        self._silent_writes = 0
        return sent

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        if self._proxy:
            self._note_proxy_errors()
            self._proxy.kill()
            self._proxy.wait()
            with self._errors_lock:
                self._proxy_errors.close()

    def _check_silence(self) -> None:
        if max(self._silent_reads, self._silent_writes) >= self._patience:
            self.went_silent = True
            self.failure = f"no answer for {self._patience} s"
            self._socket.shutdown(socket.SHUT_RDWR)

    def _note_proxy_errors(self) -> None:
        if self._proxy and not self.failure:
            # Another thread may have closed the wire first.
            with self._errors_lock, contextlib.suppress(ValueError, OSError):
                self._proxy_errors.seek(0)
                lines = self._proxy_errors.read(1 << 16).decode(errors="replace").splitlines()
                self.failure = self.failure or " ".join(lines[-3:]).strip()
