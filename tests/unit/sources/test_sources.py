import os
from pathlib import Path

import pytest

from farm.agent.job import sources
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput
from farm.matrix.cell import Build, Cell, GitSource, Patch, Replacement
from farm.nodes.node import Node
from farm.run.results import make_out_folder
from farm.sources.snapshot import snapshot_cells
from farm.sources.store import SourceStore
from tests.parts.git import git


class Sync:
    def __init__(self, folder):
        self.source = folder / "my sourcé"
        self.source.mkdir()
        self.store = SourceStore(folder / "home")
        self.node = Node.open(NodeSpec(name="node", local=True, root=str(folder / "node")), Fleet())
        self.workspace = folder / "node" / "workspace" / "source"

    def write(self, **files):
        for name, text in files.items():
            path = self.source / name.replace("__", "/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def git(self, *arguments):
        return git(self.source, *arguments)

    def __call__(self, *edits, source=None, skip=()):
        """The workspace's files. `sent` counts those that travelled."""
        cell = Cell(
            id="a", matrix="m", values={}, source=source or self.source, bind=lambda _: Build(), edits=edits
        )
        tree = snapshot_cells(self.store, [cell], skip=skip, say=print)["a"].tree
        self.sent = 0
        while missing := sources.missing(self.node.root, tree):
            self.sent += len(set(missing) - {tree})
            self.store.send(self.node, missing)
        sources.check_out(self.node.root, tree, str(self.workspace))
        found = (path for path in self.workspace.rglob("*") if path.is_file())
        return {str(path.relative_to(self.workspace)): path.read_text() for path in found}


@pytest.fixture
def sync(tmp_path):
    return Sync(tmp_path)


def test_only_changes_travel_and_only_changed_files_are_touched(sync):
    sync.write(same="1", edited="2", gone__deep="3", folder="4")
    sync()
    before = (sync.workspace / "same").stat()
    (sync.source / "gone/deep").unlink()
    (sync.source / "folder").unlink()
    sync.write(edited="5", folder__now="1")
    (sync.workspace / "left by a step").touch()

    assert sync() == {"same": "1", "edited": "5", "folder/now": "1"}
    assert sync.sent == 1
    assert (sync.workspace / "same").stat().st_ctime_ns == before.st_ctime_ns


def test_a_file_that_a_step_changed_is_restored(sync):
    sync.write(config="original")
    sync()
    (sync.workspace / "config").write_text("configured")
    assert sync() == {"config": "original"}


def test_a_checkout_sends_uncommitted_work_but_nothing_ignored(sync):
    sync.git("init", "-q")
    sync.write(committed="old", deleted="x", **{".gitignore": "ignored"})
    sync.git("add", ".")
    sync.git("commit", "-qm", "first")
    sync.write(committed="new", untracked="u", ignored="i")
    (sync.source / "deleted").unlink()
    assert sync() == {".gitignore": "ignored", "committed": "new", "untracked": "u"}


@pytest.mark.parametrize("in_git", [False, True])
def test_farms_own_folders_and_bazels_links_are_no_source(sync, in_git):
    if in_git:
        sync.git("init", "-q")
    sync.write(kept="k", nodes__one__big="b")
    make_out_folder(sync.source / "earlier")
    sync.write(earlier__wheel="w")
    (sync.source / "bazel-bin").symlink_to("/somewhere/execroot/main/bazel-out")
    assert sync(skip=[sync.source / "nodes/one"]) == {"kept": "k"}
    assert not (sync.workspace / "bazel-bin").is_symlink()


def test_links_and_programs_keep_working(sync, tmp_path):
    sync.write(tool="#!/bin/sh")
    (sync.source / "tool").chmod(0o755)
    (tmp_path / "outside").write_text("o")
    (sync.source / "inner").symlink_to("tool")
    (sync.source / "outer").symlink_to("../outside")
    assert sync() == {"tool": "#!/bin/sh", "inner": "#!/bin/sh", "outer": "o"}
    assert os.access(sync.workspace / "inner", os.X_OK)
    assert (sync.workspace / "inner").is_symlink()


def test_a_git_source_is_taken_at_its_ref(sync):
    sync.git("init", "-q")
    for version in ("one", "two"):
        sync.write(version=version)
        sync.git("add", ".")
        sync.git("commit", "-qm", version)
        sync.git("tag", version)
    url = str(sync.source)
    for ref, expected in (("one", "one"), (None, "two"), (sync.git("rev-parse", "--short", "one"), "one")):
        assert sync(source=GitSource(url=url, ref=ref)) == {"version": expected}
    with pytest.raises(BadInput, match="could not fetch three"):
        sync(source=GitSource(url=url, ref="three"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_patch_edits_adds_and_renames(sync, tmp_path, newline):
    sync.write(a="one\n", old="x\n")
    text = (
        "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-one\n+two\n--- /dev/null\n+++ b/d/b\n@@ -0,0 +1 @@\n+new\n"
        "diff --git a/old b/new\nsimilarity index 100%\nrename from old\nrename to new\n"
    )
    (tmp_path / "fix.patch").write_bytes(text.replace("\n", newline).encode())
    assert sync(Patch(file=tmp_path / "fix.patch", place="m:1")) == {
        "a": "two\n",
        "d/b": "new\n",
        "new": "x\n",
    }
    assert (sync.source / "a").read_text() == "one\n"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (Replacement(path="a", old="nine", new="", place="m:3"), "a does not contain 'nine'"),
        (Replacement(path="../a", old="one", new="", place="m:3"), "has no file"),
        (Patch(file=Path("/no/such.patch"), place="m:3"), "cannot read"),
    ],
)
def test_an_edit_that_does_not_fit_names_its_line(sync, edit, cause):
    sync.write(a="one")
    assert sync(Replacement(path="./a", old="one", new="two", place="")) == {"a": "two"}
    with pytest.raises(BadInput, match=f"m:3: .*{cause}"):
        sync(edit)
