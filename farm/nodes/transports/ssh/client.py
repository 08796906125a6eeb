"""OpenSSH's own client, standing in for paramiko where only it can log in.

That is so with Kerberos, a hardware key, or a ControlMaster that a person opened with a second factor, as
on the login hosts of most clusters. Each command then costs a process.
"""

import contextlib
import os
import subprocess
import threading

from farm.errors import NodeLost
from farm.nodes.transports.ssh.settings import SSH_FAILED, SshSettings
from farm.system.threads import in_background

OPTIONS = ("-T", "-oBatchMode=yes", "-oControlMaster=no", "-oRemoteCommand=none", "-oClearAllForwardings=yes")


class ClientLink:
    """This link runs each command through an `ssh` process of its own."""

    def __init__(self, settings: SshSettings) -> None:
        self.is_open = True
        self._settings = settings
        self._channels: list[ClientChannel] = []

    def can_log_in(self) -> bool:
        nowhere = subprocess.DEVNULL
        return subprocess.call(self._argv("true"), stdin=nowhere, stdout=nowhere, stderr=nowhere) == 0

    def execute(self, command: str) -> "ClientChannel":
        channel = ClientChannel(self._argv(command))
        self._channels = [other for other in self._channels if not other.status_event.is_set()] + [channel]
        return channel

    def lost(self) -> NodeLost:
        self.is_open = False
        return NodeLost("the connection was lost", place=self._settings.node, remedy=self._settings.remedy)

    def close(self) -> None:
        self.is_open = False
        for channel in self._channels:
            channel.close()

    def _argv(self, command: str) -> list[str]:
        ssh, *destination = self._settings.command
        return [ssh, *OPTIONS, *self._settings.liveness, *destination, command]


class ClientChannel:
    """One `ssh` process, with the manners of a paramiko channel."""

    def __init__(self, argv: list[str]) -> None:
        pipe = subprocess.PIPE
        self._ssh = ssh = subprocess.Popen(
            argv, 0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        assert ssh.stdin
        assert ssh.stdout
        assert ssh.stderr
        self._stdin = ssh.stdin
        self.recv, self.recv_stderr = ssh.stdout.read, ssh.stderr.read
        self.status_event = threading.Event()
        in_background(self._await_end)

    @property
    def eof_received(self) -> bool:
        return self.recv_exit_status() >= 0

    def sendall(self, data: bytes) -> None:
        while data and not self._stdin.closed:
            data = data[os.write(self._stdin.fileno(), data) :]

    def shutdown_write(self) -> None:
        self._stdin.close()

    def recv_exit_status(self) -> int:
        self.status_event.wait()
        return -1 if self._ssh.returncode == SSH_FAILED else self._ssh.returncode

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._ssh.kill()
        self.status_event.wait()

    def _await_end(self) -> None:
        self._ssh.wait()
        self.status_event.set()
