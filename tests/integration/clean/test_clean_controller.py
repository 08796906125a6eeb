"""`farm clean --controller`, after real runs."""

import threading

import pytest

from farm.clean import clean_home
from farm.sources.store import SourceStore
from tests.parts.git import make_repository
from tests.parts.loopback import wait_until
from tests.parts.project import Project
from tests.parts.workload import Workload


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path) as project:
        project.local_fleet(1)
        yield project


def stored_sources(project):
    return {path.read_bytes() for path in project.home.glob("sources/blobs/*/*")}


def test_a_finished_run_loses_its_files_but_not_its_history_and_a_live_one_loses_nothing(project):
    source, gate = project.folder / "source", project.folder / "gate"
    matrix = Workload(source, shared=1, own=0, seconds=0).matrix(["a"])
    (source / "note").write_text("first")
    first = project.build(matrix)["run"]
    metrics = project.farm("metrics", "show").stdout
    assert project.farm("clean", "--controller").stdout.endswith(": nothing to remove\n")

    (source / "note").write_text("second")
    waiting = f"touch {gate}.reached; until [ -e {gate} ]; do sleep 0.1; done"
    controller = project.start_build({**matrix, "configure": [waiting]})
    wait_until(gate.with_suffix(".reached").exists, "the second run to start", 120)
    controller.kill()
    controller.wait()

    planned = project.farm("clean", "--controller", "--all", "--dry-run").stdout
    assert {b"first", b"second"} <= stored_sources(project)
    assert project.farm("clean", "--controller", "--all").stdout == planned.replace("would free", "freed")
    assert {b"first", b"second"} & stored_sources(project) == {b"second"}
    assert not (project.home / "runs" / first).exists()

    assert first in project.farm("runs").stdout
    counters = [line for line in metrics.splitlines() if line.startswith("farm_matrix_runs_total")]
    assert counters
    assert set(counters) <= set(project.farm("metrics", "show").stdout.splitlines())
    project.farm("report", first)
    assert "No logs are kept" in project.farm("logs", first).stderr
    assert "have been removed" in project.farm("resume", first, status=2).stderr

    gate.touch()
    project.farm("resume")
    assert project.summary()["status"] == "passed"
    assert "no readable execution log" in project.farm("why", "a", "--against", first).stdout


@pytest.mark.soak
def test_a_git_clone_goes_when_it_is_old_and_comes_back_when_it_is_needed(project):
    source = project.folder / "source"
    matrix = Workload(source, shared=1, own=0, seconds=0).matrix(["a"]) | {"source": {"git": str(source)}}
    make_repository(source)
    project.build(matrix)
    assert "git clones" not in project.farm("clean", "--controller").stdout
    assert "git clones" in project.farm("clean", "--controller", "--all").stdout
    assert not stored_sources(project)
    assert not list(project.home.glob("sources/git/*/"))
    assert project.build()["status"] == "passed"


def test_files_that_a_starting_run_has_copied_are_not_taken_from_under_it(journal):
    store = SourceStore(journal.home)
    cleaning = threading.Thread(target=clean_home, args=(journal, 0), kwargs={"dry_run": False})
    with store.held():
        store.add_bytes(b"copied")
        cleaning.start()
        cleaning.join(0.5)
        assert list(store.unwanted([], cutoff=0))
    cleaning.join()
    assert not list(store.unwanted([], cutoff=0))
