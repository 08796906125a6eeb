"""How sources are kept, on the controller and on a node alike: each file under its hash.

A tree is itself such a file: compressed JSON of {path: [kind, hash or link target]}.
"""

import os
import struct
import zlib
from typing import Dict, List, Sequence

from farm.agent.protocol.operation import Operation
from farm.system import files

WORKSPACE_FILES = ("MODULE.bazel", "REPO.bazel", "WORKSPACE.bazel", "WORKSPACE")
"""Bazel takes a folder with any of these for the top of a workspace."""
FILE, PROGRAM, LINK = "file", "program", "link"
BLOCK_HEADER = struct.Struct(">I")
"""Each uploaded file is a run of compressed blocks, ended by an empty one."""
MAX_LINKS = 40
"""As many as Linux follows in one path."""

Tree = Dict[str, List[str]]

RECEIVE_SOURCES = Operation[Sequence[str], None, None]("job.sources.receive")
"""Takes the hashes of the files that are uploaded, in order."""


def blob_path(root: str, digest: str) -> str:
    return os.path.join(root, "blobs", digest[:2], digest)


def read_tree(root: str, digest: str) -> Tree:
    with open(blob_path(root, digest), "rb") as file:
        tree: Tree = files.from_json(zlib.decompress(file.read()))
    return tree


def follow_links(tree: Tree, path: str) -> str:
    """The name in `tree` that `path` leads to."""
    left, reached, links = path.split("/"), ".", 0
    while left:
        name = os.path.normpath(os.path.join(reached, left.pop(0)))
        kind, target = tree.get(name, ["", ""])
        if kind == LINK and links < MAX_LINKS and not os.path.isabs(target):
            left, links = target.split("/") + left, links + 1
        else:
            reached = name
    return reached
