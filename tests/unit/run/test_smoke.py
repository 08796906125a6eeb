from farm.run.checks.gpus import nodes_that_can_run
from tests.parts.schedule import facts


def test_a_smoke_test_needs_the_builders_architecture_and_a_gpu_for_the_caps():
    connected = {name: facts(name)._replace(arch="x86_64") for name in ("builder", "gpu")}
    connected["gpu-arm"] = facts("gpu")._replace(arch="aarch64")
    assert nodes_that_can_run(["9.0"], "builder", connected) == ["gpu"]
    assert nodes_that_can_run(["8.0"], "builder", connected) == []
    assert nodes_that_can_run(["9.0"], "gpu-arm", connected) == ["gpu-arm"]
    assert nodes_that_can_run([], "builder", connected) == ["builder"]
