"""examples/custom-op against TensorFlow from PyPI, which is a download of 700 MB."""

import json
import math
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from farm.config.fleet import Fleet
from farm.matrix.load import load_plan
from farm.nodes.node import Node
from farm.toolchains.provision import Provisioner
from tests.parts import conda
from tests.parts.project import Project

MATRIX = Path(__file__).parents[2] / "examples/custom-op/matrix.yaml"
USE = """
import json, math
import tensorflow as tf
from soft_threshold import soft_threshold
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

with tf.device("CPU"):
    values = soft_threshold([[-3, -1.5, -0.25, 0], [1.5, 1.75, math.inf, math.nan]], threshold=1.5)
devices = [kernel.device_type for kernel in get_registered_kernels_for_op("SoftThreshold").kernel]
print(json.dumps({"values": values.numpy().tolist(), "devices": sorted(devices)}))
"""


@pytest.mark.timeout(3600)
def test_a_custom_op_builds_loads_into_tensorflow_and_computes_the_right_values(tmp_path):
    unpacked = tmp_path / "unpacked"
    with Project(tmp_path / "project") as project:
        project.local_fleet(1)
        project.farm("build-matrix", MATRIX, "--out", project.out)
        ((wheel,),) = (cell["artifacts"] for cell in project.summary()["cells"])
        zipfile.ZipFile(project.out / wheel["path"]).extractall(unpacked)
        (log,) = project.out.glob("logs/*.log")
        assert "farm: import soft_threshold\n" in log.read_text()

        (cell,) = load_plan(MATRIX).cells
        toolchain = Provisioner(Fleet()).ensure(Node.open(Fleet().nodes[0], Fleet()), cell.needs)
    found = json.loads(subprocess.check_output([toolchain.variables["python.bin"], "-c", USE], cwd=unpacked))

    assert found["values"][0] == [-1.5, 0, 0, 0]
    assert found["values"][1] == pytest.approx([0, 0.25, math.inf, math.nan], nan_ok=True)
    assert found["devices"] == ["CPU", "GPU"]

    cuobjdump = conda.install("cuda-cuobjdump=12.6") / "bin/cuobjdump"
    listing = subprocess.check_output(
        [cuobjdump, "--list-elf", unpacked / "soft_threshold/_ops.so"], text=True
    )
    assert set(re.findall(r"sm_(\d+)", listing)) == {"80", "90"}
