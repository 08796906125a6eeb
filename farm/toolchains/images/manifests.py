"""From an image's digest to its layers for one architecture, by the OCI's format, which Docker's fits."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from farm.errors import BadInput

MOST_BYTES = 4 << 20
"""Of a manifest or of an image's settings. Registries have the same limit."""
MOST_NESTED = 4
MOST_LAYERS = 256
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
REBUILD = "Build or copy the image again."


@dataclass(frozen=True)
class Platform:
    """The machines that an image is for."""

    os: str
    architecture: str

    def __str__(self) -> str:
        return f"{self.os}/{self.architecture}"


@dataclass(frozen=True)
class Descriptor:
    """Names a manifest, a layer or an image's settings by its content."""

    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
    size: int
    platform: Platform | None = None


@dataclass(frozen=True)
class Manifest:
    """Either an index, which lists `manifests`, or one image."""

    manifests: tuple[Descriptor, ...] = ()
    config: Descriptor | None = None
    layers: Annotated[tuple[Descriptor, ...], Field(max_length=MOST_LAYERS)] = ()


def digest_of(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def parse_manifest(data: bytes) -> Manifest:
    try:
        return TypeAdapter(Manifest).validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadInput(f"it has a manifest that is not one: {where} {first['msg']}", remedy=REBUILD) from None


def platform_of(arch: str) -> Platform:
    return Platform("linux", ARCHITECTURES.get(arch, arch))


def find_image(digest: str, wanted: Platform, read: Callable[[str], bytes]) -> list[Descriptor]:
    """The image's settings, and then its layers from the lowest."""
    for _ in range(MOST_NESTED):
        if digest_of(data := read(digest)) != digest:
            raise BadInput(f"its manifest {digest} is damaged", remedy=REBUILD)
        manifest = parse_manifest(data)
        if manifest.config and manifest.layers:
            return [manifest.config, *manifest.layers]
        digest = _choose(manifest.manifests, wanted)
    raise BadInput(f"its indexes are nested more than {MOST_NESTED} deep", remedy=REBUILD)


def check_platform(config: bytes, wanted: Platform) -> None:
    try:
        platform = TypeAdapter(Platform).validate_json(config)
    except ValidationError:
        raise BadInput("it is not a container image: it names no platform", remedy=REBUILD) from None
    if platform != wanted:
        raise _not_for(wanted, [platform])


def _choose(entries: tuple[Descriptor, ...], wanted: Platform) -> str:
    if not entries:
        raise BadInput("it holds no image with layers", remedy=REBUILD)
    # An index lists the builds for one architecture from the most general.
    if exact := [entry.digest for entry in entries if entry.platform == wanted]:
        return exact[0]
    if unmarked := [entry.digest for entry in entries if not entry.platform]:
        return unmarked[0]
    raise _not_for(wanted, [entry.platform for entry in entries if entry.platform])


def _not_for(wanted: Platform, offered: list[Platform]) -> BadInput:
    listed = ", ".join(str(it) for it in dict.fromkeys(offered) if it.os != "unknown")
    remedy = "Build it for that platform too, or keep the cell off such nodes with `requires.labels`."
    return BadInput(f"it is for {listed}, and the node is {wanted}", remedy=remedy)
