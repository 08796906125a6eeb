"""The controller's copy of every source file that a run uses, kept by hash as on a node.

A run builds what the source was when it started, however long it takes and whatever is edited meanwhile.
"""

import contextlib
import hashlib
import io
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from farm.agent.protocol.sources import (
    BLOCK_HEADER,
    FILE,
    LINK,
    PROGRAM,
    RECEIVE_SOURCES,
    Tree,
    blob_path,
    follow_links,
    read_tree,
)
from farm.errors import BadInput
from farm.nodes.node import Node
from farm.sources.listing import Listing
from farm.system import files

BLOCK = 1 << 20
SETTLED_NS = 2 * 10**9
"""A file changed more recently than this could change again without its times showing it."""
VERSION_FILES = (".bazelversion", ".bazeliskrc")


class SourceStore:
    """The store keeps source files and trees by hash, and sends them to nodes."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "sources"
        self.clones = self.folder / "git"
        self.folder.mkdir(parents=True, exist_ok=True)

    def held(self, *, alone: bool = False) -> contextlib.AbstractContextManager[None]:
        """Runs share it until their order names their trees. Whoever removes files holds it alone."""
        return files.locked(str(self.folder / "lock"), shared=not alone)

    def add_files(self, folder: Path, listing: Listing, *, remember: bool = True) -> Tree:
        """Reads only the files that changed since the last time."""
        index_file = str(self.folder / f"index-{files.short_hash(str(folder))}.json")
        known, index = files.read_json(index_file, {}), {}
        settled = time.time_ns() - SETTLED_NS
        tree: Tree = {name: [LINK, target] for name, target in listing.links.items()}
        for name in listing.files:
            path = os.path.join(folder, name)
            found = os.stat(path)
            stamp = [found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns]
            old_stamp, digest = known.get(name, (None, ""))
            if stamp != old_stamp or not os.path.exists(self.path(digest)):
                with open(path, "rb") as file:
                    digest = self._add(file)
            if found.st_ctime_ns < settled:
                index[name] = [stamp, digest]
            tree[name] = [PROGRAM if found.st_mode & stat.S_IXUSR else FILE, digest]
        if remember and index != known:
            files.write_json(index_file, index)
        elif known:
            os.utime(index_file)
        return tree

    def add_bytes(self, content: bytes) -> str:
        return self._add(io.BytesIO(content))

    def add_tree(self, tree: Tree, workspace: str = ".") -> str:
        digest = self.add_bytes(zlib.compress(files.to_json(dict(sorted(tree.items()))), 1))
        folder = self.version_folder(digest, workspace)
        folder.mkdir(parents=True, exist_ok=True)
        for name in VERSION_FILES:
            kind, content = tree.get(follow_links(tree, f"{workspace}/{name}"), ["", ""])
            if kind in (FILE, PROGRAM):
                files.write_text(str(folder / name), os.fsdecode(Path(self.path(content)).read_bytes()))
        return digest

    def version_folder(self, tree: str, workspace: str) -> Path:
        """Holds the workspace's files that choose a Bazel, with the cell's edits."""
        return self.folder / "versions" / tree / workspace

    def path(self, digest: str) -> str:
        return blob_path(str(self.folder), digest)

    def tree(self, digest: str) -> Tree:
        return read_tree(str(self.folder), digest)

    def unwanted(self, trees: Collection[str], cutoff: float) -> Iterator[Path]:
        """All that these trees can do without, and the indexes of folders not read since `cutoff`."""
        wanted = set(trees)
        for tree in trees:
            with contextlib.suppress(FileNotFoundError):
                wanted.update(content for _, content in self.tree(tree).values())
        for pattern in ("blobs/*/*", "versions/*", "*.partial"):
            yield from (path for path in self.folder.glob(pattern) if path.name not in wanted)
        yield from (path for path in self.folder.glob("index-*.json") if path.stat().st_mtime <= cutoff)

    def send(self, node: Node, digests: Sequence[str]) -> None:
        if not all(os.path.exists(self.path(digest)) for digest in digests):
            remedy = "Start a new run. What was compiled is still in the cache."
            raise BadInput("this run's copy of the source is gone", place=str(self.folder), remedy=remedy)
        node.call(RECEIVE_SOURCES, digests, upload=self._packed(digests))

    def _packed(self, digests: Sequence[str]) -> Iterator[bytes]:
        packed = bytearray()
        for digest in digests:
            with open(self.path(digest), "rb") as file:
                while block := file.read(BLOCK):
                    block = zlib.compress(block, 1)
                    packed += BLOCK_HEADER.pack(len(block)) + block
                    if len(packed) > BLOCK:
                        yield bytes(packed)
                        packed.clear()
            packed += BLOCK_HEADER.pack(0)
        yield bytes(packed)

    def _add(self, file: BinaryIO) -> str:
        digest = hashlib.sha256()
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".partial", delete=False) as copy:
            while block := file.read(BLOCK):
                digest.update(block)
                copy.write(block)
        path = self.path(digest.hexdigest())
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.replace(copy.name, path)
        return digest.hexdigest()
