import os

import pytest

from farm.agent.host import limits

GIB = 1 << 30


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """64 cores and 256 GiB, under the given cgroups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GIB}.get)

    def measure(files, **environment):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text.format(tmp_path) + "\n")
        return limits.cores(environment, str(tmp_path)), limits.memory(environment, str(tmp_path)) / GIB

    return measure


def test_a_machine_without_limits_is_all_there(machine):
    assert machine({}) == (64, 256)


def test_the_tightest_ancestor_binds_under_cgroup_v2(machine):
    files = {
        "cgroup": "0::/user.slice/session",
        "mountinfo": "30 23 0:26 / {}/fs rw shared:4 - cgroup2 cgroup2 rw,nsdelegate",
        "fs/user.slice/cpu.max": "250000 100000",
        "fs/user.slice/memory.max": str(8 * GIB),
        "fs/user.slice/session/cpu.max": "max 100000",
        "fs/user.slice/session/memory.max": "max",
    }
    assert machine(files) == (3, 8)


def test_a_container_sees_its_own_group_at_the_mount_under_cgroup_v1(machine):
    files = {
        "cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        "mountinfo": "33 32 0:30 /docker/abc {0}/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "36 32 0:33 /docker/abc {0}/memory ro - cgroup cgroup rw,memory",
        "cpu/cpu.cfs_quota_us": "400000",
        "cpu/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": str(6 * GIB),
    }
    assert machine(files) == (4, 6)
    unlimited = {"cpu/cpu.cfs_quota_us": "-1", "memory/memory.limit_in_bytes": "9223372036854771712"}
    assert machine(unlimited) == (64, 256)


def test_a_slurm_allocation_binds_without_cgroups(machine):
    assert machine({}, SLURM_CPUS_ON_NODE="8", SLURM_MEM_PER_NODE="16384") == (8, 16)
    assert machine({}, SLURM_CPUS_ON_NODE="8", SLURM_MEM_PER_CPU="512") == (8, 4)
    assert machine({}, SLURM_MEM_PER_NODE="0") == (64, 256)
