import contextlib
import signal
import subprocess

import pytest

from tests.parts.commands import FARM, Terminal, farm, is_running
from tests.parts.loopback import free_port, wait_until

ARGUMENTS = ["a b", "$(id)", "'\"", "", "--help", "--", "*"]


@pytest.fixture
def fleet(server, tmp_path, monkeypatch):
    (tmp_path / "farm.yaml").write_text(
        f"ssh_config: {server.ssh_config}\n"
        "nodes:\n"
        "  node[1-2]: {labels: [gpu]}\n"
        "  here: {local: true}\n"
        f"  gone: {{host: node1, port: {free_port()}}}\n"
    )
    monkeypatch.setenv("FARM_CONFIG", str(tmp_path / "farm.yaml"))


@pytest.fixture
def terminal(stack, fleet):
    return lambda *arguments: stack.enter_context(contextlib.closing(Terminal("shell", *arguments)))


@pytest.mark.parametrize("node", ["node1", "here"])
def test_shell_joins_its_pipes_and_its_status_to_one_command(server, fleet, node):
    (server.home("node1") / ".bashrc").write_text("echo Welcome; echo quota >&2\n")
    script = 'cat; printf "[%s]" "$@" >&2; exit 42'
    done = farm("shell", node, "--", "sh", "-c", script, "sh", *ARGUMENTS, stdin=b"\0\xff\r\n")
    assert (done.returncode, done.stdout) == (42, b"\0\xff\r\n")
    assert done.stderr.decode() == "".join(f"[{argument}]" for argument in ARGUMENTS)


def test_shell_is_a_real_terminal(terminal):
    shell = terminal("node1")
    shell.type("echo size $(stty size) $TERM\n")
    shell.expect("size 24 80 xterm")
    shell.resize(40, 132)
    shell.type("until [ \"$(stty size)\" = '40 132' ]; do sleep 0.1; done; echo resized$?\n")
    shell.expect("resized0")
    shell.type("sh -c 'echo asleep$?; exec sleep 600'\n")
    shell.expect("asleep0")
    shell.type("\x1a")
    shell.expect("Stopped")
    shell.type("kill -9 %1; sh -c 'echo asleep$?; exec sleep 600'\n")
    shell.expect("asleep0")
    shell.type("\x03")
    shell.expect("^C")
    shell.type("echo status $?\n")
    shell.expect("status 130")
    shell.type("stty raw; echo raw$?; head -c 6 | od -An -tx1; stty sane\n")  # As vim and tmux read keys.
    shell.expect("raw0")
    shell.type("\x03\x1a\x13\x1c\r\x1b")
    shell.expect("03 1a 13 1c 0d 1b")
    shell.type("exit 9\n")
    assert shell.process.wait() == 9


@pytest.mark.parametrize("node", ["node1", "here"])
def test_ctrl_c_on_a_terminal_is_for_the_command(terminal, node):
    shell = terminal(
        node,
        "--",
        "sh",
        "-c",
        'trap "exit 5" INT; test -t 0 && echo "$0"; while sleep 0.1; do :; done',
        "$(id) '",
    )
    shell.expect("$(id) '")
    shell.type("\x03")
    assert shell.process.wait() == 5


def test_an_unreachable_node_is_status_3_on_a_terminal_too(terminal):
    shell = terminal("gone")
    shell.expect("error: gone: cannot reach")
    assert shell.process.wait() == 3


def test_exec_merges_identical_answers_and_names_failures(fleet):
    script = 'printf "[%s]" "$@"; echo; case $HOME in */node2) echo odd >&2; exit 4; esac'
    done = farm("exec", "--gather", "all", "--", "sh", "-c", script, "sh", *ARGUMENTS)
    line = "".join(f"[{argument}]" for argument in ARGUMENTS)
    assert done.stdout.decode().splitlines() == [f"here,node1: {line}", f"node2: {line}", "node2: odd"]
    assert b"node2: exited with status 4\nerror: gone: cannot reach" in done.stderr
    assert done.returncode == 3
    assert farm("exec", "--label", "gpu", "--", "false").returncode == 1


def test_exec_streams_and_ctrl_c_ends_the_commands(fleet):
    argv = [*FARM, "exec", "node[1-2],here", "--", "sh", "-c", "sleep 600 & echo $!; wait"]
    # A test runner in the background passes SIGINT on as ignored.
    reset = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(argv, stdout=subprocess.PIPE, preexec_fn=reset) as process:
        pids = [process.stdout.readline().split()[1] for _ in range(3)]
        assert all(map(is_running, pids))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    wait_until(lambda: not any(map(is_running, pids)), "the commands to end", 30)


def test_exec_loses_none_of_50_nodes_behind_one_jump_host(serve, tmp_path):
    names = [f"node{number}" for number in range(1, 51)]
    server = serve("jump", *names)
    server.ssh_config.write_text("Host node*\n  ProxyJump jump\n" + server.ssh_config.read_text())
    (tmp_path / "farm.yaml").write_text(f"ssh_config: {server.ssh_config}\nnodes:\n  node[1-50]: {{}}\n")
    done = farm("exec", "--config", tmp_path / "farm.yaml", "--gather", "node[1-50]", "--", "echo", "up")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"node[1-50]: up\n", b"")
    assert server.log.read_text().count("Accepted publickey") >= 100
