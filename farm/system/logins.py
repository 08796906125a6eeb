"""Finds the logins of URLs in any text, for logs on a node and for all that the controller shows."""

import re
from typing import List
from urllib.parse import unquote

LONGEST_LOGIN = 4200

# People paste passwords unescaped. One with a slash shows by what follows its colon not being a port.
_PLAIN = r"[^/\s]{1,4000}(?=@)|[^/\s:\[]{0,200}:(?!(?:\d*|\$[\w{}]+)[/\\\"',])[^\s@]{1,4000}(?=@)"
_QUOTED = r"(?:(?!%2f)[^/\s&]){1,4000}(?=%40)"
_LOGIN = re.compile(rf"(://|:\\/\\/|%3a%2f%2f)((?<=/)(?:{_PLAIN})|(?<=f){_QUOTED})", re.ASCII | re.IGNORECASE)


def logins_in(text: str) -> List[str]:
    """Each as it was typed, and its password alone, as typed and as a program would use it."""
    logins = [login for _, login in _LOGIN.findall(text)]
    passwords = [login.partition(":")[2] for login in logins]
    return [*logins, *passwords, *map(unquote, passwords)]


def mask_logins(text: str) -> str:
    """Also in URLs as JSON escapes them, and in those that are quoted inside another."""
    return _LOGIN.sub(r"\1...", text) if "@" in text or "%40" in text else text
