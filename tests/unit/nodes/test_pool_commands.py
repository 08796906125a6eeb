import dataclasses
from pathlib import Path

import pytest

from farm.config.fleet import NodeSpec, PoolSpec
from farm.errors import FleetError
from farm.nodes.providers.pools.commands import read_answer, run_command
from farm.nodes.providers.pools.records import PoolMachine, PoolOrder, identify
from farm.nodes.providers.provider import Demand
from tests.parts.loopback import wait_until

POOL = PoolSpec(name="gpu", start="", stop="", folder="/", max=4, node=NodeSpec(name="", user="build"))
MACHINE = PoolMachine(name="farm-gpu-1a2b3c4d", number=3)


def answer(printed):
    return read_answer(printed, POOL, MACHINE, Path("/run"))


@pytest.mark.parametrize(
    ("printed", "address"),
    [
        ("Apply complete!\n\n10.0.0.7\r\n\n", ("build", "10.0.0.7", None)),
        ('"gpu-3.example.com"', ("build", "gpu-3.example.com", None)),
        ("ada@corp.example@host:2222", ("ada@corp.example", "host", 2222)),
        ("fd00::1", ("build", "fd00::1", None)),
        ("root@[fd00::1]:22", ("root", "fd00::1", 22)),
    ],
)
def test_the_last_line_is_the_address(printed, address):
    node, _ = answer(printed)
    assert (node.user, node.host, node.port) == address
    assert (node.root, node.known_hosts) == ("~/.cache/farm/nodes/gpu-3", None)


@pytest.mark.parametrize(
    "printed", ["", "None\n", "null", "Created the machine.", "-oProxyCommand=x", "h:99999"]
)
def test_what_is_no_address_is_refused(printed):
    with pytest.raises(FleetError, match=r"\[USER@\]HOST\[:PORT\] was expected"):
        answer(printed)


def test_host_keys_are_taken_from_anywhere_in_the_output():
    node, keys = answer("ssh-ed25519 AAAAone root@ip\nhost\nhost ecdsa-sha2-nistp256 AAAAtwo=\n")
    assert keys == ["ssh-ed25519 AAAAone", "ecdsa-sha2-nistp256 AAAAtwo="]
    assert (node.host, node.known_hosts) == ("host", "/run/known_hosts")


def test_a_command_that_is_overdue_is_ended_with_its_children(tmp_path):
    pool = dataclasses.replace(
        POOL, folder=str(tmp_path), start="sleep 600 & echo $! > pid; mv pid child; wait"
    )
    order = PoolOrder(run="run", pool=pool, ssh_config=None, demand=Demand(), controller=(0, 0), written=0)
    with pytest.raises(FleetError, match="`start` did not end in time"):
        run_command("start", order, MACHINE, (tmp_path / "child").exists)
    wait_until(lambda: not identify(int((tmp_path / "child").read_text())), "the child to end")
