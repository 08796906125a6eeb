"""The node's end of a tunnel: listens on loopback, and carries each connection over this call's pipe.

Unlike sshd's own forwarding, it works where that is forbidden and inside a Slurm allocation, and it gives its
port up to a successor at once, where sshd may hold it for hours after a partition.
"""

import contextlib
import errno
import hmac
import io
import itertools
import os
import random
import socket
import threading
import time
from typing import Optional, cast

from farm.agent.protocol.host import RELAY, RelayRequest
from farm.agent.protocol.operation import Call, Refusal
from farm.system.streams import Streams, read_frames
from farm.system.threads import in_background

PORTS = range(20000, 32768)
"""Below the kernel's own choices, so that no outgoing connection takes the port while it is free."""
SILENCE_LIMIT = 120
ATTEMPTS = 100


@RELAY.serves
def serve(request: RelayRequest, call: Call[int]) -> None:
    secret = request.secret.encode()
    listener = _listen(request.port, secret)
    port = listener.getsockname()[1]
    handover = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    with contextlib.suppress(OSError):  # Without it, a successor waits for SILENCE_LIMIT.
        handover.bind(_handover_address(port))
    heard = threading.Event()
    streams = Streams(call.send)
    call.event(port)
    in_background(_accept, listener, streams)
    in_background(_yield_to_successor, handover, secret)
    in_background(_end_in_silence, heard)
    for kind, body in read_frames(cast(io.BufferedReader, call.upload).read1):
        heard.set()
        streams.receive(kind, body)
    os._exit(0)  # No one is left to read a reply.


def _listen(port: Optional[int], secret: bytes) -> socket.socket:
    for _ in range(ATTEMPTS):
        listener = socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(("127.0.0.1", port or random.choice(PORTS)))
            listener.listen(128)
            return listener
        except OSError as error:
            listener.close()
            if error.errno != errno.EADDRINUSE:
                raise
        if port:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ask, contextlib.suppress(OSError):
                ask.sendto(secret, socket.MSG_DONTWAIT, _handover_address(port))
            time.sleep(0.05)
    raise Refusal(
        f"another program holds port {port}, which leads to the cache", "End it, or start a new run."
    )


def _handover_address(port: int) -> str:
    return f"\0farm-relay-{port}"


def _accept(listener: socket.socket, streams: Streams) -> None:
    for number in itertools.count(1):
        try:
            streams.add(number, listener.accept()[0], announce=True)
        except OSError:  # Out of descriptors, perhaps, until a stream ends.
            time.sleep(0.1)


def _yield_to_successor(handover: socket.socket, secret: bytes) -> None:
    while not hmac.compare_digest(handover.recv(256), secret):
        pass
    handover.close()  # First, so that whoever gets the port can have this address too.
    os._exit(0)


def _end_in_silence(heard: threading.Event) -> None:
    while heard.wait(SILENCE_LIMIT):
        heard.clear()
        time.sleep(1)
    os._exit(0)
