"""The recipe's steps run here in a real shell, on stand-ins that behave as Addons' scripts were seen to."""

import argparse
import json
import os
import re
import subprocess
import sys

import pytest

from farm.matrix.cell import Scope
from tests.parts.cells import build
from tests.parts.workbench import script

CROSSTOOL = "build_deps/toolchains/gpu/crosstool/BUILD.tpl"
OPS = "bazel-bin/build_pip_pkg.runfiles/__main__/tensorflow_addons/custom_ops"


@pytest.fixture
def addons(cell):
    return lambda ref, **more: cell("tensorflow-addons", ref, **more)


@pytest.fixture
def workspace(tmp_path):
    class Workspace:
        folder = tmp_path / "workspace"

        def write(self, name, text):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)

        def read(self, name):
            return (self.folder / name).read_text()

        def run(self, found, steps):
            for step in steps:
                env = {"PATH": f"{tmp_path}/bin:{os.defpath}", **found.env, **step.env}
                argv = ["sh", "-ec", step.script]
                subprocess.run(argv, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, check=True)

    (tmp_path / "bin").mkdir()
    script(tmp_path / "bin" / "python", f'exec "{sys.executable}" "$@"')
    workspace = Workspace()
    workspace.write(CROSSTOOL, 'host_compiler_prefix = "/usr/bin"\nlinker_bin_path = "/usr/bin"\n')
    return workspace


def test_addons_is_imported_beside_the_packages_that_it_works_with(addons):
    old = addons("v0.15.0")
    assert (old.verify.wheels, old.verify.packages) == (True, ("tensorflow", "typeguard<3"))
    assert {"tensorflow==2.7.*", "protobuf<3.21", "numpy<2"} <= set(old.needs.packages)


@pytest.mark.parametrize("ref", ["v0.6.0", "v0.12.1", "v0.23.0"])
def test_every_release_brings_the_rsync_that_packages_it(addons, ref):
    assert "rsync" in addons(ref).needs.programs
    assert "rsync" in addons(ref, axes="cuda: none").needs.programs


@pytest.mark.parametrize("ref", ["v0.6.0", "v0.19.0"])
def test_caps_that_are_baked_into_the_wrapper_stay_in_the_keys_of_cuda_sources(addons, ref):
    assert build(addons(ref)).env["TF_CUDA_COMPUTE_CAPABILITIES"] == "7.0,7.5"
    assert addons(ref).affects["TF_CUDA_COMPUTE_CAPABILITIES"] == Scope(sources=("*.cu.cc",))


@pytest.mark.parametrize("ref", ["v0.20.0", "v0.23.0", "master"])
def test_tensorflows_rules_get_their_parts_and_are_told_to_compile_the_gpu_kernels(addons, ref):
    assert {"cusparse", "nvml"} <= set(addons(ref).needs.cuda.parts)
    assert "--@local_config_cuda//:enable_cuda" in build(addons(ref)).flags
    cpu = addons(ref, axes="cuda: none")
    assert not build(cpu).flags
    assert not [edit for edit in cpu.edits if "cub" in edit.old]


def test_every_cap_of_a_fat_binary_reaches_tensorflows_wrapper_and_no_cpu_kernel(addons):
    found = build(addons("v0.23.0", axes="compute_cap: '8.0,9.0'"))
    (flag,) = [flag for flag in found.flags if flag.startswith("--per_file_copt=")]
    pattern, options = flag.partition("=")[2].split("@")
    wrapper = argparse.ArgumentParser()
    wrapper.add_argument("--cuda-gpu-arch", nargs="*", action="extend")
    given, _ = wrapper.parse_known_args([*options.split(","), "-c", "op_gpu.cu.cc"])
    assert given.cuda_gpu_arch == ["sm_80", "sm_90"]
    assert [name for name in ("op.cc", "op_gpu.cu.cc") if re.search(pattern, name)] == ["op_gpu.cu.cc"]
    assert "TF_CUDA_COMPUTE_CAPABILITIES" not in found.env


def test_a_pythons_paths_reach_the_repository_rules_and_no_action(addons, workspace):
    rc = 'build --action_env TF_HEADER_DIR="/python3.11/include"\nbuild -c opt\n'
    workspace.write("configure.py", f"open('.bazelrc', 'w').write({rc!r})")
    found = build(addons("v0.23.0"))
    workspace.run(found, found.configure)
    assert workspace.read(".bazelrc") == rc.replace("action_env", "repo_env")
    assert addons("v0.23.0").affects["TF_HEADER_DIR"] == Scope()


def test_pythons_own_headers_are_left_out_of_those_that_compiles_depend_on(addons, workspace):
    for name in ("tensorflow/op.h", "external/local_config_python/python_include/Python.h"):
        workspace.write(f"include/{name}", "")
    (edit,) = [edit for edit in addons("v0.23.0").edits if edit.path.endswith("tf_configure.bzl")]
    find = ["find", "include", *json.loads(f"[{edit.new}]")]
    assert subprocess.check_output(find, cwd=workspace.folder, text=True) == "include/tensorflow/op.h\n"


@pytest.mark.parametrize("ref", ["v0.8.3", "v0.19.0"])
def test_addons_own_rules_get_the_measured_binutils_and_tensorflows_abi(addons, workspace, ref):
    workspace.write(".bazelrc", 'build --action_env TF_CXX11_ABI_FLAG="0"\nbuild -c opt\n')
    workspace.write("configure.py", "import sys; assert sys.argv[1:] == ['--no-deps']")
    found = build(addons(ref))
    workspace.run(found, found.configure)
    assert re.findall('"(.*)"', workspace.read(CROSSTOOL)) == ["<gcc.binutils>"] * 2
    assert workspace.read(".bazelrc").splitlines()[1:] == [
        "build --per_file_copt=[.]cu[.]cc$@-D_GLIBCXX_USE_CXX11_ABI=0",
        "build -c opt",
    ]


def test_the_oldest_release_neither_installs_nor_requires_a_tensorflow_of_its_own(addons, workspace):
    lines = [
        'read -r answer; [ "$answer" = y ] || exit 0',
        "touch installed; ${PYTHON_VERSION:=python} -m pip install --help",
        "$PYTHON_VERSION -c 'print(\"configured\")' > .bazelrc",
    ]
    workspace.write("configure.sh", "\n".join(lines))
    setup = "REQUIRED_PACKAGES = ['six']\nif True:\n    REQUIRED_PACKAGES.append('tensorflow == 2.0.0-rc0')\n"
    workspace.write("setup.py", setup + "print(*REQUIRED_PACKAGES)")
    found = build(addons("v0.6.0"))
    workspace.run(found, found.configure)
    assert workspace.read(".bazelrc") == "configured\n"
    assert not (workspace.folder / "installed").exists()
    assert subprocess.check_output([sys.executable, workspace.folder / "setup.py"], text=True) == "six\n"


def test_an_op_that_does_not_load_stops_the_packaging(addons, workspace):
    workspace.write("tensorflow.py", "def load_op_library(path): assert open(path).read() == 'sound'")
    workspace.write(f"{OPS}/image/_a.so", "sound")
    script(workspace.folder / "bazel-bin" / "build_pip_pkg", 'mkdir "$1"; echo whole > "$1/addons.whl"')
    found = build(addons("v0.23.0"))
    workspace.run(found, found.package)
    assert workspace.read("dist/addons.whl") == "whole\n"
    workspace.write(f"{OPS}/text/_b.so", "undefined symbol")
    with pytest.raises(subprocess.CalledProcessError):
        workspace.run(found, found.package)


@pytest.mark.parametrize(("ref", "is_needed"), [("v0.11.2", False), ("v0.12.1", True), ("v0.19.0", True)])
def test_cusparse_comes_with_the_releases_that_search_for_it(addons, ref, is_needed):
    assert ("cusparse" in addons(ref).needs.cuda.parts) == is_needed
