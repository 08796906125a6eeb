"""Whatever works for `ssh` works for farm, and what `ssh` refuses, farm refuses."""

import os
import shutil
import subprocess

import pytest

from farm.config.fleet import NodeSpec
from farm.errors import BadInput, FleetError, NodeLost
from farm.nodes.transports.ssh.settings import resolve_settings
from tests.parts.commands import run
from tests.parts.loopback import free_port, wait_until
from tests.parts.sshd import make_key

WORKS = (0, b"", b"")


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *map(str, arguments)], check=True, capture_output=True)


def refusal(connection):
    with pytest.raises(FleetError) as caught:
        run(connection, "true")
    assert not isinstance(caught.value, NodeLost)
    return caught.value


def authorize(server, line, options=""):
    server.authorized_keys.write_text(f'{options}environment="HOME={server.home("node1")}" {line}\n')


@pytest.fixture
def agent(stack, tmp_path_factory):
    """Adds keys to an agent, and gives the settings that use it."""
    socket = tmp_path_factory.mktemp("agent") / "s"
    process = stack.enter_context(
        subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL)
    )
    stack.callback(process.terminate)
    wait_until(socket.exists, "the agent")

    def add(key):
        env = os.environ | {"SSH_AUTH_SOCK": str(socket)}
        subprocess.run(["ssh-add", "-q", key], env=env, check=True)
        key.unlink()
        return f"IdentityAgent {socket}\n"

    return add


@pytest.fixture(autouse=True)
def paramiko_alone(request, monkeypatch):
    """Or OpenSSH's client would step in, and hide a fault."""
    if "control_master" not in request.node.name:
        monkeypatch.setattr("farm.nodes.transports.ssh.connection.ClientLink.can_log_in", lambda self: False)


def test_a_changed_host_key_is_refused_even_when_new_ones_are_accepted(server, dial, tmp_path):
    server.known_hosts.write_text(f"[127.0.0.1]:{server.ports['node1']} {make_key(tmp_path / 'other')}\n")
    error = refusal(dial(server, first="StrictHostKeyChecking accept-new"))
    assert "has changed" in error.cause
    assert "ssh-keygen -R" in error.remedy


def test_an_unknown_host_is_refused_unless_the_configuration_accepts_new_ones(server, dial):
    server.known_hosts.write_text("# no line end")
    assert "is not known" in refusal(dial(server)).cause
    assert run(dial(server, first="StrictHostKeyChecking accept-new"), "true") == WORKS
    assert subprocess.call(["ssh", "-F", server.ssh_config, "node1", "true"]) == 0


def test_hashed_names_wildcards_and_aliases_in_known_hosts_are_understood(server, dial):
    keygen("-H", "-f", server.known_hosts)
    assert run(dial(server), "true") == WORKS
    server.known_hosts.write_text(f"*.farm.test {server.host_key.with_suffix('.pub').read_text()}")
    assert run(dial(server, first="HostKeyAlias a.farm.test"), "true") == WORKS


def test_a_revoked_host_key_is_refused(server, dial):
    with server.known_hosts.open("a") as known_hosts:
        known_hosts.write(f"@revoked * {server.host_key.with_suffix('.pub').read_text()}")
    assert "revoked" in refusal(dial(server)).cause


def test_a_server_with_several_keys_is_asked_for_the_known_one(serve, dial, tmp_path):
    keygen("-t", "rsa", "-b", 2048, "-N", "", "-f", tmp_path / "rsa")
    server = serve(settings=[f"HostKey {tmp_path}/rsa"])
    server.known_hosts.write_text(f"* {(tmp_path / 'rsa.pub').read_text()}")
    assert run(dial(server), "true") == WORKS


def test_a_host_certificate_counts_only_for_its_names_and_from_its_authority(serve, dial, tmp_path):
    authority = make_key(tmp_path / "ca")
    make_key(tmp_path / "host")
    keygen("-s", tmp_path / "ca", "-h", "-I", "host", "-n", "127.0.0.1", tmp_path / "host.pub")
    server = serve(settings=[f"HostKey {tmp_path}/host", f"HostCertificate {tmp_path}/host-cert.pub"])
    server.known_hosts.write_text(f"@cert-authority * {authority}\n")
    assert run(dial(server), "true") == WORKS
    assert "is not known" in refusal(dial(server, first="HostKeyAlias elsewhere")).cause
    server.known_hosts.write_text(f"@cert-authority * {make_key(tmp_path / 'other')}\n")
    assert "is not known" in refusal(dial(server)).cause


def test_include_match_final_and_proxyjump_none_are_read_as_ssh_reads_them(serve, dial, tmp_path):
    server = serve(settings=["AcceptEnv LC_*"])
    shutil.copy(server.key("node2"), tmp_path / "127.0.0.1.key")
    (tmp_path / "included").write_text(
        f"Host builder\n HostName 127.0.0.1\n Port {server.port}\n ProxyJump none\n"
        f" IdentityFile {tmp_path}/%h.key\n SetEnv LC_FARM=1\n"
    )
    first = f"Include {tmp_path}/included\nMatch final all\n Compression no\nHost *\n ProxyJump node1"
    answer = run(dial(server, "builder", first), "printenv", "HOME", "LC_FARM")[1]
    assert answer == f"{server.home('node2')}\n1\n".encode()


def test_the_fleet_file_overrides_the_configuration(server, dial):
    spec = {"host": "127.0.0.1", "port": server.port, "identity_file": str(server.key("node2"))}
    assert run(dial(server, "any", **spec), "pwd")[1] == f"{server.home('node2')}\n".encode()


def test_a_broken_configuration_is_bad_input_with_its_line(server, dial):
    with pytest.raises(BadInput, match="line 1: Bad configuration option: hostnam"):
        run(dial(server, first="HostNam x"), "true")


def test_a_refused_key_is_not_a_lost_node(server, dial):
    server.authorized_keys.write_text("")
    assert "authentication" in refusal(dial(server)).cause


def test_a_locked_key_is_named(server, dial):
    keygen("-p", "-a", 1, "-N", "a passphrase", "-f", server.key("node1"))
    assert f"ssh-add {server.key('node1')}" in refusal(dial(server)).remedy


def test_the_agent_offers_only_the_named_key_when_told_so(server, dial, agent):
    agent(server.key("node2"))
    first = agent(server.key("node1"))
    assert run(dial(server, first=first), "pwd")[1] == f"{server.home('node1')}\n".encode()


@pytest.mark.parametrize("kind", ["ed25519", "rsa"])
@pytest.mark.parametrize("place", ["beside the key", "in the agent", "beside a key that the agent holds"])
def test_a_user_certificate_logs_in(server, dial, agent, tmp_path, kind, place):
    key = tmp_path / "key"
    keygen("-t", kind, "-b", 2048, "-N", "", "-f", key)
    authorize(server, make_key(tmp_path / "ca"), "cert-authority,")
    first = f"IdentityFile {key}\n"
    if place == "beside a key that the agent holds":
        first += agent(key)
    keygen("-s", tmp_path / "ca", "-I", "user", "-n", server.user, f"{key}.pub")
    if place == "in the agent":
        first = agent(key) + "IdentitiesOnly no"
    assert run(dial(server, first=first), "true") == WORKS


def test_an_open_control_master_serves_where_no_key_does(server, dial, stack, tmp_path_factory):
    socket = tmp_path_factory.mktemp("master") / "s"
    master = stack.enter_context(subprocess.Popen(["ssh", "-F", server.ssh_config, "-NMS", socket, "node1"]))
    stack.callback(master.terminate)
    wait_until(socket.exists, "the master")
    server.authorized_keys.write_text("")
    connection = dial(server, first=f"ControlPath {socket}")
    assert run(connection, "sh", "-c", "echo out; echo err >&2; exit 7") == (7, b"out\n", b"err\n")
    process = connection.start(["sh", "-c", "echo up; exec cat"])
    assert process.read(9) == b"up\n"
    server.drop()
    with pytest.raises(NodeLost):
        process.read(9)


def test_jump_hosts_chain_and_proxy_commands_get_their_tokens(serve, dial):
    server = serve("node1", "outer", "inner")
    assert run(dial(server, first="Host node1\n ProxyJump outer,inner"), "true") == WORKS
    assert server.log.read_text().count("Accepted publickey") == 3
    first = f"ProxyCommand ssh -F {server.ssh_config} -W %h:%p outer"
    assert run(dial(server, first=first), "true") == WORKS
    assert server.log.read_text().count("Accepted publickey") == 5


@pytest.mark.parametrize(
    ("hop", "meant"),
    [
        ("alice@corp.example@bastion", {"user alice@corp.example", "hostname bastion", "port 22"}),
        ("[fd00::1]:2222", {"hostname fd00::1", "port 2222"}),
        ("gw+site", {"hostname gw+site", "port 22"}),
    ],
)
def test_a_hop_that_fits_no_url_is_understood_as_ssh_understands_it(hop, meant, tmp_path):
    (tmp_path / "config").write_text(f"Host node1\n ProxyJump {hop}\n")
    ssh, *arguments = resolve_settings(NodeSpec(name="node1"), tmp_path / "config").proxy
    assert meant <= set(subprocess.check_output([ssh, "-G", *arguments], text=True).splitlines())


def test_a_jump_host_that_refuses_is_not_a_lost_node(server, dial):
    server.key("node2").unlink()
    assert "Permission denied" in refusal(dial(server, first="Host node1\n ProxyJump node2")).cause


@pytest.mark.parametrize("first", ["", "Host node1\n ProxyJump node2"])
def test_a_closed_port_is_a_lost_node(server, dial, first):
    with pytest.raises(NodeLost, match="refused"):
        run(dial(server, first=first, port=free_port()), "true")


@pytest.mark.parametrize("spoil", ["key", "host key"])
def test_a_connection_that_was_refused_does_not_dial_again(server, dial, spoil):
    make_key(server.key("node1")) if spoil == "key" else server.known_hosts.write_text("")
    connection = dial(server)
    first, dialled = refusal(connection), wait_until(lambda: server.connections("node1"), "the log")
    assert [refusal(connection) for _ in range(3)] == [first] * 3
    assert server.connections("node1") == dialled
