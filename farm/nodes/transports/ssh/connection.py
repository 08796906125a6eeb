"""A node behind sshd, and the commands that run on it."""

import contextlib
import math
import re
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import paramiko

from farm.config.fleet import NodeSpec
from farm.errors import FarmError, FleetError, LoginRefused
from farm.nodes.transports.local import STDERR_TAIL
from farm.nodes.transports.quoting import through_login_shell
from farm.nodes.transports.ssh import settings as ssh_settings
from farm.nodes.transports.ssh.client import ClientChannel, ClientLink
from farm.nodes.transports.ssh.identities import NoKeyAccepted
from farm.nodes.transports.ssh.link import BROKEN, Link
from farm.nodes.transports.ssh.settings import SshSettings, resolve_settings
from farm.system.threads import in_background

MAX_LINKS = 32
KILL_TIMEOUT = 5

AnyLink = Link | ClientLink
AnyChannel = paramiko.Channel | ClientChannel

PACKET = 32768 - 64
"""The most that paramiko sends at once. Given more, it copies the remainder again for each packet."""
GRACE = 0.5
"""How long a command that is closed has to end by itself. Most have just given their answer."""
SLOW_LOGIN = 5
START = re.compile(rb"<farm-start (\d+)>")


class SshConnection:
    """Connects on first use, and opens more links when sshd's limit of sessions on each is reached."""

    def __init__(self, spec: NodeSpec, ssh_config: Path | None) -> None:
        self._spec = spec
        self._ssh_config = ssh_config
        self._links: list[AnyLink] = []
        self._dialling = threading.Lock()
        self._last_failure: tuple[float, FleetError] | None = None
        """Calls from before this time get this error, and do not dial."""
        self._first_login: float | None = None
        """The seconds that it took."""

    def start(self, argv: Sequence[str], on_stderr: Callable[[bytes], object] | None = None) -> "SshProcess":
        """With `on_stderr`, stderr goes there as it comes, instead of to `wait`."""
        link, channel = self._execute(command_line(argv))
        return SshProcess(link, channel, self._kill_group, on_stderr)

    def close(self) -> None:
        links, self._links = self._links, []
        for link in links:
            link.close()

    def _execute(self, command: str) -> tuple[AnyLink, AnyChannel]:
        full: set[AnyLink] = set()
        while len(full) < MAX_LINKS:
            link = self._link_other_than(full)
            if channel := link.execute(command):
                return link, channel
            full.add(link)
        remedy = "Raise `MaxSessions` in its sshd_config."
        raise FleetError("sshd refuses to start another session", place=self._spec.name, remedy=remedy)

    def _link_other_than(self, full: set[AnyLink]) -> AnyLink:
        asked = time.monotonic()
        with self._dialling:
            self._links = [link for link in self._links if link.is_open]
            for link in self._links:
                if link not in full:
                    return link
            if self._last_failure and self._last_failure[0] > asked:
                # Or each thread that queued here would sit out the timeout again, in turn.
                raise self._last_failure[1]
            try:
                link = self._dial()
            except FleetError as error:
                pause = error.PAUSE if isinstance(error, LoginRefused) else 0
                self._last_failure = time.monotonic() + pause, error
                raise
            self._links.append(link)
            return link

    def _dial(self) -> AnyLink:
        """A long `ConnectTimeout` is for the first login. Later it would hide that a node has died."""
        settings, began = resolve_settings(self._spec, self._ssh_config), time.monotonic()
        if self._first_login is not None:
            enough = math.ceil(self._first_login) + ssh_settings.SILENCE_LIMIT
            return self._log_in(replace(settings, connect_timeout=min(settings.connect_timeout, enough)))
        link = self._log_in(settings)
        self._first_login = time.monotonic() - began
        return link

    def _log_in(self, settings: SshSettings) -> AnyLink:
        try:
            return Link(settings)
        except NoKeyAccepted:
            if (link := ClientLink(settings)).can_log_in():
                return link
            raise

    def _kill_group(self, group: int) -> None:
        _, channel = self._execute(through_login_shell(f"kill -s TERM -- -{group}"))
        with contextlib.suppress(*BROKEN), contextlib.closing(channel):
            channel.status_event.wait(KILL_TIMEOUT)


def command_line(argv: Sequence[str]) -> str:
    """Marks where the login shell's chatter ends, and tells the process group.

    The outer shell stays, to turn death by a signal into a status: paramiko would report none.
    """
    mark = 'printf "<farm-start %s>" $$'
    return through_login_shell(f"{mark}; {mark} >&2; (exec {shlex.join(argv)}); exit $?")


class SshProcess:
    """This command runs on a node, and is fed and read through an SSH channel."""

    def __init__(
        self,
        link: AnyLink,
        channel: AnyChannel,
        kill_group: Callable[[int], None],
        on_stderr: Callable[[bytes], object] | None,
    ) -> None:
        self._link = link
        self._channel = channel
        self._kill_group = kill_group
        self._group: int | None = None
        self._started = threading.Event()
        self._stdout = self._after_start(channel.recv)
        self._unread = b""
        self._stderr = b""
        # Unread stderr would use up the window that it shares with stdout.
        self._stderr_reader = in_background(self._read_stderr, on_stderr)

    def write(self, data: bytes) -> None:
        try:
            for start in range(0, len(data), PACKET):
                self._channel.sendall(data[start : start + PACKET])
        except BROKEN:
            raise (BrokenPipeError() if self._channel.eof_received else self._link.lost()) from None

    def close_input(self) -> None:
        with contextlib.suppress(*BROKEN):
            self._channel.shutdown_write()

    def read(self, size: int) -> bytes:
        block = self._unread or next(self._stdout, b"")
        if not block and not self._channel.eof_received:
            raise self._link.lost()
        self._unread = block[size:]
        return block[:size]

    def wait(self) -> tuple[int, bytes]:
        status = self._channel.recv_exit_status()
        if status < 0:
            raise self._link.lost()
        self._stderr_reader.join()
        return status, self._stderr

    def close(self) -> None:
        """Ends the command and its children too, which closing the channel would not."""
        if not self._channel.status_event.wait(GRACE) and self._link.is_open:
            self._started.wait(SLOW_LOGIN)
            if self._group:
                with contextlib.suppress(FarmError):
                    self._kill_group(self._group)
        with contextlib.suppress(*BROKEN):
            self._channel.close()

    def _read_stderr(self, on_stderr: Callable[[bytes], object] | None) -> None:
        for block in self._after_start(self._channel.recv_stderr):
            if on_stderr:
                on_stderr(block)
            else:
                self._stderr = (self._stderr + block)[-STDERR_TAIL:]

    def _after_start(self, receive: Callable[[int], bytes]) -> Iterator[bytes]:
        chatter = b""
        with contextlib.suppress(*BROKEN):  # The missing end of file tells the reader.
            while not (start := START.search(chatter)):
                if not (block := receive(1 << 16)):
                    self._stderr += chatter  # The command never ran, and this may say why.
                    return
                chatter = chatter[-STDERR_TAIL:] + block
            self._group = int(start[1])
            self._started.set()
            if rest := chatter[start.end() :]:
                yield rest
            while block := receive(1 << 20):
                yield block
