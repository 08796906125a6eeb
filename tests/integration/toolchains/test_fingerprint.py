import os
import shutil

from farm.agent.toolchains import measure
from farm.config.tools import ToolSpec
from farm.nodes.node import Node
from tests.parts.loopback import wait_until
from tests.parts.workbench import Workbench, run_with, script


def compiler(folder):
    """A wrapper, with the parts that do the work somewhere else."""
    answers = f'case "$1" in -print-search-dirs) echo "programs: ={folder}/libexec";; *) echo 12.2.0;; esac'
    script(folder / "libexec/cc1plus", "one")
    return ToolSpec(source=str(script(folder / "bin/gcc-12", answers)))


def test_another_compiler_behind_the_same_path_changes_the_fingerprint(bench, tmp_path):
    gcc = compiler(tmp_path / "gcc")
    backend = tmp_path / "gcc/libexec/cc1plus"
    known = f':{backend.stat().st_ino}"'
    digests = bench.store / "v1/.digests"
    wait_until(
        lambda: bench.ensure(gcc=gcc) and digests.exists() and known in digests.read_text(), "a digest"
    )
    before, dates = bench.ensure(gcc=gcc), backend.stat()

    script(backend, "two")
    os.utime(backend, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    after = bench.ensure(gcc=gcc)
    assert {name for name in after.measures if after.measures[name] != before.measures[name]} == {"gcc"}
    assert after.fingerprint != before.fingerprint


def test_another_assembler_changes_the_fingerprint(bench, tmp_path):
    gcc = compiler(tmp_path / "gcc")
    before = bench.ensure(gcc=gcc)
    script(tmp_path / "gcc/bin/as", "")
    assert bench.ensure(gcc=gcc).measures["binutils"] != before.measures["binutils"]


def test_nvcc_finds_a_versioned_compiler_as_plain_gcc(bench, tmp_path):
    toolchain = bench.ensure(gcc=compiler(tmp_path / "gcc"))
    assert os.path.realpath(shutil.which("gcc", path=":".join(toolchain.path))) == toolchain.env["CC"]


def test_the_cpu_counts_only_when_native_code_is_built(bench):
    assert "cpu" not in bench.ensure().measures
    assert bench.ensure(native_cpu=True).measures["cpu"] == measure.cpu()


def test_nodes_with_other_homes_roots_and_paths_get_the_same_toolchain(bench, tmp_path, monkeypatch):
    before = bench.ensure()
    for name in ("gcc", "python3", "ld"):
        script(tmp_path / "login" / name, "echo 99")
    monkeypatch.setenv("PATH", f"{tmp_path}/login:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path / "other"))
    assert Workbench(tmp_path / "other", bench.store).ensure(bazel=bench.bazel) == before
    assert run_with(before, "python", "-c", "print(6 * 7)", cwd=tmp_path) == "42"


def test_a_node_with_no_compiler_tells_bazel_not_to_look_for_one(bench, monkeypatch):
    call = Node.call

    def without_compilers(node, operation, request, **options):
        reply = call(node, operation, request, **options)
        return reply._replace(found={**reply.found, "gcc": []}) if hasattr(reply, "found") else reply

    monkeypatch.setattr(Node, "call", without_compilers)
    toolchain = bench.ensure()
    assert toolchain.env == {"BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN": "1"}
    assert "gcc.bin" not in toolchain.variables
