"""The lock beside a matrix: each git ref's commit, each image's digest, and each toolchain's files.

An entry is found by what was asked for, so an edit to the matrix makes stale only what it changes. Each kind
of thing has a list of its own, and a further kind is a further list.
"""

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from farm.config.pins import PinnedFile, PinnedTool, Pins, PlatformPins
from farm.config.tools import ToolchainSpec
from farm.errors import BadInput
from farm.matrix.cell import Cell, GitSource
from farm.redaction import redact_url
from farm.system.files import short_hash, write_text

MAX_BYTES = 32 << 20
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_PLAIN = re.compile(r"[\w.+!-]*")
"""Versions and tools become the names of folders on nodes."""


@dataclass(frozen=True, kw_only=True)
class LockedSource:
    """The commit that a ref stood for."""

    git: str
    ref: str | None
    commit: str


@dataclass(frozen=True, kw_only=True)
class LockedImage:
    """The digest that an image's name or path stood for."""

    image: str
    digest: str


@dataclass(frozen=True, kw_only=True)
class LockedToolchain:
    """What a cell's `toolchain` and `packages` came to on one kind of node."""

    asked: dict[str, Any]
    arch: str
    glibc: str | None
    tools: tuple[str, ...]
    """Keys of `Lock.tools`, since most cells have most tools in common."""
    packages: tuple[PinnedFile, ...] = ()
    packages_no_deps: tuple[PinnedFile, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Lock:
    """A lock file's content."""

    format: Literal[1]
    sources: tuple[LockedSource, ...] = ()
    images: tuple[LockedImage, ...] = ()
    toolchains: tuple[LockedToolchain, ...] = ()
    tools: dict[str, PinnedTool] = field(default_factory=dict)


def lock_path(matrix: Path) -> Path:
    return matrix.with_suffix(".lock")


def read_lock(matrix: Path) -> Lock | None:
    path = lock_path(matrix)
    if not path.is_file():
        return None
    from pydantic import TypeAdapter, ValidationError

    remedy = "Restore it, or write it afresh with `farm lock --refresh`. A newer farm may have written it."
    if path.stat().st_size > MAX_BYTES:
        raise BadInput(
            f"it is larger than the limit of {MAX_BYTES >> 20} MiB", place=str(path), remedy=remedy
        )
    data = path.read_bytes()
    try:
        lock = TypeAdapter(Lock).validate_json(data.decode(json.detect_encoding(data), errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join(["it is not a lock:", ".".join(map(str, first["loc"])), first["msg"]])
        raise BadInput(" ".join(cause.split()), place=str(path), remedy=remedy) from None
    for fault in _faults(lock):
        raise BadInput(f"it is not a lock: {fault[:200]}", place=str(path), remedy=remedy)
    return lock


def write_lock(matrix: Path, lock: Lock) -> None:
    """Each file is on a line of its own, so that a diff shows what changed."""
    text = json.dumps(dataclasses.asdict(lock), indent=2)
    text = re.sub(r'\{\n +"name": [^{}]+?\n +\}', lambda file: json.dumps(json.loads(file[0])), text)
    write_text(str(lock_path(matrix)), text + "\n", 0o666)


def make_lock(
    folder: Path,
    commits: Mapping[GitSource, str],
    digests: Mapping[str, str],
    pins: Iterable[tuple[ToolchainSpec, PlatformPins]],
) -> Lock:
    """`folder` is the matrix's, and `digests` are by each image's reference."""
    tools: dict[str, PinnedTool] = {}
    toolchains = {}
    for needs, platform in pins:
        named = {
            f"{it.tool}-{it.version}-{short_hash(dataclasses.asdict(it))[:8]}": it for it in platform.tools
        }
        fields: dict[str, Any] = {**vars(platform), "tools": tuple(named)}
        entry = LockedToolchain(asked=_asked(needs, folder), **fields)
        tools |= named
        toolchains[json.dumps([entry.asked, entry.arch, entry.glibc], sort_keys=True)] = entry
    sources = {
        LockedSource(git=_portable(it.url, folder), ref=it.ref, commit=at) for it, at in commits.items()
    }
    return Lock(
        format=1,
        sources=tuple(sorted(sources, key=repr)),
        images=tuple(LockedImage(image=_portable(it, folder), digest=digests[it]) for it in sorted(digests)),
        toolchains=tuple(toolchains[key] for key in sorted(toolchains)),
        tools=dict(sorted(tools.items())),
    )


class LockInUse:
    """Applies a lock to the cells of a plan."""

    def __init__(self, matrix: Path, lock: Lock | None, *, strict: bool) -> None:
        self._path, self._folder = lock_path(matrix), matrix.parent.resolve()
        if strict and not lock:
            raise BadInput(
                f"there is no {self._path}", place="--locked", remedy=f"Write it with `farm lock {matrix}`."
            )
        self._exists, self._strict = lock is not None, strict
        lock = lock or Lock(format=1)
        self._commits = {(it.git, it.ref): it.commit for it in lock.sources}
        self._digests = {it.image: it.digest for it in lock.images}
        self._platforms: dict[str, list[PlatformPins]] = {}
        for entry in lock.toolchains:
            fields = {**vars(entry), "tools": tuple(lock.tools[name] for name in entry.tools)}
            asked = json.dumps(fields.pop("asked"), sort_keys=True)
            self._platforms.setdefault(asked, []).append(PlatformPins(**fields))

    def source(self, source: Path | GitSource) -> Path | GitSource:
        if isinstance(source, Path):
            return source
        return replace(source, commit=self._commits.get((_portable(source.url, self._folder), source.ref)))

    def cell(self, cell: Cell) -> Cell:
        if not self._exists:
            return cell
        image = cell.needs.image
        if image and (digest := self._digests.get(_portable(image.reference, self._folder))):
            cell = cell.with_digests({image.reference: digest})
        asked = json.dumps(_asked(cell.needs, self._folder), sort_keys=True)
        if asked not in self._platforms:
            return cell
        pins = Pins(platforms=tuple(self._platforms[asked]), strict=self._strict)
        return replace(cell, needs=replace(cell.needs, pins=pins))

    def staleness(self, cell: Cell, *, ref_was_given: bool) -> Iterator[str]:
        """Warnings, or with `--locked` an error. What `--ref` names needs no pin."""
        source, lacking = self.source(cell.source), []
        if isinstance(source, GitSource) and not (
            source.commit or ref_was_given or _COMMIT.fullmatch(source.ref or "")
        ):
            lacking.append(f"commit for {source.ref or 'HEAD'} of {redact_url(source.url)}")
        if cell.needs.image and not cell.needs.image.digest:
            lacking.append(f"digest for the image {cell.needs.image.reference}")
        if not cell.needs.pins:
            lacking.append(
                f"pins for the tools and packages that {cell.id if self._strict else 'a cell'} asks for"
            )
        for thing in lacking if self._exists else ():
            remedy = "Run `farm lock`, and commit the file."
            if self._strict:
                raise BadInput(f"it is stale: it has no {thing}", place=str(self._path), remedy=remedy)
            yield f"{self._path} is stale: it has no {thing}. {remedy}"


def _asked(needs: ToolchainSpec, folder: Path) -> dict[str, Any]:
    """Without what is unsaid, so that a lock stays valid when farm learns a new key."""

    def said(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return {name: said(it) for name, it in vars(value).items() if it}
        return [said(it) for it in value] if isinstance(value, tuple) else _portable(value, folder)

    image = needs.image and replace(needs.image, digest=None)
    asked: dict[str, Any] = said(replace(needs, image=image, pins=None, wheels=(), native_cpu=False))
    return asked


def _portable(text: str, folder: Path) -> str:
    """Without logins, and the same wherever the matrix's repository is checked out."""
    if not text.startswith("/"):
        return re.sub(r"[\w+.-]+://\S+", lambda url: redact_url(url[0]), text)
    top = next((it for it in (folder, *folder.parents) if (it / ".git").exists()), folder)
    return os.path.relpath(text, folder) if Path(text).is_relative_to(top) else text


def _faults(lock: Lock) -> Iterator[str]:
    yield from (f"`{it.commit}` is not a commit" for it in lock.sources if not _COMMIT.fullmatch(it.commit))
    yield from (f"`{it.digest}` is not a digest" for it in lock.images if not _DIGEST.fullmatch(it.digest))
    yield from (
        f"it lacks the tool {name}" for it in lock.toolchains for name in it.tools if name not in lock.tools
    )
    for name, tool in lock.tools.items():
        if not (tool.files and _PLAIN.fullmatch(tool.tool + tool.version)):
            yield f"{name} is damaged"
        yield from (
            f"{it.name} has no SHA-256" for it in tool.files if not re.fullmatch("[0-9a-fA-F]{64}", it.sha256)
        )
    for wheel in (it for entry in lock.toolchains for it in (*entry.packages, *entry.packages_no_deps)):
        if not (_PLAIN.fullmatch(wheel.name) and wheel.name.count("-") >= 4):
            yield f"{wheel.name} is not a wheel"
