import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import FleetError, NodeLost
from farm.nodes.tunnel.tunnels import Tunnels
from tests.parts.commands import is_running, run
from tests.parts.echo import echo_server, echoes
from tests.parts.loopback import free_port, is_listening, wait_until

NODE1, NODE2 = NodeSpec(name="node1"), NodeSpec(name="node2")


@pytest.fixture
def state(tmp_path):
    return tmp_path / ("a folder whose path is too long for a socket " * 3)


@pytest.fixture
def target(stack):
    return stack.enter_context(echo_server())


@pytest.fixture
def tunnels(stack, state, target):
    def tunnels(server, port=target):
        tunnels = Tunnels(state, Fleet(ssh_config=server.ssh_config), port)
        stack.callback(tunnels.stop)
        return tunnels

    return tunnels


def keeper(state):
    return json.loads((state / "tunnels.json").read_text())["pid"]


def test_a_local_node_needs_no_process_and_no_paramiko(state):
    code = (
        "import sys, pathlib; from farm.config.fleet import Fleet\n"
        "from farm.nodes.tunnel.tunnels import Tunnels\n"
        "tunnels = Tunnels(pathlib.Path(sys.argv[1]), Fleet(), 1234)\n"
        "print(tunnels.open(Fleet().nodes[0]), tunnels.stop(), 'paramiko' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, state]) == b"1234 None False\n"
    assert not state.exists()


def test_an_isolated_node_that_forbids_forwarding_reaches_the_controller(serve, tunnels, dial, target):
    server = serve(isolated=True, settings=["DisableForwarding yes"])
    port = tunnels(server).open(NODE1)
    code = "import socket, sys; s = socket.create_connection(('127.0.0.1', sys.argv[1])); s.send(b'hi'); "
    code += "print(s.recv(9))"
    connection = dial(server)
    assert run(connection, "python3", "-c", code, str(port))[1] == b"b'hi'\n"
    assert b"ConnectionRefusedError" in run(connection, "python3", "-c", code, str(target))[2]
    assert run(connection, "id", "-u")[1] != b"0\n"


def test_many_threads_get_one_port_for_each_node_and_their_own_bytes_back(server, tunnels, state):
    opened = tunnels(server)
    with ThreadPoolExecutor(16) as threads:
        ports = list(threads.map(opened.open, [NODE1, NODE2] * 8))
        assert ports == ports[:2] * 8
        assert ports[0] != ports[1]
        assert all(threads.map(echoes, ports, [20 << 20] + [1 << 20] * 15))
    opened.stop()
    wait_until(lambda: not is_running(keeper(state)) and not any(map(is_listening, ports)), "all to end")


def test_a_dropped_connection_and_a_restarted_sshd_get_the_same_port_back(server, tunnels, state):
    port = tunnels(server).open(NODE1)
    server.drop()
    wait_until(lambda: (state / "tunnels.log").read_text().count("is open") == 2, "the tunnel")
    assert echoes(port)
    server.stop()
    wait_until(lambda: not is_listening(port), "the relay to end")
    server.start()
    wait_until(lambda: echoes(port), "the tunnel")


def test_a_new_keeper_takes_the_port_from_a_relay_that_never_heard_the_old_one_die(server, tunnels, state):
    port = tunnels(server).open(NODE1)
    tunnels(server).open(NODE2)
    server.strand("node1")
    os.kill(old := keeper(state), signal.SIGKILL)
    wait_until(lambda: not is_running(old), "the keeper to die")
    assert is_listening(port)
    tunnels(server).open(NODE2)
    wait_until(lambda: (state / "tunnels.log").read_text().count(f"{port} is open") == 2, "the other tunnel")
    assert echoes(port)
    assert tunnels(server).open(NODE1) == port


def test_tunnels_outlive_a_killed_controller(server, tunnels, state, target):
    code = (
        "import os, sys, pathlib; from farm.config.fleet import *\n"
        "from farm.nodes.tunnel.tunnels import Tunnels\n"
        "state, config = map(pathlib.Path, sys.argv[1:3])\n"
        "print(Tunnels(state, Fleet(ssh_config=config), int(sys.argv[3])).open(NodeSpec(name='node1')))\n"
        "os.killpg(0, 9)"
    )
    successor = tunnels(server)
    argv = [sys.executable, "-u", "-c", code, state, server.ssh_config, str(target)]
    port = int(subprocess.run(argv, capture_output=True, start_new_session=True).stdout)
    first = keeper(state)
    assert echoes(port)
    assert (successor.open(NODE1), keeper(state)) == (port, first)


def test_the_keeper_leaves_when_its_port_stays_dead(server, tunnels, state, monkeypatch):
    port = tunnels(server, free_port()).open(NODE1)
    assert not echoes(port)
    tunnels(server).stop()
    monkeypatch.setenv("FARM_TUNNEL_PATIENCE", "0.3")
    argv = [sys.executable, "-m", "farm.nodes.tunnel.keeper", state, str(free_port())]
    assert subprocess.run(argv, timeout=120).returncode == 0
    wait_until(lambda: not is_listening(port), "the relay to end")


def test_errors_keep_their_kind(server, tunnels):
    opened = tunnels(server)
    with pytest.raises(NodeLost, match="node1: cannot reach"):
        opened.open(NodeSpec(name="node1", port=free_port()))
    server.known_hosts.write_text("")
    with pytest.raises(FleetError, match="is not known") as caught:
        opened.open(NODE1)
    assert not isinstance(caught.value, NodeLost)
