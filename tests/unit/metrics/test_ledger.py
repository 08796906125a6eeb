import dataclasses
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from farm.errors import BadInput, FleetError
from farm.history.journal import Journal
from farm.history.records import Attempt, Blame, Failure, NodeRecord, Status
from farm.metrics.families import as_text
from farm.metrics.ledger import BATCH, SHOWN_FOR, current_samples
from farm.metrics.names import MOST_NAMES
from tests.parts.history import START, cell, run


def shown(journal, name, /, **labels):
    """The values of a metric, as Prometheus would read them."""
    families = text_string_to_metric_families(as_text(current_samples(journal.home)).decode())
    samples = (sample for family in families for sample in family.samples)
    return [s.value for s in samples if s.name == f"farm_{name}" and labels.items() <= s.labels.items()]


def test_an_empty_history_has_no_runs_in_progress(journal):
    assert shown(journal, "unfinished_runs") == [0, 0]


def test_counters_add_up_runs_and_gauges_show_each_cells_latest_build(journal):
    journal.save_run(run(cell("opt", seconds=10, executed=5), cell("dbg", seconds=30)))
    later = START + 100
    journal.save_run(
        run(cell("opt", started=later, seconds=4, node="node2", executed=2), id="2", started=later)
    )

    assert shown(journal, "cell_duration_seconds", mode="opt") == [4]
    assert shown(journal, "cell_duration_seconds", mode="dbg", node="node1", status="passed") == [30]
    assert shown(journal, "cell_build_seconds_total", mode="opt") == [14]
    assert shown(journal, "cell_actions_total", mode="opt", result="executed") == [7]
    assert shown(journal, "matrix_runs_total", status="passed") == [2]
    assert shown(journal, "matrix_duration_seconds") == [5]


def test_readers_that_count_one_long_history_at_once_count_each_run_once(journal):
    for number in range(2 * BATCH + 1):
        journal.save_run(
            run(cell(started=START + number, seconds=number + 1), id=str(number), started=START + number)
        )
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(current_samples, [journal.home] * 3))

    assert shown(journal, "cell_builds_total", status="passed") == [2 * BATCH + 1]
    assert shown(journal, "cell_duration_seconds") == [2 * BATCH + 1]


def test_a_failure_keeps_the_time_of_the_last_success(journal):
    journal.save_run(run(cell(commit="a" * 40)))
    failed = cell(started=START + 50, status=Status.FAILED, commit="b" * 40)
    journal.save_run(run(failed, id="2", started=START + 50, status=Status.FAILED))

    assert shown(journal, "cell_last_success_timestamp_seconds") == [START + 10]
    assert shown(journal, "matrix_last_success_timestamp_seconds") == [START + 11]
    assert (
        shown(journal, "matrix_source_info", commit="a" * 12) == shown(journal, "matrix_source_info") == [1]
    )


def test_each_matrix_of_a_run_has_its_own_outcome_and_time(journal):
    addons = cell("addons", matrix="addons", seconds=50, status=Status.FAILED)
    journal.save_run(run(cell(), addons, status=Status.FAILED))

    assert shown(journal, "matrix_runs_total", matrix="kernels", status="passed") == [1]
    assert shown(journal, "matrix_runs_total", matrix="addons", status="failed") == [1]
    assert shown(journal, "matrix_duration_seconds") == [10]


def test_resuming_an_old_cancelled_run_takes_nothing_back_and_counts_nothing_twice(journal):
    done = cell("opt", executed=5)
    journal.save_run(run(done, cell("dbg", status=Status.CANCELLED), status=Status.CANCELLED))
    journal.save_run(run(cell("other", started=START + 50), id="newer", started=START + 50))
    assert shown(journal, "cell_builds_total", mode="dbg", status="cancelled") == [1]

    journal.save_run(run(done, cell("dbg", started=START + 100, executed=3)))

    assert shown(journal, "cell_builds_total", mode="dbg", status="cancelled") == [1]
    assert shown(journal, "cell_builds_total", status="passed") == [1, 1, 1]
    assert sum(shown(journal, "cell_actions_total", result="executed")) == 8


def test_totals_outlive_a_deleted_run(journal):
    journal.save_run(run(cell(executed=5)))
    before = current_samples(journal.home)
    with sqlite3.connect(journal.home / "history.db") as db:
        db.executescript("DELETE FROM runs; DELETE FROM cells")
    assert current_samples(journal.home) == before


def test_a_run_is_in_progress_only_while_it_has_a_controller(journal):
    started = time.time() - 60
    building = cell("opt", started=started, status=Status.RUNNING, executed=99)
    waiting = cell("dbg", status=Status.QUEUED, attempts=())
    with journal.claim("run-1"):
        journal.save_run(run(building, waiting, started=started, status=Status.RUNNING))
        assert shown(journal, "unfinished_runs", status="running") == [1]
        assert shown(journal, "unfinished_cells") == [1, 1]
        assert shown(journal, "node_active_cells") == [1]
        assert shown(journal, "cell_actions_total") == [0, 0, 0, 0]
        (busy,) = shown(journal, "node_busy_seconds_total")
        assert busy >= 60
        journal.save_cell("run-1", cell("dbg", started=started, executed=7))

    assert shown(journal, "cell_actions_total", mode="dbg", result="executed") == [7]
    assert shown(journal, "unfinished_runs", status="interrupted") == [1]
    assert shown(journal, "unfinished_cells") == [0, 0]
    assert shown(journal, "node_active_cells") == [0]
    assert shown(journal, "node_busy_seconds_total") == [busy]
    with journal.claim("run-1"):
        assert shown(journal, "unfinished_runs", status="running") == [1]


def test_a_scrape_reads_only_the_runs_that_changed(journal, monkeypatch):
    journal.save_run(run(cell(), id="ended"))
    journal.save_run(run(cell(status=Status.RUNNING), id="interrupted", status=Status.RUNNING))
    current_samples(journal.home)
    journal.save_run(run(cell(), id="new"))
    read, really_read = [], Journal.run
    monkeypatch.setattr(Journal, "run", lambda self, id: read.append(id) or really_read(self, id))

    current_samples(journal.home)

    assert read == ["new"]


def test_a_node_is_busy_once_when_its_attempts_overlap_and_is_blamed_for_its_faults(journal):
    fault = Failure(blame=Blame.FLEET, cause="disk full")
    first = Attempt(
        job="a", node="node2", started=START, finished=START + 2, status=Status.FAILED, failure=fault
    )
    retried = cell("dbg", started=START + 5)
    retried = dataclasses.replace(retried, attempts=(first, *retried.attempts))
    journal.save_run(
        run(cell(), retried, nodes=(NodeRecord(name="node1", jobs=4), NodeRecord(name="node2", lost=True)))
    )

    assert shown(journal, "node_busy_seconds_total") == [15, 2]
    assert shown(journal, "node_available_seconds_total") == [16, 2]
    assert shown(journal, "node_faults_total") == [0, 1]
    assert shown(journal, "node_up") == [1, 0]
    assert shown(journal, "cell_retries_total", mode="dbg") == [1]


def test_a_lost_node_stays_lost_until_it_answers(journal):
    journal.save_run(run(nodes=(NodeRecord(name="node1", lost=True),)))
    journal.save_run(
        run(id="next", started=START + 9, status=Status.RUNNING, nodes=(NodeRecord(name="node1"),))
    )
    assert shown(journal, "node_up") == [0]


def test_slurm_allocations_count_as_one_node(journal):
    journal.save_run(run(cell("opt", node="slurm-4711"), cell("dbg", node="slurm-4712")))
    assert shown(journal, "node_busy_seconds_total") == [20]
    assert shown(journal, "node_slots", node="slurm") == [8]
    assert b"4711" not in as_text(current_samples(journal.home))


def test_a_cell_that_left_the_matrix_is_hidden_and_returns_with_its_totals(journal):
    def build(id, at):
        journal.save_run(run(cell(id, started=at), id=str(at), started=at))

    build("old", START - 2 * SHOWN_FOR)
    build("new", START)
    assert (
        shown(journal, "cell_builds_total", mode="old")
        == shown(journal, "cell_duration_seconds", mode="old")
        == []
    )
    build("old", START + 100)
    assert shown(journal, "cell_builds_total", mode="old", status="passed") == [2]


def test_any_axis_and_value_stay_text(journal):
    value = 'a"b\\c\n} 1 é'
    journal.save_run(run(cell(values={"node": value, "self": "x", "empty": ""})))
    assert shown(journal, "cell_duration_seconds", axis_node=value, node="node1", self="x") == [10]


def test_a_damaged_or_newer_ledger_says_what_to_do(journal):
    path = journal.home / "metrics.db"
    path.write_text("not a database" * 100)
    with pytest.raises(FleetError) as damaged:
        current_samples(journal.home)
    assert "delete it" in damaged.value.remedy
    path.unlink()
    sqlite3.connect(path).executescript("PRAGMA user_version = 99")
    with pytest.raises(BadInput, match="a newer farm"):
        current_samples(journal.home)


def test_names_from_the_command_line_make_a_bounded_number_of_labels(journal):
    numbered = ["pr-17", "pr/18", "pr19", "nightly 2026-03-01T02:00Z", "nightly-1a2b3c4", "cuda12-nightly"]
    branches = [f"branch-{'x' * n}" for n in range(1, MOST_NAMES + 1)]
    journal.save_run(run(cell(matrix="tensorflow-2.16"), id="from-its-file", started=START - 1))
    for number, name in enumerate([*numbered, *branches]):
        journal.save_run(run(cell(matrix=name), id=str(number), started=START + number, named=True))

    def runs(name):
        return shown(journal, "matrix_runs_total", matrix=name, status="passed")

    assert [runs(it) for it in ("pr", "nightly", "cuda12-nightly", "tensorflow-2.16")] == [[3], [2], [1], [1]]
    assert runs("other") == [4]
    assert len(shown(journal, "matrix_runs_total", status="passed")) == MOST_NAMES + 1
