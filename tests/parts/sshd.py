"""A real sshd on loopback, with throw-away keys, that stands for any number of nodes."""

import contextlib
import getpass
import json
import os
import socket
import subprocess
import sys
import uuid
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.parts import conda
from tests.parts.cable import Cable
from tests.parts.loopback import free_port, wait_until

BUILDER_UID = 54321
PYTHON = Path(sys.base_prefix)


@contextlib.contextmanager
def sshd(folder, names=("node1",), *, isolated=False, settings=()):
    """Each name is an SSH alias with its own key, HOME and network path.

    `isolated` runs the server as an unprivileged user, in a network namespace that reaches nothing else. That
    user can read `folder`. `settings` are lines for sshd_config.
    """
    server = Sshd(Path(folder), names, isolated, settings)
    try:
        server.start()
        yield server
    finally:
        server.stop()


def make_key(path):
    """Writes a key pair, and returns the public half."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    path.touch(0o600)
    path.write_bytes(private)
    public = serialization.ssh.serialize_ssh_public_key(key.public_key()).decode()
    Path(f"{path}.pub").write_text(public + "\n")
    return public


class Sshd:
    def __init__(self, folder, names, isolated, settings):
        self.folder = folder.absolute()
        self.prefix = conda.install("openssh")
        self.user = "builder" if isolated and os.geteuid() == 0 else getpass.getuser()
        self.port = free_port()
        """sshd's own, which `freeze` and `drop` do not affect. When isolated, it is not reachable."""
        self.ports = {}
        """Where each alias leads."""
        self.ssh_config = self.folder / "ssh_config"
        self.known_hosts = self.folder / "known_hosts"
        self.authorized_keys = self.folder / "authorized_keys"
        self.host_key = self.folder / "host_key"
        self.log = self.folder / "sshd.log"
        self._names = names
        self._door = f"\0farm-tests-{uuid.uuid4()}" if isolated else None
        self._exposed = [self.folder, self.prefix, PYTHON]
        self._process = None
        self._cables = {}
        self._write_server_files(settings)

    def home(self, name):
        return self.folder / "homes" / name

    def key(self, name):
        return self.folder / "keys" / name

    def start(self):
        self.log.write_text("")
        self._process = self._launch()
        wait_until(lambda: "Server listening" in self.log.read_text() or self._process.poll(), "sshd")
        assert self._process.poll() is None, self.log.read_text()
        is_first = not self.ports
        for name in self._names:
            listener = socket.create_server(("127.0.0.1", self.ports.get(name, 0)))
            self.ports[name] = listener.getsockname()[1]
            self._cables[name] = Cable(listener, self._connect)
        if is_first:
            self._write_client_files()

    def stop(self):
        """Ends the server and every connection. What was started detached goes on."""
        while self._cables:
            self._cables.popitem()[1].close()
        if self._process:
            self._process.terminate()
            self._process.wait()

    def connections(self, name):
        """How many have been made to this alias."""
        return self._cables[name].accepted

    def drop(self):
        """Breaks every live connection."""
        for name in self._names:
            self._cables[name].drop()

    def freeze(self, name):
        """A partition: nothing passes, and neither side is told, until `thaw`."""
        self._cables[name].freeze()

    def thaw(self, name):
        self._cables[name].thaw()

    def strand(self, name):
        """The live connections go silent for good while new ones work, as when a laptop changes networks."""
        self._cables[name].strand()

    def _connect(self):
        if not self._door:
            return socket.create_connection(("127.0.0.1", self.port))
        door = socket.socket(socket.AF_UNIX)
        door.connect(self._door)
        return door

    def _launch(self):
        command = [str(self.prefix / "bin/sshd"), "-D", "-e", "-f", str(self.folder / "sshd_config")]
        is_root = os.geteuid() == 0
        with self.log.open("a") as log, socket.socket(socket.AF_UNIX) as door:
            if self._door:
                door.bind(self._door)
                door.listen(128)
            if is_root or self._door:
                plan = {
                    "command": command,
                    "port": self.port,
                    "uid": BUILDER_UID,
                    "door": door.fileno() if self._door else None,
                    "passwd": str(self.folder / "passwd"),
                    "exposed": [str(path) for path in self._exposed],
                }
                spaces = ["--mount"] if is_root else ["--map-current-user", "--keep-caps"]
                spaces += ["--net"] if self._door else []
                command = [
                    "unshare",
                    *spaces,
                    sys.executable,
                    "-m",
                    "tests.parts.sshd_host",
                    json.dumps(plan),
                ]
            return subprocess.Popen(
                command,
                cwd=Path(__file__).parents[2],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[door.fileno()],
                start_new_session=True,
            )

    def _write_server_files(self, settings):
        for name in ("keys", "bin"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "bin/python3").symlink_to(PYTHON / "bin/python3")
        make_key(self.host_key)
        with self.authorized_keys.open("w") as authorized:
            for name in self._names:
                self.home(name).mkdir(parents=True)
                authorized.write(f'environment="HOME={self.home(name)}" {make_key(self.key(name))}\n')
        lines = [
            *settings,
            f"ListenAddress 127.0.0.1:{self.port}",
            f'HostKey "{self.host_key}"',
            f'AuthorizedKeysFile "{self.authorized_keys}"',
            f'SetEnv "PATH={self.folder}/bin:/usr/local/bin:/usr/bin:/bin"',
            # sshd starts in the account's real home, whatever HOME says.
            'ForceCommand cd; exec /bin/sh -c "${SSH_ORIGINAL_COMMAND:-exec bash}"',
            "PermitUserEnvironment HOME",
            "PermitUserRC no",
            "PidFile none",
            "StrictModes no",
            "PrintMotd no",
            "PrintLastLog no",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "PerSourcePenalties no",
        ]
        (self.folder / "sshd_config").write_text("\n".join(lines) + "\n")
        if os.geteuid() == 0:
            self._write_accounts()

    def _write_accounts(self):
        """The server's own /etc/passwd, so that the machine's needs no new accounts."""
        accounts = [
            f"root:*:0:0::{self.folder}/homes:/bin/bash",
            "sshd:*:65533:65534::/var/empty:/bin/false",
            f"builder:*:{BUILDER_UID}:{BUILDER_UID}::{self.folder}/homes:/bin/bash",
        ]
        (self.folder / "passwd").write_text("\n".join(accounts) + "\n" + Path("/etc/passwd").read_text())
        if self._door:
            self.folder.chmod(0o755)
            for path in (self.host_key, *map(self.home, self._names)):
                os.chown(path, BUILDER_UID, BUILDER_UID)
        else:
            Path("/var/empty").mkdir(mode=0o755, exist_ok=True)  # Root's sshd confines itself there.

    def _write_client_files(self):
        public = Path(f"{self.host_key}.pub").read_text()
        ports = [self.port, *self.ports.values()]
        self.known_hosts.write_text("".join(f"[127.0.0.1]:{port} {public}" for port in ports))
        hosts = [
            f'Host {name}\n  HostName 127.0.0.1\n  Port {port}\n  IdentityFile "{self.key(name)}"\n'
            for name, port in self.ports.items()
        ]
        defaults = [
            f"User {self.user}",
            f'UserKnownHostsFile "{self.known_hosts}"',
            "GlobalKnownHostsFile /dev/null",
            "IdentitiesOnly yes",
            "IdentityAgent none",
            "UpdateHostKeys no",
            "BatchMode yes",
        ]
        self.ssh_config.write_text("".join(hosts) + "Host *\n" + "".join(f"  {line}\n" for line in defaults))
