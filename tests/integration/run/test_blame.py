"""Trouble that is not the builder's is not held against it, and stopping means stopping."""

import signal

import pytest

from tests.parts.bazel import offline_workspace
from tests.parts.cache_server import cache_server
from tests.parts.loopback import wait_until
from tests.parts.minio import minio
from tests.parts.sshd import make_key, sshd
from tests.parts.workbench import script
from tests.parts.workload import QUICK_JVM, Workload

NVIDIA_SMI = """\
case $HOME in
  */gpu*) echo "GPU-1, 81559, 580.65, 9.0, Disabled, NVIDIA H100" ;;
  *) echo "No devices were found"; exit 6 ;;
esac"""


@pytest.fixture
def matrix(project):
    """A cell that needs no Bazel."""
    project.write("source/WORKSPACE", "")
    return {
        "source": "source",
        "toolchain": {"bazel": {"from": str(script(project.folder / "bazel", "echo bazel 7.7.1"))}},
        "steps": "echo built > out.txt",
        "artifacts": ["out.txt"],
    }


@pytest.mark.parametrize(("deaths", "status"), [("first", 0), ("every", 3)])
def test_the_death_of_a_smoke_tests_node_is_not_the_builders(project, matrix, deaths, status):
    with sshd(project.folder / "sshd", ["builder", "gpu1", "gpu2"]) as server:
        script(server.folder / "bin/nvidia-smi", NVIDIA_SMI)
        project.ssh_fleet(server, ["builder", "gpu1", "gpu2"])
        fleet = (project.folder / "farm.yaml").read_text()
        project.write("farm.yaml", fleet.replace('"builder": {', '"builder": {"labels": ["builds"],'))
        dies = f"mkdir {project.folder}/died" if deaths == "first" else "true"
        matrix |= {
            "matrix": {"compute_cap": ["9.0"]},
            "requires": {"labels": ["builds"]},
            "verify": False,
            "smoke": f"if {dies}; then kill -9 $PPID; fi",
        }
        summary = project.build(matrix, status=status)

    (cell,) = summary["cells"]
    assert (len(cell["attempts"]), cell["notes"]) == (1, [])
    assert [node["lost"] for node in summary["nodes"] if node["name"] == "builder"] == [False]
    assert "the smoke test could not run: gpu" in (project.out / cell["log"]).read_text()


def test_a_cell_that_is_cancelled_while_it_is_checked_is_not_published(project, matrix):
    project.local_fleet(1)
    smoking = project.folder / "smoking"
    with minio(project.folder / "minio") as s3:
        project.env |= s3.env
        smoke = f"touch {smoking}; while [ -e {smoking} ]; do sleep 0.1; done"
        controller = project.start_build({**matrix, "smoke": smoke, "publish": f"s3://{s3.bucket}/wheels"})
        wait_until(smoking.exists, "the smoke test", 300)
        controller.send_signal(signal.SIGINT)
        wait_until(lambda: "Stopping" in (project.folder / "farm.log").read_text(), "the cancel to be seen")
        smoking.unlink()

        assert controller.wait() == 130
        assert (project.summary()["cells"][0]["status"], s3.keys("wheels")) == ("cancelled", [])


def test_a_failed_publish_is_tried_once_and_counts_against_no_node(project, matrix):
    project.local_fleet(2)
    with minio(project.folder / "minio") as s3:
        project.env |= s3.env
        matrix |= {"matrix": {"n": ["1", "2", "3", "4"]}, "publish": "s3://absent/${{ matrix.n }}"}
        summary = project.build(matrix, status=3)

    assert [len(cell["attempts"]) for cell in summary["cells"]] == [1] * 4
    assert all("absent" in cell["failure"]["cause"] for cell in summary["cells"])
    assert not any(node["lost"] for node in summary["nodes"])


def test_a_controller_that_cannot_write_an_artifact_says_so_after_one_build(project, matrix):
    project.local_fleet(2)
    project.write("out/artifacts", "a file, where the artifacts' folder belongs")

    (cell,) = project.build(matrix, status=3)["cells"]

    assert len(cell["attempts"]) == 1
    assert cell["failure"]["cause"].startswith("on the controller: ")


def test_a_refused_login_is_not_tried_again_while_the_run_goes_on(project, matrix):
    with sshd(project.folder / "sshd", ["good", "locked"]) as server:
        make_key(server.key("locked"))
        project.ssh_fleet(server, ["good", "locked"])
        controller = project.start_build({**matrix, "steps": "sleep 8; echo built > out.txt"})
        wait_until(lambda: "out of reach" in (project.folder / "farm.log").read_text(), "the refusal", 120)
        connections = server.connections("locked")

        assert controller.wait() == 0
        assert server.connections("locked") == connections > 0


def test_an_old_bazel_with_a_token_that_only_reads_gets_its_hits(project):
    workload = Workload(project.folder / "source", shared=2, own=0, seconds=0)
    project.write(
        "source/.bazelrc", f"{QUICK_JVM}build {' '.join(offline_workspace(workload.folder, '6.5.0'))}\n"
    )
    matrix = workload.matrix("a", toolchain={"bazel": {"version": "6.5.0", "from": "conda"}})
    tokens = {name: project.write(name, f"a-token-that-may-{name}\n") for name in ("write", "read")}
    flags = ["--token-file", tokens["write"], "--read-token-file", tokens["read"]]
    with cache_server(project.folder / "cache", *flags) as server:
        actions = []
        for token in tokens.values():
            project.local_fleet(1, cache={"url": f"grpc://{server.address}", "token_file": str(token)})
            actions += [cell["actions"] for cell in project.build(matrix)["cells"]]
            project.delete_outputs()

    assert actions == [{"executed": 3, "cached": 0}, {"executed": 0, "cached": 3}]


def test_a_second_ctrl_c_does_not_wait_for_s3(project):
    workload = Workload(project.folder / "source", shared=2, own=0, seconds=0)
    building = project.folder / "building"
    with minio(project.folder / "minio") as s3:
        project.env |= s3.env
        project.local_fleet(1, cache={"s3": s3.url})
        hold = workload.hold()
        # The step outlasts the first Ctrl-C, so the second comes while the builds are being stopped.
        controller = project.start_build(
            workload.matrix("a", package=f"trap '' INT; touch {building}; sleep 60")
        )
        wait_until(workload.ran, "the build", 300)
        with s3.frozen():
            hold.unlink()
            wait_until(building.exists, "results that S3 has not taken", 300)
            controller.send_signal(signal.SIGINT)
            wait_until(lambda: "Stopping" in (project.folder / "farm.log").read_text(), "the first Ctrl-C")
            controller.send_signal(signal.SIGINT)

            assert controller.wait() == 130
            assert any("farm.cache" in line for line in project.strays())  # The cache is still draining.
