"""auditwheel's verdict on what this machine's own compiler makes, whose glibc is newer than 2.28."""

import subprocess
import zipfile

import pytest

from farm.artifacts.finish import finish_wheels
from farm.matrix.cell import Wheels
from tests.parts.wheels import wheel

CALLS_OTHER = "int other(void); int f(void) { return other(); }"


@pytest.fixture
def library(tmp_path):
    def library(name, source, *flags):
        command = ["cc", "-shared", "-fPIC", "-xc", "-", f"-Wl,-soname,{name}", f"-L{tmp_path}", *flags]
        subprocess.run([*command, "-o", tmp_path / name], input=source, text=True, check=True)
        return (tmp_path / name).read_bytes()

    return library


@pytest.fixture
def finish(tmp_path):
    def finish(binary, tag="py3-none-linux_x86_64", **asked):
        built = wheel(tmp_path / "built", "ops", tag=tag, more={"lib/ops.so": binary})
        return finish_wheels(Wheels(manylinux="2.28", **asked), [built], tmp_path)

    return finish


def test_a_symbol_that_is_too_new_is_named(library, finish):
    failure = finish(library("ops.so", "#include <stdlib.h>\nint f(void) { return arc4random(); }"))
    assert failure.cause.endswith("is not manylinux_2_28: lib/ops.so needs arc4random@GLIBC_2.36")


def test_a_foreign_library_is_named_and_never_taken_from_the_controller(library, finish, tmp_path):
    library("libother.so", "int other(void) { return 1; }")
    binary = library("ops.so", CALLS_OTHER, "-lother", f"-Wl,-rpath,{tmp_path}")

    assert "lib/ops.so needs libother.so" in finish(binary).cause
    (made,) = finish(binary, exclude=("libother*",)).values()
    assert [name for name in zipfile.ZipFile(made).namelist() if ".so" in name] == ["lib/ops.so"]
    assert bytes(tmp_path) not in zipfile.ZipFile(made).read("lib/ops.so")


def test_cuda_and_frameworks_are_left_out_with_absolute_paths_and_a_tag_that_was_only_claimed(
    library, finish, tmp_path
):
    supplied = ["libcudart.so.12", "libcuda.so.1", "libtensorflow_framework.so.2"]
    for name in supplied:
        library(name, "int other(void) { return 1; }")
    links = ["-Wl,--no-as-needed,-rpath,/store/gcc/lib:$ORIGIN/..", *(f"-l:{name}" for name in supplied)]

    (made,) = finish(
        library("ops.so", CALLS_OTHER, *links), "py3-none-manylinux1_x86_64", variant="sm90"
    ).values()

    assert made.name == "ops-1.0+sm90-py3-none-manylinux_2_28_x86_64.whl"
    assert list(made.parent.iterdir()) == [made]
    binary = zipfile.ZipFile(made).extract("lib/ops.so", tmp_path)
    dynamic = subprocess.check_output(["readelf", "--dynamic", binary], text=True)
    assert "[$ORIGIN/..]" in dynamic
    assert all(f"[{name}]" in dynamic for name in supplied)
