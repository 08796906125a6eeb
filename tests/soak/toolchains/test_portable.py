"""Each compiler that farm installs for manylinux links C++ so that the wheel qualifies, outside Bazel too."""

import sys

import pytest

from tests.parts.example import EXAMPLE
from tests.parts.project import Project
from tests.parts.workbench import script

SOURCE = """\
#include <filesystem>
#include <sstream>
extern "C" int length() {
  std::ostringstream text;
  try { std::filesystem::file_size("/absent"); } catch (const std::exception&) { text << 12.5; }
  return text.str().size();
}
"""
MODULE = "import ctypes\nassert ctypes.CDLL(__path__[0] + '/lib.so').length() == 4\n"


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        yield project


@pytest.mark.parametrize(
    ("tools", "compiler", "manylinux"), [({}, "g++", "2_17"), ({"clang": "18"}, "clang++", "2_28")]
)
def test_a_step_that_compiles_gives_a_manylinux_wheel(project, tools, compiler, manylinux):
    project.local_fleet(1)
    for name, text in {"WORKSPACE": "", "lib.cc": SOURCE, "__init__.py": MODULE}.items():
        project.write(f"source/{name}", text)
    project.write("source/make_wheel.py", (EXAMPLE / "build_defs/make_wheel.py").read_text())
    bazel = script(project.folder / "bazel", "echo bazel 7.7.1")
    matrix = {
        "source": "source",
        "toolchain": {"bazel": {"from": str(bazel)}, "python": {"from": sys.base_prefix}, **tools},
        "package": [
            f"{compiler} -std=c++17 -shared -fPIC lib.cc -o lib.so",
            "nm -D lib.so > symbols; grep -q length symbols; ! grep __cxa_throw symbols",
            "python make_wheel.py ops-1.0-py3-none-linux_x86_64.whl lib.so __init__.py",
        ],
        "artifacts": "*.whl",
        "wheels": {"manylinux": manylinux},
    }

    (cell,) = project.build(matrix)["cells"]

    assert f"manylinux_{manylinux}_x86_64" in cell["artifacts"][0]["path"]
    assert cell["checks"] == {"manylinux": "passed", "wheels": "passed"}
