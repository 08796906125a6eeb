"""The checks, on what a real nvcc and gcc make."""

import contextlib
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest

from farm.artifacts.checks import check_artifacts
from farm.config.fleet import Fleet, NodeSpec
from farm.config.tools import ToolchainSpec, ToolSpec
from farm.nodes.node import Node
from farm.toolchains.provision import Provisioner
from tests.parts.binaries import caps_in, has_debug_info

NEEDS = ToolchainSpec(
    bazel=ToolSpec(version="7.7.1", source="conda"),
    cuda=ToolSpec(version="12.6", source="conda"),
    cudnn=ToolSpec(version="9", source="conda"),
)


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    root = tmp_path_factory.mktemp("node")
    spec = NodeSpec(name="local", local=True, root=str(root))
    fleet = Fleet(nodes=(spec,))
    with contextlib.closing(Node.open(spec, fleet)) as node:
        return Provisioner(fleet).ensure(node, NEEDS)


@pytest.fixture
def make(toolchain, tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k(float* x) { x[0] = 1; }\n")
    (tmp_path / "f.c").write_text("int f(void) { return 1; }\nint main(void) { return f(); }\n")
    gcc = toolchain.variables["gcc.bin"]
    tools = {"gcc": [gcc], "nvcc": [toolchain.variables["cuda.home"] + "/bin/nvcc", "-ccbin", gcc]}

    def make(output, command):
        tool, *arguments = command.split()
        env = {**toolchain.env, "PATH": ":".join(toolchain.path)}
        subprocess.run([*tools[tool], *arguments, "-o", output], cwd=tmp_path, env=env, check=True)
        return tmp_path / output

    return make


def problems(file, caps=None, mode=None):
    return check_artifacts([file], caps=caps, mode=mode, python=None)


@pytest.mark.parametrize(
    ("output", "options", "caps"),
    [
        (
            "k.o",
            "-c -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_86,code=compute_86",
            {"7.5", "8.6"},
        ),
        ("k.o", "-c -Xfatbin=-compress-all -gencode=arch=compute_90a,code=[sm_90a,compute_90a]", {"9.0a"}),
        ("k.o", "-dc -arch=sm_80", {"8.0"}),
        ("k.so", "-shared -Xcompiler=-fPIC -rdc=true -arch=sm_89", {"8.9"}),
        ("k.a", "-lib -arch=sm_61", {"6.1"}),
        ("k.cubin", "-cubin -arch=sm_90a", {"9.0a"}),
        ("k.ptx", "-ptx -arch=sm_86", {"8.6"}),
    ],
)
def test_caps_are_read_from_each_kind_of_output(make, output, options, caps):
    file = make(output, f"nvcc k.cu {options}")
    assert caps_in(file) == caps
    assert problems(file, sorted(caps)) == []
    assert "9.0" in problems(file, ["9.0"])[0]


def test_the_empty_cubin_that_nvcc_adds_when_it_links_is_no_code(make):
    library = make("f.so", "nvcc f.c -shared -Xcompiler=-fPIC")
    assert b".nv_fatbin" in library.read_bytes()
    assert problems(library, ["8.0"]) == []


def test_a_stale_library_is_named_however_it_is_packed(make, tmp_path):
    with zipfile.ZipFile(tmp_path / "k.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(make("good.o", "nvcc -c k.cu -arch=sm_90"), "k/good.so")
        wheel.write(make("stale.o", "nvcc -c k.cu -arch=sm_80"), "k/stale.so")
    with tarfile.open(tmp_path / "all.tar.xz", "w:xz") as tar:
        tar.add(tmp_path / "k.whl", "k.whl")
    assert problems(tmp_path / "all.tar.xz", ["9.0"]) == [
        "k/stale.so in k.whl in all.tar.xz has CUDA code for 8.0 only, but the cell asks for 9.0."
    ]
    assert problems(tmp_path / "k.whl", ["8.0", "9.0"]) == []
    assert "no CUDA code for 7.5" in problems(tmp_path / "k.whl", ["7.5", "8.0", "9.0"])[0]


def test_nvidias_own_code_raises_no_alarm_by_name_or_linked_in(toolchain, tmp_path):
    runtime = Path(toolchain.variables["cuda.home"], "lib64", "libcudadevrt.a")
    assert len(caps_in(runtime)) > 4
    assert "9.0a" not in caps_in(runtime)
    assert problems(runtime, ["12.0"], "dbg") == []
    (tmp_path / "libmine.a").symlink_to(runtime)
    assert problems(tmp_path / "libmine.a", ["8.7", "9.0a"]) == []
    assert problems(tmp_path / "libmine.a", ["12.0"])


@pytest.mark.parametrize("kind", ["-c", "-shared -fPIC", "", "-static"])
@pytest.mark.parametrize("debug", ["", "-g", "-g -gz", "-g -gsplit-dwarf", "-g -s"])
def test_only_the_projects_own_debug_information_counts(make, kind, debug):
    file = make("f.out", f"gcc -O2 f.c {kind} {debug}")
    expected = bool(debug) and (kind == "-c" or "-s" not in debug.split())
    assert has_debug_info(file) == expected
    assert bool(problems(file, mode="dbg")) == bool(problems(file, mode="opt-symbols")) == (not expected)
    assert problems(file, mode="opt") == []
