"""Logs in with the keys that `ssh` would offer: the agent's, key files, and certificates for either."""

import contextlib
import copy
import os
import shlex
import socket
from collections.abc import Iterator

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import PublicBlob

from farm.errors import LoginRefused
from farm.nodes.transports.ssh.settings import SshSettings

AGENT_TIMEOUT = 60
"""Long enough to touch a hardware key."""


class NoKeyAccepted(LoginRefused):
    """The node took none of the keys that paramiko can offer."""


class Identities:
    """What paramiko calls an authentication strategy."""

    def __init__(self, settings: SshSettings) -> None:
        self._settings = settings
        self._unusable: list[str] = []

    def authenticate(self, transport: paramiko.Transport) -> None:
        offered = 0
        with contextlib.closing(_Agent(self._settings.agent)) as agent:
            for key in self._keys(agent):
                offered += 1
                try:
                    transport.auth_publickey(self._settings.user, key)
                except paramiko.SSHException:
                    if not transport.is_active():
                        if offered == 1:
                            raise
                        break  # sshd hangs up after MaxAuthTries.
                if transport.is_authenticated():
                    return
        remedy = (
            f"farm never asks for a password. Make `{shlex.join(self._settings.command)}` work without one"
        )
        if self._unusable:
            remedy += f": `ssh-add {shlex.quote(self._unusable[0])}` unlocks that key"
        elif offered > 5:
            remedy += ": `IdentitiesOnly yes` keeps other keys from using up the attempts"
        cause = f"authentication as {self._settings.user} failed (keys offered: {offered})"
        raise NoKeyAccepted(cause, place=self._settings.node, remedy=remedy + ".")

    def _keys(self, agent: "_Agent") -> Iterator[paramiko.PKey]:
        settings = self._settings
        files = settings.identity_files
        certificates = _public_blobs([*settings.certificate_files, *(f"{file}-cert.pub" for file in files)])
        named = {_bare(blob.key_blob) for blob in _public_blobs([*files, *(f"{file}.pub" for file in files)])}
        held = agent.keys()
        keys: list[paramiko.PKey] = [key for key in held if _bare(key.blob) in named]
        in_agent = {_bare(key.blob) for key in held}
        from_files = [key for key in map(self._load, files) if key]
        keys += [key for key in from_files if _bare(key.asbytes()) not in in_agent & named]
        if not settings.identities_only:
            keys += [key for key in held if _bare(key.blob) not in named]
        for key in keys:
            for certificate in certificates:
                if _bare(certificate.key_blob) == _bare(key.asbytes()):
                    yield _certified(key, certificate)
            yield key

    def _load(self, file: str) -> paramiko.PKey | None:
        if not os.path.exists(file):
            return None
        try:
            key = paramiko.PKey.from_path(file)
        except (OSError, TypeError, ValueError, UnsupportedAlgorithm, paramiko.SSHException):
            self._unusable.append(file)
            return None
        key.public_blob = None
        return key


class _Agent(AgentSSH):
    """paramiko's own knows only SSH_AUTH_SOCK, not `IdentityAgent`."""

    def __init__(self, path: str | None) -> None:
        super().__init__()
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(AGENT_TIMEOUT)
        if path:
            with contextlib.suppress(OSError, paramiko.SSHException):
                self._socket.connect(path)
                self._connect(self._socket)  # type: ignore[attr-defined]

    def keys(self) -> list[paramiko.AgentKey]:
        for key in self.get_keys():
            # Or paramiko offers a certificate's bare key under the certificate's name.
            key.inner_key = None  # type: ignore[attr-defined]
        return list(self.get_keys())

    def close(self) -> None:
        self._socket.close()


def _certified(key: paramiko.PKey, certificate: PublicBlob) -> paramiko.PKey:
    is_held = isinstance(key, paramiko.AgentKey)
    twin = paramiko.AgentKey(key.agent, key.blob) if is_held else copy.copy(key)  # type: ignore[attr-defined]
    twin.public_blob = certificate
    return twin


def _public_blobs(files: list[str]) -> list[PublicBlob]:
    blobs = []
    for file in dict.fromkeys(files):
        with contextlib.suppress(OSError, ValueError):
            blobs.append(PublicBlob.from_file(file))
    return blobs


def _bare(blob: bytes) -> bytes:
    """What a key and its certificates have in common: the key's first fields."""
    message = paramiko.Message(blob)
    kind = message.get_binary()
    if b"-cert-" in kind:
        message.get_binary()  # The nonce.
    return message.get_binary() + (b"" if b"ed25519" in kind else message.get_binary())
