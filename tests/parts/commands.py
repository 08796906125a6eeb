"""Runs commands through a connection, and `farm` itself, with pipes or on a pseudo-terminal."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios

from farm.system import processes
from tests.parts.loopback import wait_until

FARM = [sys.executable, "-m", "farm"]


def run(connection, *argv):
    """The status, stdout and stderr."""
    with contextlib.closing(connection.start(argv)) as process:
        process.close_input()
        stdout = read_all(process)
        status, stderr = process.wait()
    return status, stdout, stderr


def read_all(process):
    return b"".join(iter(lambda: process.read(1 << 20), b""))


def farm(*arguments, stdin=b""):
    return subprocess.run([*FARM, *map(str, arguments)], input=stdin, capture_output=True)


def is_running(pid):
    return processes.stat(int(pid)) is not None


class Terminal:
    def __init__(self, *arguments):
        self._screen = b""
        self._master, slave = os.openpty()
        self.resize(24, 80)
        # A background job ignores SIGINT, and so would all that it starts.
        argv = ["env", "--default-signal=INT", "setsid", "--ctty", *FARM, *map(str, arguments)]
        env = os.environ | {"TERM": "xterm"}
        self.process = subprocess.Popen(argv, stdin=slave, stdout=slave, stderr=slave, env=env)
        os.close(slave)

    def type(self, text):
        os.write(self._master, text.encode())

    def resize(self, rows, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def expect(self, text):
        wait_until(lambda: self.shows(text), f"{text!r} on the terminal", 60)
        self._screen = self._screen.partition(text.encode())[2]

    def shows(self, text):
        with contextlib.suppress(OSError):
            while select.select([self._master], [], [], 0)[0]:
                self._screen += os.read(self._master, 1 << 16)
        return text.encode() in self._screen

    def close(self):
        os.close(self._master)
        self.process.terminate()
        self.process.wait()
