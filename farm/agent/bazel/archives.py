"""Keeps the controller's archives where Bazel finds them."""

import contextlib
import hashlib
import json
import os
import tempfile

from farm.agent.call import Call, Json, Refusal
from farm.system.files import write_text

ALGORITHMS = ("sha256", "sha384", "sha512")
"""A rule's `integrity` may name any of these."""


def arrange(request: Json, call: Call) -> Json:
    """Makes the distdirs and the downloader's configuration, and says which archives are missing.

    They go in a folder named for their content, so a running build never sees its own change.
    """
    name = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()[:16]
    view = os.path.join(call.root, "archives", name)
    os.makedirs(view, exist_ok=True)
    config = os.path.join(view, "downloader.cfg")
    write_text(config, request["config"])
    distdirs = [os.path.join(view, str(number)) for number in range(len(request["distdirs"]))]
    for folder, checksums in zip(distdirs, request["distdirs"]):
        os.makedirs(folder, exist_ok=True)
        for file, checksum in checksums.items():
            link = os.path.join(os.fsencode(folder), file.encode("utf-8", "surrogateescape"))
            with contextlib.suppress(FileExistsError):
                os.symlink(os.fsencode(_entry(call.root, "sha256", checksum)), link)
    missing = [
        checksum for checksum, size in request["sizes"].items() if not _keep(call.root, checksum, size)
    ]
    return {"distdirs": distdirs, "config": config, "missing": missing}


def receive(request: Json, call: Call) -> Json:
    digests = [hashlib.new(algorithm) for algorithm in ALGORITHMS]
    entry = _entry(call.root, "sha256", request["sha256"])
    os.makedirs(os.path.dirname(entry), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(entry)) as scratch:
        partial = os.path.join(scratch, "file")
        with open(partial, "wb") as file:
            for block in iter(lambda: call.upload.read(1 << 20), b""):
                file.write(block)
                for digest in digests:
                    digest.update(block)
        if digests[0].hexdigest() != request["sha256"]:
            raise Refusal(f"{request['name']} changed while it was being sent", "Try again.")
        for digest in digests[1:]:
            alias = _entry(call.root, digest.name, digest.hexdigest())
            os.makedirs(os.path.dirname(alias), exist_ok=True)
            with contextlib.suppress(FileExistsError):
                os.symlink(entry, alias)
        os.replace(partial, entry)
    return {}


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
