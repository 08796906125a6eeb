import hashlib
import random
from dataclasses import replace

from farm.agent.bazel import spawn_log
from farm.agent.net.protobuf import varint
from farm.agent.protocol.bazel import CONDENSED_LOG
from farm.cache.wire import execution_log_pb2 as wire
from farm.why.execution_log import read_actions
from tests.parts.loopback import wait_until


def file(name):
    return wire.File(path=name, digest={"hash": hashlib.sha256(name.encode()).hexdigest()})


HEADERS = [file(f"include/header_{number}.h").SerializeToString() for number in range(2000)]


def entry(name, inputs, **fields):
    spawn = wire.SpawnExec(args=["cc", name], inputs=inputs, listed_outputs=[name], target="//:a", **fields)
    return varint(spawn.ByteSize()) + spawn.SerializeToString()


def condensed(folder, data):
    folder.mkdir()
    with spawn_log.condensing(str(folder)):
        (folder / "spawns-1.binary").write_bytes(data)
    (log,) = folder.iterdir()
    assert log.name == f"actions-1{CONDENSED_LOG}"
    return log


def facts(log):
    def flat(inputs):
        return [*inputs.files, *(it for child in inputs.sets for it in flat(child))]

    return [
        (replace(it, identity="", command=None), it.command.args, it.command.env, flat(it.command.inputs))
        for it in read_actions(log, commands=True)
    ]


def test_a_condensed_log_says_what_the_whole_one_did_in_a_small_part_of_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(spawn_log, "READ_SIZE", 50_000)  # Less than some entries.
    chance, data = random.Random(0), b""
    for number in range(150):
        left_out = set(chance.sample(HEADERS, 3))
        inputs = [it for it in HEADERS[: chance.choice([0, 700, 2000])] if it not in left_out]
        ran = {
            "outputs": [file(f"{number}.o")],
            "walltime": {"seconds": 2},
            "env": [{"name": "A", "value": "b"}],
        }
        data += entry(
            f"{number}.o", inputs, **chance.choice([ran, {"cache_hit": True}, {"status": "FAILED"}])
        )
    (tmp_path / "whole.binary").write_bytes(data)

    log = condensed(tmp_path / "job", data + entry("cut", HEADERS)[:-9])

    assert facts(log) == facts(tmp_path / "whole.binary")
    assert len(facts(log)) == 150
    assert log.stat().st_size < len(data) / 50


def test_an_action_has_the_same_identity_whatever_was_logged_before_it(tmp_path):
    ours = entry("a", HEADERS)
    alone = condensed(tmp_path / "alone", ours)
    later = condensed(tmp_path / "later", entry("a", HEADERS[:1001]) + entry("a", HEADERS[1:]) + ours)
    identities = [action.identity for log in (alone, later) for action in read_actions(log)]
    assert [identities.index(it) for it in identities] == [0, 1, 2, 0]


def test_what_has_been_condensed_takes_no_disk_while_bazel_goes_on(tmp_path):
    raw = tmp_path / "spawns-1.binary"
    with spawn_log.condensing(str(tmp_path)):
        raw.write_bytes(entry("a", HEADERS) * 20)
        wait_until(lambda: raw.stat().st_blocks * 512 < raw.stat().st_size / 100, "the log to be freed")
