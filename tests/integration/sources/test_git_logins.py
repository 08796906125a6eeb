"""Git sources behind a login, on a real git server."""

import pytest

from farm.errors import BadInput
from farm.matrix.cell import GitSource
from farm.sources.git import checked_out
from tests.parts.git import git
from tests.parts.git_server import serve_git


@pytest.fixture(autouse=True)
def git_config(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "gitconfig"


@pytest.fixture
def repositories(tmp_path):
    """`main` has `library` as a submodule, by a relative URL."""
    for name in ("library", "main"):
        folder = tmp_path / "served" / name
        folder.mkdir(parents=True)
        git(folder, "init", "-q")
        (folder / "name").write_text(name)
        if name == "main":
            git(folder, "submodule", "-q", "add", "../library")
        git(folder, "add", ".")
        git(folder, "commit", "-qm", name)
    return tmp_path / "served"


def fetch(url, clones):
    with checked_out(GitSource(url=url), clones) as clone:
        return [(clone / path).read_text() for path in ("name", "library/name")]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("me:hunter2", "me:hunter2"),
        ("me%40example.com:hunter2%2F%25", "me@example.com:hunter2/%"),
        ("me:hunter2 $(x) '\\n@", "me:hunter2 $(x) '\\n@"),
        ("hunter2", "hunter2:"),
    ],
)
def test_a_login_opens_submodules_too_and_reaches_no_argument_or_file(repositories, tmp_path, typed, meant):
    with serve_git(repositories, meant) as server:
        assert fetch(f"http://{typed}@{server.address}/main", tmp_path / "clones") == ["main", "library"]
    assert server.command_lines
    assert not [line for line in server.command_lines if "hunter2" in line]
    kept = [path for path in (tmp_path / "clones").rglob("*") if path.is_file()]
    assert not [path for path in kept if b"hunter2" in path.read_bytes()]


def test_a_name_alone_takes_its_password_from_the_users_own_helper(repositories, tmp_path, git_config):
    git_config.write_text('[credential]\nhelper = "!f() { echo password=hunter2; }; f"\n')
    with serve_git(repositories, "me:hunter2") as server:
        assert fetch(f"http://me@{server.address}/main", tmp_path / "clones") == ["main", "library"]


def test_a_login_is_not_offered_to_a_submodule_on_another_server(repositories, tmp_path):
    with serve_git(repositories, "me:hunter2") as server, serve_git(repositories, "me:hunter2") as other:
        git(repositories / "main", "submodule", "-q", "set-url", "library", f"http://{other.address}/library")
        git(repositories / "main", "commit", "-qam", "move")
        with pytest.raises(BadInput, match=other.address):
            fetch(f"http://me:hunter2@{server.address}/main", tmp_path / "clones")


@pytest.mark.parametrize("typed", ["me:wrong hunter2", "me:wrong/hunter2", "me:hunter2#?"])
def test_a_login_that_fails_is_in_no_message(repositories, tmp_path, typed):
    with serve_git(repositories, "me:other") as server, pytest.raises(BadInput) as refused:
        fetch(f"http://{typed}@{server.address}/main", tmp_path / "clones")
    assert server.address in str(refused.value)
    assert "hunter2" not in str(refused.value)
