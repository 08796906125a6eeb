"""The HTML report, in headless Chromium."""

import dataclasses

import pytest

from farm.history.records import Artifact, Blame, Failure, NodeRecord, Obstacle, SlowAction, Status
from farm.report import html
from farm.report.facts import gather
from tests.parts.history import START, cell, matrix_run, run
from tests.parts.site import chromium

EIGHT = {"compute_cap": ["7.5", "8.0,9.0"], "mode": ["opt", "dbg"], "python": ["3.1", "3.10"]}
FIVE_HUNDRED = {
    "cuda": ["11.8", "12.1", "12.4", "12.6", "13.0"],
    "compute_cap": ["7.0", "7.5", "8.0", "8.9", "9.0"],
    "mode": ["opt", "dbg"],
    "flavor": ["lean", "full"],
    "python": ["3.9", "3.10", "3.11", "3.12", "3.13"],
}

# The worst ratio of a tile's text to its background, as WCAG defines it. A canvas resolves any CSS colour.
CONTRAST = """tiles => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const luminance = colour => {
    pen.fillStyle = colour;
    pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(part => (part / 255) ** 2.2);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return Math.min(...tiles.map(tile => {
    const {color, backgroundColor} = getComputedStyle(tile);
    const ratio = luminance(color) / luminance(backgroundColor);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, journal, tmp_path):
    """Opens the last run's page. Fails the test if the page logs an error or asks for any other file."""
    problems, pages = [], []

    def show(*runs, obstacles=None, width=1280, **options):
        for each in runs:
            journal.save_run(each)
        path = tmp_path / "report.html"
        path.write_text(html.render(gather(journal, runs[-1], obstacles or {})), encoding="utf-8")
        pages.append(
            page := browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        )
        page.set_default_timeout(120_000)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.message))
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield show
    for page in pages:
        page.close()
    assert problems == []


def scrolls_sideways(page, selector="html"):
    return page.locator(selector).evaluate("element => element.scrollWidth > element.clientWidth")


def test_a_tile_shows_the_chosen_figure_and_opens_its_cell_even_without_scripts(show):
    before = run(cell("opt", seconds=10), cell("dbg"), id="before", started=START - 100)
    page = show(
        before, run(cell("opt", seconds=15, executed=1, cached=3), cell("dbg")), java_script_enabled=False
    )
    tile = page.locator(".tile").first

    for choice, figure in {"Time": "15 s", "Cached": "75%", "Change": "+50%"}.items():
        page.locator(".switch").get_by_text(choice).click()
        assert tile.locator("b:visible").inner_text() == figure
    tile.click()

    assert "mode=opt" in page.locator("aside:visible").inner_text()
    assert page.locator("#filter").is_hidden()


def test_the_filter_keeps_exact_values_and_a_heading_sorts_by_number(show):
    page = show(built := matrix_run(EIGHT))

    page.fill("#filter", "python=3.1 DBG")
    assert sorted(page.locator("#time tbody tr:visible .link").all_inner_texts()) == [
        "7.5-dbg-3.1",
        "8.0,9.0-dbg-3.1",
    ]
    assert page.locator(".tile.filtered").count() == page.locator(".bar.filtered").count() == 6
    assert page.inner_text("#matches") == "2 of 8"

    page.fill("#filter", "")
    page.locator("#time").get_by_role("button", name="Executed").click()
    column = page.locator("#time tbody td:nth-last-child(2)").all_inner_texts()
    assert list(map(int, column)) == sorted((each.executed for each in built.cells), reverse=True)


def test_a_failure_shows_its_cause_its_fix_and_its_line(show, journal):
    failure = Failure(blame=Blame.CODE, cause="nvcc is too new", fix="Use `cuda: 12.6`.", line=2)
    (folder := journal.cell_folder("run-1", "opt")).mkdir(parents=True)
    (folder / "build.log").write_text("fine\nnvcc fatal\nafter\n")
    page = show(run(cell(status=Status.FAILED, failure=failure), status=Status.FAILED))

    assert page.inner_text("#failures h3") == "nvcc is too new"
    assert "Fix: Use cuda: 12.6." in page.inner_text("#failures")
    assert page.inner_text(".culprit") == "nvcc fatal"


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_five_hundred_cells_fit_one_screen_and_stay_legible(show, scheme):
    before = matrix_run(FIVE_HUNDRED, nodes=20, id="before", started=START - 9999)
    page = show(before, matrix_run(FIVE_HUNDRED, nodes=20), color_scheme=scheme)
    tiles = page.locator(".tile")

    assert tiles.count() == 500
    assert page.locator("#matrix").bounding_box()["height"] < 900
    assert not scrolls_sideways(page, "#matrix .wide")
    assert page.locator(".tile b:visible").evaluate_all(
        "all => all.every(b => b.scrollWidth <= b.clientWidth)"
    )
    is_dark = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")
    assert is_dark == (scheme == "dark")
    for choice in ("time", "cached", "change"):
        page.locator(f"#by-{choice}").evaluate("radio => radio.click()")
        assert tiles.evaluate_all(CONTRAST) >= 4.5


def test_long_markup_in_every_field_stays_text_and_inside_a_phones_screen(show, journal):
    text = "\"'></pre></title></script><img src=x>{{7*7}}" + "w" * 200
    failure = Failure(blame=Blame.CODE, cause=text, fix=f"`{text}`", line=1, text=text)
    fields = {
        "matrix": text,
        "node": text,
        "notes": (text,),
        "commit": text,
        "toolchain": {text: text},
        "slowest": (SlowAction(target=text, mnemonic=text, output=text, seconds=1),),
        "target_seconds": {text: 1},
        "artifacts": (Artifact(path=text, sha256=text, size=1),),
    }
    cells = [
        cell("a", values={text: text, f"{text}2": text}, status=Status.FAILED, failure=failure, **fields),
        cell(text, values={text: "b", f"{text}2": "b"}, **fields),
    ]
    (folder := journal.cell_folder("run-1", "a")).mkdir(parents=True)
    (folder / "build.log").write_text(text)
    shown = run(*cells, matrix=text, notes=(text,), nodes=(NodeRecord(name=text, lost=True, problem=text),))
    before = dataclasses.replace(shown, id=text, started=START - 1)
    page = show(
        before,
        shown,
        obstacles={"a": [Obstacle(reason=text, actions=1, seconds=1, examples=(text,))]},
        width=390,
    )

    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 1
    assert page.title().startswith(text)
    assert page.text_content(".culprit") == page.text_content("#failures h3") == text
    assert page.locator(".tile").last.get_attribute("title").startswith(text)
    assert not scrolls_sideways(page)
