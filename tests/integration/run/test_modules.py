"""A rule set with its examples inside it, built with Bzlmod from the files that `farm init` writes."""

import json
import re
import subprocess
from types import SimpleNamespace

import pytest

from tests.parts import conda, web
from tests.parts.loopback import free_port
from tests.parts.project import Project
from tests.parts.registry import publish, publish_built_in_modules
from tests.parts.tiers import in_soak

RULES = """\
Archs = provider()
archs = rule(lambda ctx: Archs(value = ctx.build_setting_value), build_setting = config.string(flag = True))

def _find(ctx):
    ctx.file("BUILD")
    ctx.file("paths.bzl", "NVCC = %r" % (ctx.getenv("CUDA_PATH") + "/bin/nvcc"))

find_toolkit = repository_rule(_find)
"""
BINARY = """\
load("@toolkit//:paths.bzl", "NVCC")
load(":rules.bzl", "Archs")

def _run(ctx, name, command, inputs):
    output = ctx.actions.declare_file(name)
    command += " -o " + " ".join([file.path for file in [output] + inputs])
    ctx.actions.run_shell(
        command = command, inputs = inputs, outputs = [output], use_default_shell_env = True,
    )
    return output

def _binary(ctx):
    code = "-gencode arch=%s,code=%s" % tuple(ctx.attr._archs[Archs].value.split(":"))
    kernel = _run(ctx, "kernel.o", "%s -c %s" % (NVCC, code), [ctx.file.kernel])
    host = _run(ctx, "host.o", "gcc -c -DWORD=" + ctx.var["word"], [ctx.file.host])
    return DefaultInfo(files = depset([_run(ctx, ctx.attr.name, "ld -r", [kernel, host])]))

cuda_binary = rule(_binary, attrs = {
    "kernel": attr.label(allow_single_file = True),
    "host": attr.label(allow_single_file = True),
    "_archs": attr.label(default = ":archs"),
})
"""
FILES = {
    "MODULE.bazel": """
module(name = "rules_cuda")
use_repo_rule("//cuda:rules.bzl", "find_toolkit")(name = "toolkit")
""",
    ".bazelrc": "build --only_the_inner_rc_file_may_be_read",
    "cuda/rules.bzl": RULES,
    "cuda/defs.bzl": BINARY,
    "cuda/BUILD": """
load(":rules.bzl", "archs")
archs(name = "archs", build_setting_default = "", visibility = ["//visibility:public"])
""",
    "examples/MODULE.bazel": """
bazel_dep(name = "rules_cuda")
local_path_override(module_name = "rules_cuda", path = "..")
bazel_dep(name = "greeting", version = "1.0")
""",
    "examples/BUILD": """
load("@rules_cuda//cuda:defs.bzl", "cuda_binary")
cuda_binary(name = "main", kernel = "kernel.cu", host = "@greeting//:greeting.c")
platform(name = "platform")
""",
    "examples/kernel.cu": "__global__ void twice(float *x) { *x *= 2; }\n",
    "examples/tools/bazel": """#!/bin/sh
for word; do
    shift && set -- "$@" "$word"
    [ "$word" != build ] || set -- "$@" --define=word=from_the_wrapper
done
exec "$BAZEL_REAL" "$@"
""",
}
RC = """\
startup --host_jvm_args=-XX:TieredStopAtLevel=1
common --registry={registry} --incompatible_autoload_externally=
build --host_platform=//:platform --platforms=//:platform
"""
GREETING = {"BUILD": 'exports_files(["greeting.c"])', "greeting.c": "int WORD = 1;\n"}


@pytest.fixture(scope="module", params=[in_soak("8.7.0"), "9.0.0"])
def built(request, tmp_path_factory):
    """The registry is reached only through a rewrite, and the module's archive only through the mirror."""
    unreachable = f"http://127.0.0.1:{free_port()}"
    registry = f"{unreachable}/registry/"
    own = {".bazelversion": f"{request.param[0]}.x", "examples/.bazelrc": RC.format(registry=registry)}
    with Project(tmp_path_factory.mktemp("modules")) as project, web.serve(project.folder / "site") as site:
        for name, text in (FILES | own).items():
            project.write(f"rules/{name}", text).chmod(0o755)
        project.farm("init", "rules")
        starter = (project.folder / "rules/matrix.yaml").read_text()
        project.write("rules/matrix.yaml", re.sub(r"version: [\w.]+", r"\g<0>, from: conda", starter))
        publish_built_in_modules(site, request.param)
        project.local_fleet(1, mirrors={"rewrites": {registry: f"{site.url}/registry/"}})
        project.farm("mirror", "add", publish(site, "greeting", "1.0", GREETING, host=unreachable))
        run = json.loads(project.farm("build-matrix", "rules/matrix.yaml", "--json").stdout)
        programs = [project.folder / "farm-out" / cell["artifacts"][0]["path"] for cell in run["cells"]]
        yield SimpleNamespace(project=project, run=run, programs=programs, site=site)


def test_each_program_has_its_own_caps_code(built):
    cuobjdump = conda.install("cuda-cuobjdump=12.6") / "bin/cuobjdump"
    lists = [subprocess.check_output([cuobjdump, "--list-elf", it], text=True) for it in built.programs]
    assert [set(re.findall(r"sm_\d+", it)) for it in lists] == [{"sm_75"}, {"sm_80"}]


def test_the_inner_workspaces_wrapper_runs_bazel(built):
    assert all(b"from_the_wrapper" in program.read_bytes() for program in built.programs)


def test_the_caps_share_the_host_code_and_why_names_what_differs(built):
    assert sorted(cell["actions"]["executed"] for cell in built.run["cells"]) == [2, 3]
    assert "kernel.o" in built.project.farm("why", "sm75-opt", "sm80-opt", "--json").stdout


def test_a_lock_file_holds_through_a_rewrite_and_a_stale_one_fails_once(built):
    project = built.project
    (lock,) = project.root("node1").glob("workspaces/*/source/examples/MODULE.bazel.lock")
    assert f"{built.site.url}/" not in lock.read_text()
    project.write("rules/examples/MODULE.bazel.lock", lock.read_text())
    with (project.folder / "rules/matrix.yaml").open("a") as matrix:
        matrix.write("flags: --lockfile_mode=error\n")
    command = ("build-matrix", "rules/matrix.yaml", "--only", "compute_cap=8.0", "--out", project.out)
    project.farm(*command)

    publish(built.site, "greeting", "2.0", GREETING)
    project.write("rules/examples/MODULE.bazel", FILES["examples/MODULE.bazel"].replace("1.0", "2.0"))
    project.farm(*command, status=1)
    (attempt,) = project.summary()["cells"][0]["attempts"]
    assert "--lockfile_mode=error" in attempt["failure"]["cause"]
