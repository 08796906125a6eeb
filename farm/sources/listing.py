"""Which files of a folder are its source."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from farm.errors import BadInput
from farm.sources.git import git

OUTPUT_MARK = "# Made by farm.\n*\n"
"""The `.gitignore` of an output folder. It keeps earlier results out of the source, with git or without."""
MAX_FILES = 2_000_000
MAX_DEPTH = 100


def source_files(folder: Path, skip: Collection[Path]) -> Iterator[str]:
    """Relative paths of files and links: in a git checkout all that is not ignored, else everything."""
    skipped = {os.path.realpath(path) for path in skip}
    for count, name in enumerate(_below(str(folder), "", skipped, top=True)):
        if count >= MAX_FILES:
            remedy = "Point `source` at the Bazel workspace itself, or ignore the rest in .gitignore."
            raise BadInput(f"the source has over {MAX_FILES:,} files", place=str(folder), remedy=remedy)
        yield name


def stays_a_link(folder: Path, name: str) -> bool:
    """A relative link that leaves the source would dangle on a node, so what it points to travels instead."""
    path = os.path.join(folder, name)
    if not os.path.islink(path):
        return False
    target = os.path.normpath(os.path.join(os.path.dirname(name), os.readlink(path)))
    return target.split("/")[0] != ".." or not os.path.exists(path)


def _below(root: str, relative: str, skipped: set[str], top: bool = False) -> Iterator[str]:
    folder = os.path.join(root, relative)
    if relative.count("/") > MAX_DEPTH:
        remedy = "Remove the link that leads back into its own folder."
        raise BadInput(f"folders nest over {MAX_DEPTH} deep", place=folder[:200], remedy=remedy)
    real = os.path.realpath(folder)
    inside = tuple(os.path.relpath(path, real) + "/" for path in skipped if path.startswith(real + "/"))
    tracked = _git_files(folder) if top or os.path.lexists(os.path.join(folder, ".git")) else None
    for entry in tracked or sorted(os.listdir(folder)):
        name = os.path.join(relative, entry.rstrip("/"))
        path = os.path.join(root, name)
        if entry == ".git" or (inside and f"{entry}/".startswith(inside)) or _is_bazel_link(path):
            continue
        if stays_a_link(Path(root), name) or os.path.isfile(path):
            yield name
        elif os.path.isdir(path) and not _is_output(path):  # It may be a submodule or a nested checkout.
            yield from _below(root, name, skipped)


def _git_files(folder: str) -> list[str]:
    """Empty without git, outside a checkout, and in a folder that an enclosing one ignores."""
    try:
        listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
    except BadInput:
        return []
    return sorted(set(listed.split("\0")) - {""})


def _is_bazel_link(path: str) -> bool:
    return (
        os.path.basename(path).startswith("bazel-")
        and os.path.islink(path)
        and "/execroot/" in os.readlink(path)
    )


def _is_output(folder: str) -> bool:
    mark = Path(folder, ".gitignore")
    return mark.is_file() and mark.read_bytes() == OUTPUT_MARK.encode()
