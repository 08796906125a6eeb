"""This machine as a node."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence

STDERR_TAIL = 16384


class LocalProcess:
    """A command that runs on this machine."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        # A session of its own: Ctrl-C is for the controller, which then ends the work in good order.
        self._process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._stderr, start_new_session=True
        )
        assert self._process.stdin
        assert self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout

    def write(self, data: bytes) -> None:
        self._stdin.write(data)
        self._stdin.flush()

    def close_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()

    def read(self, size: int) -> bytes:
        return os.read(self._stdout.fileno(), size)

    def wait(self) -> tuple[int, bytes]:
        status = self._process.wait()
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - STDERR_TAIL))
        return status, self._stderr.read()

    def close(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGTERM)
        self._process.wait()
        self.close_input()
        self._stdout.close()
        self._stderr.close()


class LocalConnection:
    """Starts commands on this machine, which needs no connecting."""

    def start(self, argv: Sequence[str]) -> LocalProcess:
        return LocalProcess(argv)

    def close(self) -> None:
        pass
