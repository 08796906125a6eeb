"""Every method that the server has, and the two services that describe it: Capabilities and gRPC health."""

from farm.cache.access import Right
from farm.cache.limits import MAX_BATCH
from farm.cache.refusals import Missing
from farm.cache.rpc import actions, assets, blobs
from farm.cache.rpc.router import REMOTE_EXECUTION, Method, RpcCall
from farm.cache.wire import cache_pb2 as pb


async def _capabilities(_: pb.GetCapabilitiesRequest, call: RpcCall) -> pb.ServerCapabilities:
    updates = pb.ActionCacheUpdateCapabilities(update_enabled=call.right == Right.WRITE)
    cache = pb.CacheCapabilities(
        digest_functions=[pb.DigestFunction.SHA256],
        action_cache_update_capabilities=updates,
        max_batch_total_size_bytes=MAX_BATCH,
        symlink_absolute_path_strategy=pb.SymlinkAbsolutePathStrategy.ALLOWED,
        supported_compressors=[pb.Compressor.ZSTD],
        supported_batch_update_compressors=[pb.Compressor.ZSTD],
        max_cas_blob_size_bytes=call.cache.transfers.max_blob,
    )
    low, high = pb.SemVer(major=2), pb.SemVer(major=2, minor=3)
    return pb.ServerCapabilities(cache_capabilities=cache, low_api_version=low, high_api_version=high)


async def _check(request: pb.HealthCheckRequest, call: RpcCall) -> bytes:
    """The agent tells farm's cache from others by asking here for `farm.v1.Leases`."""
    if request.service not in _SERVICES:
        raise Missing("no such service")
    return _health(request.service, call)


async def _watch(request: pb.HealthCheckRequest, call: RpcCall) -> bytes:
    await call.stream.write(_health(request.service, call))
    call.stream.cancel_when_client_leaves()
    await call.cache.stopping.wait()
    return _health(request.service, call)


def _health(service: str, call: RpcCall) -> bytes:
    status = "NOT_SERVING" if call.cache.stopping.is_set() else "SERVING"
    known = service in _SERVICES
    return pb.HealthCheckResponse(status=status if known else "SERVICE_UNKNOWN").SerializeToString()


_CAPABILITIES = f"{REMOTE_EXECUTION}.Capabilities/GetCapabilities"
METHODS = [
    Method(_CAPABILITIES, Right.READ, pb.GetCapabilitiesRequest, _capabilities),
    *actions.METHODS,
    *blobs.METHODS,
    *assets.METHODS,
]
_SERVICES = {"", *(method.path.split("/")[1] for method in METHODS)}
# These need no token, since probes have none.
METHODS += [
    Method("/grpc.health.v1.Health/Check", Right.NONE, pb.HealthCheckRequest, _check),
    Method("/grpc.health.v1.Health/Watch", Right.NONE, pb.HealthCheckRequest, _watch),
]
