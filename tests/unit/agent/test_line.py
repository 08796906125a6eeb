import fcntl
import io
import json
import os

import pytest

from farm.agent.host import line
from farm.agent.protocol.jobs import LockName
from farm.agent.protocol.operation import Call, plain
from farm.agent.protocol.turns import LAPSE, LineTicket, Party, TurnRequest

LOCK = LockName("node", shared=False)


@pytest.fixture
def call(tmp_path):
    return Call(str(tmp_path), io.BytesIO(), io.BytesIO())


@pytest.fixture
def ahead_of(call):
    def show(run, turn="first", priority=0, **more):
        request = TurnRequest(LOCK, LineTicket(Party(run, priority=priority), turn, **more))
        return [it.run for it in line.show_ticket(request, call).ahead]

    return show


def test_a_new_turn_goes_to_the_back_and_a_higher_priority_to_the_front(ahead_of, call):
    assert [ahead_of(run) for run in "abc"] == [[], ["a"], ["a", "b"]]
    assert ahead_of("urgent", priority=1) == ["a"]
    assert ahead_of("a", "second") == ["urgent", "b", "c"]
    assert [it.run for it in line.waiting(LOCK, call)] == ["urgent", "b", "c", "a"]
    line.leave(TurnRequest(LOCK, LineTicket(Party("urgent"), "first")), call)
    assert [ahead_of(run) for run in "cb"] == [["b"], []]


def test_a_dead_controllers_place_lapses_but_its_build_keeps_the_node(ahead_of, tmp_path, monkeypatch):
    assert [ahead_of("dead"), ahead_of("gone")] == [[], ["dead"]]
    later = line.time.time() + LAPSE + 1
    monkeypatch.setattr(line.time, "time", lambda: later)
    with (tmp_path / "busy.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert ahead_of("next") == ["dead"]
    assert ahead_of("next") == []
    assert len(list(tmp_path.glob("*ticket*"))) == 1


def test_a_helpers_job_learns_that_another_run_has_a_cell(ahead_of, tmp_path):
    locks = [str(tmp_path / "busy.lock")]
    assert [ahead_of("a", helper=True), ahead_of("b", helper=True)] == [[], ["a"]]
    assert not line.is_wanted(locks, "a")
    assert ahead_of("c", priority=-5) == ["a"]
    assert line.is_wanted(locks, "a")


def test_what_is_not_a_ticket_is_passed_over(ahead_of, tmp_path):
    sound = plain(LineTicket(Party("odd"), "turn", since=1.0, seen=line.time.time()))
    odd = [
        "",
        "null",
        "[]",
        "{}",
        "[" * 9000,
        json.dumps(sound | {"since": "x"}),
        json.dumps(sound | {"party": None}),
    ]
    for number, text in enumerate(odd):
        (tmp_path / f"busy.ticket-{number}").write_text(text)
    os.mkfifo(tmp_path / "busy.ticket-pipe")
    (tmp_path / "busy.ticket-folder").mkdir()
    assert ahead_of("a") == []
    (tmp_path / "busy.ticket-sound").write_text(json.dumps(sound))
    assert ahead_of("b") == ["a", "odd"]
