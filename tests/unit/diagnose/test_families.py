"""Families: advice that follows from where an error lies and what surrounds it."""

import io
import re
import tomllib
from pathlib import Path

import pytest

from farm.diagnose import families, log
from farm.diagnose.advice import NOTHING_LEFT, fields_of
from farm.diagnose.families import load_clues, load_families
from farm.diagnose.signatures import load_table

CASES = tomllib.loads((Path(__file__).parent / "logs/families.toml").read_text())["case"]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
HEADER = "ERROR: /src/BUILD:1:1: Compiling a.cc failed: (Exit 1): {} failed: error executing command\n"
TEMPLATE = "external/lib/a.h:1:1: error: no matching function for call to 'f()'\n"


def first(text, facts=None):
    return log.diagnose_stream(io.BufferedReader(io.BytesIO(text.encode())), facts=facts)[0]


def captured_by_all(patterns):
    groups = [set(re.findall(r"\(\?P<(\w+)>", pattern)) for pattern in patterns]
    return set.intersection(*groups) if groups else set()


@each_case
def test_a_failure_gets_its_line_and_its_familys_fix(case):
    finding = first(case["log"])
    assert (finding.kind, finding.line) == (case["kind"], case["line"])
    assert case["words"] in f"{finding.cause} {finding.fix}"
    assert finding.fix != NOTHING_LEFT


@each_case
def test_prefixes_and_line_endings_change_no_advice(case):
    stamped = "".join(f"2025-03-01T10:00:00.1234567Z {line}\r\n" for line in case["log"].splitlines())
    assert first(stamped).fix == first(case["log"]).fix


def test_every_family_has_a_log(monkeypatch):
    reached = []
    monkeypatch.setattr(log, "family_of", lambda *given: reached.append(families.family_of(*given)))
    for case in CASES:
        first(case["log"])
    taken = {found[0] for found in reached if found}
    assert [family.cause for family in load_families() if family not in taken] == []


@pytest.mark.parametrize("family", load_families(), ids=lambda family: family.kind)
def test_a_family_names_only_what_is_captured(family):
    parents = [signature for signature in load_table().signatures if signature.kind in family.of]
    assert {signature.kind for signature in parents} == set(family.of)
    inherited = captured_by_all([pattern for signature in parents for pattern in signature.patterns])
    certain = {"message"} | inherited | captured_by_all(family.patterns) | captured_by_all(family.near)
    assert fields_of(family.cause) <= certain
    possible = certain | load_clues().keys() | load_table().lookups.keys()
    possible |= set(re.findall(r"\(\?P<(\w+)>", "".join(family.patterns)))
    for remedy in family.fix:
        assert fields_of(remedy.say) | remedy.when.keys() <= possible
        assert fields_of("".join(remedy.unless + remedy.only)) <= fields_of(remedy.say) | certain


def test_another_actions_output_gives_no_clue():
    other = "INFO: From Compiling b.cc:\nIn file included from /usr/include/c++/5/map:1,\n"
    fix = first(other + HEADER.format("clang") + TEMPLATE + other).fix
    assert "clang: 18" in fix
    assert "gcc" not in fix


def test_a_header_that_follows_its_output_gives_clues():
    assert "clang: 18" in first("INFO: From Compiling a.cc:\n" + TEMPLATE + HEADER.format("clang")).fix


def test_a_family_does_not_suggest_what_the_cell_has():
    text = HEADER.format("gcc") + TEMPLATE.replace("external/lib", "xla/service")
    assert "clang: 18" in first(text, {"gcc"}).fix
    assert first(text, {"clang", "clang:18"}).fix == NOTHING_LEFT


def test_the_manual_lists_every_kind():
    manual = (Path(__file__).parents[3] / "docs/troubleshooting.md").read_text()
    assert {family.kind for family in load_families() if f"`{family.kind}`" not in manual} == set()
