import fcntl
import os
import random
import shutil
from itertools import product
from pathlib import Path

import pytest

from farm.agent.job import sources
from farm.config.fleet import Fleet, NodeSpec
from farm.errors import BadInput
from farm.matrix.cell import Build, Cell, GitSource, Patch, Replacement
from farm.nodes.node import Node
from farm.run.out_folder import claim
from farm.sources.listing import list_source
from farm.sources.revisions import Revisions
from farm.sources.snapshot import snapshot_cells
from farm.sources.store import SourceStore
from tests.parts.git import git, make_repository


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
    claim(sync.source / "earlier", "run").close()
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
    assert sync(source=GitSource(url=url, commit=sync.git("rev-parse", "one"))) == {"version": "one"}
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


def test_a_link_in_a_linked_in_folder_means_what_it_does_here(sync, tmp_path):
    sync.write(common__config="wrong", common__absent="wrong")
    for name in ("shared", "common"):
        (tmp_path / name).mkdir()
    (tmp_path / "common/config").write_text("right")
    (tmp_path / "shared/config").symlink_to("../common/config")
    (tmp_path / "shared/absent").symlink_to("../common/absent")
    (sync.source / "shared").symlink_to("../shared")
    assert sync() == {"common/config": "wrong", "common/absent": "wrong", "shared/config": "right"}


def test_an_absolute_link_brings_its_target_unless_that_is_the_systems(sync, tmp_path):
    (tmp_path / "outside").write_text("first")
    (sync.source / "mine").symlink_to(tmp_path / "outside")
    (sync.source / "headers").symlink_to("/usr/include")
    sync()
    (tmp_path / "outside").write_text("edited meanwhile")
    assert (sync.workspace / "mine").read_text() == "first"
    assert os.readlink(sync.workspace / "headers") == "/usr/include"


def test_a_link_brings_an_ignored_target_and_may_replace_a_tracked_folder(sync):
    sync.write(lib__a="old", made__a="new", **{".gitignore": "made"})
    make_repository(sync.source)
    shutil.rmtree(sync.source / "lib")
    (sync.source / "lib").symlink_to("made")
    assert sync() == {".gitignore": "made", "lib/a": "new"}


@pytest.mark.parametrize("seed", range(40))
def test_every_path_reads_on_a_node_as_it_does_here(tmp_path, seed):
    chance, store = random.Random(seed), SourceStore(tmp_path / "home")
    folders = [tmp_path / "all" / it for it in ("source", "source/a", "source/a/b", "a", "a/b", "b")]
    for number, folder in enumerate(folders):
        folder.mkdir(parents=True)
        (folder / "f").write_text(str(number))
    for link in chance.sample([folder / name for folder in folders for name in "xy"], 7):
        words = [".."] * chance.randrange(len(link.relative_to(tmp_path / "all").parts))
        words += chance.choices(["a", "b", "x", "y", "source", "f"], k=chance.randint(1, 2))
        link.symlink_to(link.parent.joinpath(*words) if chance.random() < 0.2 else "/".join(words))

    tree = store.add_tree(store.add_files(folders[0], list_source(folders[0], ())))
    there = tmp_path / "node/deep/source"
    sources.check_out(str(store.folder), tree, str(there))

    def read(top):
        paths = (Path(*it, last) for n in range(4) for it in product("abxy", repeat=n) for last in "fxy")
        return {path: (top / path).read_text() for path in paths if os.path.isfile(top / path)}

    here = read(folders[0])
    (tmp_path / "all").rename(tmp_path / "out of the node's reach")
    assert read(there) == here


@pytest.mark.parametrize("trouble", ["another owner", "a lost work tree", "a broken index"])
def test_a_checkout_that_git_refuses_is_not_sent(sync, monkeypatch, trouble):
    sync.write(inner__a="a", **{".gitignore": ".env", "inner/.env": "secret"})
    make_repository(sync.source)
    if trouble == "another owner":
        monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    elif trouble == "a lost work tree":
        shutil.rmtree(sync.source / ".git")
        sync.write(**{".git": "gitdir: /on/another/machine\n"})
    else:
        sync.write(**{".git/index": "damaged"})
    for source in (sync.source, sync.source / "inner"):
        with pytest.raises(BadInput, match="git refuses this checkout"):
            sync(source=source)


def test_a_ref_has_nothing_of_an_earlier_one_at_any_depth(sync, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    inner, outer, other = (tmp_path / name for name in ("inner", "outer", "other"))
    for folder in (inner, outer, other):
        folder.mkdir()
        (folder / "name").write_text(folder.name)
        make_repository(folder)
    git(outer, "submodule", "add", str(inner), "inner")
    git(outer, "commit", "-qm", "with inner")
    sync.write(text="a\n", **{".gitattributes": "text ident eol=crlf"})
    make_repository(sync.source)

    def commit():
        sync.git("commit", "-qam", "next")
        found = sync(source=GitSource(url=str(sync.source)))
        return {name: text for name, text in found.items() if ".git" not in name}

    sync.git("submodule", "add", str(outer), "sub")
    assert commit() == {"text": "a\n", "sub/name": "outer", "sub/inner/name": "inner"}
    assert (sync.workspace / "text").read_bytes() == b"a\r\n"

    git(sync.source / "sub", "rm", "-q", "inner")
    git(sync.source / "sub", "commit", "-qm", "without inner")
    git(sync.source / "sub", "push", "-q", "origin", "HEAD:refs/heads/later")
    sync.git("rm", "-q", ".gitattributes")
    assert commit() == {"text": "a\n", "sub/name": "outer"}
    assert (sync.workspace / "text").read_bytes() == b"a\n"

    sync.git("rm", "-q", "sub")
    shutil.rmtree(sync.source / ".git/modules")
    sync.git("submodule", "add", str(other), "sub")
    assert commit() == {"text": "a\n", "sub/name": "other"}


def test_a_lock_file_outlives_a_checkout_only_if_bazel_made_it_for_the_same_modules(sync):
    sync.write(**{"MODULE.bazel": "1", "MODULE.bazel.lock": "committed"})
    sync()
    (sync.source / "MODULE.bazel.lock").unlink()
    assert sync() == {"MODULE.bazel": "1"}
    (sync.workspace / "MODULE.bazel.lock").write_text("made")
    assert sync() == {"MODULE.bazel": "1", "MODULE.bazel.lock": "made"}
    sync.write(**{"MODULE.bazel": "2"})
    assert sync() == {"MODULE.bazel": "2"}


def test_a_history_that_is_cleaned_away_while_its_lock_is_awaited_is_fetched_again(tmp_path, monkeypatch):
    origin, clones = tmp_path / "origin", tmp_path / "clones"
    origin.mkdir()
    (origin / "BUILD").touch()
    make_repository(origin)
    git(origin, "tag", "v1")
    flock = fcntl.flock

    def after_a_cleaning(file, operation):
        shutil.rmtree(file.name.removesuffix(".lock"), ignore_errors=True)
        flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", after_a_cleaning)
    assert Revisions(clones, print).of("a", GitSource(url=origin.as_uri()), True).describe == "v1"


def test_the_index_of_a_folder_is_unwanted_once_no_run_has_read_it_for_long(sync, monkeypatch):
    monkeypatch.setattr("farm.sources.store.SETTLED_NS", -(10**9))
    sync.write(a="a")
    sync()
    (index,) = sync.store.folder.glob("index-*.json")
    os.utime(index, (0, 0))
    assert index in sync.store.unwanted([], cutoff=1)
    sync()
    assert index not in sync.store.unwanted([], cutoff=1)
