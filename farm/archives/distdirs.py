"""The names under which Bazel looks for an archive in a `--distdir`: the last part of its first URL."""

import re
from collections.abc import Sequence

from farm.archives.mirror import MirroredArchive


def likely_names(name: str) -> set[str]:
    """What the URL may have ended in, for a file that was saved as `name`.

    A browser saves a second copy as `x (1).zip`, and GitHub serves `v1.2.zip` as `project-1.2.zip`.
    """
    plain = re.sub(r" ?\(\d+\)(?=(\.\w+)*$)", "", name)
    refs = {plain[dash.end() :] for dash in re.finditer(r"-(?=\w)", plain)}
    return {name, plain, *refs, *(f"v{ref}" for ref in refs if ref[0].isdigit())} - {""}


def arrange(archives: Sequence[MirroredArchive]) -> list[dict[str, str]]:
    """Checksums by name, in as few folders as let two archives be called `v1.0.tar.gz`."""
    folders: list[dict[str, str]] = []
    for archive in archives:
        for name in sorted(set().union(*map(likely_names, archive.names))):
            if all(name in folder for folder in folders):
                folders.append({})
            next(folder for folder in folders if name not in folder)[name] = archive.sha256
    return folders
