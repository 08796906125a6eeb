"""The pages of `farm serve`, in Chromium."""

import contextlib
import dataclasses

import pytest
from playwright.sync_api import expect

from farm.history.journal import Journal
from farm.history.records import Blame, Failure, Status
from tests.parts.history import START, cell, matrix_run, run
from tests.parts.site import Site, chromium

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Fails the test if a page logs an error."""
    problems, pages = [], []

    def visit(url, width=1280, **options):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.set_default_timeout(120_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []


def test_another_controllers_run_is_followed_from_its_start_to_its_wheel(controller, matrix, tmp_path, visit):
    builder, site = controller("builder"), Site(controller("server"))
    steps = f"""echo 'first {MARKUP}'
    for gate in more end; do until [ -e {tmp_path}/$gate ]; do sleep 0.1; done; echo "past $gate"; done"""
    runs = visit(site.url)
    expect(runs.locator("#runs")).to_contain_text("No runs yet")
    runs.fill("[name=user]", "half typ")

    build = builder.start_build(matrix(steps, ["opt", "dbg"]))
    expect(runs.locator("#runs .pill")).to_contain_text("running")
    expect(runs.locator("[name=user]")).to_have_value("half typ")
    report = visit(site.url + runs.locator("#runs .what a").get_attribute("href"))
    runs.click("nav >> text=Nodes")
    expect(runs.locator(".nodes")).to_contain_text("opt of kernels")
    expect(runs.locator("#waiting")).to_contain_text("dbg")
    expect(report.locator("#now")).to_contain_text("execution")

    report.fill("#filter", "mode=opt")
    report.click("#time th >> text=Cell")
    report.locator(".tile").first.click()
    log = visit(site.url + report.locator("aside:visible >> text=Log").first.get_attribute("href"))
    expect(log.locator("#log")).to_contain_text(f"first {MARKUP}")
    (tmp_path / "more").touch()
    expect(log.locator("#log")).to_contain_text("past more")
    (tmp_path / "end").touch()
    assert build.wait() == 0

    expect(log.locator("#status")).to_contain_text("passed")
    assert log.locator("#log").text_content() == (builder.out / "logs/opt.log").read_text()
    assert log.locator("#injected").count() == 0
    expect(report.locator("h1")).to_contain_text("passed")
    # The reader's filter, order and open cell have outlasted the refreshes.
    assert report.locator("#now").count() == 0
    assert report.locator("#time tbody .link").all_text_contents() == ["dbg", "opt"]
    assert report.locator("#time tbody .link:visible").all_inner_texts() == ["opt"]
    with report.expect_download() as download:
        report.click("aside:visible >> text=out.txt")
    assert (download.value.suggested_filename, download.value.path().read_text()) == (
        "out.txt",
        "built opt\n",
    )


@pytest.fixture
def site(project):
    """Of thirty runs, the last of which has markup wherever a user's text goes."""
    axes = {"compute_cap": ["7.5", "9.0"], "mode": ["opt", "dbg"]}
    failure = Failure(blame=Blame.CODE, cause=MARKUP, fix=MARKUP)
    odd = cell(status=Status.FAILED, node=MARKUP, values={MARKUP: MARKUP}, failure=failure)
    with contextlib.closing(Journal(project.home)) as journal:
        for number in range(29):
            each = matrix_run(axes, id=f"run-{number}", started=START + 600 * number)
            journal.save_run(dataclasses.replace(each, status=Status.PASSED if number % 9 else Status.FAILED))
        journal.save_run(run(odd, id="odd", matrix=MARKUP, started=START + 99_000, notes=(MARKUP,)))
    return Site(project)


def test_the_list_pages_and_filters_and_leads_to_a_cells_times(site, visit):
    page = visit(site.url, java_script_enabled=False)
    ids = page.locator("#runs .what small")

    page.click("text=Older")
    expect(ids).to_have_text([f"run-{n}" for n in (4, 3, 2, 1, 0)])
    page.select_option("[name=status]", "failed")
    page.click("button >> text=Filter")
    expect(ids).to_have_text([f"run-{n}" for n in (27, 18, 9, 0)])
    page.locator("#runs code").nth(1).click()
    expect(ids).to_have_text(["run-18"])
    commit = page.locator("#runs code").inner_text()
    ids.click()
    page.locator(".tile").first.click()
    page.click("aside:visible >> text=Times over commits")

    expect(page.locator(".builds li")).to_have_count(29)
    expect(page.locator(".builds [aria-current] code")).to_have_text(commit)


def test_every_page_fits_a_phone_is_dark_in_the_dark_and_keeps_text_as_text(site, visit):
    page = visit(site.url, width=360, color_scheme="dark")
    cells = ["/runs/odd/cells/opt/log", "/runs/odd/cells/opt/times", "/runs/run-3/cells/7.5-opt/times"]

    for path in ["/", "/nodes", "/runs/odd", "/runs/run-3", *cells]:
        assert page.goto(site.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 17, 22)"
        assert page.locator("#injected, img").count() == 0
        assert "run-3" in path or MARKUP in page.locator("main").inner_text()
