"""bubblewrap's options for a file system that is an image's, read-only, with parts of the node's in it."""

import os
from typing import Collection, List, Mapping, NamedTuple


class Mount(NamedTuple):
    """A file or folder of the node's, and bubblewrap's option for it."""

    option: str
    source: str


def mount_options(root: str, mounts: Mapping[str, Mount]) -> List[str]:
    """`mounts` are by their path inside. The image's own folder is never changed to make room for one."""
    folders = {path for path, mount in mounts.items() if os.path.isdir(mount.source)}
    options = _image_folder(root, "", mounts.keys(), folders)
    for path in sorted(mounts):  # A folder comes before what is in it.
        options += [mounts[path].option, mounts[path].source, path]
    return [*options, "--remount-ro", "/"]


def _image_folder(root: str, folder: str, targets: Collection[str], folders: Collection[str]) -> List[str]:
    """Rebuilds a folder from its entries in bubblewrap's own empty `/`, where mount points can be made."""
    options = ["--dir", folder] if folder else []
    for path in (f"{folder}/{name}" for name in sorted(os.listdir(root + folder))):
        below = [target for target in targets if target.startswith(path + "/")]
        is_link = os.path.islink(root + path)
        if path in targets or (below and (is_link or not os.path.isdir(root + path))):
            continue
        if is_link:
            options += ["--symlink", os.readlink(root + path), path]
        elif all(_has_mount_point(root, target, target in folders) for target in below):
            options += ["--ro-bind", root + path, path]
        else:
            options += _image_folder(root, path, targets, folders)
    return options


def _has_mount_point(root: str, target: str, is_folder: bool) -> bool:
    path = root + target
    return os.path.realpath(path) == path and (os.path.isdir if is_folder else os.path.isfile)(path)
