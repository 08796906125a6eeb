"""`mirrors.rewrites`, as a configuration file for Bazel's downloader."""

import re
from collections.abc import Mapping

from farm.errors import BadInput

EVERY_URL = ("http://", "https://")
"""As a prefix, either sends all downloads to a proxy that takes the host as the start of its path."""


def downloader_config(rewrites: Mapping[str, str]) -> str:
    """Bazel tries every rule that matches, in order: here the longest prefix first, the URL itself last."""
    rules = sorted((_rule(*it) for it in rewrites.items()), key=lambda rule: -len(rule[0]))
    # Bazel matches a Java regular expression against the URL without its scheme.
    lines = [f"rewrite {re.escape(prefix)}(.*) {_literal(target)}$1\n" for prefix, target in rules]
    lines += [f"rewrite ({re.escape(prefix)}.*) $1\n" for prefix, _ in rules]
    return "".join(lines)


def _rule(key: str, replacement: str) -> tuple[str, str]:
    prefix = "" if key.strip().lower() in EVERY_URL else _split(key, key)[1]
    scheme, target = _split(replacement, key)
    if not prefix or prefix.endswith("/"):
        target += "" if target.endswith("/") else "/"
    elif target.endswith("/") and "/" not in prefix:
        prefix += "/"
    return prefix, f"{scheme}://{target}" if scheme else target


def _split(url: str, key: str) -> tuple[str, str]:
    scheme, rest = url.strip().split("://", 1) if "://" in url else ("", url.strip())
    if scheme.lower() not in ("", "http", "https") or not re.fullmatch(r"[^\s/]\S*", rest):
        # The target is not shown, since it may hold a password.
        raise BadInput(
            "Bazel can rewrite only from and to http and https URLs, without spaces",
            place=f"mirrors.rewrites: {key}",
            remedy="For files on disk, name their folder in `mirrors.archives`.",
        )
    return scheme.lower(), rest


def _literal(replacement: str) -> str:
    return re.sub(r"[\\$]", r"\\\g<0>", replacement)
