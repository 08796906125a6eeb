import json

import pytest

from farm.agent.protocol.host import Gpu
from farm.config.tools import ToolSpec
from farm.errors import FleetError
from farm.toolchains.trial import try_toolchain
from tests.parts import nvidia
from tests.parts.commands import farm
from tests.parts.loopback import free_port
from tests.parts.sshd import sshd
from tests.parts.workbench import script

NVCC = b"""#!/bin/sh
echo "$@" > options
echo "#!/bin/sh" > trial; echo "echo no kernel image; exit 1" >> trial; chmod +x trial
"""


def write(path, document):
    path.write_text(json.dumps(document))
    return path


def provision(*arguments):
    done = farm("provision", *arguments)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@pytest.fixture
def tools(bench, site, tmp_path):
    cuda = nvidia.small_cuda()
    cuda["cuda_nvcc"]["bin/nvcc"] = NVCC
    nvidia.publish(site.folder, "cuda", "12.6.3", cuda)
    gcc = script(tmp_path / "gcc", "echo 12.2.0")
    return {"bazel": bench.bazel.source, "cuda": "12.6", "gcc": str(gcc)}


def local_fleet(tmp_path, site, tools, **more):
    nodes = {f"node{n}": {"local": True, "toolchains": str(tmp_path / f"store{n}")} for n in (1, 2)}
    fleet = {"nodes": nodes | more, "mirrors": {"nvidia": site.url}, "toolchain": [tools]}
    return write(tmp_path / "farm.yaml", fleet)


def test_a_dry_run_shows_the_plan_and_a_second_provision_changes_nothing(tmp_path, site, tools):
    config = ("--config", local_fleet(tmp_path, site, tools))
    assert provision(*config, "--dry-run") == (0, "node[1-2]: would install cuda 12.6 from nvidia\n", "")
    assert not [path for path, _ in site.requests if path.endswith(".xz")]

    status, stdout, stderr = provision(*config, "node1")
    assert (status, stdout.splitlines()[-1]) == (0, "node1: ready"), stderr
    assert provision(*config, "--dry-run")[1].splitlines()[0] == "node1: nothing to install"

    def state():
        return {path: path.lstat().st_ino for path in (tmp_path / "store1/v1").glob("[!.]*/**/*")}

    before, asked = state(), len(site.requests)
    status, stdout, stderr = provision(*config, "node1")
    assert (status, stdout.splitlines()[-1], stderr) == (0, "node1: ready, with nothing to install", "")
    assert (state(), len(site.requests)) == (before, asked)


def test_a_new_update_is_taken_only_on_refresh(tmp_path, site, tools):
    config = ("--config", local_fleet(tmp_path, site, tools), "node1")
    provision(*config)
    cuda = nvidia.small_cuda()
    cuda["cuda_nvcc"]["bin/nvcc"] = NVCC
    nvidia.publish(site.folder, "cuda", "12.6.4", cuda)
    for options, count in (((), 0), (("--refresh",), 1)):
        assert provision(*config, *options)[0] == 0
        assert len(list(tmp_path.glob("store1/v1/cuda-12.6.4-*"))) == count


def test_a_node_that_cannot_be_reached_does_not_stop_the_others(tmp_path, site, tools):
    fleet = local_fleet(tmp_path, site, tools, gone={"host": "127.0.0.1", "port": free_port()})
    status, stdout, stderr = provision("--config", fleet)
    assert (status, stdout.splitlines()[-1]) == (3, "node[1-2]: ready")
    assert "error: gone: " in stderr


def test_the_trial_is_built_for_the_gpu_and_its_failure_there_is_an_error(bench, site, tools, tmp_path):
    bench.mirror(nvidia=site.url)
    toolchain = bench.ensure(cuda=ToolSpec(version="12.6"), gcc=ToolSpec(source=tools["gcc"]))
    gpu = Gpu(name="H100", compute_cap="9.0", memory=0, driver="560.35.05")
    with pytest.raises(FleetError, match=r"(?s)fails on the GPU.*no kernel image"):
        try_toolchain(bench.node, toolchain, [gpu])
    assert "code=sm_90" in next(bench.store.glob("v1/trial-*/options")).read_text()


def test_two_ssh_nodes_with_one_store_and_no_network_get_a_matrixs_python(tmp_path, site):
    archive = nvidia.tarball(site.folder / "cudnn.tar.xz", "cudnn", nvidia.small_cudnn())
    bazel = site.put("bazel", b"#!/bin/sh\necho bazel 7.7.1\n")
    toolchain = {"bazel": {"from": bazel}, "cudnn": {"from": f"{site.url}/{archive.name}"}}
    cells = {"name": "m", "source": ".", "matrix": {"python": ["3.12"]}, "targets": ["//:all"]}
    matrix = write(tmp_path / "matrix.yaml", {**cells, "toolchain": toolchain})
    with sshd(tmp_path / "sshd", ["node1", "node2"], isolated=True) as server:
        store = server.home("node1") / "store"
        nodes = {"node[1-2]": {"toolchains": str(store)}}
        fleet = write(tmp_path / "farm.yaml", {"ssh_config": str(server.ssh_config), "nodes": nodes})
        status, stdout, stderr = provision("--config", fleet, "--matrix", matrix)
    assert status == 0, stderr
    assert "ready" in stdout
    assert len(list(store.glob("v1/venv-3.12.*/bin/pip"))) == 1


def test_a_matrix_file_in_place_of_a_node_gets_the_option_suggested(tmp_path):
    fleet = write(tmp_path / "farm.yaml", {"nodes": {"here": {"local": True}}})
    status, _, said = provision("matrix.yaml", "--config", fleet)
    assert status == 2
    assert "`--matrix matrix.yaml`" in said
