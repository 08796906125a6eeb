"""What a step sees inside an image, and what is said when an image cannot be had or run."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.parts.images import debian_layer, layer, registry, write_layout
from tests.parts.loopback import wait_until
from tests.parts.slurm import slurm
from tests.parts.workbench import script

BAZEL = ("opt/tools/bazel", "#!/bin/sh\necho bazel 7.7.1\n")
DRIVER = "int cuInit(unsigned flags) { return 42; }"


@pytest.fixture
def matrix(project):
    """Its image has a shell, and neither a Python nor a compiler."""
    project.write("source/WORKSPACE", "")
    project.local_fleet(1)
    write_layout(project.folder / "source/builder", [debian_layer(), layer(BAZEL, ("etc/flavor", "first"))])
    return {
        "source": "source",
        "image": "./source/builder",
        "toolchain": {"bazel": {"from": "/opt/tools/bazel"}},
        "steps": "cat /etc/flavor > out.txt; test ! -e builder",
        "artifacts": "out.txt",
    }


def test_a_layout_is_a_folder_or_an_archive_and_is_no_part_of_the_source(project, matrix):
    before = project.build(matrix)["cells"][0]
    assert list(project.artifacts().values()) == ["first"]
    shutil.make_archive(project.folder / "builder", "gztar", project.folder / "source/builder")
    shutil.rmtree(project.folder / "source/builder")
    after = project.build(matrix | {"image": "builder.tar.gz"})["cells"][0]
    assert (after["fingerprint"], after["toolchain"]) == (before["fingerprint"], before["toolchain"])


def test_a_resumed_run_keeps_its_image_and_the_job_that_runs_in_it(project, matrix):
    hold, began = project.write("nodes/node1/hold", ""), project.root("node1") / "began"
    steps = f"echo >> {began}; while [ -e {hold} ]; do sleep 0.1; done; cat /etc/flavor > out.txt"
    controller = project.start_build(matrix | {"matrix": {"n": ["a", "b"]}, "steps": steps})
    wait_until(lambda: began.exists() or controller.poll() is not None, "the first step", 600)
    controller.kill()
    controller.wait()
    write_layout(project.folder / "source/builder", [debian_layer(), layer(BAZEL, ("etc/flavor", "second"))])
    hold.unlink()

    project.farm("resume")

    assert project.artifacts() == {"a": "first", "b": "first"}
    assert began.read_text() == "\n\n"


def test_a_job_in_a_slurm_allocation_runs_inside_too(project, matrix):
    with slurm(project.folder / "slurm") as cluster:
        project.slurm_fleet(cluster, count=1)
        project.build(matrix)
    assert list(project.artifacts().values()) == ["first"]


def test_the_nodes_driver_is_found_inside_with_no_variable_set(project, matrix, put_on_path):
    (folder := project.folder / "driver/lib64").mkdir(parents=True)
    real = script(project.folder / "driver/bin/nvidia-smi", "echo its own")
    put_on_path("nvidia-smi", f"exec {real}")
    shared = ["-shared", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.550.54"]
    subprocess.run(["gcc", "-xc", "-", *shared], input=DRIVER, text=True, check=True)
    (folder / "libcuda.so.1").symlink_to("libcuda.so.550.54")
    project.env["LD_LIBRARY_PATH"] = str(folder)
    call = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    project.build(
        matrix | {"steps": f'env -u LD_LIBRARY_PATH python3 -c "{call}" > out.txt; nvidia-smi >> out.txt'}
    )
    assert list(project.artifacts().values()) == ["42\nits own\n"]


def test_a_program_that_only_the_node_has_is_missed_before_the_build(project, matrix):
    summary = project.build(matrix | {"steps": "git --version"}, status=1)
    assert "runs `git`, which is not on the build's PATH" in summary["cells"][0]["failure"]["cause"]
    assert "runs `git`" in project.farm("doctor", "--matrix", "matrix.yaml", status=3).stdout


def test_a_node_that_forbids_user_namespaces_is_told_how_to_allow_them(project, matrix):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set=-all "$@"'
    confined = ["unshare", "--user", "--map-root-user", "sh", "-ec", forbid, "sh"]
    project.write("matrix.yaml", matrix)
    for options, severity in (([], "note"), (["--matrix", "matrix.yaml"], "error")):
        argv = [*confined, sys.executable, "-m", "farm", "doctor", "--json", *options]
        findings = json.loads(subprocess.run(argv, cwd=project.folder, capture_output=True).stdout)[
            "findings"
        ]
        (finding,) = (it for it in findings if "user namespaces" in it["cause"])
        assert finding["severity"] == severity
        assert "sysctl user.max_user_namespaces=15000" in finding["remedy"]


def test_an_image_for_another_architecture_or_without_a_shell_fails_its_cell_in_words(project, matrix):
    write_layout(project.folder / "arm", [layer(BAZEL)], architectures=["arm64"])
    write_layout(project.folder / "empty", [layer(BAZEL)], architectures=["arm64", "amd64"])
    summary = project.build(
        matrix | {"matrix": {"n": ["arm", "empty"]}, "image": "./${{ matrix.n }}"}, status=1
    )
    arm, empty = (cell["failure"]["cause"] for cell in summary["cells"])
    assert "it is for linux/arm64, and the node is linux/amd64" in arm
    assert "the image cannot run /bin/sh" in empty


def test_a_tag_is_followed_when_it_moves_unless_a_lock_pins_it(project, matrix):
    with registry(project.folder / "registry") as server:
        project.env |= server.env
        project.write(
            "matrix.yaml", matrix | {"image": server.push(project.folder / "source/builder", "builder:v1")}
        )
        shutil.rmtree(project.folder / "source/builder")
        assert "1 image" in project.farm("lock").stdout
        write_layout(project.folder / "next", [debian_layer(), layer(BAZEL, ("etc/flavor", "second"))])
        server.push(project.folder / "next", "builder:v1")

        project.build(None, "--locked")
        assert list(project.artifacts().values()) == ["first"]
        (project.folder / "matrix.lock").unlink()
        project.build()
        assert list(project.artifacts().values()) == ["second"]


def test_a_registry_that_refuses_stops_the_run_and_one_that_is_down_does_not(project, matrix):
    def refusal(image):
        project.write("matrix.yaml", matrix | {"image": image})
        return project.farm("build-matrix", "matrix.yaml", status=2).stderr

    with registry(project.folder / "registry") as server:
        image = server.push(project.folder / "source/builder", "team/builder:v1")
        shutil.rmtree(project.folder / "source/builder")
        project.env["DOCKER_CONFIG"] = str(project.folder / "nobody")
        assert "docker login" in refusal(image)
        project.env |= server.env
        assert "Check the name and the tag" in refusal(image.replace("v1", "v2"))
        project.build(matrix | {"image": image})
    again = project.farm("build-matrix", "matrix.yaml", "--out", project.out)
    assert f"warning: {image} is taken to be sha256:" in again.stderr
