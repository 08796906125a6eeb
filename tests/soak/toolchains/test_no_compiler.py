"""Builds in a mount namespace that hides the machine's compilers, binutils and headers."""

import glob
import json
import os
import subprocess

import pytest

from farm.config.tools import ToolSpec
from tests.integration.toolchains.test_conda import OFFLINE_RULES
from tests.parts.commands import FARM
from tests.parts.nvidia import write_tree
from tests.parts.workbench import CONDA_CUDA, Workbench

PROGRAMS = "gcc* g++* cc c++ cpp clang* as ld ld.gold ld.lld ar ranlib nm objcopy objdump readelf strip"
STARTERS = "crt1.o Scrt1.o crti.o libc.so libm.so"
HIDE = """
for path in $HIDDEN; do
  if [ -d $path ]; then mount -t tmpfs none $path; else mount --bind /dev/null $path; fi
done
exec "$@"
"""
WORKSPACE = {
    "WORKSPACE": b"",
    ".bazelrc": b"startup --host_jvm_args=-XX:TieredStopAtLevel=1\n",
    "BUILD": b"""
cc_library(name = "stem", srcs = ["stem.cc"], copts = ["-std=c++17"])
cc_binary(name = "tool", srcs = ["main.cc"], deps = [":stem"])
genrule(name = "ran", tools = [":tool"], outs = ["ran.txt"], cmd = "$(location :tool) > $@")
genrule(
    name = "kernel", srcs = ["kernel.cu"], outs = ["kernel.so"],
    cmd = "nvcc -ccbin $(HOST) -shared -Xcompiler -fPIC $< -o $@ && patchelf --set-soname kernel.so $@",
)
""",
    "stem.cc": b'#include <filesystem>\nstd::string stem() { return std::filesystem::path("a/b.c").stem(); }',
    "main.cc": b"#include <iostream>\nstd::string stem();\nint main() { std::cout << stem(); }",
    "kernel.cu": b"#include <vector>\n__global__ void twice(float *x) { *x *= 2; }",
}


def without_compilers(*argv, cwd):
    patterns = [f"/usr/bin/{name}" for name in PROGRAMS.split()]
    patterns += [f"/usr/lib*/{folder}{name}" for name in STARTERS.split() for folder in ("", "*/")]
    hidden = {os.path.realpath(path) for pattern in patterns for path in glob.glob(pattern)}
    env = {**os.environ, "HIDDEN": " ".join([*hidden, "/usr/include", *glob.glob("/usr/lib/gcc")])}
    # With processes of its own too, so that Bazel's server ends when the command does.
    unshare = ["unshare", "--mount-proc", "--pid", "--fork", *(["--map-root-user"] if os.geteuid() else [])]
    return subprocess.run([*unshare, "sh", "-ec", HIDE, "-", *argv], env=env, cwd=cwd, capture_output=True)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_node_with_no_compiler_builds_and_runs_cxx_and_links_cuda(compiler, tmp_path):
    assert without_compilers("sh", "-c", "gcc -v || ld -v || echo no", cwd=tmp_path).stdout == b"no\n"
    source = write_tree(tmp_path / "source", WORKSPACE)
    write_tree(tmp_path, OFFLINE_RULES)
    offline = [
        f"--override_repository={name}={tmp_path / name}" for name in ("rules_cc", "rules_java_builtin")
    ]
    matrix = {
        "source": ".",
        "toolchain": {
            "bazel": {"version": "7.7.1", "from": "conda"},
            "cuda": {"version": "12.6", "from": "conda"},
            "programs": ["patchelf"],
        },
        "targets": ["//:all"],
        "flags": [*offline, "--noenable_bzlmod", f"--define=HOST=${{{{ {compiler}.bin }}}}"],
        "artifacts": ["bazel-bin/ran.txt", "bazel-bin/tool", "bazel-bin/kernel.so"],
    }
    (source / "matrix.yaml").write_text(json.dumps(matrix))
    done = without_compilers(*FARM, "build-matrix", "matrix.yaml", "--out", tmp_path / "out", cwd=source)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    assert next(tmp_path.glob("out/**/ran.txt")).read_text() == "b"
    assert b"libstdc++.so.6" in next(tmp_path.glob("out/**/tool")).read_bytes()
    named = {"gcc": b"conda-forge gcc 13", "clang": b"clang version 18"}[compiler]
    assert named in next(tmp_path.glob("out/**/kernel.so")).read_bytes()


def test_clang_compiles_and_links_cuda_by_itself_with_an_empty_environment(tmp_path):
    tools = Workbench(tmp_path).ensure(cuda=CONDA_CUDA.cuda, clang=ToolSpec(version="18")).variables
    (tmp_path / "main.cu").write_bytes(WORKSPACE["kernel.cu"] + b"\nint main() {}")
    cuda = [f"--cuda-path={tools['cuda.home']}", "--cuda-gpu-arch=sm_80", f"-L{tools['cuda.home']}/lib64"]
    libraries = ["-fuse-ld=lld", "-lcudart_static", "-ldl", "-lrt", "-pthread"]
    done = without_compilers(
        "env", "-i", tools["clang.bin"] + "++", "main.cu", *cuda, *libraries, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr.decode()
    assert b".nv_fatbin" in (tmp_path / "a.out").read_bytes()
