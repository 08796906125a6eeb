"""Calls of gRPC methods that give one answer.

Response headers are never decoded: a call that brings a message succeeded, and one that does not was refused.
"""

import os
import socket
import struct
import tempfile
import time
from typing import Mapping, Optional
from urllib.parse import urlsplit

from farm.agent.net import http2
from farm.agent.net.http2 import FIRST_WINDOW, Frame
from farm.agent.protocol.bazel import Remote
from farm.system import files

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
        return self.send(method, memoryview(http2.framed(request)), headers)

    def send(
        self,
        method: str,
        messages: memoryview,
        headers: Optional[Mapping[str, str]] = None,
        longer: float = 0,
    ) -> Optional[bytes]:
        """A call whose messages are framed already, and which may take some seconds `longer`."""
        self._deadline = time.monotonic() + self._timeout + longer
        try:
            connection = self._socket or self._connect()
            self._stream += 2
            self._stream_window = self._initial_window
            connection.settimeout(self._timeout)
            connection.sendall(self._headers(method, headers or {}))
            return self._exchange(connection, messages)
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
        self._socket.sendall(http2.PREFACE + http2.greeting())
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
        return http2.headers(self._stream, headers)

    def _exchange(self, connection: socket.socket, unsent: memoryview) -> Optional[bytes]:
        body = bytearray()
        while time.monotonic() < self._deadline:
            while unsent and min(self._window, self._stream_window) > 0:
                size = min(len(unsent), http2.MAX_FRAME, self._window, self._stream_window)
                flags = http2.END_STREAM if size == len(unsent) else 0
                connection.sendall(bytes(Frame(http2.DATA, flags, self._stream, bytes(unsent[:size]))))
                unsent = unsent[size:]
                self._window -= size
                self._stream_window -= size
            frame = http2.read_frame(connection)
            self._take_control_frame(connection, frame)
            if frame.stream != self._stream:
                continue
            body += frame.payload if frame.kind == http2.DATA else b""
            if frame.kind == http2.RESET or frame.ends_stream:
                if body:
                    connection.sendall(http2.widen(0, len(body)))
                if unsent:  # It was refused early, and its stream is left half open.
                    self.close()
                return bytes(body[http2.MESSAGE_HEAD.size :]) if body else None
        raise socket.timeout("the call took too long")

    def _take_control_frame(self, connection: socket.socket, frame: Frame) -> None:
        if frame.kind == http2.GO_AWAY:
            raise ConnectionResetError("the server is going away")
        if frame.acknowledgement:
            connection.sendall(frame.acknowledgement)
        if frame.kind == http2.SETTINGS:
            settings = dict(struct.iter_unpack(">HI", frame.payload))
            size = settings.get(http2.INITIAL_WINDOW_SIZE, self._initial_window)
            self._stream_window += size - self._initial_window
            self._initial_window = size
        elif frame.kind == http2.WINDOW_UPDATE:
            more = int.from_bytes(frame.payload, "big")
            self._window += 0 if frame.stream else more
            self._stream_window += more if frame.stream == self._stream else 0
