"""Just enough of HTTP/2 for gRPC, since a node has no library for either."""

import socket
import struct
from typing import Iterable, NamedTuple, Tuple

from farm.agent.net.protobuf import varint

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS, PRIORITY = 4, 32
MAX_FRAME = 16384
FIRST_WINDOW, WIDE_WINDOW, INITIAL_WINDOW_SIZE = 65535, 1 << 30, 4
MESSAGE_HEAD = struct.Struct(">BI")
"""Before each of gRPC's messages: whether it is compressed, and its size."""


class Frame(NamedTuple):
    """The unit of an HTTP/2 connection."""

    kind: int
    flags: int
    stream: int
    payload: bytes

    def __bytes__(self) -> bytes:
        return struct.pack(">IBI", len(self.payload) << 8 | self.kind, self.flags, self.stream) + self.payload

    @property
    def ends_stream(self) -> bool:
        return self.kind in (DATA, HEADERS) and bool(self.flags & END_STREAM)

    @property
    def acknowledgement(self) -> bytes:
        """Empty for the frames that need none."""
        if self.kind not in (SETTINGS, PING) or self.flags & ACK:
            return b""
        return bytes(Frame(self.kind, ACK, 0, self.payload if self.kind == PING else b""))


def widen(stream: int, size: int) -> bytes:
    """Lets the peer send that much more."""
    return bytes(Frame(WINDOW_UPDATE, 0, stream, struct.pack(">I", size)))


def greeting() -> bytes:
    settings = Frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, WIDE_WINDOW))
    return bytes(settings) + widen(0, WIDE_WINDOW)


def headers(stream: int, pairs: Iterable[Tuple[str, str]], flags: int = 0) -> bytes:
    block = b"".join(b"\0" + _literal(name.lower()) + _literal(value) for name, value in pairs)
    return bytes(Frame(HEADERS, END_HEADERS | flags, stream, block))


def framed(message: bytes) -> bytes:
    return MESSAGE_HEAD.pack(0, len(message)) + message


def read_frame(connection: socket.socket) -> Frame:
    head, flags, stream = struct.unpack(">IBI", read_exactly(connection, 9))
    if head >> 8 > MAX_FRAME:
        raise ConnectionError("the other end does not speak gRPC")
    return Frame(head & 255, flags, stream, read_exactly(connection, head >> 8))


def read_exactly(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        block = connection.recv(size - len(data))
        if not block:
            raise ConnectionResetError("the other end closed the connection")
        data += block
    return data


def _literal(text: str) -> bytes:
    data = text.encode()
    return (bytes([len(data)]) if len(data) < 127 else b"\x7f" + varint(len(data) - 127)) + data
