import itertools
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.agent.job import artifacts
from farm.agent.job.log import LONGEST_LINE, JobLog


@given(st.sets(st.integers(0, 60)))
def test_a_secret_is_masked_however_the_output_is_split(cuts):
    text = b"token is hunter2!\n[1,204 / 9,000] Compiling\nagain hunter2"
    written = bytearray()
    log = JobLog(written.extend, ["hunter2"])
    edges = [0, *sorted(cuts), len(text) + 9]
    for start, end in itertools.pairwise(edges):
        log.write(text[start:end])
    log.say("done")
    assert written == text.replace(b"hunter2", b"***") + b"\nfarm: done\n"
    assert log.progress == [1204, 9000]


@pytest.mark.parametrize("before", [b"\xff ", b"x" * LONGEST_LINE], ids=["short", "endless"])
def test_a_login_that_farm_was_never_told_is_masked_wherever_a_read_ends(before):
    line = b"https://ci:hun@ter2@host/a\n"
    for cut in range(len(line)):
        written = bytearray()
        log = JobLog(written.extend, [])
        log.write(before + line[:cut])
        log.write(line[cut:])
        assert written == before + b"https://...@host/a\n"


@pytest.fixture
def keep(tmp_path, monkeypatch):
    built = tmp_path / "base/execroot/main/bazel-out/k8-opt/bin"
    for name in ("ours.whl", "another-cells.whl", "a/lib.so", "b/lib.so"):
        (built / name).parent.mkdir(parents=True, exist_ok=True)
        (built / name).touch()
    (tmp_path / "bazel-bin").symlink_to(built)
    monkeypatch.chdir(tmp_path)

    def keep(*patterns, outputs=()):
        named = {f"bazel-out/k8-opt/bin/{name}" for name in outputs}
        artifacts.keep(patterns, named, time.time() + 60, "kept")
        return sorted(str(path.relative_to(tmp_path / "kept")) for path in tmp_path.glob("kept/**/*.*"))

    return keep


def test_a_glob_passes_over_what_another_cell_left_in_bazel_bin(keep):
    assert keep("bazel-bin/*.whl", outputs=["ours.whl"]) == ["ours.whl"]
    with pytest.raises(artifacts.NoArtifact):
        keep("bazel-bin/*.whl")


def test_a_named_output_is_forgotten_in_every_mode_but_not_through_a_link(tmp_path):
    outputs = tmp_path / "bases/1/execroot/main/bazel-out"
    doomed = ["k8-opt/bin/a/lib.so", "k8-dbg/bin/a/lib.so", "k8-opt/testlogs/t/test.xml"]
    for name in (*doomed, "k8-opt/bin/other.so", "source/lib.so"):
        (outputs / name).parent.mkdir(parents=True, exist_ok=True)
        (outputs / name).touch()
    (outputs / "k8-opt/bin/link").symlink_to(outputs / "source")

    patterns = ["./bazel-bin/a/lib.so", "bazel-bin/link/lib.so", "bazel-bin/*.so", "bazel-testlogs/**/*.xml"]
    artifacts.forget_earlier(str(tmp_path), patterns)

    assert sorted(path.name for path in outputs.rglob("*.*")) == ["lib.so", "other.so"]
    assert (outputs / "source/lib.so").exists()


def test_files_of_one_name_keep_their_folders(keep):
    assert keep("bazel-bin/a/lib.so", "bazel-bin/b/lib.so") == ["bazel-bin/a/lib.so", "bazel-bin/b/lib.so"]
