"""Archives that the user names: files on the controller, or a URL."""

import glob
import os
import re
from dataclasses import replace

from farm.config.tools import ToolSpec
from farm.errors import BadInput
from farm.redaction import redact_url
from farm.system import files
from farm.toolchains.bundles import Archive, Bundle, Order, Progress
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.web import NotFound

ARCHIVE = re.compile(r"\.(tar|gz|xz|bz2|zst|tgz|txz|tbz2|deb|run|solitairetheme8)$|_linux$")


def is_given(source: str) -> bool:
    """Any other path is a folder or a program on the node."""
    return "://" in source or bool(ARCHIVE.search(source))


def order(
    tool: str, want: ToolSpec, arch: str, cuda: str | None, downloads: Downloads, progress: Progress
) -> Order:
    """`{arch}` in the name stands for the node's architecture, and a path may be a glob."""
    source = (want.source or "").replace("{arch}", arch)
    checksum, major = want.sha256, release(cuda)[0] if cuda else None
    paths = [] if "://" in source else [source] if os.path.isfile(source) else sorted(glob.glob(source))
    if not paths and "://" not in source:
        remedy = "An archive is read on the controller, which sends it to the nodes. Check the path."
        raise BadInput(f"there is no file {source}", place=f"toolchain.{tool}", remedy=remedy)

    def resolve() -> Bundle:
        archives = [_local(path, checksum) for path in paths] or [downloads.fetch(source, checksum, progress)]
        if tool == "bazel":
            return Bundle(
                tool=tool, version="", archives=(replace(archives[0], file="bazel"),), finish="bazel"
            )
        chosen = tuple(replace(archive, cuda=major) for archive in archives)
        return Bundle(tool=tool, version="", archives=chosen, finish="toolkit-part", settings={"cuda": major})

    def preview() -> Bundle:
        # A file of gigabytes is read only if it has a checksum to meet.
        archives = [_local(path, checksum) if checksum else _unread(path) for path in paths]
        try:
            archives = archives or [preview_url(source, checksum, downloads)]
        except NotFound as error:
            raise BadInput(
                error.cause, place=error.place, remedy=f"Correct `toolchain.{tool}.from`."
            ) from None
        return Bundle(tool=tool, version="", archives=tuple(archives), finish="")

    states = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in map(os.stat, paths)]
    terms = (source, checksum, major, paths, states)
    return Order(
        tool=tool,
        version=want.version,
        origin=redact_url(source),
        terms=terms,
        resolve=resolve,
        preview=preview,
    )


def preview_url(url: str, checksum: str | None, downloads: Downloads) -> Archive:
    """The file as far as is known without downloading it. The server is not asked for one that is kept."""
    archive = Archive(name=redact_url(url).rpartition("/")[2], sha256=checksum or "unknown", size=0, url=url)
    kept = downloads.path(archive)
    return replace(archive, size=kept.stat().st_size if kept.is_file() else downloads.size(url))


def _unread(path: str) -> Archive:
    return Archive(name=os.path.basename(path), sha256="unknown", size=os.path.getsize(path), path=path)


def _local(path: str, checksum: str | None) -> Archive:
    found = files.sha256(path)
    if checksum and found != checksum:
        remedy = "Download it again, or correct `sha256`."
        raise BadInput(f"its checksum is {found}, but should be {checksum}", place=path, remedy=remedy)
    return Archive(name=os.path.basename(path), sha256=found, size=os.path.getsize(path), path=path)
