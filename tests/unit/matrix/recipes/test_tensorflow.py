import os
import subprocess

import pytest

from tests.parts.cells import build

PIP_PACKAGE = "//tensorflow/tools/pip_package"


def test_old_tensorflow_is_told_the_caps_through_configure_and_shares_nothing_across_them(cell):
    old = cell("tensorflow", "v2.3.1")
    assert (old.needs.bazel.version, old.needs.cuda.version, old.needs.cudnn.version) == (
        "3.1.0",
        "10.1",
        "7.6",
    )
    assert {"wheel", "numpy<1.19"} <= set(old.needs.packages)
    assert build(old).env["TF_CUDA_COMPUTE_CAPABILITIES"] == "7.0,7.5"
    assert build(old).targets == (f"{PIP_PACKAGE}:build_pip_package",)
    assert not old.affects
    assert not old.needs.native_cpu


def test_tensorflow_changes_its_wheel_target_at_2_17_and_its_cuda_variables_at_2_18(cell):
    between, new = build(cell("tensorflow", "v2.17.1")), build(cell("tensorflow", "v2.18.0"))
    assert between.targets == new.targets == (f"{PIP_PACKAGE}:wheel",)
    assert "TF_CUDA_PATHS" in between.env.keys() - new.env.keys()
    assert "--config=cuda_wheel" in set(new.flags) - set(between.flags)
    assert new.flags[-1] == "--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_70,compute_75"


def test_tensorrt_and_nightly_are_switched_on_by_naming_them(cell):
    old = build(cell("tensorflow", "v2.2.0", "toolchain: {tensorrt: 7.1}", "nightly: true"))
    assert (old.env["TF_NEED_TENSORRT"], old.env["TF_TENSORRT_VERSION"]) == ("1", "7")
    assert "--nightly_flag" in old.package[0].script
    assert (
        "--repo_env=WHEEL_NAME=tf_nightly" in build(cell("tensorflow", "master", "", "nightly: true")).flags
    )


@pytest.mark.parametrize(
    ("ref", "moved"),
    [
        ("v2.4.1", {"TF_CUDA_COMPUTE_CAPABILITIES"}),
        ("v2.17.0", {"TF_CUDA_COMPUTE_CAPABILITIES", "PYTHON_BIN_PATH", "PYTHON_LIB_PATH"}),
    ],
)
def test_only_variables_that_cells_share_across_leave_the_actions_environment(cell, tmp_path, ref, moved):
    each = cell("tensorflow", ref)
    names = {"TF_CUDA_COMPUTE_CAPABILITIES", "PYTHON_BIN_PATH", "PYTHON_LIB_PATH", "GCC_HOST_COMPILER_PATH"}
    written = [f'build --action_env {name}="x"' for name in names] + ["build:opt --host_copt=-march=native"]
    rc = tmp_path / ".tf_configure.bazelrc"
    rc.write_text("\n".join(written))
    for step in build(each).configure[1:]:
        subprocess.run(["sh", "-ec", step.script], cwd=tmp_path, env=os.environ | build(each).env, check=True)

    expected = {f'build --{"repo" if name in moved else "action"}_env {name}="x"' for name in names}
    assert set(rc.read_text().splitlines()) == expected
    assert moved == names & each.affects.keys()


@pytest.mark.parametrize(
    ("ref", "programs", "edited"),
    [
        ("v2.11.0", (), False),
        ("v2.16.1", ("patchelf",), False),
        ("v2.19.0", ("patchelf",), True),
        ("v2.20.0", (), False),
    ],
)
def test_releases_that_run_patchelf_bring_it_and_give_the_wheels_action_a_path(cell, ref, programs, edited):
    each = cell("tensorflow", ref, "toolchain: {cuda: none}", "python: 3.10")
    assert (each.needs.programs, bool(each.edits)) == (programs, edited)


def test_2_17_gets_a_gcc_that_can_build_it_and_links_with_the_measured_binutils(cell):
    each = cell("tensorflow", "v2.17.0")
    assert (each.needs.gcc.at_least, each.needs.clang) == ("12", None)
    assert build(each).env["GCC_HOST_COMPILER_PREFIX"] == "<gcc.binutils>"


@pytest.mark.parametrize("ref", ["v2.18.0", "v2.19.0", "v2.20.0"])
def test_hermetic_cuda_gets_clang_and_an_nccl_that_needs_no_lookup(cell, ref):
    each = cell("tensorflow", ref)
    assert (each.needs.clang.version, each.needs.nccl.source) == ("18", "conda")
    assert build(each).env["CLANG_CUDA_COMPILER_PATH"] == "<clang.bin>"
    assert {"--repo_env=LOCAL_NCCL_PATH=<nccl.home>", "--linkopt=-Wl,--undefined-version"} <= {
        *build(each).flags
    }


def test_a_compiler_wrapper_that_imports_pipes_is_given_shlex(cell):
    assert [edit.new for edit in cell("tensorflow", "v2.15.1").edits] == ["import shlex as pipes"]
    assert not cell("tensorflow", "v2.16.1").edits
