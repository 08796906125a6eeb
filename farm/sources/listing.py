"""Which files of a folder are its source."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from farm.agent.protocol.sources import LINK, follow_links
from farm.errors import BadInput
from farm.sources.git import git

OUTPUT_MARK = "# Made by farm.\n*\n"
"""The `.gitignore` of an output folder. It keeps earlier results out of the source, with git or without."""
MAX_FILES = 2_000_000
SYSTEM_FOLDER = re.compile(r"/(usr|s?bin|lib\w*|etc|opt|nix|dev|proc|sys)(/|$)")
"""An absolute link into one of these means what the machine that builds has installed there."""


@dataclass(frozen=True)
class Listing:
    """These are a source's files, and its links with their targets, by relative path."""

    files: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


def list_as_it_is(folder: Path) -> Listing:
    """For a folder that farm filled. No link is followed, since what lies around the folder is no source."""
    listing = Listing()
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(parent, name) for name in (*folders, *files) if name != ".git"):
            name = path[len(str(folder)) + 1 :]
            if os.path.islink(path):
                if not _is_bazel_link(path):
                    listing.links[name] = os.readlink(path)
            elif os.path.isfile(path):
                listing.files.append(name)
    return listing


def list_source(folder: Path, skip: Collection[Path]) -> Listing:
    """In a git checkout all that is not ignored, else everything. Each link leads to what it does here."""
    return _Lister(folder, skip).listing()


class _Lister:
    """Lists a folder, and then what its links lead to beyond that, under the links' names."""

    def __init__(self, top: Path, skip: Collection[Path]) -> None:
        self._top = os.path.realpath(top)
        self._skipped = [os.path.realpath(path) + "/" for path in skip]
        self._files: list[str] = []
        self._unsettled: list[tuple[str, str]] = []
        """The name of each link that was met, and where it really is."""
        self._names: dict[str, str] = {}
        """The name of each listed file and folder, by its real path."""

    def listing(self) -> Listing:
        self._add_folder(self._top, ".", ask_git=True)
        texts: dict[str, str] = {}
        meant: dict[str, str] = {}
        for name, path in self._unsettled:  # It grows meanwhile.
            text, real = os.readlink(path), os.path.realpath(path)
            is_system = os.path.isabs(text) and SYSTEM_FOLDER.match(real) and not self._is_inside(real)
            if real in self._names:
                texts[name], meant[name] = text, self._names[real]
            elif is_system or f"{real}/" in self._skipped or not self._bring(real, name):
                texts.update(self._leading_nowhere(name, text, real))
        tree = {name: [LINK, text] for name, text in texts.items()}
        for name, target in meant.items():
            # Only a text that goes straight there is sure to mean the same wherever it is read.
            is_straight = os.path.normpath(f"{name}/../{texts[name]}") == target == follow_links(tree, name)
            if not is_straight or ".." in texts[name].lstrip("./").split("/") or os.path.isabs(texts[name]):
                texts[name] = os.path.relpath(target, os.path.dirname(name) or ".")
        return Listing(self._files, texts)

    def _is_inside(self, real: str) -> bool:
        return f"{real}/".startswith(f"{self._top}/")

    def _bring(self, real: str, name: str) -> bool:
        """False if there is nothing to bring."""
        before = len(self._files) + len(self._unsettled)
        if os.path.isfile(real):
            self._files.append(name)
        elif os.path.isdir(real):
            self._add_folder(real, name, ask_git=True)
        return len(self._files) + len(self._unsettled) > before

    def _leading_nowhere(self, name: str, text: str, real: str) -> dict[str, str]:
        """A step may yet make its target. It must not come to mean another file than it does here."""
        if os.path.isabs(text) and not self._is_inside(real):
            return {name: text}
        known = next((it for it in map(str, Path(real).parents) if it in self._names), None)
        if known is None:
            return {name: text} if os.path.normpath(f"{name}/../{text}").startswith("../") else {}
        target = os.path.join(self._names[known], os.path.relpath(real, known))
        return {name: os.path.relpath(target, os.path.dirname(name) or ".")}

    def _add_folder(self, folder: str, name: str, ask_git: bool = False) -> None:
        prefix, before = "" if name == "." else f"{name}/", len(self._files) + len(self._unsettled)
        skipped = tuple(it for it in self._skipped if it.startswith(f"{folder}/") and it != f"{folder}/")
        listed = _git_files(folder) if ask_git or os.path.lexists(f"{folder}/.git") else None
        # git still lists the files of a folder that a link has replaced.
        is_real = {"": True}
        for entry in (it.rstrip("/") for it in (sorted(os.listdir(folder)) if listed is None else listed)):
            path, parent = f"{folder}/{entry}", os.path.dirname(entry)
            if parent not in is_real:
                is_real[parent] = os.path.realpath(f"{folder}/{parent}") == f"{folder}/{parent}"
            if entry == ".git" or not is_real[parent] or f"{path}/".startswith(skipped):
                continue
            if os.path.islink(path):
                self._unsettled += [] if _is_bazel_link(path) else [(prefix + entry, path)]
            elif os.path.isfile(path):
                self._files.append(prefix + entry)
                self._names.setdefault(path, prefix + entry)
            elif os.path.isdir(path) and not _is_output(path):  # It may be a submodule or a nested checkout.
                self._add_folder(path, prefix + entry)
            if len(self._files) > MAX_FILES:
                remedy = "Point `source` at the Bazel workspace itself, or ignore the rest in .gitignore."
                raise BadInput(f"the source has over {MAX_FILES:,} files", place=self._top, remedy=remedy)
        is_empty = len(self._files) + len(self._unsettled) == before
        for parent in (it for it, holds in is_real.items() if holds and not is_empty):
            for above in (parent, *map(str, Path(parent).parents)):
                self._names.setdefault(
                    os.path.normpath(f"{folder}/{above}"), os.path.normpath(prefix + above)
                )


def _git_files(folder: str) -> list[str] | None:
    """None outside a checkout, and in a folder that an enclosing one ignores."""
    checkouts = [it for it in (Path(folder), *Path(folder).parents) if os.path.lexists(it / ".git")]
    if not checkouts:
        return None
    found = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard", LC_ALL="C")
    is_top = str(checkouts[0]) == folder
    if found.returncode and (is_top or "(or any " not in found.stderr):
        raise BadInput(
            f"git refuses this checkout, so farm cannot tell which files it ignores: {found.stderr.strip()}",
            place=str(checkouts[0]),
            remedy="Mend it until `git status` works there, or build a copy that has no .git.",
        )
    listed = sorted(set(found.stdout.split("\0")) - {""})
    return listed if listed or is_top else None


def _is_bazel_link(link: str) -> bool:
    return os.path.basename(link).startswith("bazel-") and "/execroot/" in os.readlink(link)


def _is_output(folder: str) -> bool:
    mark = Path(folder, ".gitignore")
    return mark.is_file() and mark.read_bytes() == OUTPUT_MARK.encode()
