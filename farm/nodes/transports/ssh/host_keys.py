"""Checks a node's key as `ssh` does. fabric alone accepts any key."""

import base64
import contextlib
import os
import shlex
import subprocess
import time
from dataclasses import dataclass

import paramiko
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from farm.errors import LoginRefused
from farm.nodes.transports.ssh.settings import SshSettings

CERTIFICATE = "-cert-v01@openssh.com"


class UnknownHost(LoginRefused):
    """No file has a key for the node, and the settings accept no new one."""


@dataclass(frozen=True, kw_only=True)
class KnownKey:
    """A known_hosts file lists this key for the node."""

    marker: str
    """Empty, `@cert-authority` or `@revoked`."""
    key: str
    """Its type, a space and its base64."""
    file: str


class KnownHosts(paramiko.MissingHostKeyPolicy):
    """paramiko is told of no keys, so it asks this policy about every one."""

    def __init__(self, settings: SshSettings) -> None:
        self._settings = settings
        files = filter(os.path.isfile, settings.user_known_hosts + settings.global_known_hosts)
        self._known = [key for file in files for key in _look_up(settings.known_as, file)]

    def order(self, algorithms: tuple[str, ...]) -> tuple[str, ...]:
        """A server has several keys, and must be asked for one that can be checked."""
        types = {known.key.split()[0] for known in self._marked("")}
        plain = sorted(algorithms, key=lambda name: ("ssh-rsa" if "rsa" in name else name) not in types)
        certified = [name + CERTIFICATE for name in plain] if self._marked("@cert-authority") else []
        return (*certified, *plain)

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        settings = self._settings
        offered = f"{key.get_name()} {key.get_base64()}"
        authority = _authority(key, settings.known_as)
        if any(known.key in (offered, authority) for known in self._marked("@revoked")):
            raise self._refusal(f"its host key {key.fingerprint} is revoked", "Ask the node's administrator.")
        trusted = self._marked("")
        if offered in {known.key for known in trusted}:
            return
        if authority in {known.key for known in self._marked("@cert-authority")}:
            return
        if trusted and settings.strictness != "false":
            forget = shlex.join(["ssh-keygen", "-R", settings.known_as, "-f", trusted[0].file])
            raise self._refusal(
                f"its host key has changed, and is now {key.fingerprint}",
                f"Someone may be in between. If the node was reinstalled, run `{forget}`, then log in once.",
            )
        if settings.strictness not in ("false", "accept-new"):
            raise UnknownHost(
                f"its host key {key.fingerprint} is not known",
                place=settings.node,
                remedy=f"Run `{shlex.join(settings.command)}` once to check and accept it, "
                "or set `StrictHostKeyChecking accept-new` in the SSH configuration.",
            )
        if not trusted and settings.user_known_hosts:
            _remember(f"{settings.known_as} {offered}", settings.user_known_hosts[0])

    def _marked(self, marker: str) -> list[KnownKey]:
        return [known for known in self._known if known.marker == marker]

    def _refusal(self, cause: str, remedy: str) -> LoginRefused:
        return LoginRefused(cause, place=self._settings.node, remedy=remedy)


def _look_up(name: str, file: str) -> list[KnownKey]:
    """ssh-keygen knows hashed names, wildcards and negations."""
    query = ["ssh-keygen", "-F", name, "-f", file]
    found = subprocess.run(query, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout
    keys = []
    for words in (line.split() for line in found.splitlines() if line.strip() and not line.startswith("#")):
        marker = words.pop(0) if words[0].startswith("@") else ""
        if len(words) >= 3:
            keys.append(KnownKey(marker=marker, key=" ".join(words[1:3]), file=file))
    return keys


def _authority(key: paramiko.PKey, known_as: str) -> str | None:
    """The key that signed this host's certificate, if there is one and it is valid for the host now."""
    if not key.public_blob:
        return None
    text = key.public_blob.key_type.encode() + b" " + base64.b64encode(key.public_blob.key_blob)
    name = known_as[1:].rpartition("]:")[0] if known_as.startswith("[") else known_as
    with contextlib.suppress(ValueError, InvalidSignature, UnsupportedAlgorithm):
        certificate = serialization.load_ssh_public_identity(text)
        if (
            isinstance(certificate, serialization.SSHCertificate)
            and certificate.type == serialization.SSHCertificateType.HOST
            and certificate.valid_after <= time.time() < certificate.valid_before
            and (not certificate.valid_principals or name.encode() in certificate.valid_principals)
            and not certificate.critical_options
        ):
            certificate.verify_cert_signature()
            return serialization.ssh.serialize_ssh_public_key(certificate.signature_key()).decode()
    return None


def _remember(line: str, file: str) -> None:
    with contextlib.suppress(OSError):  # ssh, too, goes on when it cannot write the file.
        os.makedirs(os.path.dirname(file) or ".", mode=0o700, exist_ok=True)
        with open(file, "a+b") as known_hosts:
            known_hosts.seek(max(0, known_hosts.tell() - 1))
            separator = "" if known_hosts.read(1) in (b"", b"\n") else "\n"
            known_hosts.write(f"{separator}{line}\n".encode())
