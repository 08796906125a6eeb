"""How a machine is reached. Everything else that farm does there is built on these few calls."""

from collections.abc import Sequence
from typing import Protocol

from farm.config.fleet import Fleet, NodeSpec


class Process(Protocol):
    """A command on a node. Any method raises `NodeLost` if the node stops answering."""

    def write(self, data: bytes) -> None:
        """Raises `BrokenPipeError` if the command no longer reads."""

    def close_input(self) -> None: ...

    def read(self, size: int) -> bytes:
        """Up to `size` bytes of stdout, as soon as there are any; none at its end."""

    def wait(self) -> tuple[int, bytes]:
        """The exit status and the end of stderr."""

    def close(self) -> None: ...


class Connection(Protocol):
    """Safe to share between threads. After `NodeLost`, the next call connects again."""

    def start(self, argv: Sequence[str]) -> Process:
        """The arguments arrive unchanged, and stdout holds nothing that a login shell printed."""

    def close(self) -> None: ...


def connect(spec: NodeSpec, fleet: Fleet) -> Connection:
    # Imported here because paramiko takes a fifth of a second to load, and local runs never need it.
    connection: Connection
    if spec.local:
        from farm.nodes.transports.local import LocalConnection

        connection = LocalConnection()
    else:
        from farm.nodes.transports.ssh.connection import SshConnection

        connection = SshConnection(spec, fleet.ssh_config)
    if spec.slurm_job:
        from farm.nodes.transports.slurm import StepConnection

        connection = StepConnection(spec, connection)
    return connection
