import os

import pytest
from click.testing import CliRunner

from farm.cli.main import farm
from farm.errors import BadInput
from farm.history.choice import meant_cell, meant_run, run_to_cancel
from farm.history.origin import Origin
from farm.history.records import Status
from tests.parts.history import START, cell, run


@pytest.fixture
def begin(journal, tmp_path, monkeypatch):
    """Each run is later than the one before."""
    monkeypatch.chdir(tmp_path)

    def begin(id, folder, status=Status.RUNNING, cells=("opt",)):
        record = run(*map(cell, cells), id=id, status=status, started=START + len(list(journal.runs())))
        journal.save_run(record)
        if folder:
            journal.save_origin(record, Origin(folder=os.getcwd() if folder == "here" else folder))

    return begin


def test_the_latest_is_this_folders_if_it_has_one(journal, begin):
    begin("old", "/other", cells=["dbg"])
    assert meant_run(journal, None).id == "old"
    begin("ours", "here")
    begin("theirs", "/other")

    assert meant_run(journal, None).id == "ours"
    assert meant_run(journal, "theirs").id == journal.run().id == "theirs"
    assert [meant_cell(journal, id, None)[0].id for id in ("opt", "dbg")] == ["ours", "old"]


@pytest.mark.parametrize(
    ("runs", "chosen"),
    [
        ([("a", "here"), ("b", "/other")], "a"),
        ([("a", "here"), ("b", "here", Status.PASSED)], "a"),
        ([("a", "here", Status.PASSED), ("b", "/other")], "a"),
        ([("of an earlier release", None)], "of an earlier release"),
    ],
)
def test_cancel_takes_the_one_run_that_can_be_meant(journal, begin, runs, chosen):
    for each in runs:
        begin(*each)
    assert run_to_cancel(journal).id == chosen


@pytest.mark.parametrize("folders", [["here", "here"], ["/other"], ["/other", None]])
def test_cancel_lists_the_runs_where_there_is_a_doubt(journal, begin, folders):
    for number, folder in enumerate(folders):
        begin(f"run-{number}", folder)
    with pytest.raises(BadInput) as refusal:
        run_to_cancel(journal)
    assert refusal.value.remedy.count("farm cancel run-") == len(folders)


def test_runs_that_began_together_are_each_listed_once(journal):
    for number in range(150):
        journal.save_run(run(id=str(number)))
    assert sorted(int(each.id) for each in journal.runs()) == list(range(150))


@pytest.mark.parametrize(
    ("text", "warned"), [("cache: {url: 'grpc://a:1', token_env: NOT_SET}", False), ("nodes: [", True)]
)
def test_looking_at_runs_needs_neither_the_fleets_secrets_nor_a_whole_file(begin, tmp_path, text, warned):
    begin("ours", "here")
    (tmp_path / "farm.yaml").write_text(text)

    result = CliRunner().invoke(farm, ["runs"])

    assert ("ours" in result.stdout, "warning" in result.stderr) == (True, warned)
