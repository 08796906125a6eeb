"""NVIDIA's redistributable archives. A manifest per release lists them, with checksums."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from farm.errors import BadInput, FarmError, FleetError
from farm.redaction import redact_url
from farm.toolchains.bundles import Archive, Bundle, Machine, Order
from farm.toolchains.compatibility import release
from farm.toolchains.downloads import Downloads
from farm.toolchains.parts import Part, parts_of
from farm.toolchains.sources.limits import beyond_source
from farm.web import NotFound

SITE = "https://developer.download.nvidia.com/compute"
PLATFORMS = {
    "x86_64": ("linux-x86_64",),
    "aarch64": ("linux-sbsa", "linux-aarch64"),
    "ppc64le": ("linux-ppc64le",),
}
MOST_UPDATES = 9
Manifest = dict[str, Any]
"""NVIDIA's JSON, or a part of it."""


class Nvidia:
    """Makes orders for NVIDIA's archives."""

    def __init__(self, mirror: str | None, machine: Machine, downloads: Downloads) -> None:
        self._site = (mirror or SITE).rstrip("/")
        self._arch = machine.arch
        self._downloads = downloads

    def order(self, tool: str, version: str | None, parts: tuple[str, ...], cuda: str | None) -> Order:
        """`cuda` is the version of the toolkit that a library is for."""
        wanted = parts_of(tool, parts)
        base = f"{self._site}/{tool}/redist"

        def resolve() -> Bundle:
            if tool == "cuda" and (too_old := beyond_source(tool, version, "nvidia")):
                raise too_old
            listed = self._listed(base)
            unfit: BadInput | None = None
            for chosen, manifest in self._manifests(base, _candidates(listed, version, cuda)):
                try:
                    archives = tuple(dict.fromkeys(self._archives(manifest, wanted, cuda, base)))
                    return Bundle(tool=tool, version=chosen, archives=archives, finish="toolkit-part")
                except (KeyError, TypeError, ValueError, AttributeError):
                    raise FleetError(f"the manifest of {tool} {chosen} is not in NVIDIA's format") from None
                except BadInput as error:
                    # A library's newest release may have dropped this CUDA, or this architecture.
                    unfit = unfit or error
                    if tool == "cuda":
                        break
            raise unfit or _no_release(tool, version, base, listed)

        terms = (base, self._arch, sorted(wanted), cuda and release(cuda)[0])
        conda = "" if beyond_source(tool, version, "conda") else "`from: conda`, or "
        remedy = (
            f"`toolchain.{tool}` can also be {conda}from an archive's path or URL; "
            "`mirrors.nvidia` in farm.yaml names a mirror."
        )
        remedy = "" if beyond_source(tool, version, "nvidia") else remedy
        return Order(
            tool=tool,
            version=version,
            origin="nvidia",
            terms=terms,
            resolve=resolve,
            remedy=remedy,
            base=lambda: base,
        )

    def _listed(self, base: str) -> dict[str, str]:
        """The manifests in the folder's listing, each with the major CUDA release in its name, if any."""
        try:
            listing = self._downloads.read(f"{base}/").decode(errors="replace")
        except FleetError:
            return {}
        return dict(re.findall(r"redistrib_(\d+(?:\.\d+)+(?:[-_+]cuda(\d+)[.\d]*?)?)\.json", listing))

    def _manifests(self, base: str, candidates: list[str]) -> Iterator[tuple[str, Manifest]]:
        for candidate in candidates:
            url = f"{base}/redistrib_{candidate}.json"
            try:
                yield _plain(candidate), json.loads(self._downloads.read(url))
            except NotFound:
                continue
            except (ValueError, RecursionError):
                raise FleetError("it is not a manifest", place=redact_url(url)) from None

    def _archives(
        self, manifest: Manifest, wanted: Mapping[str, Part], cuda: str | None, base: str
    ) -> Iterator[Archive]:
        for name, part in wanted.items():
            entries = [it for each in part.nvidia if (it := self._entry(manifest.get(each, {}), name, cuda))]
            if not entries:
                raise BadInput(f"this release has no {name} for {self._arch}")
            for entry in entries:
                path = entry["relative_path"]
                url, size = f"{base}/{path}", int(entry["size"])
                yield Archive(name=path.rpartition("/")[2], sha256=entry["sha256"], size=size, url=url)

    def _entry(self, builds: Manifest, name: str, cuda: str | None) -> Manifest | None:
        """A component's build for this architecture, if it has one."""
        entry = next((builds[p] for p in (*PLATFORMS.get(self._arch, ()), "linux-all") if p in builds), None)
        return _variant(entry, name, cuda) if entry and "relative_path" not in entry else entry


def _candidates(listed: Mapping[str, str], version: str | None, cuda: str | None) -> list[str]:
    """Newest first. The folder's listing tells; for a mirror without one, updates are tried in turn."""
    asked = release(version or "")
    fitting = [
        name for name, major in listed.items() if not (major and cuda) or release(cuda)[0] == int(major)
    ]
    if matching := [name for name in fitting if release(name)[: len(asked)] == asked]:
        return sorted(matching, key=lambda name: (release(name), name), reverse=True)
    if len(asked) == 2:
        return [f"{version}.{update}" for update in range(MOST_UPDATES, -1, -1)]
    return [version] if version and len(asked) > 2 else []


def _no_release(tool: str, version: str | None, base: str, listed: Mapping[str, str]) -> FarmError:
    site = redact_url(base)
    usable = {_plain(name) for name in listed if tool != "cuda" or not beyond_source(tool, name, "nvidia")}
    if usable:
        return BadInput(f"{site} has no such release. It has {', '.join(sorted(usable, key=release))}")
    if tool == "tensorrt" and (unpublished := beyond_source(tool, version, "nvidia")):
        return unpublished
    if len(release(version or "")) < 2:
        remedy = "Check that it can be reached, or name the release in full."
        return FleetError(f"{site} gives no list of releases", remedy=remedy)
    return BadInput(f"{site} has no such release")


def _plain(name: str) -> str:
    return ".".join(map(str, release(name)))


def _variant(variants: Manifest, name: str, cuda: str | None) -> Manifest:
    """Libraries have a build per major release of CUDA: `cuda11`, `cuda12`."""
    offered = sorted(variants, key=lambda variant: release(variant.removeprefix("cuda")))
    fitting = [v for v in offered if not cuda or release(v.removeprefix("cuda"))[:1] == release(cuda)[:1]]
    if not fitting:
        raise BadInput(f"this release of {name} is built for {' and '.join(offered)}, not for CUDA {cuda}")
    entry: Manifest = variants[fitting[-1]]
    return entry
