"""Who may read and who may write."""

import base64
import contextlib
import enum
import hashlib
import ipaddress
import json
import re
import socket
import ssl
from collections.abc import Iterable, Mapping
from pathlib import Path

from farm.cache.refusals import Unauthenticated
from farm.cache.settings import Address, Settings, Tls
from farm.errors import BadInput

Metadata = Iterable[tuple[str, str | bytes]]

_MAX_FILE = 1 << 20


class Right(enum.IntEnum):
    """What a client may do, with each level including the ones below it."""

    NONE = 0
    READ = 1
    WRITE = 2


class Tokens:
    """Finds a client's right from its token. With no tokens at all, whoever can connect may write."""

    def __init__(self, write: Iterable[str], read: Iterable[str]) -> None:
        # Looked up by hash, so that the time a lookup takes says nothing about a token.
        self._rights = {_hashed(token): Right.READ for token in read}
        self._rights |= {_hashed(token): Right.WRITE for token in write}
        self.required = bool(self._rights)

    def right_of(self, metadata: Metadata) -> Right:
        if not self.required:
            return Right.WRITE
        for name, value in metadata:
            if name == "authorization" and isinstance(value, str):
                scheme, _, token = value.partition(" ")
                if scheme.lower() == "bearer" and (right := self._rights.get(_hashed(token.strip()))):
                    return right
        raise Unauthenticated("this cache wants a valid token: --remote_header='authorization=Bearer TOKEN'")

    def right_over_http(self, authorization: str) -> Right:
        """Browsers, pip and a login in a URL send Basic authentication. Its password is the token."""
        scheme, _, login = authorization.partition(" ")
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                authorization = f"Bearer {base64.b64decode(login).decode().partition(':')[2]}"
        return self.right_of([("authorization", authorization)])


def read_tokens(path: Path) -> tuple[str, ...]:
    """One a line. Blank lines and lines that start with `#` are skipped."""
    data = _read(path)
    tokens = []
    for number, line in enumerate(data.decode(json.detect_encoding(data), "replace").splitlines(), 1):
        if (token := line.strip()) and not token.startswith("#"):
            if not re.fullmatch(r"[!-~]{1,4096}", token):
                remedy = "Write one token a line. `openssl rand -hex 32` makes one."
                raise BadInput(
                    "a token is printable ASCII with no spaces", place=f"{path}:{number}", remedy=remedy
                )
            tokens.append(token)
    if not tokens:
        raise BadInput("it holds no token", place=str(path), remedy="`openssl rand -hex 32` makes one.")
    return tuple(tokens)


def read_tls(tls: Tls) -> tuple[bytes, bytes, bytes | None]:
    """The key, the certificate and the clients' CA."""
    return _read(tls.key), _read(tls.certificate), _read(tls.client_ca) if tls.client_ca else None


def tls_context(tls: Tls) -> ssl.SSLContext:
    """For a server. Its errors say which file is wrong."""
    read_tls(tls)  # `ssl` does not name a file that it cannot read.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.certificate, tls.key, password="")
    except ssl.SSLError as error:
        cause = f"{tls.certificate} and {tls.key} are not a certificate and its key"
        raise BadInput(cause, remedy="Give both as PEM, and the key without a passphrase.") from error
    try:
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except ssl.SSLError as error:
        remedy = "Give the certificate of the authority that signs your clients', as PEM."
        raise BadInput("it holds no certificate", place=str(tls.client_ca), remedy=remedy) from error
    return context


def check_exposure(settings: Settings) -> None:
    """Whoever can write to a cache can run code on everyone who reads it."""
    if not settings.allow_insecure:
        addresses = {"--listen": settings.listen, "--http-listen": settings.http_listen}
        check_listeners("the cache", addresses, settings.tls, (*settings.write_tokens, *settings.read_tokens))


def check_listeners(
    server: str, by_flag: Mapping[str, Address | None], tls: Tls | None, tokens: tuple[str, ...]
) -> None:
    """Refuses an address beyond loopback, unless the server has TLS and knows its clients."""
    lacking = [] if tls else ["--tls-cert and --tls-key"]
    lacking += [] if tokens or (tls and tls.client_ca) else ["--token-file or --client-ca"]
    for flag, address in by_flag.items():
        if lacking and address and not _is_loopback(address, flag):
            raise BadInput(
                f"{address} is beyond loopback, where {server} needs TLS and a way to know its clients",
                place=flag,
                remedy=f"Add {', and '.join(lacking)}. On a network that you trust, pass --allow-insecure.",
            )


def _is_loopback(address: Address, flag: str) -> bool:
    try:
        found = socket.getaddrinfo(address.host, address.port)
    except (OSError, UnicodeError) as error:
        remedy = "Give an address of this machine, such as 127.0.0.1:9092."
        raise BadInput(f"cannot resolve {address.host!r}", place=flag, remedy=remedy) from error
    return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE + 1)
    except OSError as error:
        remedy = "Check the path and its permissions."
        raise BadInput(error.strerror or str(error), place=str(path), remedy=remedy) from error
    if len(data) > _MAX_FILE:
        raise BadInput("it is over 1 MiB", place=str(path), remedy="Check that this is the right file.")
    return data


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
