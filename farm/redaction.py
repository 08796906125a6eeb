"""What counts as a secret, wherever farm shows or stores text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from farm.system.logins import logins_in, mask_logins

SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASSW|CREDENTIAL|COOKIE|AUTHORIZATION|(?:^|[\W_])(?:AUTH|(?:API)?KEY)(?:$|[\W_])",
    re.IGNORECASE,
)
SHORTEST_SECRET = 6
"""Masking anything shorter would shred a log."""
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?=([\w-]{1,200})=(?:"([^"]*)|'([^']*)|(?:Bearer |Basic )?([^\s"';&]*)))"""
)
_URL_QUERY = re.compile(r"(://[^\s?]{1,2000}\?)[^\s\]'\"]*[^\s,\]'\"]")
# People paste passwords unescaped. One with a slash shows by what follows its colon not being a port.
_WHOLE_URL_LOGIN = re.compile(r"([\w+.-]+://)([^/]*|[^/:\[]*:(?!\d*/).*)@(.*)", re.DOTALL)


def secrets_among(named: Iterable[tuple[str, str]]) -> list[str]:
    """The lines of the values whose names give them away, longest first."""
    lines = {line for name, value in named if SECRET_NAME.search(name) for line in value.splitlines()}
    return sorted((line for line in lines if len(line) >= SHORTEST_SECRET), key=len, reverse=True)


def secrets_in(variables: Sequence[tuple[str, str]], texts: Iterable[str]) -> list[str]:
    """Those among `variables`, and those that their values and `texts` assign or hold in a URL."""
    named = list(variables)
    for text in {*texts, *(value for _, value in variables)}:
        found = [(name, "".join(value)) for name, *value in _ASSIGNMENT.findall(text)]
        found += [("password", login) for login in logins_in(text)]
        named += [(name, value) for name, value in found if not value.startswith("$")]
    return secrets_among(named)


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Masks `secrets`, and the logins and queries of URLs."""
    for secret in secrets:
        text = text.replace(secret, "***")
    return _URL_QUERY.sub(r"\1...", mask_logins(text))


def redact_all(value: Any, secrets: Sequence[str]) -> Any:
    """`redact` for each text in a value that is to become JSON."""
    if isinstance(value, Mapping):
        return {name: redact_all(it, secrets) for name, it in value.items()}
    if isinstance(value, list | tuple):
        return [redact_all(it, secrets) for it in value]
    return redact(value, secrets) if isinstance(value, str) else value


def redact_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Where a value stands beside its name, even a short one can be masked."""
    return {name: "***" if value and SECRET_NAME.search(name) else value for name, value in env.items()}


def split_login(url: str) -> tuple[str, str]:
    """The URL without its login, and the login as it was typed."""
    found = _WHOLE_URL_LOGIN.fullmatch(url)
    return (found[1] + found[3], found[2]) if found else (url, "")


def redact_url(url: str) -> str:
    """Without a login, a token in the path or a signed query. `redact` has to guess where a URL ends."""
    return re.sub(r"/t/[^/]+(?=/)|\?.*", "", split_login(url)[0]) if "://" in url else url
