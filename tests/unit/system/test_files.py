import os

import pytest

from farm.system import files

MIB = 1 << 20


@pytest.mark.parametrize("removes", [False, True], ids=["dry run", "removing"])
def test_a_file_is_freed_once_and_with_its_last_link(tmp_path, removes):
    folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()
    (tmp_path / "a/file").write_bytes(os.urandom(MIB))
    for link in ("a/again", "b/file", "c/file"):
        os.link(tmp_path / "a/file", tmp_path / link)

    freed, sizes = files.Freed(), []
    for folder in map(str, folders):
        sizes.append(freed.by(folder) // MIB)
        if removes:
            files.remove(folder)
    assert sizes == [0, 0, 1]
