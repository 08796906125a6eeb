"""Sizes, durations and counts, as people type and read them."""

import re

_NUMBER = r"(\d{1,20}(?:\.\d{1,20})?)\s*"
_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
    **dict.fromkeys(["d", "day", "days"], 86400),
}


def parse_size(text: str) -> int:
    """Bytes in `10GiB`, `10G` (both binary), `10 GB` (decimal) or `1024`."""
    match = re.fullmatch(_NUMBER + r"(?:([kmgtp])(i?b?)|b)?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 500MiB or 10GiB")
    number, prefix, suffix = match.groups()
    base = 1000 if suffix == "b" else 1024
    return int(float(number) * base ** ("kmgtp".index(prefix) + 1 if prefix else 0))


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `20 min`, `1h30m` or `7d`. A bare number is refused, since its unit is a guess."""
    part = _NUMBER + r"([a-z]+)\s*"
    typed = text.strip().lower()
    parts = re.findall(part, typed) if re.fullmatch(f"(?:{part})+", typed) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration such as 90s, 20m, 1h30m or 7d")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def format_duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def counted(number: int, noun: str) -> str:
    """Such as `1 cell` or `1,200 actions`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
