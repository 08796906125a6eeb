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
