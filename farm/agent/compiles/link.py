"""What a wrapper and its job's broker say to each other, over a socket in the node's root."""

import contextlib
import os
import socket
import struct
from typing import Iterator, NamedTuple, Sequence, Tuple, Type

from farm.agent.protocol.operation import Record, dumps, loads

FOLDER = ".farm-compiles"
"""In a node's root while a job runs. A wrapper finds it by going up from where it was started."""
SIZES = struct.Struct(">IQ")


class Arrival(NamedTuple):
    """A wrapper asks for a slot, to make `output`. A link has no `source`."""

    tool: str
    source: str
    output: str


class CompileInputs(NamedTuple):
    """All that a compile depends on, or why that cannot be known. A hit is answered with its files."""

    unshared: str = ""
    arguments: str = ""
    sources: str = ""
    programs: Sequence[str] = ()
    """The broker hashes these, since they are large and seldom change."""
    libraries: str = ""
    """The LD_LIBRARY_PATH that they run with."""


class Finish(NamedTuple):
    """The compiler has ended, and any files to keep follow. One that was killed waits to run alone."""

    status: int
    killed: bool
    seconds: float
    peak: int
    unshared: str = ""


class Go(NamedTuple):
    """The broker's answer to each of those."""


class BrokerLink:
    """One end of a wrapper's connection. Each message is a record and, perhaps, some bytes."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._reader = connection.makefile("rb")

    def send(self, record: object, payload: bytes = b"") -> None:
        head = dumps(record)
        self._socket.sendall(SIZES.pack(len(head), len(payload)) + head)
        self._socket.sendall(payload) if payload else None

    def receive(self, kind: Type[Record]) -> Tuple[Record, bytes]:
        head, payload = map(self._read, SIZES.unpack(self._read(SIZES.size)))
        return loads(kind, head), payload

    def check_open(self) -> None:
        """For the broker, while the wrapper can only be waiting."""
        with contextlib.suppress(BlockingIOError):
            self._socket.recv(1, socket.MSG_DONTWAIT)
            raise ConnectionResetError("the wrapper has gone")

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionResetError("the other end has gone")
        return data


@contextlib.contextmanager
def socket_address(root: str) -> Iterator[str]:
    """A socket's path may have only 107 bytes, so it is reached through a descriptor."""
    folder = os.open(os.path.join(root, FOLDER), os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/socket"
    finally:
        os.close(folder)
