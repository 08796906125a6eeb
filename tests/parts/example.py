"""The example of `make demo`, and what must be true of its wheels."""

import re
import subprocess
import zipfile
from pathlib import Path

from farm.config.fleet import Fleet
from farm.matrix.load import load_plan
from farm.nodes.node import Node
from farm.toolchains.provision import Provisioner
from tests.parts import conda

EXAMPLE = Path(__file__).parents[2] / "examples" / "kernels"
USE = "import kernels as k; print(k.median(k.parse('3, 1 and 2.5')), k.cudnn_version() // 10000)"


def build_example(project, *options):
    project.farm("build-matrix", EXAMPLE / "matrix.yaml", "--out", project.out, *options)
    return project.summary()


def check_wheels(project):
    """With NVIDIA's and GNU's tools, so that farm does not mark its own work."""
    cuobjdump = conda.install("cuda-cuobjdump=12.6") / "bin" / "cuobjdump"
    needs = {cell.id: cell.needs for cell in load_plan(EXAMPLE / "matrix.yaml").cells}
    node = Node.open(Fleet().nodes[0], Fleet())
    for cell in project.summary()["cells"]:
        values, (artifact,) = cell["values"], cell["artifacts"]
        folder = project.folder / "unpacked" / cell["id"]
        zipfile.ZipFile(project.out / artifact["path"]).extractall(folder)
        library = folder / "kernels" / "_native.so"
        toolchain = Provisioner(Fleet()).ensure(node, needs[cell["id"]])
        python = toolchain.variables["python.bin"]

        assert f"cp{values['python'].replace('.', '')}-" in artifact["path"]
        assert _output(python, "--version").startswith(f"Python {values['python']}.")
        assert _output(python, "-c", USE, cwd=folder) == "2.5 9\n"
        caps = set(re.findall(r"sm_(\d+)", _output(cuobjdump, "--list-elf", library)))
        assert caps == {values["compute_cap"].replace(".", "")}
        sections = _output("readelf", "--sections", library, env={"PATH": ":".join(toolchain.path)})
        assert (".debug_info" in sections) == (values["mode"] == "dbg")


def _output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout
