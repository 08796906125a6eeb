"""Just enough HTTP/2 for small unary gRPC calls, since a node has no gRPC library.

Response headers are never decoded: a call that brings a message succeeded, and one that does not was refused.
"""

import os
import socket
import struct
import tempfile
from typing import Optional, Tuple
from urllib.parse import urlsplit

from farm.agent.protocol.bazel import Remote
from farm.system import files

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, GO_AWAY, WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
END_STREAM = ACK = 1
END_HEADERS = 4
MAX_FRAME = 16384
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

    def call(self, method: str, request: bytes) -> Optional[bytes]:
        try:
            if not self._socket:
                self._socket, self._stream = dial(self._remote, self._timeout), -1
                self._socket.sendall(PREFACE + _frame(SETTINGS, 0, 0, b""))
            self._stream += 2
            self._socket.sendall(self._request(method, request))
            return self._response(self._socket)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _request(self, method: str, request: bytes) -> bytes:
        url = urlsplit(self._remote.url)
        headers = [
            (":method", "POST"),
            (":scheme", "https" if url.scheme == "grpcs" else "http"),
            (":path", method),
            (":authority", url.netloc),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *self._remote.headers.items(),
        ]
        block = b"".join(b"\0" + _literal(name.lower()) + _literal(value) for name, value in headers)
        frames = _frame(HEADERS, END_HEADERS, self._stream, block)
        body = struct.pack(">BI", 0, len(request)) + request
        for start in range(0, len(body), MAX_FRAME):
            flags = END_STREAM if start + MAX_FRAME >= len(body) else 0
            frames += _frame(DATA, flags, self._stream, body[start : start + MAX_FRAME])
        return frames

    def _response(self, connection: socket.socket) -> Optional[bytes]:
        body = b""
        while True:
            kind, flags, stream, payload = _read_frame(connection)
            if kind == GO_AWAY:
                raise ConnectionResetError("the server is going away")
            if kind in (SETTINGS, PING) and not flags & ACK:
                connection.sendall(_frame(kind, ACK, 0, payload if kind == PING else b""))
            if kind == DATA and payload:
                body += payload
                connection.sendall(_frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", len(payload))))
            if stream == self._stream and (kind == RESET or (kind in (DATA, HEADERS) and flags & END_STREAM)):
                return body[5:] if body else None


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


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
