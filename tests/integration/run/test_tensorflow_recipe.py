"""The `tensorflow` recipe on a stand-in that is configured and packaged the way TensorFlow 2.17 is."""

import os

from tests.parts.bazel import offline_workspace
from tests.parts.workload import QUICK_JVM

CONFIGURE = """\
#!/bin/sh
for name in PYTHON_BIN_PATH PYTHON_LIB_PATH TF_CUDA_COMPUTE_CAPABILITIES; do
  echo "build --action_env $name=\\"$(printenv $name)\\""
done > .tf_configure.bazelrc
"""

SETTINGS = """\
def _settings(ctx):
    ctx.file("BUILD", 'exports_files(glob(["*"]))')
    for name in NAMES:
        ctx.file(name, ctx.os.environ[name] + "\\n")

NAMES = ["TF_CUDA_COMPUTE_CAPABILITIES", "HERMETIC_PYTHON_VERSION"]
settings = repository_rule(_settings, environ = NAMES)
"""

RULES = """\
def _compile(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".o")
    ctx.actions.run_shell(
        command = "cat %s > %s" % (ctx.file.src.path, output.path),
        inputs = [ctx.file.src],
        outputs = [output],
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

compile = rule(_compile, attrs = {"src": attr.label(allow_single_file = True)})
"""

WHEEL_RULE = """\
def _wheel(ctx):
    executable = ctx.file.packer
    output = ctx.actions.declare_file("wheel_house/tensorflow.whl")
    ctx.actions.run(
        arguments = [file.path for file in [output] + ctx.files.srcs],
        inputs = ctx.files.srcs,
        outputs = [output],
        executable = executable,
    )
    return [DefaultInfo(files = depset([output]))]

wheel = rule(_wheel, attrs = {"srcs": attr.label_list(), "packer": attr.label(allow_single_file = True)})
"""

PACKER = """\
#!/bin/sh -e
exec > "$1"
shift
cat "$@"
patchelf --version > /dev/null
command -v patchelf
"""

BUILD = """\
load("//:rules.bzl", "compile")
load(":utils/tf_wheel.bzl", "wheel")
compile(name = "core", src = "core.cc")
compile(name = "kernel", src = "@settings//:TF_CUDA_COMPUTE_CAPABILITIES")
compile(name = "binding", src = "@settings//:HERMETIC_PYTHON_VERSION")
wheel(name = "wheel", srcs = ["core", "kernel", "binding"], packer = "pack")
"""


def write_source(project):
    package = "source/tensorflow/tools/pip_package"
    project.write(f"{package}/setup.py", "_VERSION = '2.17.0'\n")
    project.write(f"{package}/BUILD", BUILD)
    project.write(f"{package}/core.cc", "core\n")
    project.write(f"{package}/utils/tf_wheel.bzl", WHEEL_RULE)
    project.write(f"{package}/pack", PACKER).chmod(0o755)
    project.write("source/configure", CONFIGURE).chmod(0o755)
    project.write("source/BUILD", "")
    project.write("source/rules.bzl", RULES)
    project.write("source/settings.bzl", SETTINGS)
    flags = " ".join(offline_workspace(project.folder / "source", "6.5.0"))
    rc = f"{QUICK_JVM}build {flags}\ntry-import %workspace%/.tf_configure.bazelrc\n"
    project.write("source/.bazelrc", rc)
    project.write("source/WORKSPACE", 'load("//:settings.bzl", "settings")\nsettings(name = "settings")\n')


def test_cells_share_across_caps_and_pythons_and_the_last_action_finds_patchelf(project):
    write_source(project)
    project.local_fleet(1)
    summary = project.build(
        {
            "source": "source",
            "recipe": "tensorflow",
            "matrix": {"include": [{"caps": "8.0", "python": "3.10"}, {"caps": "9.0", "python": "3.12"}]},
            # The caps go to ./configure by hand, which spares the test TensorFlow's gigabytes of CUDA.
            "toolchain": {"bazel": {"from": "conda"}, "cuda": "none"},
            "env": {"TF_CUDA_COMPUTE_CAPABILITIES": "${{ matrix.caps }}"},
            "verify": False,
        }
    )

    assert sorted(cell["actions"]["executed"] for cell in summary["cells"]) == [3, 4]
    for values, wheel in project.artifacts().items():
        *parts, patchelf = wheel.splitlines()
        assert parts == ["core", *values.split()]
        assert patchelf.startswith(os.environ["FARM_TOOLCHAINS"])
