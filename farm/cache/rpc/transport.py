"""A gRPC server on asyncio, built on the completion queue that lies under grpcio's own two servers.

`grpc.aio` spends several tasks on each call and a thread switch on each event, which nearly doubles this
server's CPU. Here the event loop takes events off the queue itself, and only an idle loop leaves the wait to
a thread. gRPC's core still does all of HTTP/2, TLS and flow control. The binding is private to grpcio, so no
other module touches it; run the protocol tests before raising grpcio's version.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any

from grpc import StatusCode
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from farm.cache import refusals
from farm.cache.limits import MAX_MESSAGE
from farm.system.threads import in_background

log = logging.getLogger(__name__)

Handler = Callable[[bytes, "Stream"], Awaitable[bytes]]
"""Gets a call's first message, and returns its last. That one goes out in a single write with the status."""

BAZELS_HEADER = "build.bazel.remote.execution.v2.requestmetadata-bin"
_NO_EVENT = cygrpc.CompletionType.queue_timeout
_NO_FLAGS = 0
_ACCEPTS_AHEAD = 32
_EVENTS_PER_TURN = 256
# Clients refuse 8 KiB of trailers, and escaping can triple a message.
_MAX_DETAILS = 2000
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE),
    # Otherwise a second server on the same port starts, and takes half of the connections.
    ("grpc.so_reuseport", 0),
    # Bazel pings while its lookups are held, which the defaults answer by hanging up.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_ping_strikes", 0),
    # A fleet's first lookups arrive together, and the defaults cancel all but a thousand or so.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
    ("grpc.server_max_unrequested_time_in_server", 600),
    ("grpc.enable_channelz", 0),
)
_STATUSES = {
    refusals.Invalid: StatusCode.INVALID_ARGUMENT,
    refusals.OutOfRange: StatusCode.OUT_OF_RANGE,
    refusals.Missing: StatusCode.NOT_FOUND,
    refusals.Damaged: StatusCode.NOT_FOUND,
    refusals.NoRoom: StatusCode.RESOURCE_EXHAUSTED,
    refusals.Unauthenticated: StatusCode.UNAUTHENTICATED,
    refusals.Forbidden: StatusCode.PERMISSION_DENIED,
    refusals.Unavailable: StatusCode.UNAVAILABLE,
    refusals.TimedOut: StatusCode.DEADLINE_EXCEEDED,
    refusals.WrongChecksum: StatusCode.ABORTED,
}


class Stream:
    """The connection of one call, for handlers that need more than its first and last message."""

    __slots__ = ("_call", "_has_headers", "_is_watched", "metadata")

    def __init__(self, call: Any, metadata: Iterable[tuple[str, str | bytes]]) -> None:
        self.metadata = metadata
        self._call = call
        self._has_headers = False
        self._is_watched = False

    async def read(self) -> bytes | None:
        """None once the client has finished, or is gone."""
        receive = cygrpc.ReceiveMessageOperation(_NO_FLAGS)
        await self._run([receive])
        message: bytes | None = receive.message()
        return message

    async def write(self, message: bytes) -> None:
        if not await self._run(self._with_headers([cygrpc.SendMessageOperation(message, _NO_FLAGS)])):
            raise asyncio.CancelledError

    def cancel_when_client_leaves(self) -> None:
        """For a handler about to wait long. Others find out when they next read or write, at no cost."""
        task, close = asyncio.current_task(), cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS)
        assert task
        self._is_watched = True
        self._call.start_server_batch([close], lambda _: close.cancelled() and task.cancel())

    def finish(self, message: bytes | None, code: int = 0, details: str = "") -> None:
        text = details.encode(errors="replace")[:_MAX_DETAILS]
        operations = [cygrpc.SendStatusFromServerOperation(None, code, text, _NO_FLAGS)]
        if message is not None:
            operations.append(cygrpc.SendMessageOperation(message, _NO_FLAGS))
        if not self._is_watched:
            operations.append(cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS))
        # The tag holds the call, which gRPC would cancel if it were released before it has been sent.
        self._call.start_server_batch(self._with_headers(operations), self._sent)

    def fail(self, status: StatusCode, details: str) -> None:
        self.finish(None, status.value[0], details)

    def _sent(self, _: object) -> None:
        self._call = None

    def _with_headers(self, operations: list[Any]) -> list[Any]:
        if not self._has_headers:
            self._has_headers = True
            operations.append(cygrpc.SendInitialMetadataOperation(None, _NO_FLAGS))
        return operations

    def _run(self, operations: list[Any]) -> "asyncio.Future[bool]":
        done = asyncio.get_running_loop().create_future()
        self._call.start_server_batch(operations, partial(_settle, done))
        return done


class GrpcServer:
    """Runs a handler for each call, tagging each operation with the function that takes its event."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._queue = cygrpc.CompletionQueue()
        self._server = cygrpc.Server(_OPTIONS, False)
        self._server.register_completion_queue(self._queue)
        self._handlers: dict[bytes, Handler] = {}
        self._running: dict[Stream, asyncio.Task[None]] = {}
        self._is_accepting = True
        self._stopped: asyncio.Future[bool] = self._loop.create_future()
        self._loop_is_idle = threading.Lock()
        self._loop_is_idle.acquire()

    def bind(self, address: str, tls: tuple[bytes, bytes, bytes | None] | None) -> int:
        """`tls` is the key, the certificate and the clients' CA. Returns the port, or 0 on failure."""
        credentials = None
        if tls:
            key, certificate, client_ca = tls
            pair = cygrpc.SslPemKeyCertPair(key, certificate)
            credentials = cygrpc.server_credentials_ssl(client_ca, [pair], client_ca is not None)
        return int(self._server.add_http2_port(address.encode(), credentials))

    def start(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = {path.encode(): handler for path, handler in handlers.items()}
        self._server.start()
        for _ in range(_ACCEPTS_AHEAD):
            self._server.request_call(self._queue, self._queue, self._accepted)
        in_background(self._wait_for_events)
        self._loop.call_soon(self._take_events)

    async def stop(self, grace: float) -> None:
        """Takes no more calls, and after `grace` seconds cancels those that are left."""
        self._is_accepting = False
        self._server.shutdown(self._queue, partial(_settle, self._stopped))
        await asyncio.wait([self._stopped], timeout=grace)
        if not self._stopped.done():
            self._server.cancel_all_calls()
            for task in self._running.values():
                task.cancel()
            await asyncio.wait([self._stopped], timeout=1)

    def _take_events(self, event: Any = None) -> None:
        if self._stopped.done():
            return
        event = event or self._queue.poll(0)
        if event.completion_type == _NO_EVENT:
            self._loop_is_idle.release()
            return
        try:
            event.tag(event)
            for _ in range(_EVENTS_PER_TURN):
                if (event := self._queue.poll(0)).completion_type == _NO_EVENT:
                    break
                event.tag(event)
        finally:
            # Behind the handlers that these events woke, since what they start often completes at once.
            self._loop.call_soon(self._take_events)

    def _wait_for_events(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            while self._loop_is_idle.acquire():
                self._loop.call_soon_threadsafe(self._take_events, self._queue.poll())

    def _accepted(self, event: Any) -> None:
        if self._is_accepting:
            self._server.request_call(self._queue, self._queue, self._accepted)
        if not event.success:
            return
        stream = Stream(event.call, event.invocation_metadata)
        if handler := self._handlers.get(event.call_details.method):
            receive = cygrpc.ReceiveMessageOperation(_NO_FLAGS)
            event.call.start_server_batch([receive], partial(self._received, handler, stream, receive))
        else:
            stream.fail(StatusCode.UNIMPLEMENTED, "this cache does not have that method")

    def _received(self, handler: Handler, stream: Stream, receive: Any, _: object) -> None:
        if (request := receive.message()) is None:
            stream.fail(StatusCode.INVALID_ARGUMENT, "the call has no message")
        else:
            self._running[stream] = self._loop.create_task(self._answer(handler, request, stream))

    async def _answer(self, handler: Handler, request: bytes, stream: Stream) -> None:
        try:
            stream.finish(await handler(request, stream))
        except refusals.Refused as refusal:
            # Bazel would try again for 40 s, holding up each action, where another status is just a warning.
            is_final = isinstance(refusal, refusals.NoRoom) and BAZELS_HEADER in dict(stream.metadata)
            stream.fail(StatusCode.FAILED_PRECONDITION if is_final else status_of(refusal), str(refusal))
        except Exception:
            log.exception("a call failed")
            stream.fail(StatusCode.UNKNOWN, "the cache failed; its log says why")
        finally:
            del self._running[stream]


def status_of(refusal: refusals.Refused) -> StatusCode:
    return _STATUSES[type(refusal)]


def _settle(future: "asyncio.Future[bool]", event: Any) -> None:
    if not future.done():
        future.set_result(bool(event.success))
