"""The `toolchain:` key, which matrices, recipes and the fleet file share."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated

from farm.config.tools import ToolSpec
from farm.documents.shapes import TEXT, TEXTS, Shape, declared, named
from farm.documents.suggest import suggest
from farm.documents.tree import Text

NONE = "none"
"""In place of a version: do without a tool that a recipe would bring."""

_NVIDIA = ("nvidia", "conda", "system")
SOURCES = {
    "bazel": ("bazelisk", "conda", "system"),
    "cuda": _NVIDIA,
    "cudnn": _NVIDIA,
    "nccl": _NVIDIA,
    "tensorrt": _NVIDIA,
    "gcc": ("conda", "system"),
    "clang": ("conda", "system"),
    "python": ("conda", "system"),
}
_PATH = re.compile(r"^[.~]|/|\.(run|deb|tar|tgz|txz|gz|xz|bz2|zst|zip)$")
_VERSION = re.compile(r"[0-9]+(\.[0-9x]+)*([a-z-][\w.-]*)?")
_LIMIT = r" *(?:[<>]=?|[=!]=) *\d[\w.]*"
_PROGRAM = re.compile(
    rf"([a-z0-9_][\w.+-]*)(?:(?: +| *= *)(\d[\w.]*?)(?:\.[x*])?|({_LIMIT}(?:,{_LIMIT})*))?", re.ASCII
)


@dataclass(frozen=True, kw_only=True)
class ToolEntry:
    """This is one tool under `toolchain:`, as written, with its variables not yet filled in."""

    version: Annotated[Text | None, TEXT.about("Such as 12.6, which means the newest 12.6.x; or none.")] = (
        None
    )
    from_: Annotated[
        Text | None, TEXT.about("nvidia, conda, system, bazelisk, an installed folder, an archive or a URL.")
    ] = None
    sha256: Annotated[Text | None, TEXT.about("The checksum of the archive or URL.")] = None
    parts: Annotated[
        tuple[Text, ...], TEXTS.about("CUDA libraries beyond the compiler and runtime, such as cublas.")
    ] = ()
    at_least: Annotated[
        Text | None, TEXT.about("For gcc and clang: the oldest version that can build the project.")
    ] = None


PROGRAMS = "programs"
"""The key that lists programs. Its entry holds them as `parts`, so that the layers' lists add up."""

TOOLS: dict[str, Shape[ToolEntry]] = {
    **dict.fromkeys(SOURCES, declared(ToolEntry, short="version")),
    PROGRAMS: TEXTS.about(
        "conda-forge's packages for the PATH of steps and actions, such as rsync or patchelf>=0.14."
    ).then(lambda listed: ToolEntry(parts=listed)),
}
TOOLCHAIN = named(TOOLS)


def names_a_source(tool: str, short_form: str) -> bool:
    """A tool's short form is either its version or its source."""
    return short_form in SOURCES[tool] or bool(_PATH.search(short_form))


def read_want(
    tool: str, entry: ToolEntry, fill: Callable[[Text], Text] = lambda text: text
) -> ToolSpec | None:
    """What `entry` asks for, or None if it says `none`. `fill` fills in a text's variables."""
    version, source, sha256 = (text and fill(text) for text in (entry.version, entry.from_, entry.sha256))
    if version and version.lower() == NONE:
        return None
    if version and names_a_source(tool, version):
        version, source = None, version
    if sha256 and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
        raise sha256.place.error("`sha256` is not 64 hexadecimal digits", "Paste what sha256sum prints.")
    return ToolSpec(
        version=_version(tool, version) if version else None,
        source=_source(tool, source) if source else None,
        sha256=sha256.lower() if sha256 else None,
        parts=tuple(dict.fromkeys(part.lower() for part in map(fill, entry.parts) if part)),
        at_least=_at_least(tool, bound) if (bound := entry.at_least and fill(entry.at_least)) else None,
    )


def read_programs(listed: Iterable[Text]) -> tuple[str, ...]:
    """As `ToolchainSpec.programs` has them. Of two entries for one package the later wins."""
    programs = {}
    for typed in filter(None, listed):
        match = _PROGRAM.fullmatch(typed.strip().lower())
        if not match:
            remedy = "Write its name, perhaps with a version: rsync, patchelf=0.17 or patchelf>=0.14."
            raise typed.place.error(f"{str(typed)[:80]!r} is not a package of conda-forge", remedy)
        name, version, limits = match.groups()
        if name in SOURCES:
            raise typed.place.error(f"{name} has a key of its own", f"Write it as `toolchain.{name}`.")
        programs[name] = f"{name} {f'{version}.*' if version else (limits or '').replace(' ', '')}".strip()
    return tuple(programs.values())


def _at_least(tool: str, typed: Text) -> str:
    if tool not in ("gcc", "clang"):
        raise typed.place.error("only gcc and clang take `at_least`", f"Give {tool} a `version`.")
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,3}){0,2}", typed):
        raise typed.place.error(f"{str(typed)!r} is not a version of {tool}", "Write one such as 12.")
    return str(typed)


def _version(tool: str, typed: Text) -> str | None:
    version = typed.strip().removeprefix("v")
    if version == "latest":
        return version if tool == "bazel" else None
    if not _VERSION.fullmatch(version) or (tool == "python" and not re.match(r"[23](\.|$)", version)):
        example = "3.12" if tool == "python" else "12.6 or 7.7.1"
        remedy = f"Write a version such as {example}, or one of: {', '.join(SOURCES[tool])}."
        raise typed.place.error(f"{str(typed)!r} is not a version of {tool}", remedy)
    return version


def _source(tool: str, typed: Text) -> str:
    if re.match(r"(https?|file)://", typed):
        return str(typed)
    if "://" in typed:
        raise typed.place.error(f"{tool} cannot come from this kind of URL", "Use https, http or a path.")
    if _PATH.search(typed):
        # A folder is on the node and an archive is known by its suffix, so neither's link is followed.
        return os.path.normpath(typed.place.path(".") / os.path.expanduser(typed))
    word = typed.lower().removesuffix("-forge")
    if word not in SOURCES[tool]:
        remedy = f"{suggest(typed, SOURCES[tool])} For a folder, write ./{typed}"
        raise typed.place.error(f"{tool} cannot come from `{typed}`", remedy)
    return word
