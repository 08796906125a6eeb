"""Bazel's HTTP cache protocol, and plain named entries for ccache and sccache, on the same store.

/[INSTANCE/]cas/HASH   a blob
/[INSTANCE/]ac/HASH    an action result, which is the same one that gRPC clients see
any other path         an entry of any bytes, kept as a result with one output
"""

import contextlib
import re
import ssl
import time
from collections.abc import AsyncIterator
from urllib.parse import quote

from aiohttp import web
from google.protobuf.message import DecodeError

from farm.cache import refusals
from farm.cache.access import Right, Tokens
from farm.cache.content import CHUNK, Content
from farm.cache.limits import MAX_MESSAGE, MAX_RESOURCE_NAME
from farm.cache.names import EMPTY_HASH, Digest, result_key
from farm.cache.results import from_wire, named_blobs, to_wire
from farm.cache.rpc.router import FAILURES, CacheParts, as_refusal
from farm.cache.rpc.transport import status_of
from farm.cache.settings import Address
from farm.cache.wire import cache_pb2 as pb
from farm.errors import FleetError

_BAZELS = re.compile(r"/(?:(.*)/)?(ac|cas)/([0-9a-f]{64})")
_STATUSES = {
    refusals.Invalid: 400,
    refusals.Unauthenticated: 401,
    refusals.Forbidden: 403,
    refusals.Missing: 404,
    refusals.Damaged: 404,
    refusals.NoRoom: 507,
}
_GRACE_SECONDS = 5
_FOLDER = """\
<?xml version="1.0" encoding="utf-8"?>
<D:multistatus xmlns:D="DAV:"><D:response><D:href>{path}</D:href><D:propstat><D:prop>
<D:getlastmodified>Thu, 01 Jan 1970 00:00:00 GMT</D:getlastmodified>
<D:resourcetype><D:collection/></D:resourcetype>
</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response></D:multistatus>
"""


@contextlib.asynccontextmanager
async def serving_http(
    address: Address, tls: ssl.SSLContext | None, cache: CacheParts, tokens: Tokens
) -> AsyncIterator[None]:
    server = web.Server(HttpCache(cache, tokens).answer, access_log=None)
    runner = web.ServerRunner(server, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    try:
        await web.TCPSite(runner, address.host, address.port, ssl_context=tls).start()
    except OSError as error:
        remedy = "Choose a free port, on an address of this machine."
        raise FleetError(f"cannot listen on {address}", place="--http-listen", remedy=remedy) from error
    try:
        yield
    finally:
        await runner.cleanup()


class HttpCache:
    """Translates HTTP requests for the same parts that the gRPC services use."""

    def __init__(self, cache: CacheParts, tokens: Tokens) -> None:
        self._cache, self._tokens = cache, tokens

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        traffic = self._cache.traffic
        started = traffic.last_call = time.monotonic()
        try:
            return await self._route(request)
        except ConnectionError:
            raise
        except FAILURES as error:
            refusal = as_refusal(error)
            if not isinstance(refusal, refusals.Missing):
                traffic.refused(status_of(refusal).name, refusal)
            status = _STATUSES.get(type(refusal), 503)
            headers = {"WWW-Authenticate": 'Basic realm="farm"'} if status == 401 else {}
            return web.Response(status=status, text=f"{refusal}\n", headers=headers)
        finally:
            method = "HttpPut" if request.method == "PUT" else "HttpGet"
            traffic.durations[method].add(time.monotonic() - started)

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        right = self._tokens.right_over_http(request.headers.get("Authorization", ""))
        path = re.sub("/+", "/", request.path).encode(errors="replace").decode()
        if len(path) > MAX_RESOURCE_NAME:
            raise refusals.Invalid(f"a path may have {MAX_RESOURCE_NAME} characters")
        match request.method:
            case "GET" | "HEAD":
                return await self._send(request, await self._find(path))
            case "PUT" if right < Right.WRITE:
                raise refusals.Forbidden("this token is read-only")
            case "PUT":
                await self._keep(request, path)
                return web.Response()
            # sccache speaks WebDAV, and makes sure of an entry's folder before it writes. All folders exist.
            case "PROPFIND" if path.endswith("/"):
                return web.Response(
                    status=207, text=_FOLDER.format(path=quote(path)), content_type="text/xml"
                )
            case "MKCOL":
                return web.Response(status=201)
        return web.Response(status=405, headers={"Allow": "GET, HEAD, PUT"})

    async def _find(self, path: str) -> Digest | bytes:
        cache, named = self._cache, _BAZELS.fullmatch(path)
        if named and named[2] == "cas":
            if digest := await self._digest(named[3]):
                return digest
            raise refusals.Missing("the blob is not in the cache")
        if entry := await cache.actions.find(result_key("http entry", path)):
            cache.traffic.hits += 1
            return from_wire(pb.ActionResult.FromString(entry).output_files[0].digest)
        return await cache.actions.look_up(await self._action_key(path))

    async def _send(self, request: web.BaseRequest, found: Digest | bytes) -> web.StreamResponse:
        if isinstance(found, bytes):
            return web.Response(body=found)
        content = await self._cache.store.open(found)
        response = web.StreamResponse()
        response.content_length = content.size
        try:
            for chunk in content.chunks() if request.method == "GET" else ():
                await response.prepare(request)
                await response.write(self._cache.transfers.outgoing(chunk))
        except refusals.Damaged:
            self._cache.store.drop_damaged(found.hash)
            if not response.prepared:
                raise
            response.force_close()  # The client sees that the body is short.
        return response

    async def _keep(self, request: web.BaseRequest, path: str) -> None:
        cache, named = self._cache, _BAZELS.fullmatch(path)
        staging = cache.transfers.staging()
        async for data in request.content.iter_chunked(CHUNK):
            staging.write(data)
        is_blob = named and named[2] == "cas"
        digest, content = staging.finish(Digest(named[3], staging.size) if named and is_blob else None)
        if named and not is_blob and (result := _as_result(content)):
            await cache.actions.record(await self._action_key(path), result)
            return
        cache.traffic.bytes_in += digest.size
        await cache.store.put(digest.hash, content)
        if not is_blob:
            entry = pb.ActionResult(output_files=[pb.OutputFile(digest=to_wire(digest))])
            await cache.actions.record(result_key("http entry", path), entry)

    async def _action_key(self, path: str) -> str:
        """gRPC names an action by its hash and size. Bazel uploads the action too, which tells the size."""
        named = _BAZELS.fullmatch(path)
        if named and (action := await self._digest(named[3])):
            return result_key("action", named[1] or "", str(action))
        return result_key("http", path)

    async def _digest(self, hash_: str) -> Digest | None:
        size = 0 if hash_ == EMPTY_HASH else await self._cache.store.size_of(hash_)
        return None if size is None else Digest(hash_, size)


def _as_result(content: Content) -> pb.ActionResult | None:
    """ccache can be told to put its own entries under `ac`, and those are no results."""
    with contextlib.suppress(DecodeError, refusals.Invalid):
        if content.size <= MAX_MESSAGE:
            result = pb.ActionResult.FromString(data := content.read())
            if named_blobs(result) or result.SerializeToString() == data:
                return result
    return None
