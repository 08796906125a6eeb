from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from farm.cli.report import command
from farm.errors import BadInput
from farm.history.records import Blame, Failure, Obstacle, SlowAction, Status
from farm.report import html, junit, markdown
from farm.report.facts import RunFacts
from tests.parts.history import START, cell, run

FORMATS = ["html", "junit", "markdown"]
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
awkward = st.lists(
    st.sampled_from([*"`|\\*_<>&[]()#!~\n\x00\x1b x", "```", "<b>", "]]>", "@team", "http://a"])
).map("".join)


def failed(id, blame=Blame.CODE, cause="it broke", **fields):
    return cell(
        id, status=Status.FAILED, failure=Failure(blame=blame, cause=cause, fix="mend it", line=1), **fields
    )


def facts(*cells, **fields):
    return RunFacts(run=run(*cells, status=Status.FAILED), status="failed", end=START + 20, **fields)


def report(*arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False).stdout


def test_junit_tells_failures_of_the_code_from_those_of_the_fleet_and_from_allowed_ones():
    cells = (
        cell("passed"),
        failed("code"),
        failed("fleet", Blame.FLEET),
        failed("allowed", allow_failure=True),
        cell("cancelled", status=Status.CANCELLED, matrix="addons"),
        cell("unfinished", status=Status.RUNNING, matrix="addons"),
    )
    root = ElementTree.fromstring(junit.render(facts(*cells, excerpts={"code": ((1, "a.cc:1: error"),)})))

    assert {case.get("name"): case[0].tag for case in root.iter("testcase")} == {
        "passed": "system-out",
        "code": "failure",
        "fleet": "error",
        "allowed": "skipped",
        "cancelled": "skipped",
        "unfinished": "error",
    }
    counts = [
        [int(each.get(name)) for name in ("tests", "failures", "errors", "skipped")] for each in (root, *root)
    ]
    assert counts == [[6, 1, 2, 2], [4, 1, 1, 1], [2, 0, 1, 1]]
    assert root.find(".//failure").text == "it broke\n\nmend it\n\na.cc:1: error"


@given(awkward)
def test_any_text_stays_text_in_junit_and_markdown(text):
    def shown(text):
        return facts(
            failed("opt", cause=text, node=text, values={text: text}), excerpts={"opt": ((1, text),)}
        )

    def structure(text):
        blocks = GITHUB.parse(markdown.render(shown(text)))
        inline = [child.type for block in blocks for child in block.children or ()]
        return [block.type for block in blocks], [
            kind for kind in inline if kind not in ("text", "code_inline")
        ]

    assert structure(f"a{text}") == structure("plain")
    assert len(ElementTree.fromstring(junit.render(shown(text))).findall(".//testcase")) == 1


def test_markdown_neither_links_nor_notifies():
    summary = markdown.render(
        facts(failed("opt", cause="no package @llvm//:support at https://example.com/a"))
    )
    assert "no package `@llvm//:support` at `https://example.com/a`" in summary


def test_markdown_of_a_huge_run_fits_githubs_limit_and_leads_with_the_failures():
    cells = [
        *(cell(f"fine{n}") for n in range(2000)),
        *(failed(f"bad{n}", cause=f"{n}é" * 999) for n in range(50)),
    ]
    log = tuple((number, "é" * 400) for number in range(19))
    summary = markdown.render(facts(*cells, excerpts={each.id: log for each in cells}))
    assert len(summary.encode()) < 1 << 20
    assert summary.index("| `bad49`") < summary.index("| `fine0`")
    assert "40 more causes" in summary
    assert "1,550 more cells" in summary


def test_cells_with_one_cause_are_one_failure_that_names_what_they_share():
    def values(cuda, mode):
        return {"cuda": cuda, "mode": mode, "python": "3.12"}

    found = facts(
        cell(values=values("12", "opt")),
        failed("a", values=values("13", "opt")),
        failed("b", values=values("13", "dbg")),
    )
    ((_, cells),) = found.failures
    assert found.in_common(cells) == {"cuda": "13"}


@pytest.mark.parametrize("seconds", [0, 3])
def test_the_times_of_actions_are_left_out_where_the_logs_gave_none(seconds):
    slow = SlowAction(target="//:slow", mnemonic="CppCompile", output="a.o", seconds=seconds)
    times = {"compile_seconds": seconds, "saved_seconds": seconds, "target_seconds": {slow.target: seconds}}
    found = facts(cell(executed=1, cached=2, slowest=(slow,), **times))

    saved = ", which saved 3.0 s of compiling" if seconds else ""
    assert f"1 action executed and 2 cached{saved}. Run" in markdown.render(found)
    page = html.render(found)
    for words in ("which took", "which saved", " spent</dd>", slow.target):
        assert (words in page) == bool(seconds)


def test_an_obstacle_of_several_cells_is_shown_once_with_its_total():
    flag, source = (
        Obstacle(reason="a flag", actions=2, seconds=3),
        Obstacle(reason="a.h", actions=1, seconds=5),
    )
    found = facts(cell("opt"), cell("dbg"), obstacles={"opt": [source, flag], "dbg": [flag]})
    total = Obstacle(reason="a flag", actions=4, seconds=6)
    assert found.shared_obstacles == [(total, ["opt", "dbg"]), (source, ["opt"])]
    assert '<td class="number">4</td><td class="number">6.0 s</td>' in html.render(found)


@pytest.mark.parametrize("format", FORMATS)
def test_no_secret_of_the_environment_and_no_login_is_published(journal, monkeypatch, format):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3<&`x`hunter2")
    leak = "marker s3<&`x`hunter2 https://ci:hunter2@example.com/a?signature=hunter2"
    journal.save_run(run(failed("opt", cause=leak, notes=(leak,)), status=Status.FAILED, notes=(leak,)))
    (folder := journal.cell_folder("run-1", "opt")).mkdir(parents=True)
    (folder / "build.log").write_text(leak)

    published = report("--format", format)

    assert "marker" in published
    assert "hunter2" not in published


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "cells", [(), (cell(status=Status.QUEUED, attempts=(), node=None, values={}, seconds=0),)]
)
def test_a_run_that_died_before_it_built_anything_has_a_report(journal, format, cells):
    journal.save_run(run(*cells, status=Status.RUNNING))
    assert ("interrupted" if cells or format != "junit" else 'tests="0"') in report("--format", format)


def test_the_previous_run_is_the_last_finished_one_of_the_same_matrix(journal):
    journal.save_run(run(cell(seconds=99), id="1"))
    journal.save_run(run(cell(), id="2", started=START + 1, status=Status.CANCELLED))
    journal.save_run(run(cell(), id="3", started=START + 2, matrix="other"))
    journal.save_run(run(failed("opt"), id="4", started=START + 3, status=Status.FAILED))
    journal.save_run(run(cell(), id="5", started=START + 4))
    assert "passed in 1 min 40 s. Newly failed: `opt`." in report("4", "--format", "markdown")


@pytest.mark.parametrize(("name", "start"), [("a.XML", "<?xml"), ("a.md", "## "), ("new/a", "<!doctype")])
def test_a_files_name_chooses_its_format(journal, tmp_path, name, start):
    journal.save_run(run(cell()))
    assert report("-o", str(tmp_path / name)) == ""
    assert (tmp_path / name).read_text().startswith(start)


def test_an_unknown_run_leaves_an_earlier_report_alone(tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    with pytest.raises(BadInput, match="no run nope"):
        report("nope", "-o", str(tmp_path / "report.html"))
    assert (tmp_path / "report.html").read_text() == "earlier"
