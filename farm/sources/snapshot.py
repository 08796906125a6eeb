"""Each cell's source, frozen with its patches and replacements.

Those are applied on the controller, so one that no longer fits stops the run at once.
"""

import codecs
import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.agent.protocol.sources import LINK, PROGRAM, Tree, follow_links
from farm.errors import BadInput
from farm.matrix.cell import Cell, GitSource, Patch, Replacement
from farm.redaction import redact_url
from farm.sources.git import checked_out, git, head_commit
from farm.sources.listing import list_as_it_is, list_source
from farm.sources.store import SourceStore


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A snapshot names a cell's frozen source by its tree's hash, and gives its git commit."""

    tree: str
    commit: str | None


def snapshot_cells(
    store: SourceStore, cells: Sequence[Cell], *, skip: Collection[Path], say: Callable[[str], None]
) -> dict[str, Snapshot]:
    """By cell id. `skip` holds farm's own folders, which people often keep inside the source."""
    skip = [*skip, *{Path(it.reference) for cell in cells if (it := cell.needs.image) and it.is_local}]

    @functools.cache
    def read(source: Path | GitSource) -> tuple[Tree, str | None]:
        if isinstance(source, GitSource):
            source = source.exact  # The commit that was looked up or locked, wherever its branch is by now.
            say(f"Fetching {redact_url(source.url)} {source.ref or ''}".strip())
            with checked_out(source, store.clones) as clone:
                return store.add_files(clone, list_as_it_is(clone)), head_commit(clone)
        if not source.is_dir():
            remedy = "Set `source` to the Bazel workspace, relative to the matrix file."
            raise BadInput("the source is not a folder", place=str(source), remedy=remedy)
        return store.add_files(source, list_source(source, skip)), head_commit(source)

    @functools.cache
    def freeze(source: Path | GitSource, edits: tuple[Patch | Replacement, ...], workspace: str) -> Snapshot:
        tree, commit = read(source)
        for edit in edits:
            tree = _patched(store, tree, edit) if isinstance(edit, Patch) else _replaced(store, tree, edit)
        _check_workspace(tree, workspace)
        return Snapshot(tree=store.add_tree(tree, workspace), commit=commit)

    return {cell.id: freeze(cell.source, cell.edits, cell.workspace) for cell in cells}


def _check_workspace(tree: Tree, workspace: str) -> None:
    folder = follow_links(tree, workspace)
    if folder != "." and not any(name.startswith(f"{folder}/") for name in tree):
        remedy = "Give a folder inside `source`, relative to its top, with files that git does not ignore."
        raise BadInput(f"the source has no folder `{workspace}`", place="workspace", remedy=remedy)


def _replaced(store: SourceStore, tree: Tree, edit: Replacement) -> Tree:
    name = os.path.normpath(edit.path)
    kind, digest = tree.get(name, [LINK, ""])
    if kind == LINK:
        remedy = "Name a regular file, relative to the source's top folder."
        raise BadInput(f"the source has no file {edit.path}", place=edit.place, remedy=remedy)
    content = Path(store.path(digest)).read_bytes()
    old, new = edit.old.encode(), edit.new.encode()
    if old not in content:
        old, new = old.replace(b"\n", b"\r\n"), new.replace(b"\n", b"\r\n")
    if old not in content:
        raise BadInput(
            f"{edit.path} does not contain {edit.old!r}",
            place=edit.place,
            remedy="Update `old` to this version's text, or limit the replacement with `if`.",
        )
    return {**tree, name: [kind, store.add_bytes(content.replace(old, new))]}


def _patched(store: SourceStore, tree: Tree, patch: Patch) -> Tree:
    try:
        text = patch.file.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        cause = f"cannot read {patch.file}: {error.strerror}"
        raise BadInput(cause, place=patch.place, remedy="Paths are relative to the matrix file.") from error
    if text.partition(b"\n")[0].endswith(b"\r"):  # An editor changed every line, not just a CRLF file's own.
        text = text.replace(b"\r\n", b"\n")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "source")
        folder.mkdir()
        Path(scratch, "patch").write_bytes(text if text.endswith(b"\n") else text + b"\n")

        def apply(*options: str) -> str:
            command = ("apply", f"-p{patch.strip}", "--ignore-whitespace", *options, "../patch")
            result = git(folder, *command, GIT_CEILING_DIRECTORIES=scratch)
            if result.returncode:
                raise BadInput(
                    f"{patch.file.name} does not apply: {result.stderr.strip()}",
                    place=patch.place,
                    remedy="Refresh the patch for this version, or limit it with `if`.",
                )
            return result.stdout

        # Forwards lists a renamed file's new name, and backwards its old one.
        listed = apply("--numstat", "-z") + apply("--numstat", "-z", "--reverse")
        touched = {line.split("\t", 2)[-1] for line in listed.split("\0") if line}
        for name in touched & tree.keys():
            kind, content = tree[name]
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if kind == LINK:
                (folder / name).symlink_to(content)
            else:
                shutil.copyfile(store.path(content), folder / name)
                (folder / name).chmod(0o755 if kind == PROGRAM else 0o644)
        apply()
        changed = store.add_files(folder, list_as_it_is(folder), remember=False)
    return {name: entry for name, entry in tree.items() if name not in touched} | changed
