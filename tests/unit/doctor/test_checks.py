from dataclasses import replace
from pathlib import Path

import pytest

from farm.agent.protocol.host import Facts, Gpu, Host, Volume
from farm.config.fleet import NodeSpec
from farm.config.tools import Toolchain, ToolchainSpec, ToolSpec
from farm.doctor.examine import merge
from farm.doctor.fleet_checks import check_cells, check_rewrites, check_sharing
from farm.doctor.node_checks import check_node
from farm.doctor.records import Advice, Examination, NotInstalled, Severity
from farm.errors import FleetError
from farm.matrix.cell import Cell

GIB = 1 << 30
T4 = Gpu(name="Tesla T4", compute_cap="7.5", memory=16 * GIB, driver="470.82.01")
DISK = Volume(path="/work", kind="ext4", free=500 * GIB, free_inodes=None, runs_programs=True)
HOST = Host(root=DISK, store=DISK, open_files=None, gcc="13.2.0", libc="glibc 2.39", python="3.12.3")
FACTS = Facts(arch="x86_64", cores=16, memory=64 * GIB, free_disk=DISK.free, gpus=(T4,))
HEALTHY = Examination(spec=NodeSpec(name="node1"), facts=FACTS, host=HOST, installed_cuda=("11.8.0",))


def toolchain(variables=(), store="/opt/farm", **measures):
    fixed = {"bazel": (), "bazel_version": "7.7.1", "path": (), "env": {}, "fingerprint": ""}
    return Toolchain(store=store, variables=dict(variables), measures=measures, **fixed)


def cell(**fields):
    return Cell(id="a", matrix="m", source=Path(), bind=None, **{"values": {}, **fields})


def test_a_healthy_node_draws_no_finding():
    needs = ToolchainSpec(
        cuda=ToolSpec(version="11.8")
    )  # The node's gcc is too new for it, but farm brings another.
    ready = toolchain({"cuda.version": "11.8.0", "gcc.version": "11.4.0"})
    assert not list(check_node(HEALTHY))
    assert not list(check_node(replace(HEALTHY, toolchains={needs: ready})))


@pytest.mark.parametrize(
    ("change", "severity", "words"),
    [
        ({"host": HOST._replace(root=DISK._replace(free=GIB))}, "error", "1.0 GiB is free"),
        ({"host": HOST._replace(store=DISK._replace(free=9 * GIB))}, "warning", "9.0 GiB is free"),
        ({"host": HOST._replace(root=DISK._replace(free_inodes=0))}, "warning", "0 more files"),
        ({"host": HOST._replace(root=DISK._replace(runs_programs=False))}, "error", "noexec"),
        ({"host": HOST._replace(root=DISK._replace(kind="nfs4"))}, "warning", "on nfs4"),
        ({"host": HOST._replace(open_files=1024)}, "warning", "1024 files"),
        ({"host": HOST._replace(gcc=None)}, "warning", "no gcc"),
        ({"spec": NodeSpec(name="a", jobs=128)}, "warning", "jobs: 128"),
        ({"facts": FACTS._replace(clock_offset=-600)}, "warning", "10 min 00 s behind"),
        ({"facts": FACTS._replace(gpus=(), gpu_problem="version mismatch")}, "warning", "version mismatch"),
        ({"facts": FACTS._replace(gpus=(T4._replace(compute_cap=""),))}, "warning", "compute cap"),
        ({"installed_cuda": ("12.6.3",)}, "warning", "470.82.01 is too old"),
        (
            {"toolchains": {ToolchainSpec(): FleetError("no cuda in /x", remedy="Install it.")}},
            "error",
            "no cuda",
        ),
        ({"toolchains": {ToolchainSpec(): NotInstalled(titles=("cuda 12.6",))}}, "note", "cuda 12.6"),
        ({"unreachable": {"cache": "refused"}}, "error", "refused"),
        ({"cache_lacks_leases": True}, "warning", "no leases"),
    ],
)
def test_each_trouble_is_named_with_a_remedy(change, severity, words):
    [finding] = check_node(replace(HEALTHY, **change))
    assert finding.severity == severity
    assert words in finding.cause
    assert finding.remedy


@pytest.mark.parametrize(
    ("gcc", "state"),
    [
        (ToolSpec(source="system"), NotInstalled(titles=())),
        (ToolSpec(version="13"), NotInstalled(titles=())),
        (ToolSpec(source="/opt/gcc"), toolchain({"cuda.version": "11.8.0", "gcc.version": "13.1.0"})),
    ],
)
def test_a_gcc_that_is_too_new_is_found_installed_or_not(gcc, state):
    [finding] = check_node(
        replace(HEALTHY, toolchains={ToolchainSpec(cuda=ToolSpec(version="11.8"), gcc=gcc): state})
    )
    assert (finding.severity, finding.check) == ("error", "gcc")
    assert "`toolchain.gcc` to 11" in finding.remedy


def test_the_measure_that_splits_the_cache_is_named_with_the_odd_node():
    fleet = [
        replace(
            HEALTHY,
            spec=NodeSpec(name=f"node{n}"),
            toolchains={ToolchainSpec(): toolchain(libc="2.39", gcc=gcc)},
        )
        for n, gcc in enumerate(["13", "12", "12"])
    ]
    [finding] = check_sharing(fleet)
    assert finding.nodes == ("node0",)
    assert finding.cause.endswith("`gcc` differs: 12 on node[1-2]; 13 on node0")
    assert not list(check_sharing(fleet[1:]))


def test_bare_nodes_are_compared_by_their_systems():
    other = replace(HEALTHY, spec=NodeSpec(name="old"), host=HOST._replace(libc="glibc 2.28"))
    [finding] = check_sharing([HEALTHY, other])
    assert "glibc 2.28 on old" in finding.cause


def test_cells_that_no_node_can_build_or_run_are_found():
    assert not list(check_cells([cell(gpu=True, values={"compute_cap": "7.0,9.0"})], [HEALTHY]))
    cells = [cell(labels=frozenset({"arm"})), cell(values={"compute_cap": "9.0"})]
    assert [finding.severity for finding in check_cells(cells, [HEALTHY])] == ["error", "note"]


def test_a_bazel_too_old_for_rewrites_is_found():
    cells = [
        cell(needs=ToolchainSpec(bazel=ToolSpec(version=version))) for version in ("3.1.0", "7.7.1", None)
    ]
    [finding] = check_rewrites(cells)
    assert "3.1.0" in finding.cause


def test_the_same_finding_on_many_nodes_is_said_once_with_errors_first():
    warning = Advice(severity=Severity.WARNING, check="clock", cause="late")
    error = Advice(severity=Severity.ERROR, check="disk", cause="full")
    findings = [*(replace(warning, nodes=(name,)) for name in "aba"), error]
    assert merge(findings) == [error, replace(warning, nodes=("a", "b"))]
