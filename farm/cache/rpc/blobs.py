"""The blob services: ContentAddressableStorage for many small ones, and ByteStream for one of any size."""

from farm.cache.access import Right
from farm.cache.content import CHUNK
from farm.cache.limits import MAX_BATCH, MAX_MESSAGE, MAX_RESPONSE
from farm.cache.names import parse_read_name, parse_write_name
from farm.cache.refusals import Damaged, Invalid, OutOfRange, Refused
from farm.cache.results import from_wire, walk
from farm.cache.rpc.router import FAILURES, REMOTE_EXECUTION, Method, RpcCall, as_refusal
from farm.cache.rpc.transport import status_of
from farm.cache.transfers import compress
from farm.cache.wire import cache_pb2 as pb

# What a digest, a status and their framing add to each blob of a response, at most.
_ENTRY_OVERHEAD = 100
_LENGTH_DELIMITED = 2


async def _find_missing(request: pb.FindMissingBlobsRequest, call: RpcCall) -> pb.FindMissingBlobsResponse:
    response = pb.FindMissingBlobsResponse()
    for hash_, size in await call.cache.store.missing([from_wire(each) for each in request.blob_digests]):
        response.missing_blob_digests.add(hash=hash_, size_bytes=size)
    return response


async def _update_batch(request: pb.BatchUpdateBlobsRequest, call: RpcCall) -> pb.BatchUpdateBlobsResponse:
    if sum(max(blob.digest.size_bytes, 0) for blob in request.requests) > MAX_MESSAGE:
        raise Invalid(f"a batch may hold {MAX_MESSAGE} bytes once decompressed; use ByteStream")
    response = pb.BatchUpdateBlobsResponse()
    for blob in request.requests:
        code, message = 0, ""
        try:
            digest = from_wire(blob.digest)
            upload = call.cache.transfers.upload(digest, blob.compressor == pb.Compressor.ZSTD)
            if blob.compressor not in (pb.Compressor.IDENTITY, pb.Compressor.ZSTD):
                raise Invalid("the only compressor supported is zstd")
            upload.write(blob.data)
            await call.cache.store.put(digest.hash, upload.staging.finish(digest)[1])
        except FAILURES as error:
            refusal = call.refuse(error)
            code, message = status_of(refusal).value[0], str(refusal)
        response.responses.add(digest=blob.digest, status=pb.Status(code=code, message=message))
    return response


async def _read_batch(request: pb.BatchReadBlobsRequest, call: RpcCall) -> pb.BatchReadBlobsResponse:
    size = sum(max(digest.size_bytes, 0) for digest in request.digests)
    if size > MAX_BATCH or size + _ENTRY_OVERHEAD * len(request.digests) > MAX_RESPONSE:
        raise Invalid(f"a batch may ask for {MAX_BATCH} bytes and fill a 4 MiB response; ask for less")
    zstd = pb.Compressor.ZSTD in request.acceptable_compressors

    async def read(digest: pb.Digest) -> pb.BatchReadBlobsResponse.Response:
        blob = pb.BatchReadBlobsResponse.Response(digest=digest, status=pb.Status())
        try:
            data = await call.cache.store.read(from_wire(digest))
        except FAILURES as error:
            blob.status.code = status_of(as_refusal(error)).value[0]
            return blob
        if zstd and len(packed := compress(data)) < len(data):
            data, blob.compressor = packed, pb.Compressor.ZSTD
        blob.data = call.cache.transfers.outgoing(data)
        return blob

    blobs = await call.cache.store.gather([read(digest) for digest in request.digests])
    return pb.BatchReadBlobsResponse(responses=blobs)


async def _get_tree(request: pb.GetTreeRequest, call: RpcCall) -> bytes:
    """A page token is the number of directories before that page, in the walk's fixed order."""
    token = request.page_token or "0"
    if not token.isdecimal() or len(token) > 18 or request.page_size < 0:
        raise Invalid("the page token is not one of ours, or the page size is negative")
    page: list[bytes] = []
    position = page_bytes = 0
    async for directory, _ in walk(from_wire(request.root_digest), call.cache.store.read):
        if position >= int(token):
            if page and (len(page) == request.page_size or page_bytes + len(directory) > MAX_BATCH):
                full = pb.GetTreeResponse(directories=page, next_page_token=str(position))
                await call.stream.write(call.cache.transfers.outgoing(full.SerializeToString()))
                page, page_bytes = [], 0
            page.append(directory)
            page_bytes += len(directory) + 8
        position += 1
    return call.cache.transfers.outgoing(pb.GetTreeResponse(directories=page).SerializeToString())


async def _read(request: pb.ReadRequest, call: RpcCall) -> bytes:
    digest, compressed = parse_read_name(request.resource_name)
    store, position, limit = call.cache.store, request.read_offset, request.read_limit
    if limit < 0 or (limit and compressed):
        raise Invalid("a read limit cannot be negative, and a compressed read takes none")
    if not 0 <= position <= digest.size:
        raise OutOfRange(f"the offset {position} is outside the blob {digest}")
    content = await store.open(digest)
    end = min(position + limit, digest.size) if limit else digest.size
    while True:
        number, skip = divmod(position, CHUNK)
        try:
            chunk = content.chunk(number) if position < end else b""
        except Damaged:
            store.drop_damaged(digest.hash)
            content = await store.open(digest)
            chunk = content.chunk(number)
        data = chunk[skip : skip + end - position]
        position += len(data)
        message = _read_response(call.cache.transfers.outgoing(compress(data) if compressed else data))
        if position == end:
            return message
        await call.stream.write(message)


def _read_response(data: bytes) -> bytes:
    """Encoded by hand, since protobuf would copy the data three times."""
    header, size = bytearray([pb.ReadResponse.DATA_FIELD_NUMBER << 3 | _LENGTH_DELIMITED]), len(data)
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    header.append(size)
    return bytes(header) + data


async def _write(request: pb.WriteRequest, call: RpcCall) -> pb.WriteResponse:
    if request.finish_write:
        return await _receive(request, call)
    with call.cache.actions.leases.uploading(dict(call.stream.metadata).get("x-farm-session")):
        return await _receive(request, call)


async def _receive(request: pb.WriteRequest, call: RpcCall) -> pb.WriteResponse:
    """Reads to the end even if the blob is here: no early answer suits every version of Bazel."""
    transfers, name, offset = call.cache.transfers, request.resource_name, request.write_offset
    digest, compressed = parse_write_name(name)
    upload = (transfers.unfinished.get(name) if offset else None) or transfers.upload(digest, compressed)
    if offset != upload.staging.size:
        raise Invalid(f"the upload can go on from offset {upload.staging.size}, not from {offset}")
    try:
        while True:
            if request.write_offset != offset or request.resource_name not in ("", name):
                raise Invalid(f"the upload's next message should be at offset {offset}, under the same name")
            upload.write(data := request.data, offset)
            offset += len(data)
            if request.finish_write:
                transfers.unfinished.pop(name, None)
                await call.cache.store.put(digest.hash, upload.staging.finish(digest)[1])
                break
            # Half a zstd frame cannot be continued, so a compressed upload starts over.
            if not compressed:
                transfers.unfinished[name] = upload
            if (message := await call.stream.read()) is None:
                break
            request = pb.WriteRequest.FromString(message)
    except (Refused, OSError):
        transfers.unfinished.pop(name, None)
        raise
    return pb.WriteResponse(committed_size=offset)


async def _query(request: pb.QueryWriteStatusRequest, call: RpcCall) -> pb.QueryWriteStatusResponse:
    """Never NOT_FOUND, on which Bazel gives the upload up."""
    digest, compressed = parse_write_name(request.resource_name)
    # No size for a finished compressed upload suits every Bazel either, so that one is sent again.
    if not compressed and not await call.cache.store.missing([digest]):
        return pb.QueryWriteStatusResponse(committed_size=digest.size, complete=True)
    upload = call.cache.transfers.unfinished.get(request.resource_name)
    return pb.QueryWriteStatusResponse(committed_size=upload.staging.size if upload else 0)


_STORAGE, _STREAMS = f"{REMOTE_EXECUTION}.ContentAddressableStorage", "/google.bytestream.ByteStream"
METHODS = [
    Method(f"{_STORAGE}/FindMissingBlobs", Right.READ, pb.FindMissingBlobsRequest, _find_missing),
    Method(f"{_STORAGE}/BatchUpdateBlobs", Right.WRITE, pb.BatchUpdateBlobsRequest, _update_batch),
    Method(f"{_STORAGE}/BatchReadBlobs", Right.READ, pb.BatchReadBlobsRequest, _read_batch),
    Method(f"{_STORAGE}/GetTree", Right.READ, pb.GetTreeRequest, _get_tree),
    Method(f"{_STREAMS}/Read", Right.READ, pb.ReadRequest, _read),
    Method(f"{_STREAMS}/Write", Right.WRITE, pb.WriteRequest, _write),
    Method(f"{_STREAMS}/QueryWriteStatus", Right.WRITE, pb.QueryWriteStatusRequest, _query),
]
