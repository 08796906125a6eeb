"""Receives source files, and checks workspaces out from them."""

import hashlib
import os
import shutil
import zlib
from typing import List, Sequence

from farm.agent.compiles.arguments import LANGUAGES
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.protocol.sources import (
    BLOCK_HEADER,
    LINK,
    PROGRAM,
    RECEIVE_SOURCES,
    Tree,
    blob_path,
    read_tree,
)
from farm.system import files


def missing(root: str, tree: str) -> List[str]:
    if not os.path.exists(blob_path(root, tree)):
        return [tree]
    digests = {digest for kind, digest in read_tree(root, tree).values() if kind != LINK}
    return sorted(digest for digest in digests if not os.path.exists(blob_path(root, digest)))


def has_c_code(root: str, tree: str) -> bool:
    return any(os.path.splitext(name)[1] in LANGUAGES for name in read_tree(root, tree))


@RECEIVE_SOURCES.serves
def receive(digests: Sequence[str], call: Call[None]) -> None:
    for digest in digests:
        path = blob_path(call.root, digest)
        partial = f"{path}.{os.getpid()}.partial"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        received = hashlib.sha256()
        with open(partial, "wb") as file:
            while True:
                (size,) = BLOCK_HEADER.unpack(call.upload.read(BLOCK_HEADER.size))
                if not size:
                    break
                block = zlib.decompress(call.upload.read(size))
                received.update(block)
                file.write(block)
        if received.hexdigest() != digest:
            os.unlink(partial)
            raise Refusal("a source file arrived damaged", "Delete `sources` in FARM_HOME and build again.")
        os.replace(partial, path)


def check_out(root: str, digest: str, workspace: str) -> None:
    """Makes `workspace` hold exactly the tree, touching only what differs, so that Bazel stays warm."""
    tree = read_tree(root, digest)
    stamps_file = os.path.join(os.path.dirname(workspace), "stamps.json")
    os.makedirs(workspace, exist_ok=True)
    stamps = files.read_json(stamps_file, {})
    _prune(workspace, tree)
    for name, (kind, content) in tree.items():
        path = os.path.join(workspace, name)
        if stamps.get(name) == [kind, content, _stamp(path)]:
            continue
        files.remove(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if kind == LINK:
            os.symlink(content, path)
        else:
            shutil.copyfile(blob_path(root, content), path)
            os.chmod(path, 0o755 if kind == PROGRAM else 0o644)
        stamps[name] = [kind, content, _stamp(path)]
    files.write_json(stamps_file, {name: stamps[name] for name in tree})


def _stamp(path: str) -> List[int]:
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return []
    return [found.st_ino, found.st_size, found.st_mode, found.st_mtime_ns]


def _prune(workspace: str, tree: Tree) -> None:
    """Removes what an earlier cell's steps left, and what has left the source."""
    folders = {""}
    for name in tree:
        folder = os.path.dirname(name)
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    for folder in sorted(folders):
        if not os.path.isdir(os.path.join(workspace, folder)):
            continue
        for entry in list(os.scandir(os.path.join(workspace, folder))):
            name = os.path.join(folder, entry.name)
            wanted = entry.is_dir(follow_symlinks=False) if name in folders else name in tree
            # Without its lock file, Bazel would resolve every module again.
            if not wanted and entry.name != "MODULE.bazel.lock":
                files.remove(entry.path)
