"""Commands on a node behind a real sshd."""

import hashlib
import os
import random
import subprocess
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.config.fleet import NodeSpec
from farm.errors import BadInput, NodeLost
from farm.nodes.node import Node
from farm.nodes.transports.quoting import through_login_shell
from tests.parts import debian
from tests.parts.commands import is_running, read_all, run
from tests.parts.loopback import wait_until

AWKWARD = [
    "two words",
    "'\"",
    "$(echo x) `id` $HOME",
    "",
    "a\nb\n",
    "\\n\\",
    "%s !x *",
    "-n",
    "é😀",
    "\udcff",
]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("farm.nodes.transports.ssh.settings.SILENCE_LIMIT", 5)


def test_arguments_and_environment_values_arrive_unchanged(server, dial):
    connection = dial(server)
    assert run(connection, "printf", "%s\\0", *AWKWARD)[1].split(b"\0")[:-1] == list(
        map(os.fsencode, AWKWARD)
    )
    value = " ".join(AWKWARD)
    assert run(connection, "env", f"VALUE={value}", "printenv", "VALUE")[1] == os.fsencode(value + "\n")


@pytest.mark.parametrize("shell", ["dash", "bash", "tcsh"])
def test_any_login_shell_passes_a_script_on_unchanged(shell):
    debian.install("tcsh")
    text = " ".join(AWKWARD).replace("'", "")
    command = through_login_shell(f"printf %s '{text}'")
    assert subprocess.check_output([shell, "-f", "-c", command]) == os.fsencode(text)


def test_a_command_too_long_for_ssh_is_refused(server, dial):
    assert run(dial(server), "echo", "x" * 119_000)[1] == b"x" * 119_000 + b"\n"
    with pytest.raises(BadInput, match="at most"):
        run(dial(server), "echo", "x" * 130_000)


def test_output_stays_bytes_and_is_not_kept(server, dial):
    connection = dial(server)
    text = "€" * 5000
    assert run(connection, "printf", text + "\\377")[1] == text.encode() + b"\xff"
    tracemalloc.start()
    process = connection.start(["sh", "-c", "head -c 40000000 /dev/zero >&2; head -c 80000000 /dev/zero"])
    size = sum(map(len, iter(lambda: process.read(1 << 20), b"")))
    status, stderr = process.wait()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size, status, len(stderr)) == (80_000_000, 0, 16384)
    assert peak < 35_000_000


def test_a_failed_command_has_a_status_however_it_ended(server, dial):
    connection = dial(server)
    assert run(connection, "sh", "-c", "echo why >&2; exit 255") == (255, b"", b"why\n")
    assert run(connection, "sh", "-c", "kill -9 $$")[0] == 137
    assert run(connection, "no-such-program")[0] == 127


def test_writing_to_a_command_that_has_ended_is_a_broken_pipe(server, dial):
    process = dial(server).start(["true"])
    assert process.wait()[0] == 0
    with pytest.raises(BrokenPipeError):
        process.write(bytes(50 << 20))


def test_a_dropped_connection_is_a_lost_node_and_the_next_call_connects_again(server, dial):
    connection = dial(server)
    process = connection.start(["sh", "-c", "echo up; exec cat"])
    assert process.read(9) == b"up\n"
    server.drop()
    for step in (lambda: process.read(9), process.wait, lambda: process.write(b"x")):
        with pytest.raises(NodeLost):
            step()
    assert run(connection, "echo", "again")[1] == b"again\n"


def test_a_frozen_node_is_lost_whatever_waits_for_it_but_a_quiet_one_is_not(server, dial, impatient):
    frozen, unopened, quiet = dial(server), dial(server), dial(server, "node2").start(["cat"])
    reader, writer, waiter = (frozen.start(["cat"]) for _ in range(3))
    server.freeze("node1")
    steps = [lambda: reader.read(1), lambda: writer.write(bytes(64 << 20)), waiter.wait]
    steps += [lambda: frozen.start(["true"]), *[lambda: unopened.start(["true"])] * 4]
    with ThreadPoolExecutor(len(steps)) as threads:
        errors = [future.exception() for future in [threads.submit(step) for step in steps]]
    assert all(isinstance(error, NodeLost) and "no answer for 5 s" in error.cause for error in errors), errors
    server.thaw("node1")
    assert run(frozen, "true")[0] == 0
    quiet.write(b"here")
    assert quiet.read(9) == b"here"


def test_closing_a_command_ends_it_and_its_children(server, dial):
    process = dial(server).start(["sh", "-c", "sleep 600 & echo $$ $!; wait"])
    pids = process.read(99).split()
    assert [is_running(pid) for pid in pids] == [True, True]
    process.close()
    wait_until(lambda: not any(map(is_running, pids)), "the command to end")


def test_parallel_transfers_work_on_a_chatty_host_that_renews_its_keys(serve, dial):
    chatter = "echo Welcome; printf 'no line end'; echo quota >&2"
    server = serve(settings=["RekeyLimit 8M", f'ForceCommand {chatter}; exec sh -c "$SSH_ORIGINAL_COMMAND"'])
    connection = dial(server)

    def transfer(seed):
        data = random.Random(seed).randbytes(8 << 20)
        process = connection.start(["sha256sum"])
        process.write(data)
        process.close_input()
        assert read_all(process) == f"{hashlib.sha256(data).hexdigest()}  -\n".encode()
        return process.wait()

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(transfer, range(6))) == [(0, b"")] * 6


def test_more_commands_run_at_once_than_sshd_allows_sessions(server, dial):
    connection = dial(server)
    with ThreadPoolExecutor(25) as threads:
        processes = list(threads.map(lambda _: connection.start(["cat"]), range(25)))
    for number, process in enumerate(processes):
        process.write(b"%d" % number)
        process.close_input()
    assert [int(read_all(process)) for process in processes] == list(range(25))
    assert server.log.read_text().count("Accepted publickey") == 3


def test_a_spawned_process_outlives_its_connection(server, dial):
    node = Node(NodeSpec(name="node1"), dial(server))
    code = "import sys; sys.path.insert(0, sys.argv[1]); from farm.agent.host.detach import spawn; "
    code += "spawn(sys.argv[2], ['sh', '-c', 'until [ -e go ]; do sleep 0.1; done; echo done'], 'log')"
    assert run(node.connection, node.python, "-c", code, *node.argv("")[3:5]) == (0, b"", b"")
    server.stop()
    open(f"{node.root}/go", "w").close()
    wait_until(lambda: (server.home("node1") / "log").read_text() == "done\n", "the process to finish")


def test_connect_timeout_holds_for_a_slow_proxy_but_does_not_hide_a_node_that_died(server, dial, monkeypatch):
    monkeypatch.setattr("farm.nodes.transports.ssh.settings.SILENCE_LIMIT", 2)
    delay = server.folder / "delay"
    delay.write_text("3")
    proxy = f"ProxyCommand sh -c 'sleep $(cat {delay}); exec ssh -F {server.ssh_config} -W %h:%p node2'"
    with pytest.raises(NodeLost, match="no answer for 1 s"):
        run(dial(server, first=f"{proxy}\nConnectTimeout 1"), "true")

    connection = dial(server, first=f"{proxy}\nConnectTimeout 600")
    assert run(connection, "echo", "in")[1] == b"in\n"

    connection.close()
    delay.write_text("60")
    with pytest.raises(NodeLost, match=r"no answer for \d\d? s"):
        run(connection, "true")
