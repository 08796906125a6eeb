"""How `ssh` would reach a node.

OpenSSH itself reads the configuration, because paramiko's parser ignores `Include` and misreads `Match`.
"""

import getpass
import hashlib
import os
import re
import shlex
import socket
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from farm.config.fleet import NodeSpec
from farm.errors import BadInput, FleetError

SILENCE_LIMIT = 20
"""Seconds without a byte from a node, after which it counts as lost."""
SSH_FAILED = 255


@dataclass(frozen=True, kw_only=True)
class SshSettings:
    """OpenSSH would reach the node with these settings, as `ssh -G` reports them."""

    node: str
    command: tuple[str, ...]
    """What a person would type to get there."""
    host: str
    port: int
    user: str
    proxy: tuple[str, ...]
    """A command whose stdin and stdout lead to the node's sshd. Empty for a direct connection."""
    first_hop: str
    known_as: str
    """The node's name in known_hosts files."""
    user_known_hosts: tuple[str, ...]
    global_known_hosts: tuple[str, ...]
    strictness: str
    identity_files: tuple[str, ...]
    certificate_files: tuple[str, ...]
    identities_only: bool
    agent: str | None
    environment: tuple[tuple[str, str], ...]
    connect_timeout: int
    """Seconds until the node's first byte. A proxy may wait long, as for a Slurm allocation."""

    @property
    def liveness(self) -> tuple[str, ...]:
        """The same limits, as options for OpenSSH's client."""
        return (
            f"-oConnectTimeout={self.connect_timeout}",
            "-oServerAliveInterval=5",
            "-oServerAliveCountMax=3",
        )

    @property
    def remedy(self) -> str:
        return f"Check that `{shlex.join(self.command)}` works without a question."


def ssh_command(spec: NodeSpec, ssh_config: Path | None, *options: str) -> list[str]:
    chosen = {"-F": ssh_config, "-l": spec.user, "-p": spec.port, "-i": spec.identity_file}
    flags = [word for flag, value in chosen.items() if value for word in (flag, str(value))]
    if spec.known_hosts:
        file = spec.known_hosts.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
        flags += [f'-oUserKnownHostsFile="{file}"', f"-oHostKeyAlias={spec.name}"]
        flags += ["-oStrictHostKeyChecking=accept-new"]
    return ["ssh", *flags, *options, "--", spec.host or spec.name]


def resolve_settings(spec: NodeSpec, ssh_config: Path | None) -> SshSettings:
    try:
        query = subprocess.run(
            ssh_command(spec, ssh_config, "-G", "-T"), stdin=subprocess.DEVNULL, capture_output=True
        )
    except FileNotFoundError:
        remedy = "Install OpenSSH's client (openssh-client). farm asks it how to reach each node."
        raise FleetError("`ssh` is not on this machine's PATH", place=spec.name, remedy=remedy) from None
    if query.returncode != 0:
        cause = f"ssh refuses its settings: {' '.join(query.stderr.decode(errors='replace').split())}"
        raise BadInput(cause, place=spec.name, remedy="Correct the SSH configuration, or the node's `host`.")
    return parse_settings(os.fsdecode(query.stdout), spec, ssh_config)


def parse_settings(text: str, spec: NodeSpec, ssh_config: Path | None) -> SshSettings:
    """Reads what `ssh -G` printed."""
    every: dict[str, list[str]] = defaultdict(list)
    for line in text.splitlines():
        key, _, value = line.partition(" ")
        every[key].append(value)
    one = {key: values[0] for key, values in every.items()}
    host, port = one["hostname"], int(one["port"])
    tokens = _tokens(one, (spec.host or spec.name).rpartition("@")[2])

    def expand(value: str) -> str:
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), value)

    def paths(values: list[str]) -> tuple[str, ...]:
        return tuple(
            os.path.expandvars(expand(os.path.expanduser(path))) for path in values if path != "none"
        )

    def path_list(key: str) -> tuple[str, ...]:
        # ssh prints these unquoted, so a space may as well be part of a name.
        return paths(re.split(r" (?=[/~])", one.get(key, "none")))

    proxy: tuple[str, ...] = ()
    first_hop = f"{host}:{port}"
    if one.get("proxyjump", "none") != "none":
        hops = expand(one["proxyjump"]).split(",")
        proxy, first_hop = _jump_command(hops, host, port, ssh_config), hops[0]
    elif one.get("proxycommand", "none") != "none":
        proxy, first_hop = ("sh", "-c", f"exec {expand(one['proxycommand'])}"), one["proxycommand"]

    agent = one.get("identityagent", "SSH_AUTH_SOCK")
    if agent == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", agent):
        agent = os.environ.get(agent.lstrip("$")) or "none"
    wait = one.get("connecttimeout", "")
    return SshSettings(
        node=spec.name,
        command=tuple(ssh_command(spec, ssh_config)),
        host=host,
        port=port,
        user=one["user"],
        proxy=proxy,
        first_hop=first_hop,
        known_as=one.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        user_known_hosts=path_list("userknownhostsfile"),
        global_known_hosts=path_list("globalknownhostsfile"),
        strictness=one["stricthostkeychecking"],
        identity_files=paths(every["identityfile"]),
        certificate_files=paths(every["certificatefile"]),
        identities_only=one["identitiesonly"] == "yes",
        agent=next(iter(paths([agent])), None),
        environment=tuple(setting.partition("=")[::2] for setting in every["setenv"]),
        connect_timeout=int(wait) if wait.isdigit() and int(wait) else SILENCE_LIMIT,
    )


def _tokens(settings: dict[str, str], alias: str) -> dict[str, str]:
    """The `%` tokens of ssh_config(5), which `ssh -G` leaves in most values."""
    here, host, port, user = socket.gethostname(), settings["hostname"], settings["port"], settings["user"]
    return {
        "%": "%",
        "C": hashlib.sha1(f"{here}{host}{port}{user}".encode(), usedforsecurity=False).hexdigest(),
        "d": os.path.expanduser("~"),
        "h": host,
        "i": str(os.getuid()),
        "k": settings.get("hostkeyalias", alias),
        "L": here.partition(".")[0],
        "l": here,
        "n": alias,
        "p": port,
        "r": user,
        "u": getpass.getuser(),
    }


def _jump_command(hops: list[str], host: str, port: int, ssh_config: Path | None) -> tuple[str, ...]:
    """As ssh does it, so a jump host that needs Kerberos or an open ControlMaster works too."""
    *earlier, last = hops
    user, _, address = last.removeprefix("ssh://").rpartition("@")
    found = re.fullmatch(r"\[(.+)\](?::(\d+))?|([^:]+):(\d+)", address)
    name, number = (found[1] or found[3], found[2] or found[4]) if found else (address, None)
    return (
        "ssh",
        *(["-F", str(ssh_config)] if ssh_config else []),
        *(["-J", ",".join(earlier)] if earlier else []),
        *(["-l", user] if user else []),
        *(["-p", number] if number else []),
        *("-o", "BatchMode=yes", "-W", f"[{host}]:{port}", "--", name),
    )
