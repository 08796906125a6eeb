"""The Remote Asset service, through which Bazel asks the cache for its archives."""

import json

from farm.cache.access import Right
from farm.cache.downloads import Checksum, WantedArchive
from farm.cache.names import result_key
from farm.cache.refusals import Invalid, Refused
from farm.cache.results import to_wire
from farm.cache.rpc.router import Method, RpcCall
from farm.cache.rpc.transport import status_of
from farm.cache.wire import cache_pb2 as pb

_LONGEST_SECONDS = 3600
_MAX_URLS = 64


async def _fetch(request: pb.FetchBlobRequest, call: RpcCall) -> pb.FetchBlobResponse:
    wanted = _parse(request)
    try:
        url, digest = await call.cache.downloads.get(wanted, may_add=call.right == Right.WRITE)
    except Refused as refusal:
        status = pb.Status(code=status_of(refusal).value[0], message=str(refusal))
        return pb.FetchBlobResponse(status=status)
    return pb.FetchBlobResponse(
        status=pb.Status(), uri=url, blob_digest=to_wire(digest), digest_function=pb.DigestFunction.SHA256
    )


def _parse(request: pb.FetchBlobRequest) -> WantedArchive:
    if not 0 < len(request.uris) <= _MAX_URLS:
        raise Invalid(f"a request names from 1 to {_MAX_URLS} URLs")
    sources: list[tuple[str, dict[str, str]]] = [(url, {}) for url in request.uris]
    checksum, canonical_id = None, ""
    for qualifier in request.qualifiers:
        if qualifier.name == "checksum.sri":
            checksum = Checksum.from_sri(qualifier.value)
        elif qualifier.name == "bazel.canonical_id":
            canonical_id = qualifier.value
        elif qualifier.name != "resource_type":
            for position, (url, headers) in enumerate(sources):
                headers.update(_headers(qualifier.name, qualifier.value, position, url))
    # Headers stay out of the key, since tokens rotate. A checksum names the same bytes for every instance.
    identity = [str(checksum)] if checksum else [request.instance_name, *sorted(request.uris)]
    oldest = request.oldest_content_accepted
    timeout = request.timeout.seconds + request.timeout.nanos / 1e9
    return WantedArchive(
        key=result_key("download", canonical_id, *identity),
        sources=sources,
        checksum=checksum,
        fetched_after=0 if checksum else oldest.seconds + oldest.nanos / 1e9,
        seconds=min(timeout, _LONGEST_SECONDS) if timeout > 0 else _LONGEST_SECONDS,
    )


def _headers(name: str, value: str, position: int, url: str) -> dict[str, str]:
    """What one qualifier adds to the request for one URL. Bazel has sent each of these forms."""
    match name.split(":", 2):
        case ["http_header", header]:
            return {header: value}
        case ["http_header_url", index, header]:
            return {header: value} if index == str(position) else {}
        case ["bazel.auth_headers"]:
            try:
                given = json.loads(value).get(url, {}).items()
                return {key: each if isinstance(each, str) else ",".join(each) for key, each in given}
            except (ValueError, AttributeError, TypeError, RecursionError) as error:
                raise Invalid("bazel.auth_headers is not a JSON object of headers by URL") from error
    raise Invalid(f"the qualifier {name[:100]!r} is not supported")


METHODS = [Method("/build.bazel.remote.asset.v1.Fetch/FetchBlob", Right.READ, pb.FetchBlobRequest, _fetch)]
