"""The byte stream under an SSH connection: a socket or a proxy command, with a limit on silence."""

import contextlib
import socket
import subprocess
import tempfile

from farm.nodes.transports.ssh import settings as ssh_settings
from farm.nodes.transports.ssh.settings import SshSettings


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
        self._proxy: subprocess.Popen[bytes] | None = None
        if settings.proxy:
            self._socket, theirs = socket.socketpair()
            self._proxy_errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
            with theirs:
                self._proxy = subprocess.Popen(
                    settings.proxy,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=self._proxy_errors,
                    start_new_session=True,
                )
        else:
            self._socket = socket.create_connection(
                (settings.host, settings.port), ssh_settings.SILENCE_LIMIT
            )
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
            self._proxy_errors.close()

    def _check_silence(self) -> None:
        if max(self._silent_reads, self._silent_writes) >= ssh_settings.SILENCE_LIMIT:
            self.went_silent = True
            self.failure = f"no answer for {ssh_settings.SILENCE_LIMIT} s"
            self._socket.shutdown(socket.SHUT_RDWR)

    def _note_proxy_errors(self) -> None:
        if self._proxy and not self.failure:
            with contextlib.suppress(ValueError, OSError):  # Another thread closed the wire first.
                self._proxy_errors.seek(0)
                lines = self._proxy_errors.read(1 << 16).decode(errors="replace").splitlines()
                self.failure = self.failure or " ".join(lines[-3:]).strip()
