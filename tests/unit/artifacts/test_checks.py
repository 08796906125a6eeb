import gzip
import struct
import zipfile

import pytest
import zstandard
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from farm.artifacts import contents
from farm.artifacts.checks import check_artifacts
from farm.artifacts.wheels import top_level_modules
from tests.parts.binaries import caps_in


def fat_binary(*images):
    """From (architecture, flags), laid out as nvcc 13.0 does it."""
    body = b"".join(
        struct.pack("<HHIQ12xI8xQ16x", 2, 0x101, 64, 8, architecture, flags) + b"\x28\xb5\x2f\xfd...."
        for architecture, flags in images
    )
    return contents.FAT_BINARY + struct.pack("<HHQ", 1, 16, len(body)) + body


def wheel(folder, name="k-1.0-py3-none-any.whl", files=()):
    with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files:
            archive.writestr(path, files[path] if isinstance(files, dict) else "")
    return folder / name


def problems(file, caps=None, python=None):
    return check_artifacts([file], caps=caps, mode=None, python=python)


def test_an_artifact_packed_with_a_long_window_is_opened(tmp_path):
    packer = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=30))
    with zstandard.open(tmp_path / "k.fatbin.zst", "wb", packer) as file:
        file.write(fat_binary((90, 0x11)))
    assert caps_in(tmp_path / "k.fatbin.zst") == {"9.0"}


def test_suffixes_and_padding_between_fat_binaries_are_understood(tmp_path):
    data = fat_binary((100, 0x1208011), (100, 0x1108011)) + bytes(5000) + fat_binary((121, 0x11))
    assert caps_in(wheel(tmp_path, files={"k.fatbin": data})) == {"10.0f", "10.0a", "12.1"}


@pytest.mark.parametrize(
    ("have", "wanted", "passes"),
    [
        ([80, 90], ["8.0"], True),
        ([80], ["8.6"], False),
        ([90], ["9.0a"], False),
        ([50, 60, 70, 80, 90], ["8.9"], True),
        ([35, 52, 60, 70, 75], ["8.6"], False),
        ([50, 60, 70, 75, 80], ["5.0", "6.0", "7.0", "8.0", "8.6"], False),
    ],
)
def test_caps_must_match_exactly_unless_a_prebuilt_library_is_linked_in(tmp_path, have, wanted, passes):
    file = wheel(tmp_path, files={"k/k.so": fat_binary(*((cap, 0) for cap in have))})
    assert (problems(file, wanted) == []) == passes


def test_a_bundled_nvidia_library_neither_fails_a_wheel_nor_covers_for_it(tmp_path):
    files = {"k.libs/libcublasLt-0a1b2c3d.so.12.6": fat_binary((90, 0)), "k/k.so": fat_binary((80, 0))}
    assert problems(wheel(tmp_path, files=files), ["8.0"]) == []
    assert "no CUDA code for 9.0" in problems(wheel(tmp_path, files=files), ["8.0", "9.0"])[0]


@pytest.mark.parametrize(
    ("tag", "python", "passes"),
    [
        ("py3-none-any", "3.10", True),
        ("py2.py3-none-any", "3.10", True),
        ("py2-none-any", "3.10", False),
        ("py311-none-any", "3.10", False),
        ("cp310-cp310-linux_x86_64", "3.10.14", True),
        ("cp31-cp31-linux_x86_64", "3.10", False),
        ("cp311-cp311-linux_x86_64", "3.12", False),
        ("cp37-cp37m-linux_x86_64", "3.7", True),
        ("cp312-none-linux_x86_64", "3.12", True),
        ("cp39-abi3-linux_x86_64", "3.12", True),
        ("cp313-abi3-linux_x86_64", "3.12", False),
        ("cp39-abi3-linux_x86_64", "3.13t", False),
        ("cp313-cp313t-linux_x86_64", "3.13t", True),
        ("cp313-cp313t-linux_x86_64", "3.13", False),
        ("any", "3.12", False),
    ],
)
def test_a_wheels_tag_must_suit_the_python(tmp_path, tag, python, passes):
    assert (problems(wheel(tmp_path, f"k-1.0-{tag}.whl"), python=python) == []) == passes


def test_an_extension_needs_a_build_for_the_python_whatever_the_tag_says(tmp_path):
    files = [f"k/_ops.cpython-{minor}-x86_64-linux-gnu.so" for minor in (310, 311)]
    assert problems(wheel(tmp_path, files=files), python="3.11") == []
    assert "built for Python 3.10, 3.11, not 3.12" in problems(wheel(tmp_path, files=files), python="3.12")[0]


def test_top_level_modules_are_those_whose_import_runs_code(tmp_path):
    files = """k/__init__.py k/sub/__init__.py k.libs/libz.so k-1.0.dist-info/RECORD
        one.py _ext.abi3.so bare.so
        libshared.so plugins/cuda/__init__.py k-1.0.data/purelib/moved/__init__.py k-1.0.data/scripts/run.py
        loose/mod.py include/k.h my-script.py"""
    expected = ["_ext", "bare", "k", "loose", "moved", "one", "plugins.cuda"]
    assert top_level_modules(wheel(tmp_path, files=files.split())) == expected


def test_a_damaged_wheel_is_a_problem_but_damaged_test_data_in_it_is_not(tmp_path):
    file = wheel(
        tmp_path,
        files={"k/bad.zip": b"PK\3\4junk", "k/bad.gz": b"\x1f\x8b\x08junk", "k/bad.bz2": b"BZh9junk" * 9},
    )
    assert problems(file, ["8.0"], "3.12") == []
    file.write_bytes(file.read_bytes()[:-30])
    assert "could not be checked" in problems(file, ["8.0"])[0]
    assert "could not be checked" in problems(file, python="3.12")[0]


def test_an_archive_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "MAX_UNPACKED", 1 << 20)
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(contents.ELF + bytes(4 << 20)))
    assert "holds more than 1.0 MiB" in problems(tmp_path / "bomb.gz", ["8.0"])[0]


HEADS = [
    b"\x7fELF\x02\x01",
    contents.FAT_BINARY,
    b"!<arch>\n",
    b"PK\3\4",
    b"\x1f\x8b\x08",
    b"BZh",
    b"\x28\xb5\x2f\xfd",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(HEADS), st.binary(min_size=70, max_size=300))
def test_no_content_makes_the_check_raise(tmp_path, head, rest):
    (tmp_path / "odd").write_bytes(head + rest)
    found = check_artifacts([tmp_path / "odd"], caps=["8.0"], mode="dbg", python="3.12")
    assert all(problem.startswith("odd ") for problem in found)
