"""Controllers with empty homes see each other's runs, through a real MinIO."""

import json

from tests.parts.loopback import wait_until
from tests.parts.sshd import sshd


def statuses(project):
    return {run["run"]: run["status"] for run in json.loads(project.farm("runs", "--json").stdout)["runs"]}


def test_three_controllers_build_at_once_and_a_fourth_sees_all(controller, matrix, s3, tmp_path):
    three, fourth = [controller(name) for name in ("a", "b", "c")], controller("d")
    failing = f'echo "log of $MODE"; [ "$MODE" = opt ] || [ -e {tmp_path}/fixed ]'
    with sshd(tmp_path / "sshd", ["shared"]) as server:
        for project in three:
            project.ssh_fleet(server, ["shared"], history=s3.url)
        builds = [project.start_build(matrix(failing, ["opt", "dbg"])) for project in three]
        assert [build.wait() for build in builds] == [1, 1, 1]

    ids = [project.summary()["run"] for project in three]
    seen = {run["run"]: run for run in json.loads(fourth.farm("runs", "--json").stdout)["runs"]}
    assert [seen[id].pop("origin")["user"] for id in ids] == ["a", "b", "c"]
    assert seen == {project.summary()["run"]: project.summary() for project in three}
    assert fourth.farm("logs", ids[0], "dbg").stdout == (three[0].out / "logs/dbg.log").read_text()
    report = fourth.farm("report", "--format", "html").stdout
    assert "log of dbg" in report
    assert all(id in report for id in ids)  # The latest, and the other two in its trend.
    assert "begun by b on" in fourth.farm("cancel", ids[1], status=2).stderr

    (tmp_path / "fixed").touch()
    again = fourth.build(matrix(failing, ["opt", "dbg"]), "--rerun-failed")
    assert [cell["id"] for cell in again["cells"]] == ["dbg"]


def test_a_build_passes_while_s3_is_down_and_the_next_one_sends_it(controller, matrix, s3):
    builder, reader = controller("builder"), controller("reader")
    builder.write("matrix.yaml", matrix("echo in the dark"))
    s3.stop()

    alone = builder.farm("build-matrix", "matrix.yaml", "--json")
    first = json.loads(alone.stdout)["run"]
    assert "not in the shared history yet" in alone.stderr
    assert statuses(builder) == {first: "passed"}

    s3.start()
    second = builder.build()["run"]
    assert statuses(reader) == {first: "passed", second: "passed"}
    assert "in the dark" in reader.farm("logs", first).stdout


def test_a_bare_cancel_stops_only_this_folders_run(controller, matrix, tmp_path):
    ours, theirs, elsewhere = controller("ours"), controller("theirs"), controller("elsewhere")
    theirs.home = elsewhere.home = ours.home
    builds = []
    for project in (ours, theirs):
        builds.append(project.start_build(matrix(f"touch {project.folder}/building; sleep 600")))
        wait_until((project.folder / "building").exists, "the cell to start")

    assert "no run was begun from this folder" in elsewhere.farm("cancel", status=2).stderr
    assert "cancelled" in ours.farm("cancel").stdout
    assert (builds[0].wait(), builds[1].poll()) == (130, None)
    assert ours.summary()["run"] in ours.farm("report", "--format", "markdown").stdout

    builds[1].kill()
    builds[1].wait()
    theirs.farm("cancel")
    assert list(statuses(controller("fresh")).values()) == ["cancelled", "cancelled"]


def test_a_shell_enters_the_cell_as_the_named_run_had_it(project, matrix, tmp_path):
    project.local_fleet(1)
    runs = []
    for version in ("first", "second"):
        (tmp_path / "source" / "version").write_text(version)
        runs.append(project.build(matrix("true"))["run"])

    shell = project.farm("shell", "node1", "--cell", "opt", "--run", runs[0], "--", "cat", "version")

    assert shell.stdout.endswith("first")
