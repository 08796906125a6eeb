import io
import os
import random
from tarfile import CHRTYPE, DIRTYPE, LNKTYPE, SYMTYPE

import pytest

from farm.agent.images import layers
from farm.agent.protocol.operation import Refusal
from farm.agent.protocol.toolchains import ItemHeader
from tests.parts.images import layer


def lay(folder, *each):
    for members in each:
        layers.apply(io.BytesIO(layer(*members)), ItemHeader("a layer"), str(folder))
    return contents(folder / layers.ROOT)


def contents(root):
    paths = [
        os.path.join(parent, name) for parent, folders, names in os.walk(root) for name in folders + names
    ]
    return {os.path.relpath(path, root): describe(path) for path in paths}


def describe(path):
    if os.path.islink(path):
        return f"-> {os.readlink(path)}"
    if os.path.isdir(path):
        return "folder"
    with open(path) as file:
        return file.read()


def test_a_whiteout_hides_only_what_lower_layers_have(tmp_path):
    lower = [("a/old", "1"), ("a/deep/old", "2"), ("b/gone", "3"), ("b/kept", "4"), ("c/all/gone", "5")]
    upper = [("a/deep/new", "6"), ("a/.wh..wh..opq", ""), ("b/.wh.gone", ""), (".wh.c", ""), ("b/.wh.no", "")]
    folders = dict.fromkeys(["a", "a/deep", "b"], "folder")
    assert lay(tmp_path, lower, upper) == {**folders, "a/deep/new": "6", "b/kept": "4"}


def test_a_member_replaces_one_of_any_other_kind_and_leaves_its_hard_links_alone(tmp_path):
    lower = [("file", "1"), ("twin", LNKTYPE, "file"), ("folder/x", "2"), ("link", SYMTYPE, "folder")]
    upper = [("file", "3"), ("link", DIRTYPE, ""), ("folder", SYMTYPE, "/file"), ("tty", CHRTYPE, "")]
    assert lay(tmp_path, lower, upper) == {"file": "3", "twin": "1", "link": "folder", "folder": "-> /file"}
    assert (tmp_path / "root/file").stat().st_mode & 0o7000 == 0


def test_an_absolute_link_leads_to_the_images_own_folder(tmp_path):
    found = lay(tmp_path, [("lib", SYMTYPE, "/usr/lib"), ("lib/libc.so", "1")])
    assert found["usr/lib/libc.so"] == "1"


def test_links_in_a_circle_are_refused(tmp_path):
    with pytest.raises(Refusal, match="circle"):
        lay(tmp_path, [("a", SYMTYPE, "b"), ("b", SYMTYPE, "a"), ("a/file", "")])


@pytest.mark.parametrize("seed", range(10))
def test_no_layer_changes_or_takes_a_file_outside_its_folder(tmp_path, seed):
    chance, outside = random.Random(seed), tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("precious")
    parts = ["a", "b", "..", "..", ".", "outside", "file", str(outside), ".wh.file", ".wh...", ".wh..wh..opq"]

    def path():
        return "/".join(chance.choices(parts, k=chance.randint(1, 4)))

    def member():
        return chance.choice(
            [(path(), "new"), *((path(), kind, path()) for kind in (SYMTYPE, LNKTYPE, DIRTYPE))]
        )

    applied = 0
    for _ in range(100):
        try:
            lay(
                tmp_path / "image",
                [("a", SYMTYPE, chance.choice([str(outside), "../../outside", "."])), member()],
            )
            applied += 1
        except Refusal:
            continue
    assert applied > 20
    assert (sorted(os.listdir(tmp_path)), os.listdir(tmp_path / "image")) == (["image", "outside"], ["root"])
    assert (contents(outside), (outside / "file").stat().st_nlink) == ({"file": "precious"}, 1)
