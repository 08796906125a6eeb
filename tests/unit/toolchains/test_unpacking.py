import io
import json
import os
import tarfile

import pytest

from farm.agent.protocol.operation import Refusal
from farm.agent.toolchains import store
from farm.agent.toolchains.unpack import unpack_upload
from farm.errors import BadInput
from farm.toolchains.bundles import Archive
from farm.toolchains.packing import pack


def unpack(tmp_path, members, name="a.tar.gz", codecs=("gzip",)):
    """A member is (name, bytes), or (name, kind of link, target)."""
    with tarfile.open(tmp_path / name, f"w:{name.rpartition('.')[2]}") as tar:
        for path, *rest in members:
            member = tarfile.TarInfo(path)
            if len(rest) == 2:
                member.type, member.linkname = rest
                tar.addfile(member)
            else:
                member.size = len(rest[0])
                tar.addfile(member, io.BytesIO(rest[0]))
    folder = tmp_path / "folder"
    folder.mkdir()
    stream = b"".join(pack([(Archive(name=name, sha256="", size=0), tmp_path / name)], codecs))
    unpack_upload(io.BytesIO(stream), str(folder))
    return folder


@pytest.mark.parametrize("codecs", [(), ("lzma",)])
def test_an_archive_arrives_whether_or_not_the_node_has_its_codec(tmp_path, codecs):
    members = [("./lib/a", b"text"), ("lib/b", tarfile.SYMTYPE, "a"), ("c", tarfile.LNKTYPE, "lib/a")]
    folder = unpack(tmp_path, members, "a.tar.xz", codecs)
    assert [(folder / name).read_text() for name in ("lib/a", "lib/b", "c")] == ["text"] * 3


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", b"")],
        [("up", tarfile.SYMTYPE, ".."), ("up/outside", b"")],
        [("up/inside", b""), ("up", tarfile.SYMTYPE, ".."), ("up/outside", b"")],
        [("copy", tarfile.LNKTYPE, "../a.tar.gz")],
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(tmp_path, members):
    with pytest.raises(Refusal, match="outside its own folder"):
        unpack(tmp_path, members)
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize("kind", ["gz", "xz", "bz2"])
def test_a_damaged_archive_is_blamed_and_not_the_disk(tmp_path, kind):
    path = tmp_path / f"a.tar.{kind}"
    unpack(tmp_path, [("a", b"text")], path.name, codecs=())
    whole = path.read_bytes()
    path.write_bytes(whole[:-40] + bytes(40))
    with pytest.raises(BadInput, match="it is damaged"):
        list(pack([(Archive(name=path.name, sha256="", size=0), path)], ()))


def test_an_archive_that_cannot_be_read_is_not_called_damaged(tmp_path):
    with pytest.raises(IsADirectoryError):
        list(pack([(Archive(name="a.tar.bz2", sha256="", size=0), tmp_path)], ()))


def test_condas_placeholder_is_replaced_and_a_binary_keeps_its_offsets(tmp_path):
    old = "/" + "placehold_" * 25
    binary = f"\0{old}/a:{old}/b\0next\0".encode()
    paths = [
        {"_path": mode, "path_type": "hardlink", "file_mode": mode, "prefix_placeholder": old}
        for mode in ("text", "binary")
    ]
    members = [("info/paths.json", json.dumps({"paths": paths}).encode()), ("text", f"#!{old}/bin".encode())]
    folder = unpack(tmp_path, [*members, ("binary", binary)], "a.tar.bz2")
    assert (folder / "text").read_text() == f"#!{folder}/bin"
    relocated = (folder / "binary").read_bytes()
    assert relocated.startswith(f"\0{folder}/a:{folder}/b\0".encode())
    assert relocated.rindex(b"next") == binary.rindex(b"next")


class TestTheDefaultStore:
    @pytest.fixture(autouse=True)
    def folders(self, tmp_path, monkeypatch):
        self.prepared, self.per_user, self.root = (tmp_path / name for name in ("opt", "user", "root"))
        monkeypatch.setattr(store, "PREPARED", str(self.prepared))
        monkeypatch.setattr(store, "PER_USER", str(self.per_user))

    def chosen(self):
        return store.Store.open(None, str(self.root)).path

    def test_is_the_prepared_folder_else_a_private_one(self):
        assert self.chosen() == str(self.per_user)
        assert self.per_user.stat().st_mode & 0o777 == 0o700
        self.prepared.mkdir()
        assert self.chosen() == str(self.prepared)

    def test_is_not_a_folder_that_others_can_write_to(self):
        self.per_user.mkdir()
        self.per_user.chmod(0o777)
        assert self.chosen() == str(self.root / "toolchains")

    @pytest.mark.parametrize("is_link", [False, True])
    def test_is_not_another_users_folder_or_link(self, tmp_path, monkeypatch, is_link):
        (tmp_path / "target").mkdir()
        self.per_user.symlink_to(tmp_path / "target") if is_link else self.per_user.mkdir()
        lstat = os.lstat

        def as_anothers(path, **options):
            status = lstat(path, **options)
            is_theirs = str(path) == str(self.per_user)
            return os.stat_result((*status[:4], os.geteuid() + 1, *status[5:])) if is_theirs else status

        monkeypatch.setattr(os, "lstat", as_anothers)
        assert self.chosen() == str(self.root / "toolchains")
        assert not list(self.per_user.iterdir())
