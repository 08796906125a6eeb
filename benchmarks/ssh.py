"""farm's SSH against OpenSSH's client, on one loopback sshd: `python -m benchmarks.ssh`."""

import contextlib
import socket
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from farm.config.fleet import Fleet, NodeSpec
from farm.nodes.transports.ssh.connection import SshConnection
from farm.nodes.tunnel.tunnels import Tunnels
from tests.parts.commands import run
from tests.parts.echo import echo_server, echoes
from tests.parts.loopback import free_port, wait_until
from tests.parts.sshd import sshd

MEBIBYTES = 128
ROUNDS = 5


def compare(what, ours, theirs):
    """They take turns, so that other load on the machine falls on both."""
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
    farm, openssh = map(statistics.median, zip(*rounds, strict=True))
    print(f"{what:50} farm {farm:6.3f} s   OpenSSH {openssh:6.3f} s   ratio {farm / openssh:.2f}")


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def push(connection, data):
    with contextlib.closing(connection.start(["wc", "-c"])) as process:
        process.write(data)
        process.close_input()
        assert int(process.read(99)) == len(data)


def echo_in_turns(port, size, turns):
    block = bytes(size)
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as answers:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(turns):
            client.sendall(block)
            assert answers.read(size) == block


def main():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(sshd(folder / "sshd"))
        target = stack.enter_context(echo_server())
        spec = NodeSpec(name="node1", port=server.port)
        connection = stack.enter_context(contextlib.closing(SshConnection(spec, server.ssh_config)))
        tunnels = Tunnels(folder, Fleet(ssh_config=server.ssh_config), target)
        stack.callback(tunnels.stop)
        ours, theirs = tunnels.open(spec), free_port()
        ssh = ["ssh", "-F", server.ssh_config, "-p", str(server.port), "-S", folder / "master", "node1"]
        master = stack.enter_context(subprocess.Popen([*ssh, "-MN", "-R", f"{theirs}:127.0.0.1:{target}"]))
        stack.callback(master.terminate)
        wait_until(lambda: echoes(theirs), "OpenSSH's tunnel")
        data = bytes(MEBIBYTES << 20)

        compare(
            "a command on an open connection",
            lambda: run(connection, "true"),
            lambda: subprocess.run([*ssh, "true"], stdin=subprocess.DEVNULL, check=True),
        )
        compare(
            f"{MEBIBYTES} MiB to a command",
            lambda: push(connection, data),
            lambda: subprocess.run([*ssh, "wc -c"], input=data, capture_output=True, check=True),
        )
        for what, size, turns in [("1 MiB", 1 << 20, MEBIBYTES), ("200 bytes", 200, 1000)]:
            compare(
                f"{what} through the tunnel and back, {turns} times",
                lambda size=size, turns=turns: echo_in_turns(ours, size, turns),
                lambda size=size, turns=turns: echo_in_turns(theirs, size, turns),
            )


if __name__ == "__main__":
    main()
