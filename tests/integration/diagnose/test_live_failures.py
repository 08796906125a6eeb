"""Failures of this machine's own tools, so that a change in their wording is noticed."""

import json
import subprocess
import sys

import pytest

from tests.parts.bazel import bazel_command
from tests.parts.commands import FARM

FETCH = """\
def _fetch(ctx):
    ctx.download("file:///nowhere/llvm.tar.gz", "llvm.tar.gz")

fetch = repository_rule(_fetch)
"""


def first_finding(command, folder):
    log = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    farm = [*FARM, "diagnose", "-", "--json"]
    finding = json.loads(subprocess.run(farm, input=log, capture_output=True, check=True).stdout)["findings"][
        0
    ]
    return finding["kind"], log.split(b"\n")[finding["line"] - 1]


@pytest.mark.parametrize(
    ("script", "kind", "words"),
    [
        ("PATH=/nowhere /usr/bin/env python", "no-python", b"python"),
        (f"'{sys.executable}' -c 'input()' </dev/null", "prompt", b"EOFError"),
        ("echo hello | cat >/dev/full", "disk-full", b"space"),
    ],
)
def test_a_failing_step_is_explained_through_a_pipe(tmp_path, script, kind, words):
    found, line = first_finding(["env", "LC_ALL=C", "sh", "-c", script], tmp_path)
    assert found == kind
    assert words in line


def test_a_dead_archive_is_found_among_bazels_colours_and_progress_bars(tmp_path):
    (tmp_path / "BUILD").touch()
    (tmp_path / "fetch.bzl").write_text(FETCH)
    (tmp_path / "WORKSPACE").write_text('load("//:fetch.bzl", "fetch")\nfetch(name = "llvm")\n')
    bazel = [*bazel_command(), "--batch", "--ignore_all_rc_files", f"--output_base={tmp_path}/base"]
    build = ["build", "@llvm//:all", "--noenable_bzlmod", "--color=yes", "--curses=yes"]
    kind, line = first_finding([*bazel, *build], tmp_path)
    assert kind == "dead-archive"
    assert b"llvm.tar.gz" in line


def test_a_starlark_message_on_a_line_of_its_own_is_the_cause(tmp_path):
    (tmp_path / "WORKSPACE").touch()
    (tmp_path / "BUILD").write_text('fail("\\nPick one platform.")\n')
    bazel = [*bazel_command(), "--batch", "--ignore_all_rc_files", f"--output_base={tmp_path}/base"]
    assert first_finding([*bazel, "build", "//:a", "--noenable_bzlmod"], tmp_path) == (
        "error",
        b"Pick one platform.",
    )
