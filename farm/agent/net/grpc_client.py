"""Just enough HTTP/2 for unary gRPC calls, since a node has no gRPC library.

Response headers are never decoded: a call that brings a message succeeded, and one that does not was refused.
"""

import os
import socket
import struct
import tempfile
import time
from typing import Mapping, Optional, Tuple
from urllib.parse import urlsplit

from farm.agent.net.protobuf import varint
from farm.agent.protocol.bazel import Remote
from farm.system import files

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
MAX_FRAME = 16384
FIRST_WINDOW, WIDE_WINDOW, INITIAL_WINDOW_SIZE = 65535, 1 << 30, 4
PORTS = {"grpc": 80, "http": 80, "grpcs": 443, "https": 443}


def dial(remote: Remote, timeout: float) -> socket.socket:
    url = urlsplit(remote.url)
    connection = socket.create_connection((url.hostname, url.port or PORTS[url.scheme]), timeout)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if url.scheme != "grpcs":
        return connection
    import ssl

    context = ssl.create_default_context(cadata=remote.pems.get("ca_certificate"))
    context.set_alpn_protocols(["h2"])
    if remote.pems.get("client_key"):
        with tempfile.TemporaryDirectory() as folder:
            identity = os.path.join(folder, "identity.pem")
            files.write_text(identity, remote.pems["client_certificate"] + "\n" + remote.pems["client_key"])
            context.load_cert_chain(identity)
    return context.wrap_socket(connection, server_hostname=url.hostname)


class Channel:
    """Connects when first used, and again after any `OSError`."""

    def __init__(self, remote: Remote, timeout: float) -> None:
        self._remote = remote
        self._timeout = timeout
        self._socket: Optional[socket.socket] = None
        self._stream = -1
        self._deadline = 0.0
        self._window = self._stream_window = self._initial_window = FIRST_WINDOW
        """The bytes that the server will take on the connection, on this call, and on a new one."""

    def call(
        self, method: str, request: bytes, headers: Optional[Mapping[str, str]] = None
    ) -> Optional[bytes]:
        """Raises `OSError` unless the whole call ends within the timeout."""
        self._deadline = time.monotonic() + self._timeout
        try:
            connection = self._socket or self._connect()
            self._stream += 2
            self._stream_window = self._initial_window
            connection.settimeout(self._timeout)
            connection.sendall(self._headers(method, headers or {}))
            return self._exchange(connection, struct.pack(">BI", 0, len(request)) + request)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> socket.socket:
        self._socket, self._stream = dial(self._remote, self._timeout), -1
        self._window = self._initial_window = FIRST_WINDOW
        settings = _frame(SETTINGS, 0, 0, struct.pack(">HI", INITIAL_WINDOW_SIZE, WIDE_WINDOW))
        self._socket.sendall(PREFACE + settings + _frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", WIDE_WINDOW)))
        return self._socket

    def _headers(self, method: str, more: Mapping[str, str]) -> bytes:
        url = urlsplit(self._remote.url)
        headers = [
            (":method", "POST"),
            (":scheme", "https" if url.scheme == "grpcs" else "http"),
            (":path", method),
            (":authority", url.netloc),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *self._remote.headers.items(),
            *more.items(),
        ]
        block = b"".join(b"\0" + _literal(name.lower()) + _literal(value) for name, value in headers)
        return _frame(HEADERS, END_HEADERS, self._stream, block)

    def _exchange(self, connection: socket.socket, request: bytes) -> Optional[bytes]:
        unsent, body = memoryview(request), bytearray()
        while time.monotonic() < self._deadline:
            while unsent and min(self._window, self._stream_window) > 0:
                size = min(len(unsent), MAX_FRAME, self._window, self._stream_window)
                flags = END_STREAM if size == len(unsent) else 0
                connection.sendall(_frame(DATA, flags, self._stream, bytes(unsent[:size])))
                unsent = unsent[size:]
                self._window -= size
                self._stream_window -= size
            kind, flags, stream, payload = _read_frame(connection)
            self._take_control_frame(connection, kind, flags, stream, payload)
            if stream != self._stream:
                continue
            body += payload if kind == DATA else b""
            if kind == RESET or (kind in (DATA, HEADERS) and flags & END_STREAM):
                if body:
                    connection.sendall(_frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", len(body))))
                if unsent:  # It was refused early, and its stream is left half open.
                    self.close()
                return bytes(body[5:]) if body else None
        raise socket.timeout("the call took too long")

    def _take_control_frame(
        self, connection: socket.socket, kind: int, flags: int, stream: int, payload: bytes
    ) -> None:
        if kind == GO_AWAY:
            raise ConnectionResetError("the server is going away")
        if kind in (SETTINGS, PING) and not flags & ACK:
            connection.sendall(_frame(kind, ACK, 0, payload if kind == PING else b""))
        if kind == SETTINGS:
            size = dict(struct.iter_unpack(">HI", payload)).get(INITIAL_WINDOW_SIZE, self._initial_window)
            self._stream_window += size - self._initial_window
            self._initial_window = size
        elif kind == WINDOW_UPDATE:
            self._window += 0 if stream else int.from_bytes(payload, "big")
            self._stream_window += int.from_bytes(payload, "big") if stream == self._stream else 0


def _literal(text: str) -> bytes:
    data = text.encode()
    return (bytes([len(data)]) if len(data) < 127 else b"\x7f" + varint(len(data) - 127)) + data


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def _read_frame(connection: socket.socket) -> Tuple[int, int, int, bytes]:
    head, flags, stream = struct.unpack(">IBI", _read(connection, 9))
    if head >> 8 > MAX_FRAME:
        raise ConnectionError("the server does not speak gRPC")
    return head & 255, flags, stream, _read(connection, head >> 8)


def _read(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        block = connection.recv(size - len(data))
        if not block:
            raise ConnectionResetError("the server closed the connection")
        data += block
    return data
