import contextlib
import fcntl
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from farm.config.fleet import Fleet, SlurmSpec
from farm.errors import FleetError, NodeLost
from farm.nodes.facts import measure_facts
from farm.nodes.node import Node
from farm.nodes.providers.provider import Demand
from farm.nodes.providers.slurm import Allocations
from farm.nodes.tunnel.tunnels import Tunnels
from tests.parts.commands import Terminal, farm, is_running, read_all, run
from tests.parts.echo import echo_server, echoes
from tests.parts.loopback import wait_until
from tests.parts.slurm import CPUS, slurm
from tests.parts.workbench import script


@pytest.fixture(scope="module")
def running_cluster(tmp_path_factory):
    with slurm(tmp_path_factory.mktemp("slurm")) as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    for name, value in running_cluster.env.items():
        monkeypatch.setenv(name, value)
    yield running_cluster
    wait_until(lambda: not running_cluster.jobs(), "the allocations to be released")


@pytest.fixture
def allocate(cluster, tmp_path):
    """Starts allocations, and gives them with their fleet."""
    with contextlib.ExitStack() as stack:

        def allocate(ssh_config=None, state="state", patience=300, **wanted):
            fleet = Fleet(ssh_config=ssh_config, slurm=SlurmSpec(root=str(tmp_path / "roots"), **wanted))
            allocations = Allocations(fleet, tmp_path / state, patience)
            stack.callback(allocations.release, print)
            allocations.start()
            return allocations, fleet

        yield allocate


def arrived(allocations):
    return wait_until(lambda: allocations.poll(Demand()).nodes, "an allocation")


def parents_command(pid):
    parent = Path(f"/proc/{pid}/stat").read_text().split()[3]
    with contextlib.suppress(OSError):
        return Path(f"/proc/{parent}/cmdline").read_bytes()
    return b""


def test_allocations_arrive_in_turn_and_a_cancelled_one_is_a_lost_node(cluster, allocate):
    allocations, fleet = allocate(count=2, cpus=CPUS, partition="build", time_limit=601, memory=1 << 30)
    [first] = arrived(allocations)
    assert (allocations.poll(Demand()).pending_labels, first.jobs) == (frozenset(), CPUS)
    assert cluster.run("squeue", "-h", "-j", first.slurm_job, "-o", "%P %C %l %m") == f"build {CPUS} 11:00 1G"
    node = Node.open(first, fleet)
    process = node.connection.start(["sh", "-c", "echo up; exec sleep 600"])
    assert process.read(9) == b"up\n"
    cluster.run("scancel", first.slurm_job)
    with pytest.raises(NodeLost):
        process.wait()
    with pytest.raises(NodeLost):
        measure_facts(node)
    [second] = wait_until(
        lambda: [it for it in allocations.poll(Demand()).nodes if it != first], "the other one"
    )
    assert (allocations.poll(Demand()).pending_labels, second.root != first.root) == (None, True)


def test_a_suspended_allocation_is_used_again_when_it_resumes(cluster, project):
    project.slurm_fleet(cluster, 1)
    project.write("source/WORKSPACE", "")
    began, hold = project.folder / "began", project.write("hold", "")
    matrix = {
        "source": "source",
        "toolchain": {"bazel": {"from": str(script(project.folder / "bazel", "echo bazel 7.7.1"))}},
        "steps": f"touch {began}; while [ -e {hold} ]; do sleep 0.1; done",
    }
    controller = project.start_build(matrix)
    wait_until(began.exists, "the step", 120)
    (job,) = cluster.jobs()
    cluster.run("scontrol", "suspend", job)
    wait_until(lambda: "out of reach" in (project.folder / "farm.log").read_text(), "the node to be missed")
    hold.unlink()
    cluster.run("scontrol", "resume", job)
    assert controller.wait() == 0
    (cell,) = project.summary()["cells"]
    assert [attempt["node"] for attempt in cell["attempts"]] == [f"slurm-{job}"] * 2


def test_a_new_controller_re_attaches_and_replaces_what_has_ended(cluster, allocate):
    allocate(count=2)
    kept, ended = sorted(cluster.jobs())
    cluster.run("scancel", ended)
    wait_until(lambda: cluster.jobs() == [kept], "the job to end")
    allocate(count=2)
    assert len(cluster.jobs()) == 2
    assert kept in cluster.jobs()


@pytest.mark.parametrize("login", [None, "login"])
def test_an_allocation_is_a_node_like_any_other(cluster, stack, serve, allocate, tmp_path, login):
    server = serve(
        "login", settings=[f"SetEnv SLURM_CONF={cluster.env['SLURM_CONF']} PATH={os.environ['PATH']}"]
    )
    allocations, fleet = allocate(server.ssh_config, login=login)
    [spec] = arrived(allocations)
    node = stack.enter_context(contextlib.closing(Node.open(spec, fleet)))
    text = 'printf "$SLURM_JOB_ID $0"; echo why >&2; exit 4'
    assert run(node.connection, "sh", "-c", text, "$(id)") == (
        4,
        f"{spec.slurm_job} $(id)".encode(),
        b"why\n",
    )

    data = bytes(range(256)) * 8000
    process = node.connection.start(["cat"])
    with ThreadPoolExecutor() as threads:
        echoed = threads.submit(read_all, process)
        process.write(data)
        process.close_input()
    assert echoed.result() == data

    tunnels = Tunnels(tmp_path / "state", fleet, stack.enter_context(echo_server()))
    stack.callback(tunnels.stop)
    assert echoes(tunnels.open(spec), 1 << 20)

    code = "import sys; sys.path.insert(0, sys.argv[1]); from farm.agent.host.detach import spawn; "
    code += "spawn(sys.argv[2], sys.argv[3:], sys.argv[2] + '/log')"
    daemonize = ["setsid", "--fork", "sh", "-c", "echo $$; exec sleep 600"]  # As Bazel's server does.
    assert run(node.connection, node.python, "-c", code, *node.argv("")[3:5], *daemonize) == (0, b"", b"")
    daemon = int(wait_until(Path(node.root, "log").read_text, "the daemon"))
    # With cgroups a step's descendants die with it, so the daemon must descend from the batch job.
    wait_until(lambda: b"batch job of a Slurm" in parents_command(daemon), "the batch job to adopt it")

    allocations.release(print)
    wait_until(lambda: not is_running(daemon) and not os.path.exists(node.root), "the allocation to clean up")


def test_an_allocation_ends_itself_unless_a_controller_or_a_build_uses_it(cluster, allocate, tmp_path):
    allocate(state="building", patience=7)
    [busy] = cluster.jobs()
    (tmp_path / f"roots/slurm-{busy}").mkdir(parents=True)
    with open(tmp_path / f"roots/slurm-{busy}/busy.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        watched, _ = allocate(state="watched", patience=7)
        used = set(cluster.jobs())
        allocate(state="abandoned", patience=9)
        while len(cluster.jobs()) == 3:
            watched.poll(Demand())
            time.sleep(0.3)
        assert set(cluster.jobs()) == used


def test_a_request_that_slurm_refuses_says_why(allocate):
    with pytest.raises(FleetError, match="invalid partition"):
        allocate(partition="missing")


def test_shell_enters_an_allocation_by_its_name(allocate, stack, tmp_path):
    [spec] = arrived(allocate()[0])
    (tmp_path / "farm.yaml").write_text("slurm: {count: 1}\n")
    shell = ["shell", "--config", tmp_path / "farm.yaml", spec.name, "--", "sh", "-c"]
    assert farm(*shell, "echo $SLURM_JOB_ID").stdout == f"{spec.slurm_job}\n".encode()
    terminal = stack.enter_context(
        contextlib.closing(Terminal(*shell, "test -t 0 && echo job $SLURM_JOB_ID"))
    )
    terminal.expect(f"job {spec.slurm_job}")
