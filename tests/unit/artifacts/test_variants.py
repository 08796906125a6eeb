import base64
import csv
import hashlib
import zipfile

import pytest

from farm.artifacts.finish import finish_wheels, repinned
from farm.matrix.cell import Wheels
from tests.parts.wheels import wheel


@pytest.fixture
def finish(tmp_path):
    variant = Wheels(variant="sm90.dbg", python="py312")
    return lambda *wheels: finish_wheels(variant, wheels, tmp_path)


def test_the_version_changes_everywhere_but_in_the_description_and_the_record_is_true(tmp_path, finish):
    more = {"ops-1.0.data/scripts/a,b": "", "ops-1.0.dist-info/RECORD.jws": "", "é/ops-1.0.data/x": ""}
    built = wheel(tmp_path, "ops", tag="cp312-cp312-linux_x86_64", more=more, fields=["", "Version: 1.0"])

    (made,) = finish(built).values()

    assert made.name == "ops-1.0+sm90.dbg-cp312-cp312-linux_x86_64.whl"
    archive, info = zipfile.ZipFile(made), "ops-1.0+sm90.dbg.dist-info"
    assert archive.read(f"{info}/METADATA").endswith(b"Version: 1.0+sm90.dbg\n\nVersion: 1.0")
    *rows, last = csv.reader(archive.read(f"{info}/RECORD").decode().splitlines())
    assert last == [f"{info}/RECORD", "", ""]
    assert [row[0] for row in rows] == archive.namelist()[:-1]
    assert [row[0] for row in rows[3:]] == ["ops-1.0+sm90.dbg.data/scripts/a,b", "é/ops-1.0.data/x"]
    for name, checksum, size in rows:
        digest = base64.urlsafe_b64encode(hashlib.sha256(archive.read(name)).digest()).rstrip(b"=").decode()
        assert (checksum, int(size)) == (f"sha256={digest}", len(archive.read(name)))


@pytest.mark.parametrize(
    ("version", "tag", "expected"),
    [
        ("1.0+git1a2b", "cp312-cp312-linux_x86_64", "1.0+git1a2b.sm90.dbg"),
        ("1.0rc1", "1-cp313-cp313t-linux_x86_64", "1.0rc1+sm90.dbg"),
        ("1.0", "cp39-abi3-linux_x86_64", "1.0+sm90.dbg.py312"),
        ("1.0", "py3-none-any", "1.0+sm90.dbg.py312"),
    ],
)
def test_the_python_is_added_only_where_the_tag_does_not_show_it(tmp_path, finish, version, tag, expected):
    (made,) = finish(wheel(tmp_path, "ops", version=version, tag=tag)).values()
    assert made.name == f"ops-{expected}-{tag}.whl"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Jax_Lib (==1.0)", "Jax_Lib==1.0+sm90"),
        ('jax-lib[cuda]===1.0; extra == "gpu"', 'jax-lib[cuda]==1.0+sm90; extra == "gpu"'),
        *((same, same) for same in ("jax-lib>=0.9,<=1.0", "jax-lib==1.*", "jax-lib==0.9", "numpy==1.0", "!")),
    ],
)
def test_only_an_exact_pin_on_a_wheel_of_the_cell_follows_it(line, expected):
    assert repinned(line, {"jax-lib": ("1.0", "1.0+sm90")}) == expected


def test_one_damaged_wheel_leaves_them_all_as_they_were(tmp_path, finish):
    sound, damaged = wheel(tmp_path, "sound"), wheel(tmp_path, "damaged")
    damaged.write_text("no zip")
    assert "damaged-1.0-py3-none-any.whl: it is damaged" in finish(sound, damaged).cause
    assert sorted(tmp_path.iterdir()) == [damaged, sound]
