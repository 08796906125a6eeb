"""Who compiles what, and when: leases, slots, memory, and a cache that is not well."""

import os
import signal

import pytest

from tests.parts.cache_server import cache_server
from tests.parts.compilers import SigningCompiler, open_jobs
from tests.parts.cuda_project import write_c_project
from tests.parts.loopback import wait_until
from tests.parts.minio import minio
from tests.parts.sshd import sshd

LARGE = "".join(f'const char part{n}[] = "{os.urandom(2000).hex()}";\n' for n in range(1500))
"""Its object takes several of the pieces that it travels in."""


@pytest.fixture
def gcc(project):
    return SigningCompiler(project.folder)


def hold(gcc, name):
    """Keeps the file's compile from ending until the returned file is removed."""
    flag = gcc.ledger.with_name(f"hold-{name}")
    flag.touch()
    gcc.before(name, f"while [ -e {flag} ]; do sleep 0.05; done")
    return flag


def test_a_node_that_waits_for_anothers_compile_runs_something_else_meanwhile(project, gcc):
    project.local_fleet(2, jobs=1)
    with open_jobs(project, {"gcc": str(gcc.path)}, 2) as [one, two]:
        held, first = hold(gcc, "a.c"), one.compile("a.c")
        wait_until(gcc.started, "the first compile")
        waiter = two.compile("a.c")
        assert two.compile("b.c").wait() == 0
        assert waiter.poll() is None
        held.unlink()
        assert (first.wait(), waiter.wait()) == (0, 0)
    assert gcc.started() == ["a.c", "b.c"]
    assert (project.summary()["compiles"]["run"], project.summary()["compiles"]["shared"]) == (2, 1)


def test_a_lease_ends_with_a_compile_that_fails_or_whose_wrapper_is_killed(project, gcc):
    project.local_fleet(2, jobs=2)
    with open_jobs(project, {"gcc": str(gcc.path)}, 2) as [one, two]:
        held = [hold(gcc, "bad.c"), hold(gcc, "a.c")]
        failing, doomed = one.compile("bad.c", "int broken("), one.compile("a.c")
        wait_until(lambda: len(gcc.started()) == 2, "both compiles")
        waiters = two.compile("bad.c", "int broken("), two.compile("a.c")
        doomed.kill()
        wait_until(lambda: gcc.ran()["a.c"] == 2, "the lease to pass on")
        for flag in held:
            flag.unlink()
        assert (failing.wait(), *(it.wait() for it in waiters)) == (1, 1, 0)
        assert b"error" in waiters[0].stderr.read()


def test_compiles_and_links_keep_to_the_slots_and_the_longest_known_goes_first(project, gcc):
    project.local_fleet(1, jobs=1)
    gcc.before("long.c", "sleep 1.2")
    with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
        assert not any(job.compile(name).wait() for name in ("a.c", "long.c", "b.c"))
    gcc.ledger.write_text("")
    with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
        held, running = hold(gcc, "first.c"), [job.compile("first.c")]
        wait_until(gcc.started, "the slot to be taken")
        running += [job.compile(name, "int edited;") for name in ("a.c", "b.c", "long.c")]
        running.append(job.start(job.sandbox({"x.ld": ""}), "gcc", "-shared", "x.ld", "-o", "out/x.so"))
        wait_until(lambda: all(is_connected(it.pid) for it in running), "all to ask for the slot")
        held.unlink()
        assert not any(it.wait() for it in running)
    assert gcc.started()[:2] == ["first.c", "long.c"]
    assert (len(gcc.started()), gcc.most_at_once(project.root("node1"))) == (5, 1)
    reasons = {it["reason"]: it["actions"] for it in project.summary()["compiles"]["not_shared"]}
    assert reasons["its source or headers differ from this file's last compile"] == 3


def is_connected(pid):
    """A wrapper that waits for its broker's answer."""
    with open(f"/proc/{pid}/stat") as stat:
        is_asleep = stat.read().rpartition(") ")[2].startswith("S")
    return is_asleep and any("socket" in os.readlink(it.path) for it in os.scandir(f"/proc/{pid}/fd"))


def test_a_killed_compile_is_run_again_alone(project, gcc):
    project.local_fleet(1, jobs=2)
    gcc.before("big.c", f"if mkdir {project.folder}/killed; then kill -9 $$; fi 2> /dev/null")
    with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
        held, other = hold(gcc, "a.c"), job.compile("a.c")
        wait_until(gcc.started, "the other compile")
        big = job.compile("big.c")
        wait_until((project.folder / "killed").exists, "the kill")
        held.unlink()
        assert (other.wait(), big.wait(), big.stderr.read()) == (0, 0, b"")
    assert [(it.event, it.action) for it in gcc.entries()][2:] == [
        ("end", "a.c"),
        ("start", "big.c"),
        ("end", "big.c"),
    ]
    assert project.summary()["compiles"]["ran_alone"] == 1
    assert project.summary()["cells"][0]["retries"] == 0


def test_compiles_that_would_not_fit_in_memory_together_take_turns(project, gcc):
    project.env["SLURM_MEM_PER_NODE"] = "200"
    project.local_fleet(1, jobs=2)
    gcc.before("all", """python3 -c 'import time; taken = b"x" * (100 << 20); time.sleep(0.7)'""")
    at_once = []
    with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
        for text in ("int first;", "int second;"):
            gcc.ledger.write_text("")
            both = [job.compile("a.c", text), job.compile("b.c", text)]
            assert [it.wait() for it in both] == [0, 0]
            at_once.append(gcc.most_at_once(project.root("node1")))
            assert job.compile("b.c", text).wait() == job.compile("a.c", text).wait() == 0  # Both are kept.
    assert at_once[1] == 1
    assert project.summary()["compiles"]["peak_bytes"] > 100 << 20


def test_with_the_cache_frozen_or_full_a_compile_just_runs(project, gcc):
    with cache_server(project.folder / "cache", "--max-size=1MiB") as server:
        project.local_fleet(1, cache={"url": f"grpc://{server.address}"})
        with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
            assert not any(job.compile("large.c", LARGE).wait() for _ in range(2))
            server.process.send_signal(signal.SIGSTOP)
            assert not any(job.compile(f"{name}.c").wait() for name in "abcdefgh")
            server.process.send_signal(signal.SIGCONT)
    reasons = {it["reason"] for it in project.summary()["compiles"]["not_shared"]}
    assert reasons == {"the cache did not take it", "the cache was out of reach"}


def test_a_compile_travels_through_the_tunnel_and_s3_to_a_new_controller(project, gcc):
    with sshd(project.folder / "sshd", ["node1"]) as server, minio(project.folder / "minio") as s3:
        project.env |= s3.env
        for cache in ("first", "second"):
            project.ssh_fleet(server, ["node1"], cache={"s3": s3.url, "dir": cache})
            with open_jobs(project, {"gcc": str(gcc.path)}) as [job]:
                assert job.compile("large.c", LARGE).wait() == 0
    objects = [path.read_bytes() for path in project.root("node1").glob("sandbox/*/*/*/out/*.o")]
    assert (gcc.started(), len(objects), len(set(objects))) == (["large.c"], 2, 1)


def test_four_cells_that_share_no_action_compile_each_file_once_and_spread_the_work(project, gcc):
    project.local_fleet(2, jobs=2)
    gcc.before("all", "case $name in part*) sleep 1 ;; esac")
    matrix = write_c_project(project, gcc.path, files=12, cells=4)
    summary = project.build(matrix)
    assert [gcc.ran()[f"part{n}.c"] for n in range(12)] == [1] * 12
    assert [gcc.most_at_once(project.root(node)) for node in ("node1", "node2")] == [2, 2]
    assert sum(cell["actions"]["cached"] for cell in summary["cells"]) == 0
    assert (summary["compiles"]["run"], summary["compiles"]["shared"]) == (12, 36)
    assert len({cell["artifacts"][0]["sha256"] for cell in summary["cells"]}) == 1
    assert "compiles were shared" in project.farm("why", summary["cells"][-1]["id"]).stdout

    gcc.before("all", ":")
    summary = project.build(matrix, "--only", "variable=0", "--no-compiler-cache")
    assert (gcc.ran()["part0.c"], summary["compiles"]["run"]) == (2, 0)
