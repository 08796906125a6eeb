import hashlib

import pytest

from farm.agent.protocol.bazel import NodeMirror
from farm.archives import mirror as mirror_module
from farm.archives.mirror import Mirror
from farm.archives.rewrites import downloader_config
from farm.archives.supply import arrange, likely_names, supply_archives
from farm.config.fleet import Mirrors
from farm.errors import BadInput


def checksum(data):
    return hashlib.sha256(data).hexdigest()


def drop(file, data):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


@pytest.fixture
def mirror(farm_home):
    return Mirror(Mirrors(), farm_home)


def test_a_file_is_stored_once_under_its_checksum(mirror, tmp_path):
    source = drop(tmp_path / "a.zip", b"a")
    for _ in range(2):
        mirror.add(source, expected=checksum(b"a"), aliases=["v1.zip", "a.zip"])
    source.write_bytes(b"changed later")
    [archive] = mirror.archives()
    assert archive.file == mirror.folder / checksum(b"a") / "a.zip"
    assert (archive.sha256, archive.names) == (checksum(b"a"), ("a.zip", "v1.zip"))


def test_a_file_with_another_checksum_leaves_nothing_behind(mirror, tmp_path):
    with pytest.raises(BadInput, match=checksum(b"login page")):
        mirror.add(drop(tmp_path / "a.zip", b"login page"), expected=checksum(b"a"))
    assert not list(mirror.folder.iterdir())


def test_dropped_files_count_but_not_hidden_or_unfinished_ones(mirror):
    for name in ("a.zip", "deep/er/b.zip", ".DS_Store", ".git/config", "c.zip.crdownload"):
        drop(mirror.folder / name, name.encode())
    (mirror.folder / "dangling.zip").symlink_to("nowhere")
    assert sorted(archive.names for archive in mirror.archives()) == [("a.zip",), ("b.zip",)]


def test_only_changed_files_are_read_again(mirror, monkeypatch):
    drop(mirror.folder / "same.zip", b"same")
    changing = drop(mirror.folder / "changing.zip", b"1")
    mirror.archives()
    changing.write_bytes(b"22")
    read = []
    monkeypatch.setattr(mirror_module, "sha256", lambda path: read.append(path) or checksum(b"22"))
    assert {archive.sha256 for archive in mirror.archives()} == {checksum(b"same"), checksum(b"22")}
    assert read == [str(changing)]


@pytest.mark.parametrize(
    ("saved", "in_url"),
    [
        ("llvm-project-7e825abd.tar.gz", "7e825abd.tar.gz"),
        ("aws-sdk-cpp-1.7.336 (1).tar.gz", "1.7.336.tar.gz"),
        ("re2-1.2-rc1.tar(2).gz", "v1.2-rc1.tar.gz"),
    ],
)
def test_the_name_in_the_url_is_recovered_from_a_browsers_download(saved, in_url):
    assert {saved, in_url} <= likely_names(saved)


def test_archives_of_one_name_get_a_distdir_each(mirror):
    for name in ("one/v1.zip", "two/v1.zip", "other.zip"):
        drop(mirror.folder / name, name.encode())
    first, second = arrange(mirror.archives())
    assert {first["v1.zip"], second["v1.zip"]} == {checksum(b"one/v1.zip"), checksum(b"two/v1.zip")}


def test_rewrites_are_literal_text_with_the_longest_prefix_first():
    rewrites = {"https://a.test": "http://m.test/$1/", "a.test/c++/": "https://n.test"}
    assert downloader_config(rewrites).splitlines()[:2] == [
        r"rewrite a\.test/c\+\+/(.*) https://n.test/$1",
        r"rewrite a\.test/(.*) http://m.test/\$1/$1",
    ]


def test_a_bare_scheme_rewrites_every_url():
    assert downloader_config({"https://": "https://m.test/all"}).splitlines() == [
        "rewrite (.*) https://m.test/all/$1",
        "rewrite (.*) $1",
    ]


@pytest.mark.parametrize("target", ["file:///srv/secret", "/srv/secret", "https://m.test/\nblock secret", ""])
def test_a_rewrite_that_bazel_cannot_follow_is_refused_without_showing_it(target):
    with pytest.raises(BadInput) as raised:
        downloader_config({"https://a.test/": target})
    assert "secret" not in str(raised.value)


def test_with_nothing_to_supply_the_node_is_not_called(farm_home):
    class Uncallable:
        root = "/node"

    assert supply_archives(Uncallable(), Mirrors(), farm_home) == NodeMirror()
