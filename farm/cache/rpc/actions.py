"""The ActionCache service, and farm's own Leases service."""

from functools import partial

from google.protobuf.message import DecodeError

from farm.cache.access import Metadata, Right
from farm.cache.leases.gate import Claimant
from farm.cache.names import result_key
from farm.cache.refusals import Invalid
from farm.cache.results import from_wire
from farm.cache.rpc.router import REMOTE_EXECUTION, Method, RpcCall
from farm.cache.rpc.transport import BAZELS_HEADER
from farm.cache.wire import cache_pb2 as pb


async def _get(request: pb.GetActionResultRequest, call: RpcCall) -> bytes:
    for name, value in call.stream.metadata:
        if name == "x-farm-lookup":
            return await call.cache.actions.look_up_for_wrapper(_key(request), is_compile=value == "compile")
    return await call.cache.actions.look_up(_key(request), partial(_claim, call))


async def _update(request: pb.UpdateActionResultRequest, call: RpcCall) -> bytes:
    key = _key(request)
    if not request.HasField("action_result"):
        raise Invalid("the request has no action result")
    return await call.cache.actions.record(key, request.action_result)


async def _report(request: bytes, call: RpcCall) -> bytes:
    return call.cache.actions.leases.report(request)


async def _trade(request: bytes, call: RpcCall) -> bytes:
    return call.cache.actions.leases.trade_compiles(request)


def _key(request: pb.GetActionResultRequest | pb.UpdateActionResultRequest) -> str:
    return result_key("action", request.instance_name, str(from_wire(request.action_digest)))


def _claim(call: RpcCall) -> Claimant | None:
    claimant = claimant_of(call.stream.metadata) if call.right == Right.WRITE else None
    if claimant:
        call.stream.cancel_when_client_leaves()
    return claimant


def claimant_of(metadata: Metadata) -> Claimant | None:
    """Who is asking, if the call's headers name a session."""
    headers = dict(metadata)
    session, slots = headers.get("x-farm-session"), str(headers.get("x-farm-slots", ""))
    if not isinstance(session, str):
        return None
    details = headers.get(BAZELS_HEADER)
    try:
        about = pb.RequestMetadata.FromString(details if isinstance(details, bytes) else b"")
    except DecodeError:
        about = pb.RequestMetadata()
    count = int(slots) if slots.isdecimal() and len(slots) < 6 else 0
    target = about.target_id.decode(errors="replace").lstrip("@")
    return Claimant(session, count, target, about.action_mnemonic.endswith(b"Compile"))


_SERVICE = f"{REMOTE_EXECUTION}.ActionCache"
METHODS = [
    Method(f"{_SERVICE}/GetActionResult", Right.READ, pb.GetActionResultRequest, _get),
    Method(f"{_SERVICE}/UpdateActionResult", Right.WRITE, pb.UpdateActionResultRequest, _update),
    Method("/farm.v1.Leases/Report", Right.WRITE, None, _report),
    Method("/farm.v1.Leases/Compiles", Right.WRITE, None, _trade),
]
