"""A waiting cell shows whom it waits for, on the pages and on a terminal."""

import contextlib
import html
import io
import re

import pytest
from rich.console import Console

from farm.agent.protocol.turns import Party
from farm.cli.live_table import LiveTable
from farm.history.activity import NodeWait, RunActivity, write_activity
from farm.history.records import CellRecord, Status
from farm.history.team import TeamHistory
from farm.run.scheduler.scheduler import RunView
from farm.serve.pages import Pages
from tests.parts.history import run

AHEAD = (Party("r1", "<i>nightly", "ci@runner"), Party("r2", "hotfix", "dev@desk", 9))
WAIT = NodeWait(node="node1", ahead=AHEAD, cells=("opt",))
RUN = run(*(CellRecord(id=it, matrix="kernels", values={}) for it in ("opt", "dbg")), status=Status.RUNNING)


@pytest.fixture
def pages(farm_home):
    with contextlib.closing(TeamHistory(farm_home, None, print)) as history, history.claim(RUN.id):
        history.save_run(RUN)
        write_activity(history.run_folder(RUN.id), RunActivity(waits=(WAIT,)))
        yield Pages(history)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_the_pages_name_the_holder_and_the_line_even_if_their_runs_are_kept_elsewhere(pages):
    nodes, waiting = words(pages.nodes()), "opt waits on node1 for <i>nightly by ci@runner and 1 other run"
    assert "node1 busy Held by <i>nightly by ci@runner hotfix by dev@desk priority 9 kernels" in nodes
    assert f"{waiting} dbg is queued within the run" in nodes
    assert waiting in words(pages.run(RUN.id))


def test_the_terminals_table_names_the_holder():
    console = Console(file=io.StringIO(), width=110, force_terminal=True, color_system=None)
    table = LiveTable(console)
    table.show(RunView(run=RUN, attempts=(), waits=(WAIT,)))
    table.stop()
    shown = " ".join(console.file.getvalue().split())
    assert "opt node1 waiting for <i>nightly by ci@runner (run r1) and 1 other run" in shown
