import gzip
import io
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from farm.cli.diagnose import command
from farm.diagnose import blocks
from farm.diagnose.advice import fields_of
from farm.diagnose.log import MAX_TEXT, diagnose, diagnose_stream
from farm.diagnose.signatures import load_table
from farm.errors import BadInput

LOGS = sorted((Path(__file__).parent / "logs").glob("*/*.log"))
each_log = pytest.mark.parametrize("log", LOGS, ids=lambda log: f"{log.parent.name}/{log.stem}")
KILLED = b"gcc: fatal error: Killed signal terminated program cc1plus\n"
BROKEN = b"op.cc:3:1: error: expected ';'\n"


def found(data):
    return diagnose_stream(io.BufferedReader(io.BytesIO(data)))


def summary(data):
    return [(finding.kind, finding.line) for finding in found(data)]


@each_log
def test_the_root_cause_comes_first_with_its_line(log):
    kind = log.name.split(".")[0]
    findings = diagnose(log)
    assert [finding.kind for finding in findings[:1]] == ([] if kind == "none" else [kind])
    lines = b"".join(blocks.read_blocks(io.BufferedReader(io.BytesIO(log.read_bytes())))).split(b"\n")
    for finding in findings:
        assert finding.text.removeprefix("... ")[:40] in lines[finding.line - 1].decode()


@each_log
def test_line_endings_colour_and_packing_change_nothing(log):
    data = log.read_bytes()
    for variant in (
        data.replace(b"\n", b"\r\n"),
        data.replace(b" ", b"\x1b[0m \x1b[31;1m"),
        gzip.compress(data),
        data.decode().encode("utf-16"),
        data.rstrip(),
    ):
        assert found(variant) == found(data)


@pytest.mark.parametrize("log", [log for log in LOGS if log.parent.name == "real"], ids=lambda log: log.stem)
def test_a_timestamp_on_every_line_changes_no_kind(log):
    data = log.read_bytes()
    stamped = b"".join(b"2024-05-01T10:00:00.1234567Z " + line + b"\n" for line in data.split(b"\n"))
    assert summary(stamped)[:1] == summary(data)[:1]


@pytest.mark.parametrize("signature", load_table().signatures, ids=lambda signature: signature.kind)
def test_every_pattern_captures_what_its_advice_names(signature):
    lookups = load_table().lookups
    texts = [text for remedy in signature.fix for text in (remedy.say, *remedy.unless, *remedy.only)]
    advised = {lookups[name].of if name in lookups else name for name in fields_of("".join(texts))}
    fields = fields_of(signature.cause) | advised
    for remedy in signature.fix:
        assert fields_of("".join(remedy.unless + remedy.only)) & lookups.keys() <= fields_of(remedy.say)
    assert all(f"(?P<{field}>" in pattern for field in fields for pattern in signature.patterns)


def test_a_traceback_is_blamed_for_its_message_and_not_for_the_source_it_quotes():
    assert [finding.line for finding in diagnose(next(log for log in LOGS if log.stem == "cuda-layout"))] == [
        4
    ]


def test_only_the_first_ordinary_error_is_reported():
    assert summary(b"ERROR: x failed: (Exit 1): gcc failed\n" + BROKEN * 3) == [("compile-error", 2)]


def test_an_earlier_error_is_listed_after_a_known_cause_and_a_later_one_is_not():
    assert summary(BROKEN + KILLED) == [("out-of-memory", 2), ("compile-error", 1)]
    assert summary(KILLED + BROKEN) == [("out-of-memory", 1)]


def test_a_full_disk_comes_before_the_server_that_it_killed():
    assert summary(b"No space left on device\nServer terminated abruptly\n")[0] == ("disk-full", 1)


def test_an_action_that_exits_39_lost_no_blob():
    assert summary(b"ERROR: BUILD:1: Executing genrule failed: (Exit 39): bash failed\n") == [
        ("action-failed", 1)
    ]
    assert summary(b"bazel exited with code 39\n") == [("lost-blob", 1)]


def test_what_a_build_survived_is_not_blamed():
    assert summary(KILLED + b"INFO: Build completed successfully, 1 total action\n") == []
    retried = b"ERROR: x: Missing digest: ab/2\nFound transient remote cache error, retrying the build...\n"
    assert summary(retried + BROKEN) == [("compile-error", 3)]


def test_a_failed_call_is_reported_though_a_later_one_succeeds():
    log = BROKEN + b"FAILED: Build did NOT complete successfully\nINFO: Build completed successfully\n"
    assert summary(log) == [("compile-error", 1)]


def test_a_step_that_farm_went_on_from_is_not_blamed_for_a_later_one():
    noisy = b"farm: configure\nCould not find any cuda.h matching version\nfarm: build\n"
    assert summary(noisy + BROKEN + b"farm: failed\n") == [("compile-error", 4)]
    assert summary(noisy + b"INFO: Build completed successfully\nfarm: passed\n") == []


def test_an_error_is_found_behind_a_progress_bar_on_the_same_line():
    (finding,) = found(b"one\nINFO: Analyzed\r[1 / 9] Compiling\r" + BROKEN)
    assert (finding.line, finding.text) == (2, BROKEN.decode().strip())


def test_a_flood_of_warnings_hides_neither_an_error_nor_a_success():
    flood = b"WARNING: Remote Cache: io.grpc.StatusRuntimeException: UNAVAILABLE\n" * 5000
    assert summary(flood + BROKEN + flood) == [("compile-error", 5001)]
    assert summary(b"error: x\n" + flood + b"INFO: Build completed successfully\n") == []


@pytest.mark.parametrize("shift", range(0, 70, 7))
def test_a_message_is_found_across_blocks_and_in_a_line_longer_than_one(monkeypatch, shift):
    monkeypatch.setattr(blocks, "BLOCK", 8192)
    assert summary(b"\n" * (8192 - shift) + KILLED) == [("out-of-memory", 8193 - shift)]
    (finding,) = found(b"\n" + b"\xff" * (3 * 8192 - shift) + KILLED.strip() + b"\0" * 20000)
    assert finding.line == 2
    assert "Killed signal" in finding.text
    assert len(finding.text) <= MAX_TEXT


def test_credentials_in_an_address_are_not_repeated():
    (finding,) = found(b"Error downloading [https://me:hunter2@example.com/a.zip?token=s3cret] to /x\n")
    assert "example.com/a.zip" in finding.cause
    assert not any(secret in repr(finding) for secret in ("hunter2", "s3cret"))


def test_a_gzip_file_cut_short_is_read_as_far_as_it_goes():
    assert summary(gzip.compress(KILLED + bytes(range(256)) * 99)[:-30]) == [("out-of-memory", 1)]


def test_the_command_prints_json_and_exits_0(tmp_path):
    (tmp_path / "log").write_bytes(b"\n" + KILLED)
    result = CliRunner().invoke(command, [str(tmp_path / "log"), "--json"])
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["line"]) == (0, 2)
    assert "memory" in finding["cause"]
    assert "`jobs`" in finding["fix"]


@pytest.mark.parametrize("name", ["absent", ".", "damaged.gz"])
def test_a_log_that_cannot_be_read_is_bad_input(tmp_path, name):
    (tmp_path / "damaged.gz").write_bytes(b"\x1f\x8b nonsense, at some length")
    assert isinstance(CliRunner().invoke(command, [str(tmp_path / name)]).exception, BadInput)
