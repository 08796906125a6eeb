import subprocess

import pytest

from farm.agent.host import gpus
from farm.agent.protocol.host import Gpu
from farm.nodes.facts import measure_facts

OLD_DRIVER = """
case "$1" in
  *compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2;;
  *mig.mode*) echo 'Field "mig.mode.current" is not a valid field to query.'; exit 2;;
esac
echo "GPU-aa, 16280, 418.67, Tesla P100-PCIE-16GB"
"""
NVML = """
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) { return uuid[4] != 'a'; }
int nvmlDeviceGetCudaComputeCapability(void *gpu, int *major, int *minor) { *major = 6; return *minor = 0; }
"""


def test_a_node_reports_its_visible_gpus(node, put_on_path, monkeypatch):
    rows = "GPU-aa, 15360, 550.54.15, 7.5, [N/A], Tesla T4\nGPU-bb, 23034, 550.54.15, 8.9, [N/A], NVIDIA L4"
    put_on_path("nvidia-smi", f"echo '{rows}'")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    facts = measure_facts(node)
    assert facts.gpus == (Gpu(name="NVIDIA L4", compute_cap="8.9", memory=23034 << 20, driver="550.54.15"),)
    assert facts.default_jobs >= 1


def test_an_old_driver_gives_the_cap_through_its_library(node, put_on_path, tmp_path, monkeypatch):
    put_on_path("nvidia-smi", OLD_DRIVER)
    compile_it = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(compile_it, input=NVML, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    [gpu] = measure_facts(node).gpus
    assert (gpu.name, gpu.compute_cap, gpu.driver) == ("Tesla P100-PCIE-16GB", "6.0", "418.67")


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("echo 'Driver/library version mismatch'; exit 18", "Driver/library version mismatch"),
        ("exit 9", "nvidia-smi exited with status 9"),
        ("echo 'No devices were found'; exit 6", ""),
    ],
)
def test_a_node_with_a_broken_driver_can_still_build(node, put_on_path, script, problem):
    put_on_path("nvidia-smi", script)
    facts = measure_facts(node)
    assert (facts.gpus, facts.gpu_problem) == ((), problem)


def test_a_hung_nvidia_smi_is_given_up_on(put_on_path, monkeypatch):
    put_on_path("nvidia-smi", "exec sleep 3600")
    monkeypatch.setattr(gpus, "PATIENCE", 0.1)
    with pytest.raises(gpus.DriverProblem, match="no answer"):
        gpus.find_gpus()
