"""Which blobs an action result depends on."""

from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable

from google.protobuf.message import DecodeError

from farm.cache.limits import MAX_DIRECTORIES, MAX_TREE
from farm.cache.names import Digest, checked_digest
from farm.cache.refusals import Invalid, Missing
from farm.cache.wire import cache_pb2 as pb

ReadBlob = Callable[[Digest], Awaitable[bytes]]


def from_wire(digest: pb.Digest) -> Digest:
    return checked_digest(digest.hash, digest.size_bytes)


def to_wire(digest: Digest) -> pb.Digest:
    return pb.Digest(hash=digest.hash, size_bytes=digest.size)


def named_blobs(result: pb.ActionResult) -> set[Digest]:
    """Those that the result names itself, unless it carries their bytes too."""
    named = [file.digest for file in result.output_files if not file.contents]
    if not result.stdout_raw:
        named.append(result.stdout_digest)
    if not result.stderr_raw:
        named.append(result.stderr_digest)
    for directory in result.output_directories:
        named += (directory.tree_digest, directory.root_directory_digest)
    return {from_wire(digest) for digest in named if digest.size_bytes or digest.hash}


async def needed_blobs(encoded: bytes, read: ReadBlob) -> set[Digest] | None:
    """Everything that a client may fetch after a hit, or None if the result or a tree is bad or missing."""
    try:
        result = pb.ActionResult.FromString(encoded)
        needed = named_blobs(result)
        for output in result.output_directories:
            if output.tree_digest.hash:
                tree = pb.Tree.FromString(await _read_listing(from_wire(output.tree_digest), read))
                for directory in (tree.root, *tree.children):
                    needed.update(from_wire(file.digest) for file in directory.files)
            if output.root_directory_digest.hash:
                async for _, directory in walk(from_wire(output.root_directory_digest), read):
                    needed.update(from_wire(file.digest) for file in directory.files)
                    needed.update(from_wire(child.digest) for child in directory.directories)
    except (Missing, Invalid, DecodeError):
        return None
    return needed


async def walk(root: Digest, read: ReadBlob) -> AsyncIterator[tuple[bytes, pb.Directory]]:
    """Each distinct directory under `root` that is present, breadth first. `root` itself must be."""
    waiting, seen = deque([root]), {root}
    while waiting:
        digest = waiting.popleft()
        try:
            data = await _read_listing(digest, read)
        except Missing:
            if digest == root:
                raise
            continue
        try:
            directory = pb.Directory.FromString(data)
        except DecodeError as error:
            raise Invalid("not a valid Directory message") from error
        yield data, directory
        for child in (from_wire(node.digest) for node in directory.directories):
            if child not in seen:
                seen.add(child)
                waiting.append(child)
        if len(seen) > MAX_DIRECTORIES:
            raise Invalid(f"the tree has more than {MAX_DIRECTORIES} directories")


async def _read_listing(digest: Digest, read: ReadBlob) -> bytes:
    if digest.size > MAX_TREE:
        raise Invalid(f"a tree or directory may have {MAX_TREE} bytes, and {digest} has more")
    return await read(digest) if digest.size else b""
