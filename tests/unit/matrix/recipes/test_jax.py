import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.parts.cells import build

# As JAX's does, this builds into bazel-bin and then copies whichever wheels it finds there.
BUILD_PY = """
import json, os, pathlib, shutil, sys
print(json.dumps(dict(word.split("=", 1) for word in sys.argv[2:])))
wheels = pathlib.Path("bazel-bin/jaxlib/tools/dist")
wheels.mkdir(parents=True, exist_ok=True)
(wheels / os.environ["WHEEL"]).touch()
if os.environ["WHEEL"].startswith("broken"):
    sys.exit(1)
shutil.copytree(wheels, "dist", dirs_exist_ok=True)
"""


@pytest.fixture
def run_step(tmp_path):
    """Runs a cell's step on a stand-in for build.py, and gives the options that it got."""
    (tmp_path / "build").mkdir()
    (tmp_path / "build/build.py").write_text(BUILD_PY)

    def run_step(cell, wheel="jaxlib-1.whl"):
        (step,) = build(cell).steps
        path = f"{Path(sys.executable).parent}:{os.defpath}"
        env = {**build(cell).env, **step.env, "PATH": path, "WHEEL": wheel}
        command = ["sh", "-ec", step.script]
        return json.loads(
            subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=True).stdout
        )

    return run_step


def test_build_py_gets_the_cells_tools_and_the_caps_in_its_own_form(cell, run_step):
    assert run_step(cell("jax", "jax-v0.6.0")) == {
        "--wheels": "jaxlib,jax-cuda-plugin,jax-cuda-pjrt",
        "--python_version": "3.13",
        "--bazel_path": "bazel",
        "--clang_path": "<clang.bin>",
        "--cuda_version": "12.8",
        "--cudnn_version": "9.8",
        "--cuda_compute_capabilities": "sm_70,compute_75",
    }


def test_a_cpu_build_is_jaxlib_alone_and_installs_nothing_of_nvidias(cell, run_step):
    cpu = cell("jax", "jax-v0.6.0", axes="cuda: none")
    options = run_step(cpu)
    assert (options["--wheels"], options["--cuda_version"], build(cpu).flags) == ("jaxlib", "", ())
    assert (cpu.needs.cuda, cpu.needs.cudnn, cpu.needs.nccl) == (None, None, None)
    assert cpu.needs.clang.version == "18"


def test_wheels_of_earlier_builds_are_not_kept_even_if_those_failed(cell, run_step, tmp_path):
    jax = cell("jax", "jax-v0.11.0")
    run_step(jax, "jaxlib-1.whl")
    with pytest.raises(subprocess.CalledProcessError):
        run_step(jax, "broken.whl")
    run_step(jax, "jaxlib-2.whl")
    assert [path.name for path in tmp_path.glob(*build(jax).artifacts)] == ["jaxlib-2.whl"]


@pytest.mark.parametrize(("release", "nccl"), [("0.4.36", "2.26"), ("0.7.0", "2.26"), ("0.8.3", "2.27")])
def test_rules_that_look_nccl_up_by_an_exact_cuda_version_are_given_one(cell, release, nccl):
    jax = cell("jax", f"jax-v{release}")
    assert (jax.needs.nccl.version, jax.needs.nccl.source) == (nccl, "conda")
    assert "--repo_env=LOCAL_NCCL_PATH=<nccl.home>" in build(jax).flags


def test_later_rules_fetch_their_own_nccl_unless_the_matrix_names_one(cell):
    assert cell("jax", "jax-v0.9.0").needs.nccl is None
    mine = cell("jax", "jax-v0.9.0", "toolchain: {nccl: 2.29}")
    assert "--repo_env=LOCAL_NCCL_PATH=<nccl.home>" in build(mine).flags


def test_only_the_releases_that_need_a_git_repository_are_edited(cell):
    asks_git = "import subprocess\ntry: subprocess.run(['false'], check=True)\nexcept OSError: pass"
    (edit,) = cell("jax", "jax-v0.4.37").edits
    subprocess.run([sys.executable, "-c", asks_git.replace(edit.old, edit.new)], check=True)
    assert cell("jax", "jax-v0.4.38").edits == ()


def test_a_python_that_the_release_has_dropped_is_a_warning(plan):
    def warnings(release):
        return plan(f"recipe: {{name: jax, version: {release}}}\nmatrix: {{python: 3.11}}").warnings

    assert warnings("0.10.2") == ()
    assert warnings("0.11.0") == ("jax 0.11 and later is tested with python 3.12 to 3.14, not 3.11",)


def test_each_major_version_of_cuda_gets_a_cudnn_that_was_built_for_it(plan):
    found = plan("recipe: {name: jax, version: 0.11.0}\nmatrix: {cuda: ['', 12.9, 13.0]}")
    tools = [(each.needs.cuda.version, each.needs.cudnn.version) for each in found.cells]
    assert (tools, found.warnings) == ([("12.9", "9.8"), ("12.9", "9.8"), ("13.0", "9.12")], ())


def test_a_release_that_fetches_a_clang_uses_it_unless_the_matrix_names_one(cell, run_step):
    assert run_step(cell("jax", "jax-v0.7.1"))["--clang_path"] == ""
    assert run_step(cell("jax", "jax-v0.7.1", "toolchain: {clang: 19}"))["--clang_path"] == "<clang.bin>"


def test_a_named_clang_gets_the_cuda_crosstool_where_jax_leaves_it_out(cell):
    def names_crosstool(release, more="toolchain: {clang: 18}"):
        flags = build(cell("jax", f"jax-v{release}", more)).flags
        return "--crosstool_top=@local_config_cuda//crosstool:toolchain" in flags

    assert list(filter(names_crosstool, ["0.7.0", "0.7.1", "0.8.0", "0.8.1"])) == ["0.7.1", "0.8.0"]
    assert not names_crosstool("0.8.0", more="")
