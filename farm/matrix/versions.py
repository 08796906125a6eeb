"""Versions of tools as workflows spell them: `cu126`, `cpu`, `cp311`, or under `python-version`."""

import re

from farm.config.toolchain_key import NONE
from farm.documents.tree import Text

TOOL_AXES = ("python", "cuda", "cudnn", "bazel")
_TOOL_AXIS = re.compile(rf"(?:.*\.)?({'|'.join(TOOL_AXES)})(?:[-_.]?ver(?:sion)?)?", re.IGNORECASE)
_PYTHON = re.compile(r"[23](\.(\d+|x)){0,2}((a|b|rc)\d+)?[tx]?")


def tool_meant_by(axis: str) -> str | None:
    """The tool that an axis such as `python-version`, `CUDA_VERSION` or `config.cuda` is named after."""
    match = _TOOL_AXIS.fullmatch(axis)
    return match[1].lower() if match else None


def looks_like_version(tool: str, typed: str) -> bool:
    word = _untagged(tool, typed)
    return word[:1].isdigit() or word.lower() == NONE


def tool_version(tool: str, typed: Text) -> Text:
    """Reads a wheel's tag as the version that it stands for, and refuses a version that cannot exist."""
    version = _untagged(tool, typed)
    if meant := _meant(tool, version.strip().removeprefix("v")):
        raise typed.place.error(f"{str(typed)!r} is not a version of {tool}", f"Did you mean `{meant}`?")
    return typed if version == typed else Text(version, typed.place)


def _untagged(tool: str, typed: str) -> str:
    word = typed.strip().lower()
    if tool == "cuda" and word == "cpu":
        return NONE
    if tool == "cuda" and (
        tag := re.fullmatch(r"cu(?:da)?[-_]?(1\d|[7-9])(?:\.?(\d)|((?:\.\d+){2}))?", word)
    ):
        return tag[1] + (f".{tag[2]}" if tag[2] else tag[3] or "")
    if tool == "python" and (tag := re.fullmatch(r"(?:cp|py|python)([23])\.?(\d{1,2}t?)", word)):
        return f"{tag[1]}.{tag[2]}"
    return typed


def _meant(tool: str, version: str) -> str | None:
    if tool == "cuda" and (run_together := re.fullmatch(r"(1\d|[7-9])[-_]?(\d)(\d?)", version)):
        return ".".join(filter(None, run_together.groups()))
    if tool != "python" or _PYTHON.fullmatch(version):
        return None
    if not (start := re.fullmatch(r"([23])\.?(\d+(?:\.\d+)?)(.*)", version)):
        return None
    return f"{start[1]}.{start[2]}" + ("t" if re.search(r"^t|nogil|free", start[3]) else "")
