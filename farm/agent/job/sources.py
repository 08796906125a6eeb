"""Receives source files, and checks workspaces out from them."""

import hashlib
import os
import shutil
import zlib
from typing import Any, List, Mapping, Sequence, Set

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

MODULE, LOCK = "MODULE.bazel", "MODULE.bazel.lock"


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
    stamps_file = _stamps_file(workspace)
    os.makedirs(workspace, exist_ok=True)
    stamps = files.read_json(stamps_file, {})
    _prune(workspace, tree, _locks_to_keep(tree, stamps))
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


def written_since_checkout(workspace: str) -> Set[str]:
    """The files and links that steps have added or changed."""
    stamps, written = files.read_json(_stamps_file(workspace), {}), set()
    for folder, inner, names in os.walk(workspace):
        links = (name for name in inner if os.path.islink(f"{folder}/{name}"))
        for path in (f"{folder}/{name}" for name in (*names, *links) if name != LOCK):
            kind, content, stamp = stamps.get(path[len(workspace) + 1 :], [LINK, "", None])
            if stamp != _stamp(path) and (os.path.isfile(path) or os.path.isdir(path)):
                is_file = kind != LINK and os.path.isfile(path) and os.access(path, os.R_OK)
                written.update([] if is_file and files.sha256(path) == content else [path])
    return written


def _stamps_file(workspace: str) -> str:
    return os.path.join(os.path.dirname(workspace), "stamps.json")


def _locks_to_keep(tree: Tree, stamps: Mapping[str, List[Any]]) -> Set[str]:
    """Those that Bazel made for the same modules, since without one it would resolve every module again."""
    modules = (name for name in tree if os.path.basename(name) == MODULE)
    return {f"{name}.lock" for name in modules if stamps.get(name, [])[:2] == tree[name]} - set(stamps)


def _stamp(path: str) -> List[int]:
    try:
        found = os.lstat(path)
    except FileNotFoundError:
        return []
    return [found.st_ino, found.st_size, found.st_mode, found.st_mtime_ns, found.st_ctime_ns]


def _prune(workspace: str, tree: Tree, spared: Set[str]) -> None:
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
        if not os.access(os.path.join(workspace, folder), os.R_OK | os.W_OK | os.X_OK):
            os.chmod(os.path.join(workspace, folder), 0o755)
        for entry in list(os.scandir(os.path.join(workspace, folder))):
            name = os.path.join(folder, entry.name)
            wanted = entry.is_dir(follow_symlinks=False) if name in folders else name in tree
            if not wanted and name not in spared:
                files.remove(entry.path)
