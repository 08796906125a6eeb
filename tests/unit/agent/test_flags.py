import base64
import re

import pytest

from farm.agent.bazel.build_events import summarize
from farm.agent.bazel.flags import default_flags, final_flags, log_flags
from farm.agent.bazel.salting import Salting
from farm.agent.protocol.bazel import BazelSpec, Reach, Remote, Value, parse_version
from farm.agent.protocol.jobs import CallSummary, JobSpec
from farm.run.job import asked_jobs

OWN = Remote(url="grpc://127.0.0.1:1", headers={"authorization": "Bearer secret"}, own=True)


def job(version, sharers=0):
    bazel = BazelSpec(**dict.fromkeys(BazelSpec._fields, ""))._replace(version=version, remote=OWN)
    return JobSpec(**dict.fromkeys(JobSpec._fields, ""))._replace(bazel=bazel, slots=4, sharers=sharers)


def final(version, sharers=0):
    return final_flags(job(version, sharers), "/job", "1", "salt")


def salting(version, remote=OWN, **affects):
    return Salting([Value("env", name, "1") for name in affects], affects, parse_version(version), remote)


def test_leases_raise_jobs_but_not_what_runs_at_once():
    assert {"--jobs=4", "--local_resources=cpu=4"} <= set(final("7.7.1"))
    assert {"--jobs=200", "--local_cpu_resources=4"} <= set(final("6.5.0", sharers=4))


def test_the_token_is_never_among_the_arguments():
    assert "Bearer" not in " ".join(final("7.7.1")) + repr(job("7.7.1"))
    assert "secret" in " ".join(default_flags(job("7.7.1")))


def test_a_bazel_from_before_headers_builds_without_the_cache():
    assert not [flag for flag in final("0.24.1") + default_flags(job("0.24.1")) if "remote" in flag]


def test_each_bazel_is_asked_for_its_cheapest_execution_log():
    assert log_flags((9, 0, 0), "a") == ["--execution_log_compact_file=a.compact.zst"]
    assert log_flags((7, 3, 2), "a") == ["--execution_log_binary_file=a.binary", "--noexecution_log_sort"]
    assert log_flags((3, 1, 0), "a") == ["--experimental_execution_log_file=a.binary"]


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [(["--jobs=3"], 3), (["-j", "2", "--jobs", "5"], 5), (["--jobs=auto", "--copt=--jobs=2"], None)],
)
def test_a_cells_own_jobs_are_read(flags, jobs):
    assert asked_jobs(flags) == jobs


def test_a_scope_that_this_bazel_cannot_salt_stays_in_every_key():
    scopes = {"A": Reach(mnemonics=("Nvcc",)), "B": Reach(sources=("*.cu",)), "C": Reach()}
    assert list(salting("7.7.1", **scopes).salts.parts) == ["narrowed A", "narrowed B"]
    assert list(salting("6.5.0", **scopes).salts.parts) == ["env A", "narrowed B"]
    executor = OWN._replace(executor_jobs=9)
    assert list(salting("7.7.1", executor, **scopes).salts.parts) == ["env A", "narrowed B"]


def test_an_old_bazel_on_a_foreign_cache_gets_every_salt_it_has():
    assert len(salting("6.5.0", Remote("grpc://elsewhere")).flags("/c")) == 4


@pytest.mark.parametrize(
    ("glob", "path", "matches"),
    [
        ("*.cu.cc", "a/b/k.cu.cc", True),
        ("*.cu.cc", "a/kXcu.cc", False),
        ("*.cu", "k.cu.cc", False),
        ("gpu/**/*.cc", "x/gpu/k.cc", True),
        ("a,b@c+.cu", "a,b@c+.cu", True),
    ],
)
def test_source_globs_become_bazels_filter(glob, path, matches):
    flag = salting("7.7.1", A=Reach(sources=(glob,))).flags("/c")[-2]
    (regex,), _ = (part.split(",") for part in flag.removeprefix("--per_file_copt=").split("@"))
    assert bool(re.search(regex, path)) == matches


@pytest.mark.parametrize(
    ("pattern", "label", "matches"),
    [
        ("//gpu/...", "@@//gpu/ops:add", True),
        ("//gpu/...", "//gpu:add", True),
        ("//gpu/...", "//gpus:add", False),
        ("//gpu", "@@//gpu:gpu", True),
        ("//gpu:all", "@@//gpu/ops:add", False),
        ("//...", "@@//:x", True),
        ("@nccl//:all", "@@_main~ext~nccl//:device", True),
    ],
)
def test_target_patterns_match_canonical_labels(pattern, label, matches):
    (quoted,) = re.findall(r'label: "(.*?)" ', salting("7.7.1", A=Reach(targets=(pattern,))).scrubbing())
    assert bool(re.fullmatch(quoted.replace("\\\\", "\\"), label)) == matches


def test_internal_actions_count_as_neither_run_nor_cached():
    logs = {
        "process stats": "19 processes: 3 action cache hit, 7 remote cache hit, 2 internal, 7 local.",
        "critical path": "Critical Path: 4.25s, Remote (0.00% of the time)",
    }
    entries = [{"name": name, "contents": base64.b64encode(text.encode())} for name, text in logs.items()]
    events = [
        {"buildToolLogs": {"log": entries}},
        {"buildMetrics": {"timingMetrics": {"analysisPhaseTimeInMs": "500", "wallTimeInMs": "2000"}}},
    ]
    assert summarize({}, events) == CallSummary(
        {}, executed=7, cached=7, execution_seconds=1.5, critical_path_seconds=4.25
    )
