import base64
import functools
import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from farm.agent.bazel.flags import mirror_flags
from farm.archives.supply import supply_archives
from farm.config.fleet import Mirrors
from tests.parts.bazel import bazel_command
from tests.parts.commands import FARM
from tests.parts.web import serve


def farm(*arguments):
    return subprocess.run([*FARM, *arguments], capture_output=True, text=True)


def make_archive(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w:gz") as archive:
        member = tarfile.TarInfo("data.txt")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text.encode()))
    return file


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.fixture
def site(tmp_path):
    """Serves `www`, so that any other URL is a 404."""
    with serve(tmp_path / "www") as server:
        yield server.url


@pytest.mark.parametrize("version", ["7.7.1"])
def test_bazel_builds_although_every_url_is_dead(version, node, site, farm_home, tmp_path):
    rules = {}

    def rule(name, url, saved_as, **attributes):
        file = make_archive(saved_as, name)
        rules[name] = {"url": f"{site}/{url}", "sha256": sha256(file), **attributes}
        return file

    downloads, mirror = tmp_path / "Downloads", farm_home / "archives"
    added = [
        rule("renamed", "a/v1.tar.gz", downloads / "whatever"),
        rule("own_id", "b/v1.tar.gz", downloads / "b-1 (2).tar.gz", canonical_id="b"),
    ]
    assert farm("mirror", "add", *added).returncode == 0
    both = rule("renamed_own_id", "c/v1.tar.gz", downloads / "unrelated", canonical_id="c")
    assert farm("mirror", "add", both, "--url", rules["renamed_own_id"]["url"]).returncode == 0
    dropped = rule("dropped", "d/v1.tar.gz", mirror / "sub" / "dropped.tgz")
    if version >= "5":
        sha512 = base64.b64encode(hashlib.sha512(dropped.read_bytes()).digest()).decode()
        rules["by_integrity"] = {"url": f"{site}/e/v1.tar.gz", "integrity": f"sha512-{sha512}"}
    rule("rewritten", "c++/v1.tar.gz", tmp_path / "www/$1/v1.tar.gz")
    rule("not_mirrored", "c++/v2.tar.gz", tmp_path / "www/c++/v2.tar.gz")
    mirrors = Mirrors(rewrites={f"{site}/c++/": f"{site}/$1/"})

    workspace = tmp_path / "workspace"
    workspace.mkdir()
    lines = ['load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")']
    for name, attributes in rules.items():
        given = {"name": name, "build_file_content": "exports_files(['data.txt'])", **attributes}
        lines.append(f"http_archive({', '.join(f'{key} = {value!r}' for key, value in given.items())})")
    (workspace / "WORKSPACE").write_text("\n".join(lines))
    bazel = [*bazel_command(version), "--ignore_all_rc_files", f"--output_base={tmp_path}/base"]
    query = [*bazel, "query", " + ".join(f"@{name}//:data.txt" for name in rules)]
    query += ["--noenable_bzlmod"] if version >= "7" else []
    run = functools.partial(subprocess.run, cwd=workspace, capture_output=True, text=True)
    try:
        without = run([*query, "--repository_cache="])
        spec = SimpleNamespace(version=version, mirror=supply_archives(node, mirrors, farm_home))
        supplied = run([*query, *mirror_flags(spec, node.root)])
    finally:
        run([*bazel, "shutdown"])

    assert "Error downloading" in without.stderr
    assert supplied.returncode == 0, supplied.stderr
    assert "deprecated" not in supplied.stderr
    for name in rules.keys() - {"by_integrity"}:
        assert (tmp_path / "base/external" / name / "data.txt").read_text() == name


def test_only_what_a_node_lacks_is_sent(node, farm_home, monkeypatch):
    sent, call = [], node.call

    def supply():
        sent.clear()
        supply_archives(node, Mirrors(), farm_home)
        return [request.name for request in sent if hasattr(request, "name")]

    monkeypatch.setattr(
        node, "call", lambda name, request, **more: sent.append(request) or call(name, request, **more)
    )
    first = make_archive(farm_home / "archives/first.tgz", "1")
    assert supply() == ["first.tgz"]
    assert supply() == []
    make_archive(farm_home / "archives/zweites ä.tgz", "2")
    assert supply() == ["zweites ä.tgz"]
    copy = Path(node.root, "repository-cache/content_addressable/sha256", sha256(first), "file")
    copy.write_bytes(b"cut short")
    assert supply() == ["first.tgz"]
    assert copy.read_bytes() == first.read_bytes()


def test_add_verifies_the_checksum_and_list_shows_the_file(tmp_path):
    file = make_archive(tmp_path / "a.tar.gz", "a")
    (tmp_path / "farm.yaml").write_text("mirrors: {archives: shelf}\n")
    mirror = functools.partial(farm, "--config", tmp_path / "farm.yaml", "mirror")
    for wrong in ("0" * 64, "abc", ""):
        refused = mirror("add", file, "--sha256", wrong)
        assert (refused.returncode, "SHA-256" in refused.stderr) == (2, True)
    integrity = "sha256-" + base64.b64encode(bytes.fromhex(sha256(file))).decode()
    for right in (sha256(file).upper(), integrity):
        assert mirror("add", file, "--sha256", right).stdout == f"{sha256(file)}  a.tar.gz\n"
    assert json.loads(mirror("list", "--json").stdout) == {
        "folder": str(tmp_path / "shelf"),
        "archives": [{"sha256": sha256(file), "size": file.stat().st_size, "names": ["a.tar.gz"]}],
    }
