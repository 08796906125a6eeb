"""Which commit a source is at, and what `git describe` calls it. `.git` never reaches a node."""

import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from farm.errors import BadInput
from farm.matrix.cell import GitSource, Revision
from farm.redaction import redact, redact_url
from farm.sources.git import apart_from_login, checked_out, git, head_commit, held_clone
from farm.system.files import short_hash

DESCRIBE = ("describe", "--tags", "--always")


class Revisions:
    """Asks git once about each source, so that all of a run's cells get the same answer."""

    def __init__(self, clones: Path | None, say: Callable[[str], None]) -> None:
        """Without `clones` nothing is fetched, so only repositories on this machine are known."""
        self._clones, self._say = clones, say
        self.commit = functools.cache(self._commit)
        self._described = functools.cache(self._describe)

    def of(self, cell: str, source: Path | GitSource, describe: bool) -> Revision:
        if not (commit := self.commit(source)):
            return Revision()
        return Revision(commit=commit, describe=self._described(source, commit) if describe else None)

    def _commit(self, source: Path | GitSource) -> str | None:
        if isinstance(source, Path):
            if commit := source.is_dir() and head_commit(source):
                return commit
            remedy = "Build from a git checkout, or pass the value in with `inputs` and --set."
            raise BadInput(
                "the matrix uses the source's commit, and it has none", place=str(source), remedy=remedy
            )
        if source.commit:
            return source.commit
        if os.path.isdir(source.url):
            return _local_commit(source)
        if not self._clones:
            return None
        with checked_out(source, self._clones) as clone:
            return head_commit(clone)

    def _describe(self, source: Path | GitSource, commit: str) -> str | None:
        folder = str(source) if isinstance(source, Path) else source.url
        if not os.path.isdir(folder):
            return _describe_remote(folder, commit, self._clones) if self._clones else None
        described = _must(folder, folder, *DESCRIBE, "--dirty" if isinstance(source, Path) else commit)
        is_shallow = git(folder, "rev-parse", "--is-shallow-repository").stdout.strip() == "true"
        if is_shallow and commit.startswith(described.removesuffix("-dirty")):
            self._say(
                f"warning: {folder} is a shallow clone, so `source.describe` found no tag. "
                "Fetch its history; in GitHub Actions, with `fetch-depth: 0`."
            )
        return described


def uncommitted_files(folder: Path, sent: Iterable[str]) -> list[str]:
    """Those below `folder` that differ from its commit, and those of `sent` that git does not track."""
    differing = ("diff", "--name-only", "--no-renames", "--relative", "-z", "HEAD")
    changed = git(folder, *differing, GIT_OPTIONAL_LOCKS="0").stdout.split("\0")
    tracked = set(git(folder, "ls-files", "-z", "--recurse-submodules").stdout.split("\0"))
    new = (name for name in sent if name not in tracked and os.path.lexists(folder / name))  # Not a patch's.
    return sorted({os.fsencode(name).decode(errors="replace") for name in (*changed, *new) if name})


def _local_commit(source: GitSource) -> str:
    """A CI checkout has most branches only under the name of their remote."""
    ref = source.ref or "HEAD"
    for name in (ref, f"origin/{ref.removeprefix('refs/heads/')}"):
        if found := git(source.url, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").stdout.strip():
            return found
    raise BadInput(
        f"git knows no `{ref}` there", place=source.url, remedy="Check its spelling, or fetch it first."
    )


def _describe_remote(typed_url: str, commit: str, clones: Path) -> str:
    """The clone that is built from has one commit. This one has them all, but no files."""
    url, login = apart_from_login(typed_url)
    folder = clones / f"{short_hash(url)}-history"
    with held_clone(folder):
        must = functools.partial(_must, str(folder), typed_url, **login)
        must("init", "--quiet", "--bare")
        must("config", "remote.origin.url", url)
        fetch = ("fetch", "--quiet", "--prune", "--filter=tree:0", "origin", "+refs/tags/*:refs/tags/*")
        if git(folder, *fetch, commit, **login).returncode:  # A server need not hand out a commit by its id.
            must(*fetch, "+refs/heads/*:refs/heads/*")
        return must(*DESCRIBE, commit)


def _must(folder: str, origin: str, *arguments: str, **env: str) -> str:
    done = git(folder, *arguments, **env)
    if done.returncode:
        cause = redact(f"git could not describe the source: {done.stderr.strip()}")
        raise BadInput(
            cause, place=redact_url(origin), remedy="`source.describe` needs its commits and tags."
        )
    return done.stdout.strip()
