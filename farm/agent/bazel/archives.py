"""Keeps the controller's archives where Bazel finds them."""

import contextlib
import hashlib
import os
import tempfile

from farm.agent.protocol.bazel import (
    ARRANGE_MIRROR,
    RECEIVE_ARCHIVE,
    ArchiveUpload,
    MirrorRequest,
    NodeMirror,
)
from farm.agent.protocol.operation import Call, Refusal
from farm.system import files

ALGORITHMS = ("sha256", "sha384", "sha512")
"""A rule's `integrity` may name any of these."""


@ARRANGE_MIRROR.serves
def arrange(request: MirrorRequest, call: Call[None]) -> NodeMirror:
    """The distdirs go in a folder named for their content, so a running build never sees its own change."""
    view = os.path.join(call.root, "archives", files.short_hash(request)[:16])
    os.makedirs(view, exist_ok=True)
    config = os.path.join(view, "downloader.cfg")
    files.write_text(config, request.downloader_config)
    distdirs = [os.path.join(view, str(number)) for number in range(len(request.distdirs))]
    for folder, checksums in zip(distdirs, request.distdirs):
        os.makedirs(folder, exist_ok=True)
        for file, checksum in checksums.items():
            link = os.path.join(os.fsencode(folder), file.encode("utf-8", "surrogateescape"))
            with contextlib.suppress(FileExistsError):
                os.symlink(os.fsencode(_entry(call.root, "sha256", checksum)), link)
    missing = [checksum for checksum, size in request.sizes.items() if not _keep(call.root, checksum, size)]
    return NodeMirror(distdirs, request.downloader_config and config, missing)


@RECEIVE_ARCHIVE.serves
def receive(archive: ArchiveUpload, call: Call[None]) -> None:
    digests = [hashlib.new(algorithm) for algorithm in ALGORITHMS]
    entry = _entry(call.root, "sha256", archive.sha256)
    os.makedirs(os.path.dirname(entry), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(entry)) as scratch:
        partial = os.path.join(scratch, "file")
        with open(partial, "wb") as file:
            for block in iter(lambda: call.upload.read(1 << 20), b""):
                file.write(block)
                for digest in digests:
                    digest.update(block)
        if digests[0].hexdigest() != archive.sha256:
            raise Refusal(f"{archive.name} changed while it was being sent", "Try again.")
        for digest in digests[1:]:
            alias = _entry(call.root, digest.name, digest.hexdigest())
            os.makedirs(os.path.dirname(alias), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.symlink(entry, alias)
        os.replace(partial, entry)


def _entry(root: str, algorithm: str, checksum: str) -> str:
    return os.path.join(root, "repository-cache", "content_addressable", algorithm, checksum, "file")


def _keep(root: str, checksum: str, size: int) -> bool:
    """Marks an archive as used, for `farm clean`, if it is here and whole."""
    entry = _entry(root, "sha256", checksum)
    try:
        os.utime(entry)
    except FileNotFoundError:
        return False
    return os.path.getsize(entry) == size
