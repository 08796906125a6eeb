"""What goes into the shared history comes out of it again, on a real MinIO."""

import contextlib
import dataclasses
import hashlib

import pytest

from farm.config.fleet import HistorySpec
from farm.errors import FleetError
from farm.history import layout
from farm.history.layout import LOG_PAGE, SharedLog, SharedRun
from farm.history.origin import Origin, RunFilter
from farm.history.records import Artifact, Blame, Failure, Status, TargetResult
from farm.history.team import TeamHistory
from farm.history.upload import RunUpload
from farm.run.scheduler.placement import Experience
from farm.serve.team_metrics import TeamMetrics
from tests.parts.history import START, cell, run


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def home(tmp_path, s3, warnings, monkeypatch):
    monkeypatch.setattr("farm.history.shared.FRESH_FOR", 0)
    with contextlib.ExitStack() as stack:
        spec = HistorySpec(s3=s3.url)
        yield lambda name: stack.enter_context(
            contextlib.closing(TeamHistory(tmp_path / name, spec, warnings.append))
        )


def upload(history, record, user="ci"):
    history.save_run(record)
    history.save_origin(record, Origin(user=user))
    return RunUpload(history.shared, history, record.id, artifacts=True)


def put(history, name, data, cell="opt"):
    path = history.cell_folder("run-1", cell) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def test_runs_come_newest_first_from_both_places_and_through_each_filter(home):
    writer, reader = home("writer"), home("reader")
    runs = [
        run(
            cell(commit=f"{n % 4}" * 40),
            id=f"run-{n}",
            started=START + n * 40_000,
            matrix=f"matrix {n % 3}/é",
            status=Status.FAILED if n % 2 else Status.PASSED,
        )
        for n in range(16)
    ]
    for number, each in enumerate(runs):
        upload(writer if number % 5 else reader, each, user=f"user{number // 8}").finish()

    def found(before=None, **wanted):
        return [runs.index(each) for each in reader.search(RunFilter(**wanted), before=before)]

    assert found() == list(reversed(range(16)))
    assert list(reader.shared.run_ids(RunFilter(), first=2)) == [each.id for each in reversed(runs)]
    assert found(before=runs[3].started) == [2, 1, 0]
    assert found(matrix="matrix 0/é", status="failed") == [15, 9, 3]
    assert found(commit="1" * 9, user="user0") == [5, 1]
    assert found(status="running") == []


def test_a_fresh_controller_places_cells_by_the_teams_times(home):
    upload(home("writer"), run(cell("opt", seconds=70, node="big"), cell("dbg", seconds=5))).finish()

    experience = Experience.from_runs(home("fresh").runs("kernels"))

    assert (experience.seconds, experience.warm["opt"]) == ({"opt": 70, "dbg": 5}, "big")


def test_a_growing_log_arrives_whole_and_without_the_controllers_secrets(home, s3, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2hunter2")
    writer, reader = home("writer"), home("reader")
    sender = upload(writer, run(cell(status=Status.RUNNING), status=Status.RUNNING))
    long = b"".join(b"line %d \xff\n" % n for n in range(LOG_PAGE // 5))

    for data, arrived in [(b"one\nhunter2", b"one\n"), (b"hunter2\n" + long + b"end", b"one\n***\n" + long)]:
        put(writer, "opt.log", data)
        sender.send_record()
        assert reader.log_file("run-1", "opt").read_bytes() == arrived

    failure = Failure(blame=Blame.CODE, cause="hunter2hunter2 was refused")
    writer.save_run(run(cell(status=Status.FAILED, failure=failure), status=Status.FAILED))
    sender.finish()
    assert reader.log_file("run-1", "opt").read_bytes() == b"one\n***\n" + long + b"end"
    assert reader.run("run-1").cells[0].failure.cause == "*** was refused"


def test_a_failed_tests_excerpt_arrives_without_the_controllers_secrets(home, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "hunter2hunter2")
    test = TargetResult(label="//:login_test", status="FAILED", excerpt="hunter2hunter2 was refused")
    upload(home("writer"), run(cell(tests=(test,)))).finish()
    assert home("reader").run("run-1").cells[0].tests[0].excerpt == "*** was refused"


def test_execution_logs_and_intact_artifacts_reach_other_controllers(home, tmp_path):
    writer, reader = home("writer"), home("reader")
    wheel, replaced = (
        Artifact(path=name, sha256=hashlib.sha256(name.encode()).hexdigest(), size=1) for name in "ab"
    )
    for name in "ab":
        (tmp_path / name).write_text("a")
    sender = upload(writer, record := run(cell(artifacts=(wheel, replaced)), out=str(tmp_path)))
    for name in ("actions-1.binary", "compiles-1", "profile-1.gz"):
        put(writer, name, name.encode())
    sender.send_files()
    sender.finish()

    reader.fetch_actions("run-1", record.cells)

    copies = {path.name: path.read_text() for path in reader.cell_folder("run-1", "opt").glob("*-1*")}
    assert copies == {name: name for name in ("actions-1.binary", "compiles-1")}
    for history in (reader, writer):
        assert b"".join(history.read_artifact(record, wheel)) == b"a"
        assert history.read_artifact(record, replaced) is None


def test_a_run_whose_controller_went_silent_is_interrupted(home, monkeypatch):
    reader, record = home("reader"), run(cell(status=Status.RUNNING), status=Status.RUNNING)
    upload(home("writer"), record).send_record()
    assert reader.shown_status(record) == "running"

    monkeypatch.setattr("farm.history.shared.LAPSE", -5)

    assert reader.shown_status(record) == "interrupted"


def test_a_damaged_record_is_left_out_with_a_warning(home, warnings):
    writer, records = home("writer"), [run(cell(), id=id) for id in ("good", "torn", "leaving")]
    for record in records:
        upload(writer, record).finish()
    writer.shared.write(layout.run_key("torn"), b"\x1f\x8b and no more")
    leaving = SharedRun(record=records[2], logs={"opt": SharedLog("../../job", 1)})
    writer.shared.write(layout.run_key("leaving"), leaving.encode())

    assert [each.id for each in home("reader").runs()] == ["good"]
    assert len(warnings) == 2


def test_a_bucket_that_does_not_answer_costs_one_warning_and_hides_no_own_run(
    home, s3, warnings, monkeypatch
):
    monkeypatch.setattr("farm.history.shared.TIMEOUT", 0.1)
    history = home("reader")
    history.save_run(own := run(cell()))

    with s3.frozen():
        assert [list(history.runs()) for _ in range(3)] == [[own]] * 3
        with pytest.raises(FleetError, match="the shared history cannot be read"):
            history.run("another")

    assert len(warnings) == 1


def test_the_metrics_count_each_run_once_as_it_goes_on_and_ends(home):
    writer, going = home("writer"), run(cell(status=Status.RUNNING), status=Status.RUNNING)
    upload(writer, run(cell(), id="earlier", started=START - 99)).finish()
    (sender := upload(writer, going)).send_record()

    with contextlib.closing(TeamMetrics(home("server"))) as metrics:
        during = metrics.scrape().decode()
        writer.save_run(dataclasses.replace(run(cell()), id=going.id))
        sender.finish()
        after = [metrics.scrape().decode() for _ in range(2)]

    assert 'farm_node_active_cells{node="node1"} 1.0' in during
    assert 'farm_node_active_cells{node="node1"} 0.0' in after[0]
    assert 'farm_matrix_runs_total{matrix="kernels",status="passed"} 1.0' in during
    assert all('farm_matrix_runs_total{matrix="kernels",status="passed"} 2.0' in text for text in after)
