"""Git sources are fetched by the controller, so nodes need neither git nor the network."""

import contextlib
import os
import re
import subprocess
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

from farm.errors import BadInput
from farm.matrix.cell import GitSource
from farm.redaction import redact, redact_url, split_login
from farm.system.files import locked, remove, short_hash

PASSWORD_HELPER = """!answer() { printf 'password=%s\\n' "$FARM_GIT_PASSWORD"; }; answer"""
CHECKED_OUT = "farm-checked-out-1"
"""In a clone's `.git`, the commit whose files the clone holds in full."""
AS_COMMITTED = (
    "-c",
    "core.autocrlf=false",
    "-c",
    "core.symlinks=true",
    "-c",
    "core.attributesFile=/dev/null",
)
# Inside a git hook, these would point every command at the hook's repository.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def git(folder: Path | str, *arguments: str, **env: str) -> "subprocess.CompletedProcess[str]":
    ambient = {name: it for name, it in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env={**ambient, "GIT_TERMINAL_PROMPT": "0", **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError:
        raise BadInput(
            "git is not installed", remedy="Git sources, checkouts and patches need it on this machine."
        ) from None
    # Text mode would turn a carriage return in a file's name into a line feed.
    return subprocess.CompletedProcess(
        done.args, done.returncode, *map(os.fsdecode, (done.stdout, done.stderr))
    )


def head_commit(folder: Path) -> str | None:
    with contextlib.suppress(BadInput):
        return git(folder, "rev-parse", "--verify", "--quiet", "HEAD").stdout.strip() or None
    return None


@contextlib.contextmanager
def held_clone(folder: Path) -> Iterator[None]:
    """Makes a clone's folder if need be, and keeps other runs and `farm clean` out of it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(f"{folder}.lock"):
        folder.mkdir(exist_ok=True)
        folder.touch()  # `farm clean` goes by this date.
        yield


@contextlib.contextmanager
def checked_out(source: GitSource, clones: Path) -> Iterator[Path]:
    """A clone at the source's ref, with its submodules. It is kept, so only changes are fetched again."""
    url, login = apart_from_login(source.url)
    folder = clones / short_hash(url)
    ref = source.ref or "HEAD"

    def must(*arguments: str) -> None:
        if (result := git(folder, *arguments, **login)).returncode:
            raise BadInput(
                redact(f"git could not fetch {ref}: {result.stderr.strip()}"),
                place=redact_url(source.url),
                remedy="Check `source.git` and `source.ref`, and that git can fetch it without a prompt.",
            )

    with held_clone(folder):
        must("init", "--quiet")
        must("config", "remote.origin.url", url)
        commit = "FETCH_HEAD"
        shallow = ("fetch", "--quiet", "--depth=1", "--", "origin", ref)
        if not re.fullmatch(r"[0-9a-f]{6,64}", ref):
            must(*shallow)
        elif git(folder, *shallow, **login).returncode:  # A server need not hand out a commit by its id.
            everything = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
            must("fetch", "--quiet", "--prune", "--force", f"--depth={2**31 - 1}", "origin", *everything)
            commit = ref
        # Git leaves parts of an earlier commit behind: in submodules, and wherever attributes have changed.
        wanted, done = git(folder, "rev-parse", f"{commit}^{{commit}}").stdout, folder / ".git" / CHECKED_OUT
        if not (done.is_file() and done.read_text() == wanted):
            for path in (done, folder / ".git/index", *(it for it in folder.iterdir() if it.name != ".git")):
                remove(str(path))
            must(*AS_COMMITTED, "checkout", "--quiet", "--force", "--detach", commit)
            update = (*AS_COMMITTED, "submodule", "update", "--quiet", "--init", "--recursive", "--force")
            must("submodule", "sync", "--quiet", "--recursive")
            if git(folder, *update, **login).returncode:  # A submodule may be another repository by now.
                must("submodule", "deinit", "--quiet", "--all", "--force")
                remove(str(folder / ".git/modules"))
                must(*update)
            done.write_text(wanted)
        yield folder


def apart_from_login(typed_url: str) -> tuple[str, dict[str, str]]:
    """The URL to give git, and an environment that logs in to its server, for submodules there too.

    Git would pass a login in the URL to its helper programs as an argument, and store it in the clone.
    """
    url, login = split_login(typed_url)
    server = re.match(r"https?://[^/]+", url)
    if not (login and server):
        return typed_url, {}
    name, _, password = map(urllib.parse.unquote, login.partition(":"))
    # An empty helper sets the user's own aside. They are asked first if the URL has only a name.
    settings = [("username", name), *([("helper", "")] if password else []), ("helper", PASSWORD_HELPER)]
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    env = {"FARM_GIT_PASSWORD": password, "GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings, first):
        env[f"GIT_CONFIG_KEY_{number}"] = f"credential.{server[0]}.{key}"
        env[f"GIT_CONFIG_VALUE_{number}"] = value
    return url, env
