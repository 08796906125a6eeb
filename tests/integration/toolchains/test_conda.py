import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from farm.agent.protocol.toolchains import LIST_INSTALLED
from farm.config.tools import ToolSpec
from farm.errors import BadInput, FarmError
from farm.toolchains.bundles import Machine
from farm.toolchains.sources.conda import Conda
from farm.toolchains.trial import try_toolchain
from tests.parts.nvidia import write_tree
from tests.parts.workbench import CONDA_CUDA, Workbench, run_with

EXTENSION = b"""
#include <Python.h>
#include <filesystem>
static PyObject *stem(PyObject *, PyObject *path) {
  return PyUnicode_FromString(std::filesystem::path(PyUnicode_AsUTF8(path)).stem().c_str());
}
static PyMethodDef methods[] = {{"stem", stem, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "paths", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_paths() { return PyModule_Create(&module); }
"""
BUILD = b"""
cc_library(name = "python", hdrs = glob(["python/**/*.h"]), includes = ["python"])
cc_binary(name = "paths.so", srcs = ["paths.cc"], deps = [":python"], linkshared = 1, copts = ["-std=c++17"])
"""
OFFLINE_RULES = {
    "rules_cc/WORKSPACE": b"",
    "rules_cc/cc/BUILD": b"",
    "rules_cc/cc/defs.bzl": b"".join(
        b"def %s(**given): native.%s(**given)\n" % (rule, rule)
        for rule in (b"cc_toolchain", b"cc_toolchain_suite", b"cc_library", b"cc_binary")
    ),
    "rules_java_builtin/WORKSPACE": b"",
    "rules_java_builtin/java/BUILD": b"",
    "rules_java_builtin/java/repositories.bzl": (
        b"def rules_java_dependencies(): pass\ndef rules_java_toolchains(): pass\n"
    ),
    "rules_java_builtin/toolchains/BUILD": b"",
    "rules_java_builtin/toolchains/jdk_build_file.bzl": b"JDK_BUILD_TEMPLATE = ''\n",
    "rules_java_builtin/toolchains/local_java_repository.bzl": b"def local_java_repository(**given): pass\n",
}


def with_python(version):
    return replace(CONDA_CUDA, python=ToolSpec(version=version))


def test_cuda_and_cudnn_make_one_classic_toolkit_that_links_a_program(shared):
    toolchain = shared.ensure(CONDA_CUDA)
    home = Path(toolchain.variables["cuda.home"])
    assert toolchain.variables["cudnn.home"] == str(home)
    for name in ("bin/nvcc", "include/cuda.h", "include/cudnn.h", "nvvm/libdevice/libdevice.10.bc"):
        assert (home / name).resolve() == home.resolve() / name
    assert not list(home.glob("lib64/libstdc++*"))
    assert toolchain.variables["gcc.version"].startswith("13.")
    assert "compile and link a program (not run: no GPU)" in try_toolchain(shared.node, toolchain, ())


@pytest.mark.parametrize(
    "more", [{}, {"glibc": "2.28"}, {"clang": ToolSpec(version="18")}], ids=["gcc", "manylinux", "clang"]
)
def test_a_program_links_with_a_library_that_needs_libstdcxx(shared, tmp_path, more):
    toolchain = shared.ensure(replace(CONDA_CUDA, **more))
    libraries = f"{toolchain.variables['cuda.home']}/lib64"
    (tmp_path / "main.c").write_text("long cudnnGetVersion(); int main() { return !cudnnGetVersion(); }")
    compiler = "clang" if "clang" in more else "gcc"
    link = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lcudnn"]
    run_with(toolchain, compiler, "main.c", "-o", "main", *link, cwd=tmp_path)
    assert "libcudnn.so.9" in run_with(toolchain, "readelf", "-d", "main", cwd=tmp_path)
    assert "compile and link a program" in try_toolchain(shared.node, toolchain, ())


def test_to_name_gcc_beside_condas_cuda_changes_nothing(shared):
    assert shared.ensure(replace(CONDA_CUDA, gcc=ToolSpec(at_least="12"))) == shared.ensure(CONDA_CUDA)


def test_the_binutils_that_a_variable_names_are_those_on_path(shared, tmp_path):
    toolchain = shared.ensure(CONDA_CUDA)
    found = run_with(toolchain, "sh", "-c", "command -v strip", cwd=tmp_path)
    assert found == toolchain.variables["gcc.binutils"] + "/strip"
    assert found.startswith(toolchain.store)


def test_a_program_is_on_path_and_in_the_fingerprint_without_its_dependencies(shared, tmp_path):
    toolchain = shared.ensure(programs=("rsync",))
    folder = Path(toolchain.variables["programs.bin"])
    assert run_with(toolchain, "sh", "-c", "command -v rsync", cwd=tmp_path) == str(folder / "rsync")
    assert subprocess.check_output([folder / "rsync", "--version"], env={}).startswith(b"rsync")
    assert (folder / "rsync").resolve().with_name("openssl").exists()
    assert not (folder / "openssl").exists()
    assert toolchain.fingerprint != shared.ensure().fingerprint
    assert any(
        tool.version.startswith("rsync-")
        for tool in shared.node.call(LIST_INSTALLED, shared.node.chosen_store)
        if tool.name == "programs"
    )


def test_without_conda_forge_a_program_is_the_nodes_own_unless_it_has_a_version(bench, site):
    bench.mirror(conda=site.url)
    toolchain = bench.ensure(programs=("sed",))
    assert Path(toolchain.variables["programs.bin"], "sed").samefile(shutil.which("sed"))
    assert toolchain.measures["programs.sed"]
    for wanted in ("sed 4.*", "farm-absent"):
        with pytest.raises(FarmError, match=wanted.split()[0]):
            bench.ensure(programs=(wanted,))


def test_cells_that_differ_only_in_python_see_the_same_path_env_and_fingerprint(shared, tmp_path):
    old, new = (shared.ensure(with_python(version)) for version in ("3.10", "3.12"))
    assert (old.path, old.env, old.fingerprint) == (new.path, new.env, new.fingerprint)
    for toolchain, version in ((old, "3.10"), (new, "3.12")):
        code = "import platform, setuptools, ssl, wheel; print(platform.python_version())"
        assert run_with(toolchain, toolchain.variables["python.bin"], "-c", code, cwd=tmp_path).startswith(
            version
        )
        assert Path(toolchain.variables["python.include"], "Python.h").exists()
    assert old.store not in run_with(old, "python", "-c", "import sys; print(sys.prefix)", cwd=tmp_path)


def test_what_bazel_links_with_condas_gcc_imports_under_condas_python(shared, tmp_path):
    toolchain = shared.ensure(with_python("3.10"))
    workspace = write_tree(tmp_path / "work", {"WORKSPACE": b"", "BUILD": BUILD, "paths.cc": EXTENSION})
    (workspace / "python").symlink_to(toolchain.variables["python.include"])
    write_tree(tmp_path, OFFLINE_RULES)
    offline = [
        f"--override_repository={name}={tmp_path / name}" for name in ("rules_cc", "rules_java_builtin")
    ]
    offline += ["--noenable_bzlmod", "--experimental_repository_disable_download"]
    bazel = [*toolchain.bazel, "--batch", f"--output_base={tmp_path}/out"]
    run_with(toolchain, *bazel, "build", *offline, "//:paths.so", cwd=workspace)

    built = workspace / "bazel-bin"
    assert b"conda-forge gcc 13" in (built / "paths.so").read_bytes()
    code = "import paths; print(paths.stem('a/b.cu'))"
    assert run_with(toolchain, toolchain.variables["python.bin"], "-c", code, cwd=built) == "b"


def test_a_new_controller_needs_no_network_for_a_warm_store(shared, tmp_path, monkeypatch):
    before = shared.ensure(with_python("3.10"))
    monkeypatch.setenv("FARM_DOWNLOADS", str(tmp_path / "downloads"))
    other = Workbench(tmp_path)
    assert other.ensure(with_python("3.10")) == before
    assert not other.said
    assert not (tmp_path / "downloads").exists()


def test_a_warm_store_costs_no_heavy_import(shared, tmp_path):
    shared.ensure(with_python("3.10"))
    code = f"""
import pathlib, sys
from tests.parts.workbench import *
Workbench(pathlib.Path({str(tmp_path)!r})).ensure(replace(CONDA_CUDA, python=ToolSpec(version="3.10")))
print([name for name in ("rattler", "zstandard", "urllib.request", "asyncio") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3]) == b"[]\n"


@pytest.mark.parametrize("version", ["12.0", "12.6.3", "13.0"])
def test_each_era_of_condas_cuda_resolves_to_nvidias_packages_alone(version):
    bundle = Conda(None, Machine(arch="x86_64", glibc="2.28")).cuda(version, ()).resolve()
    names = " ".join(archive.name for archive in bundle.archives)
    assert f"cuda-nvcc-tools-{version[:4]}." in names
    assert "cuda-cudart-static" in names
    assert "gcc" not in names


def test_a_version_that_conda_lacks_is_bad_input(shared):
    with pytest.raises(BadInput, match=r"no cuda 9\.2\. It has cuda 12\.0, .*12\.6"):
        shared.ensure(cuda=ToolSpec(version="9.2", source="conda"))
