"""A node behind sshd."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from farm.config.fleet import NodeSpec
from farm.errors import FleetError, LoginRefused
from farm.nodes.transports.quoting import through_login_shell
from farm.nodes.transports.ssh.client import ClientLink
from farm.nodes.transports.ssh.link import BROKEN, Link
from farm.nodes.transports.ssh.process import AnyChannel, AnyLink, SshProcess, command_line
from farm.nodes.transports.ssh.settings import resolve_settings

MAX_LINKS = 32
KILL_TIMEOUT = 5


class SshConnection:
    """Connects on first use, and opens more links when sshd's limit of sessions on each is reached."""

    def __init__(self, spec: NodeSpec, ssh_config: Path | None) -> None:
        self._spec = spec
        self._ssh_config = ssh_config
        self._links: list[AnyLink] = []
        self._dialling = threading.Lock()
        self._last_failure: tuple[float, FleetError] | None = None

    def start(self, argv: Sequence[str], on_stderr: Callable[[bytes], object] | None = None) -> SshProcess:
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
                self._last_failure = time.monotonic(), error
                raise
            self._links.append(link)
            return link

    def _dial(self) -> AnyLink:
        settings = resolve_settings(self._spec, self._ssh_config)
        try:
            return Link(settings)
        except LoginRefused:
            if (link := ClientLink(settings)).can_log_in():
                return link
            raise

    def _kill_group(self, group: int) -> None:
        _, channel = self._execute(through_login_shell(f"kill -s TERM -- -{group}"))
        with contextlib.suppress(*BROKEN), contextlib.closing(channel):
            channel.status_event.wait(KILL_TIMEOUT)
