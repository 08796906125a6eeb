import contextlib

import pytest

from farm.config.fleet import NodeSpec
from farm.nodes.transports.ssh.connection import SshConnection
from tests.parts.sshd import sshd


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, tmp_path):
    def serve(*names, **options):
        return stack.enter_context(sshd(tmp_path / "sshd", names or ("node1", "node2"), **options))

    return serve


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def dial(stack):
    """A connection, with `first` put before the server's own SSH configuration."""

    def dial(server, name="node1", first="", **spec):
        config = server.folder / "edited_config"
        config.write_text(f"{first}\nHost *\n{server.ssh_config.read_text()}")
        return stack.enter_context(contextlib.closing(SshConnection(NodeSpec(name=name, **spec), config)))

    return dial
