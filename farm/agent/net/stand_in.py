"""Answers Bazel in place of a cache that is away: every lookup misses, and uploads go into the outbox."""

import collections
import contextlib
import io
import socket
from typing import IO, Callable, Deque, Dict, Iterator, Tuple, Union

from farm.agent.net import http2, methods
from farm.agent.net.http2 import Frame
from farm.agent.net.outbox import KINDS, Outbox
from farm.agent.net.protobuf import field, fields, first, number_of, read_varint

NOT_FOUND, FAILED_PRECONDITION, UNIMPLEMENTED = 5, 9, 12
"""Bazel tries none of these again."""
SHA256 = ZSTD = 1
CAPABILITIES = (
    field(1, field(1, SHA256) + field(2, field(1, True)) + field(5, 2) + field(6, ZSTD))
    + field(4, field(1, 2))
    + field(5, field(1, 2) + field(2, 3))
)
LARGEST_ANSWER = 1 << 19
"""Half of the window that Bazel opens with, so that no answer has to wait for more."""
STATIC_HEADERS, MOST_REMEMBERED = 61, 128


class HeaderReader:
    """Finds the method in each call's headers. Bazel 4 and later send it with no Huffman coding."""

    def __init__(self) -> None:
        self._remembered: Deque[bytes] = collections.deque(maxlen=MOST_REMEMBERED)

    def method(self, block: bytes) -> str:
        paths = [value for value in self._values(block) if value.startswith(b"/")]
        return paths[0].decode(errors="replace") if paths else ""

    def _values(self, block: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(block):
            head = block[at]
            if head & 0x80:  # The whole header is named by its index.
                index, at = _read_number(block, at, 0x7F)
                yield self._remembered[index - STATIC_HEADERS - 1] if index > STATIC_HEADERS else b""
            elif head & 0xE0 == 0x20:  # The table changes its size, which moves no index.
                at = _read_number(block, at, 0x1F)[1]
            else:
                name, at = _read_number(block, at, 0x3F if head & 0x40 else 0x0F)
                value, at = _read_text(block, at if name else _read_text(block, at)[1])
                if head & 0x40:
                    self._remembered.appendleft(value)
                yield value


def _read_number(block: bytes, at: int, mask: int) -> Tuple[int, int]:
    if block[at] & mask < mask:
        return block[at] & mask, at + 1
    rest, end = read_varint(block, at + 1)
    return mask + rest, end


def _read_text(block: bytes, at: int) -> Tuple[bytes, int]:
    size, start = _read_number(block, at, 0x7F)
    return b"" if block[at] & 0x80 else block[start : start + size], start + size


class StandIn:
    """Serves one connection. It calls `before_losing` before it says that a blob is gone."""

    def __init__(
        self, connection: socket.socket, outbox: Outbox, before_losing: Callable[[], object]
    ) -> None:
        self._connection, self._outbox, self._before_losing = connection, outbox, before_losing
        self._headers = HeaderReader()
        self._calls: Dict[int, Tuple[str, IO[bytes]]] = {}

    def serve(self) -> None:
        """Ends with an `OSError`, when the connection does."""
        http2.read_exactly(self._connection, len(http2.PREFACE))
        self._connection.sendall(http2.greeting())
        try:
            while True:
                self._connection.sendall(self._take(http2.read_frame(self._connection)))
        finally:
            for _, request in self._calls.values():
                request.close()

    def _take(self, frame: Frame) -> bytes:
        said = frame.acknowledgement
        if frame.kind == http2.HEADERS:
            block, last = frame.payload[5 if frame.flags & http2.PRIORITY else 0 :], frame
            while not last.flags & http2.END_HEADERS:
                last = http2.read_frame(self._connection)
                block += last.payload
            method = self._headers.method(block)
            self._calls[frame.stream] = (method, self._outbox.draft() if method in KINDS else io.BytesIO())
        elif frame.kind == http2.DATA and frame.payload:
            said += http2.widen(0, len(frame.payload))
            if frame.stream in self._calls:
                self._calls[frame.stream][1].write(frame.payload)
                said += b"" if frame.ends_stream else http2.widen(frame.stream, len(frame.payload))
        if (frame.ends_stream or frame.kind == http2.RESET) and frame.stream in self._calls:
            method, request = self._calls.pop(frame.stream)
            with request:
                said += _reply(frame.stream, self._answer(method, request)) if frame.ends_stream else b""
        return said

    def _answer(self, method: str, request: IO[bytes]) -> Union[bytes, int]:
        """A message, or else a status."""
        message = _last_message(request)
        if method in KINDS:
            with contextlib.suppress(OSError):
                self._outbox.post(method, request)
        if method == methods.WRITE:
            return field(1, number_of(first(message, 2)) + len(first(message, 10)))
        if method == methods.UPDATE_RESULT:
            return first(message, 3)
        if method == methods.FIND_MISSING:
            missing = b"".join(field(2, digest) for digest in fields(message).get(2, ()))
            return missing if len(missing) <= LARGEST_ANSWER else FAILED_PRECONDITION
        if method == methods.READ:
            self._before_losing()
        simple: Dict[str, Union[bytes, int]] = {
            methods.CAPABILITIES: CAPABILITIES,
            methods.GET_RESULT: NOT_FOUND,
            methods.READ: NOT_FOUND,
            methods.QUERY_WRITE: b"",
            methods.WRITE_BATCH: b"",
        }
        return simple.get(method, UNIMPLEMENTED)


def _last_message(request: IO[bytes]) -> bytes:
    end, message = request.tell(), b""
    request.seek(0)
    while request.tell() + http2.MESSAGE_HEAD.size <= end:
        message = request.read(http2.MESSAGE_HEAD.unpack(request.read(http2.MESSAGE_HEAD.size))[1])
    return message


def _reply(stream: int, answer: Union[bytes, int]) -> bytes:
    head = [(":status", "200"), ("content-type", "application/grpc")]
    if isinstance(answer, int):
        status = [("grpc-status", str(answer)), ("grpc-message", "the cache is away")]
        return http2.headers(stream, head + status, http2.END_STREAM)
    body = http2.framed(answer if len(answer) <= LARGEST_ANSWER else b"")
    pieces = (body[at : at + http2.MAX_FRAME] for at in range(0, len(body), http2.MAX_FRAME))
    data = b"".join(bytes(Frame(http2.DATA, 0, stream, piece)) for piece in pieces)
    return (
        http2.headers(stream, head) + data + http2.headers(stream, [("grpc-status", "0")], http2.END_STREAM)
    )
