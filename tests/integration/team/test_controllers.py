"""Controllers with empty homes see each other's runs, through a real MinIO."""

import json
import re

from tests.parts.loopback import wait_until
from tests.parts.sshd import sshd


def statuses(project):
    return {run["run"]: run["status"] for run in json.loads(project.farm("runs", "--json").stdout)["runs"]}


def waits(project):
    return [line for line in (project.folder / "farm.log").read_text().splitlines() if ": waiting on" in line]


def test_three_controllers_take_turns_by_priority_and_a_fourth_sees_all(controller, matrix, s3, tmp_path):
    three, fourth = [controller(name) for name in ("a", "b", "c")], controller("d")
    failing = f'echo "log of $MODE"; [ "$MODE" = opt ] || [ -e {tmp_path}/fixed ]'
    order, builds = tmp_path / "order", []
    with sshd(tmp_path / "sshd", ["shared"]) as server:
        for project, priority in zip(three, (0, 0, 5), strict=True):
            project.ssh_fleet(server, ["shared"], history=s3.url)
            steps = f"printf {project.folder.name} >> {order}; until [ -e {tmp_path}/go ]; do sleep 0.1; done"
            builds.append(
                project.start_build(matrix(f"{steps}; {failing}", ["opt", "dbg"]), "--priority", priority)
            )
            wait_until(
                order.exists if project is three[0] else lambda it=project: waits(it), "its place in line"
            )
        assert re.match(
            r"opt and 1 more: waiting on shared for kernels by a@\S+ \(run \S+\)$", waits(three[2])[0]
        )
        (node,) = json.loads(three[0].farm("nodes", "--json").stdout)["nodes"]
        assert [(it["who"][0], it["priority"]) for it in node["waiting"]] == [("c", 5), ("b", 0)]
        (tmp_path / "go").touch()
        assert [build.wait() for build in builds] == [1, 1, 1]
    assert order.read_text() == "accbab"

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


def test_a_killed_controllers_place_lapses_and_a_cancelled_ones_is_given_up(controller, matrix, tmp_path):
    first, _, _, last = runs = [controller(name) for name in ("first", "killed", "cancelled", "last")]
    builds = []
    for project in runs:
        project.write("farm.yaml", {"nodes": {"one": {"local": True, "root": str(first.root("one"))}}})
        builds.append(
            project.start_build(
                matrix(f"touch {tmp_path}/began; until [ -e {tmp_path}/go ]; do sleep 0.1; done")
            )
        )
        wait_until(
            (tmp_path / "began").exists if project is first else lambda it=project: waits(it),
            "its place in line",
        )
    assert waits(last)[0].endswith("and 2 other runs")

    builds[1].kill()
    builds[2].terminate()
    assert builds[2].wait() == 130
    assert len(list(first.root("one").glob("*.ticket-*"))) == 3
    (tmp_path / "go").touch()

    assert (builds[0].wait(), builds[3].wait()) == (0, 0)
    assert not list(first.root("one").glob("*.ticket-*"))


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
