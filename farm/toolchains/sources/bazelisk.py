"""Bazel's own releases, launched by a pinned bazelisk, and the version that a workspace asks for."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from farm.errors import BadInput, FleetError
from farm.redaction import redact_url
from farm.toolchains.bundles import Archive, Bundle, Machine, Order, Progress
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.toolchains.sources.given import preview_url
from farm.web import NotFound

RELEASES = "https://github.com/bazelbuild/bazel/releases/download"
BAZELISK_RELEASES = "https://github.com/bazelbuild/bazelisk/releases/download"
BAZELISK_VERSION = "v1.25.0"
BAZELISK_SHA256 = {
    "amd64": "fd8fdff418a1758887520fa42da7e6ae39aefc788cf5e7f7bb8db6934d279fc4",
    "arm64": "4c8d966e40ac2c4efcc7f1a5a5cceef2c0a2f16b957e791fa7a867cce31e8fcb",
}
ARCHES = {"x86_64": ("x86_64", "amd64"), "aarch64": ("arm64", "arm64")}
"""What Bazel's and bazelisk's file names call each architecture."""

DEFAULT_VERSION = "7.7.1"
NEWEST = ("9.0.0", "8.7.0", "7.7.1", "6.5.0", "5.4.1", "4.2.4", "3.7.2")
"""What `latest` and `7.x` stand for. A table keeps a build the same from one day to the next."""

REMEDY = (
    "Write `bazel: {version: VERSION, from: conda}` under `toolchain` to get Bazel from conda-forge, "
    "or name a mirror of Bazel's releases with `mirrors.bazel` in farm.yaml."
)


def settings(workspace: Path | None) -> dict[str, str]:
    """Bazelisk's settings: the environment's, else .bazeliskrc's, else the version in .bazelversion."""
    found: dict[str, str] = {}
    if workspace:
        if lines := _lines(workspace / ".bazelversion"):
            found["USE_BAZEL_VERSION"] = lines[0]
        for line in _lines(workspace / ".bazeliskrc"):
            name, _, value = line.partition("=")
            found[name.strip()] = value.strip()
    return found | {name: value for name, value in os.environ.items() if "BAZEL" in name and value}


def wanted_version(typed: str | None, settings: Mapping[str, str]) -> str:
    """A release, or the start of one such as `7`."""
    version = typed or settings.get("USE_BAZEL_VERSION") or DEFAULT_VERSION
    if version == "latest":
        return NEWEST[0]
    match = re.fullmatch(r"v?(\d+(?:\.\d+){0,2}(?:rc\d+|-pre[.\d]+)?)(?:\.[x*])?", version, re.ASCII)
    if not match:
        raise BadInput(
            f"{version[:80]!r} is not a release of Bazel",
            place="toolchain.bazel" if typed else ".bazelversion or USE_BAZEL_VERSION",
            remedy="Name one, such as 7.7.1 or 7.x. For a fork or a commit, give its binary's URL as `from`.",
        )
    return match[1]


def order(
    version: str,
    sha256: str | None,
    *,
    settings: Mapping[str, str],
    mirror: str | None,
    machine: Machine,
    downloads: Downloads,
    progress: Progress,
) -> Order:
    version = _exact(version)
    if machine.arch not in ARCHES:
        raise FleetError(f"Bazel has no release for {machine.arch}", remedy=REMEDY)
    bazel_arch, bazelisk_arch = ARCHES[machine.arch]
    pattern = None if mirror else settings.get("BAZELISK_FORMAT_URL")
    base = (mirror or settings.get("BAZELISK_BASE_URL", "")).rstrip("/")
    url = f"{base or RELEASES}/{version}/bazel-{version}-linux-{bazel_arch}"
    checksum = sha256 or settings.get("BAZELISK_VERIFY_SHA256")
    if pattern:
        fields = {"e": "", "h": checksum or "", "m": bazel_arch, "o": "linux", "v": version, "%": "%"}
        url = re.sub("%([ehmov%])", lambda field: fields[field[1]], pattern)

    def preview() -> Bundle:
        try:
            bazel = preview_url(url, checksum, downloads)
        except NotFound:
            raise _no_release(version, url, "" if pattern else base, downloads) from None
        return Bundle(tool="bazel", version=version, archives=(bazel,), finish="bazel")

    def resolve() -> Bundle:
        bazel = downloads.fetch(url, checksum or _published_checksum(url, downloads), progress)
        archives: tuple[Archive, ...] = (replace(bazel, file="bazel"),)
        if not pattern:
            archives += _bazelisk(base, bazelisk_arch, downloads, progress)
        return Bundle(tool="bazel", version=version, archives=archives, finish="bazel")

    return Order(
        tool="bazel",
        version=version,
        origin="bazelisk",
        terms=(url, checksum, BAZELISK_VERSION),
        resolve=resolve,
        preview=preview,
        remedy=REMEDY,
    )


def _no_release(version: str, url: str, mirror: str, downloads: Downloads) -> BadInput:
    cause = f"there is no Bazel {version} at {redact_url(url)}"
    if url.startswith(RELEASES):
        return BadInput(f"{cause}. The newest of each series are {', '.join(NEWEST)}")
    listing = b""
    with contextlib.suppress(FleetError):
        listing = downloads.read(f"{mirror}/") if mirror else b""
    listed = set(
        re.findall(r"""href=["'](?:[^"']*/)?(\d+\.\d+\.\d+)/?["']""", listing.decode(errors="replace"))
    )
    return BadInput(f"{cause}. The mirror has {', '.join(sorted(listed, key=release))}" if listed else cause)


def _bazelisk(mirror: str, arch: str, downloads: Downloads, progress: Progress) -> tuple[Archive, ...]:
    url = f"{mirror + '/bazelisk' if mirror else BAZELISK_RELEASES}/{BAZELISK_VERSION}/bazelisk-linux-{arch}"
    try:
        return (replace(downloads.fetch(url, BAZELISK_SHA256[arch], progress), file="bazelisk"),)
    except NotFound:
        if not mirror:
            raise
        progress("the mirror has no bazelisk, so Bazel will run directly, without a workspace's tools/bazel")
        return ()


def _published_checksum(url: str, downloads: Downloads) -> str | None:
    """Releases have one beside them. Many mirrors do not, and say so in ways of their own."""
    try:
        found = re.match(rb"\s*([0-9a-f]{64})\b", downloads.read(f"{url}.sha256", 4096))
    except FleetError:
        return None
    return found[1].decode() if found else None


def _exact(version: str) -> str:
    if version.count(".") >= 2:
        return version
    for known in NEWEST:
        if known.startswith(f"{version}."):
            return known
    raise BadInput(
        f"farm does not know the newest Bazel {version}.x", remedy="Name a release, such as 7.4.1."
    )


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(1 << 16)
    except FileNotFoundError:
        return []
    text = data.decode(json.detect_encoding(data), errors="replace")
    return [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
