"""A command on an SSH channel."""

import contextlib
import re
import shlex
import threading
from collections.abc import Callable, Iterator, Sequence

import paramiko

from farm.errors import FarmError
from farm.nodes.transports.local import STDERR_TAIL
from farm.nodes.transports.quoting import through_login_shell
from farm.nodes.transports.ssh.client import ClientChannel, ClientLink
from farm.nodes.transports.ssh.link import BROKEN, Link
from farm.system.threads import in_background

AnyLink = Link | ClientLink
AnyChannel = paramiko.Channel | ClientChannel

PACKET = 32768 - 64
"""The most that paramiko sends at once. Given more, it copies the remainder again for each packet."""
GRACE = 0.5
"""How long a command that is closed has to end by itself. Most have just given their answer."""
SLOW_LOGIN = 5
START = re.compile(rb"<farm-start (\d+)>")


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
