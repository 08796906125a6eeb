"""Traffic as Bazel makes it, encoded ahead of time so that the client stays out of the server's way."""

import asyncio
import hashlib
import random
import uuid
from dataclasses import dataclass

import grpc

from farm.cache.wire import cache_pb2 as pb

EXECUTION = "/build.bazel.remote.execution.v2"
BAZEL_MESSAGE = 16 << 10
IN_FLIGHT = 32


def digest(data):
    return pb.Digest(hash=hashlib.sha256(data).hexdigest(), size_bytes=len(data))


def path(blob):
    return f"blobs/{blob.hash}/{blob.size_bytes}"


def upload(blob, pieces):
    offset = 0
    for piece in pieces:
        name = "" if offset else f"uploads/{uuid.uuid4()}/{path(blob)}"
        is_last = offset + len(piece) == blob.size_bytes
        request = pb.WriteRequest(resource_name=name, write_offset=offset, data=piece, finish_write=is_last)
        yield request.SerializeToString()
        offset += len(piece)


def bazel_upload(data):
    return list(
        upload(digest(data), (data[at : at + BAZEL_MESSAGE] for at in range(0, len(data), BAZEL_MESSAGE)))
    )


@dataclass(frozen=True)
class Action:
    lookup: bytes
    find_missing: bytes
    uploads: list[list[bytes]]
    update: bytes
    outputs: list[pb.Digest]


def compile_action(rng: random.Random) -> Action:
    """An object file (median 48 KiB, one in twenty over 500 KiB) and its list of dependencies."""
    sizes = [min(int(rng.lognormvariate(10.8, 1.45)) + 64, 16 << 20), rng.randrange(2_000, 16_000)]
    outputs = [rng.randbytes(size) for size in sizes]
    action, command = rng.randbytes(140), rng.randbytes(1_500)
    blobs = [action, command, *outputs]
    files = [pb.OutputFile(path=b"out/%d" % n, digest=digest(data)) for n, data in enumerate(outputs)]
    update = pb.UpdateActionResultRequest(
        action_digest=digest(action), action_result=pb.ActionResult(output_files=files)
    )
    return Action(
        lookup=pb.GetActionResultRequest(action_digest=digest(action)).SerializeToString(),
        find_missing=pb.FindMissingBlobsRequest(blob_digests=map(digest, blobs)).SerializeToString(),
        uploads=[bazel_upload(data) for data in blobs],
        update=update.SerializeToString(),
        outputs=[file.digest for file in files],
    )


class Load:
    def __init__(self, address):
        self.channel = grpc.aio.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.look_up = self.channel.unary_unary(f"{EXECUTION}.ActionCache/GetActionResult")
        self.update = self.channel.unary_unary(f"{EXECUTION}.ActionCache/UpdateActionResult")
        self.find_missing = self.channel.unary_unary(
            f"{EXECUTION}.ContentAddressableStorage/FindMissingBlobs"
        )
        self.write = self.channel.stream_unary("/google.bytestream.ByteStream/Write")
        self._read = self.channel.unary_stream("/google.bytestream.ByteStream/Read")

    async def read(self, blob):
        size = 0
        async for message in self._read(pb.ReadRequest(resource_name=path(blob)).SerializeToString()):
            size += len(pb.ReadResponse.FromString(message).data)
        assert size == blob.size_bytes

    async def build(self, action):
        """A miss, and the uploads that follow it."""
        assert await self.look_up(action.lookup).code() == grpc.StatusCode.NOT_FOUND
        await self.find_missing(action.find_missing)
        await asyncio.gather(*(self.write(iter(messages)) for messages in action.uploads))
        await self.update(action.update)

    async def reuse(self, action):
        """A hit, and the downloads that follow it."""
        await self.look_up(action.lookup)
        await asyncio.gather(*map(self.read, action.outputs))


async def for_each(items, step, at_once=IN_FLIGHT):
    remaining = iter(items)

    async def work():
        for item in remaining:
            await step(item)

    await asyncio.gather(*(work() for _ in range(at_once)))
