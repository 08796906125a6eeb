import base64
import re

import pytest

from farm.agent.bazel.flags import Remote, asked_jobs, can_lease, default_flags, final_flags
from farm.agent.bazel.salting import plan_salting
from farm.agent.bazel.versions import parse_version
from farm.bazel.events import BuildTotals, total_events
from farm.matrix.cell import Scope

OWN = Remote(url="grpc://127.0.0.1:1", headers={"authorization": "Bearer secret"}, own=True)


def final(version, sharers=0):
    return final_flags(parse_version(version), OWN, folder="/job", slots=4, sharers=sharers)


def salting(version, own_cache=True, executor=False, **affects):
    return plan_salting(
        parse_version(version), affects, config_file="/c", own_cache=own_cache, executor=executor
    )


def test_leases_raise_jobs_but_not_what_runs_at_once():
    assert {"--jobs=4", "--local_resources=cpu=4"} <= set(final("7.7.1"))
    assert {"--jobs=200", "--local_cpu_resources=4"} <= set(final("6.5.0", sharers=4))


def test_the_token_is_never_among_the_arguments():
    assert "secret" not in " ".join(final("7.7.1"))
    assert "secret" in " ".join(default_flags((7,), OWN, path="/bin", store="/opt/farm", session=None))


def test_a_bazel_from_before_headers_builds_without_the_cache():
    flags = final("0.24.1") + default_flags((0, 24, 1), OWN, path="/bin", store="/opt/farm", session=None)
    assert not [flag for flag in flags if "remote" in flag]
    assert not can_lease((2, 0, 0))


@pytest.mark.parametrize(
    ("flags", "jobs"),
    [(["--jobs=3"], 3), (["-j", "2", "--jobs", "5"], 5), (["--jobs=auto", "--copt=--jobs=2"], None)],
)
def test_a_cells_own_jobs_are_read(flags, jobs):
    assert asked_jobs(flags) == jobs


def test_a_scope_that_this_bazel_cannot_salt_stays_in_every_key():
    scopes = {"A": Scope(mnemonics=("Nvcc",)), "B": Scope(sources=("*.cu",)), "C": Scope()}
    assert list(salting("7.7.1", **scopes).narrowed) == ["A", "B"]
    assert list(salting("6.5.0", **scopes).narrowed) == ["B"]
    assert list(salting("7.7.1", executor=True, **scopes).narrowed) == ["B"]
    assert salting("6.5.0", **scopes).untracked == ["C"]


def test_an_old_bazel_on_a_foreign_cache_gets_every_salt_it_has():
    assert len(salting("6.5.0", own_cache=False).flags) == 4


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
    flag = salting("7.7.1", A=Scope(sources=(glob,))).narrowed["A"][0]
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
    (quoted,) = re.findall(r'label: "(.*?)" ', salting("7.7.1", A=Scope(targets=(pattern,))).scrubbing)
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
    assert total_events(events) == BuildTotals(
        executed=7, cached=7, execution_seconds=1.5, critical_path_seconds=4.25
    )
