"""What every call goes through: access, parsing, timing, and errors turned into refusals."""

import asyncio
import errno
import sqlite3
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError, Message

from farm.cache.access import Right, Tokens
from farm.cache.action_cache import ActionCache
from farm.cache.downloads import Downloader
from farm.cache.refusals import Forbidden, Invalid, Missing, NoRoom, Refused, Unavailable
from farm.cache.rpc.transport import Handler, Stream, status_of
from farm.cache.store import CacheStore
from farm.cache.traffic import Traffic
from farm.cache.transfers import Transfers
from farm.cache.wire.cache_pb2 import DigestFunction

REMOTE_EXECUTION = "/build.bazel.remote.execution.v2"
FAILURES = (Refused, DecodeError, OSError, sqlite3.Error)
_DIGEST_FUNCTIONS = (DigestFunction.UNKNOWN, DigestFunction.SHA256)


@dataclass(frozen=True)
class CacheParts:
    """The parts of a running cache that handlers pass their calls on to."""

    store: CacheStore
    actions: ActionCache
    transfers: Transfers
    downloads: Downloader
    traffic: Traffic
    stopping: asyncio.Event


@dataclass(slots=True)
class RpcCall:
    """One call that has been admitted, with what its client may do."""

    stream: Stream
    right: Right
    cache: CacheParts

    def refuse(self, error: Exception) -> Refused:
        refusal = as_refusal(error)
        self.cache.traffic.refused(status_of(refusal).name, refusal)
        return refusal


@dataclass(frozen=True)
class Method:
    """A gRPC method, whose `handle` gets the first message as a `request` and returns the last one."""

    path: str
    right: Right
    request: type[Message] | None
    handle: Callable[[Any, RpcCall], Awaitable[Message | bytes]]

    def handler(self, cache: CacheParts, tokens: Tokens) -> Handler:
        traffic, handle, needed, kind = cache.traffic, self.handle, self.right, self.request
        durations = traffic.durations[self.path.rpartition("/")[2]]
        names_function = kind and "digest_function" in kind.DESCRIPTOR.fields_by_name
        wants_token = tokens.required and needed > Right.NONE

        async def guarded(message: bytes, stream: Stream) -> bytes:
            started = traffic.last_call = time.monotonic()
            call = RpcCall(stream, Right.WRITE, cache)
            try:
                if wants_token:
                    call.right = tokens.right_of(stream.metadata)
                if call.right < needed:
                    raise Forbidden("this token is read-only; build with --noremote_upload_local_results")
                request: Any = kind.FromString(message) if kind else message
                if names_function and request.digest_function not in _DIGEST_FUNCTIONS:
                    raise Invalid("this cache supports only the digest function SHA-256")
                reply = await handle(request, call)
                return reply if isinstance(reply, bytes) else reply.SerializeToString()
            except Missing:
                raise
            except FAILURES as error:
                raise call.refuse(error) from None
            finally:
                durations.add(time.monotonic() - started)

        return guarded


def as_refusal(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, DecodeError):
        return Invalid("the request is not a valid message")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return NoRoom(f"the cache's disk is full: {error.strerror}")
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return NoRoom("the cache's disk is full")
    return Unavailable(f"the cache's disk failed: {getattr(error, 'strerror', None) or error}")
