"""Many TCP connections over one pipe. The relay on a node and the controller each run one end."""

import contextlib
import queue
import socket
import struct
import threading
from typing import Callable, Dict, Iterator, Tuple

from farm.system.threads import in_background

FRAME_HEADER = struct.Struct(">cI")
"""A frame's kind and the size of its body."""
OPEN, BYTES, TAKEN, RESET, PING = b"o", b"b", b"t", b"r", b"p"
"""BYTES with no bytes ends one direction of a stream."""
NUMBER = struct.Struct(">I")
BLOCK = 1 << 18
WINDOW = 8 << 20
"""Bytes of a stream that may be under way. So a peer that stops reading holds up no stream but its own."""

Send = Callable[[bytes, bytes], None]


def read_frames(read: Callable[[int], bytes]) -> Iterator[Tuple[bytes, bytes]]:
    """`read` returns whatever has come, up to a size, and nothing at the end."""
    buffer = bytearray()
    for block in iter(lambda: read(1 << 20), b""):
        buffer += block
        while len(buffer) >= FRAME_HEADER.size:
            kind, size = FRAME_HEADER.unpack_from(buffer)
            end = FRAME_HEADER.size + size
            if len(buffer) < end:
                break
            yield kind, bytes(buffer[FRAME_HEADER.size : end])
            del buffer[:end]


class Streams:
    """One end of the pipe, which sorts its frames into connections."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._sending = threading.Lock()
        self._streams: Dict[int, _Stream] = {}

    def send(self, kind: bytes, number: int = 0, payload: bytes = b"") -> None:
        with self._sending:
            self._send(kind, NUMBER.pack(number) + payload)

    def add(self, number: int, peer: socket.socket, announce: bool = False) -> None:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = self._streams[number] = _Stream(peer, lambda kind, payload: self.send(kind, number, payload))
        if announce:
            self.send(OPEN, number)

        def carry() -> None:
            stream.carry()
            del self._streams[number]

        in_background(carry)

    def receive(self, kind: bytes, body: bytes) -> None:
        """Never waits, so that both ends always drain the pipe."""
        stream = self._streams.get(NUMBER.unpack_from(body)[0])
        if stream and kind == BYTES:
            stream.deliver(body[NUMBER.size :])
        elif stream and kind == TAKEN:
            stream.allow(NUMBER.unpack_from(body, NUMBER.size)[0])
        elif stream and kind == RESET:
            stream.abort()

    def close(self) -> None:
        for stream in list(self._streams.values()):
            stream.abort()


class _Stream:
    """One connection, copied both ways within a window of bytes."""

    def __init__(self, peer: socket.socket, send: Send) -> None:
        self._inbox: "queue.Queue[bytes]" = queue.Queue()
        self._peer = peer
        self._send = send
        self._allowed = WINDOW
        self._taken = 0
        self._aborted = False
        self._changed = threading.Condition()

    def carry(self) -> None:
        with self._peer:
            inward = in_background(self._guard, self._to_peer)
            self._guard(self._from_peer)
            inward.join()

    def deliver(self, block: bytes) -> None:
        # Skipping the queue saves waking a thread, which is most of what a small message costs.
        if block and not self._inbox.unfinished_tasks and self._taken < WINDOW // 4:
            with contextlib.suppress(OSError):
                sent = self._peer.send(block, socket.MSG_DONTWAIT)
                self._taken += sent
                block = block[sent:]
            if not block:
                return
        self._inbox.put(block)

    def allow(self, size: int) -> None:
        with self._changed:
            self._allowed += size
            self._changed.notify()

    def abort(self) -> None:
        """What has arrived is still delivered."""
        with self._changed:
            self._aborted = True
            self._changed.notify()
        self._inbox.put(b"")
        with contextlib.suppress(OSError):
            self._peer.shutdown(socket.SHUT_RD)

    def _guard(self, copy: Callable[[], None]) -> None:
        try:
            copy()
        except OSError:
            self.abort()
            with contextlib.suppress(OSError):
                self._send(RESET, b"")

    def _from_peer(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._allowed > 0 or self._aborted)
            block = self._peer.recv(BLOCK)
            if self._aborted:
                return
            self.allow(-len(block))
            self._send(BYTES, block)
            if not block:
                return

    def _to_peer(self) -> None:
        for block in iter(self._inbox.get, b""):
            self._peer.sendall(block)
            self._taken += len(block)
            if self._taken >= WINDOW // 4:
                self._send(TAKEN, NUMBER.pack(self._taken))
                self._taken = 0
            self._inbox.task_done()
        self._peer.shutdown(socket.SHUT_WR)
