"""What an image's name stands for now, and the order that brings its layers to the controller."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from farm.agent.protocol.images import CONFIG
from farm.config.fleet import Mirrors
from farm.config.tools import ImageSpec
from farm.errors import BadInput, FarmError, FleetError
from farm.parallel import together
from farm.system import files
from farm.toolchains.bundles import Archive, Bundle, Order, Progress
from farm.toolchains.downloads import Downloads
from farm.toolchains.images import manifests
from farm.toolchains.images.layout import Layout
from farm.toolchains.images.registry import Registry
from farm.units import format_size


class Puller:
    """Fetches one image from its registry or its layout."""

    def __init__(self, image: ImageSpec, mirrors: Mirrors, downloads: Downloads, progress: Progress) -> None:
        self._image, self._downloads, self._progress = image, downloads, progress
        self._source = (
            Layout(Path(image.reference))
            if image.is_local
            else Registry(image.reference, mirrors.conda, downloads)
        )

    def digest(self) -> str:
        """A tag is looked up once in a command, so that all its cells and nodes get the same image."""
        reference, known = self._image.reference, self._downloads.digests
        if self._image.digest:
            return self._image.digest
        name = files.short_hash(reference)
        with self._downloads.lock(name), self._explained():
            if reference not in known:
                known[reference] = self._look_up(self._downloads.at("tags", name))
        return known[reference]

    def order(self, arch: str) -> Order:
        digest, platform = self.digest(), manifests.platform_of(arch)
        version = digest.partition(":")[2][:12]

        def preview() -> Bundle:
            with self._explained():
                config, *layers = manifests.find_image(digest, platform, self._source.manifest)
                if config.size > manifests.MOST_BYTES:
                    raise BadInput("its settings are too large for an image's", remedy=manifests.REBUILD)
                settings = replace(_archive(config), file=CONFIG)
                self._fetch(settings)
                manifests.check_platform(self._downloads.path(settings).read_bytes(), platform)
            return Bundle(
                tool="image",
                version=version,
                archives=(settings, *map(_archive, layers)),
                finish="image",
                settings={"layers": [layer.digest for layer in layers]},
            )

        def resolve() -> Bundle:
            bundle = preview()
            with self._explained():
                together([functools.partial(self._fetch, it) for it in set(bundle.archives)], lambda: None)
            return bundle

        return Order(
            tool="image",
            version=version,
            origin=self._image.reference,
            terms=(digest, arch),
            resolve=resolve,
            preview=preview,
        )

    def _look_up(self, remembered: Path) -> str:
        try:
            digest = self._source.digest()
        except FleetError as error:
            if not remembered.exists():
                raise
            digest = remembered.read_text()
            self._progress(f"warning: {self._image.reference} is taken to be {digest} still: {error.cause}")
        files.write_text(str(remembered), digest)
        return digest

    def _fetch(self, archive: Archive) -> None:
        with self._downloads.lock(archive.sha256):
            if self._downloads.path(archive).exists():
                return
            self._progress(f"pulling {self._image.reference}: a layer of {format_size(archive.size)}")
            with tempfile.NamedTemporaryFile(dir=self._downloads.folder / "partial") as partial:
                self._source.copy_blob(f"sha256:{archive.sha256}", partial)
                partial.flush()
                if files.sha256(partial.name) != archive.sha256:
                    raise BadInput(f"its {archive.name} is damaged", remedy=manifests.REBUILD)
                os.link(partial.name, self._downloads.at("files", archive.sha256))

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FarmError as error:
            place = error.place or f"image {self._image.reference}"
            raise type(error)(error.cause, place=place, remedy=error.remedy) from None


def _archive(blob: manifests.Descriptor) -> Archive:
    sha256 = blob.digest.partition(":")[2]
    return Archive(name=f"blob {sha256[:12]}", sha256=sha256, size=blob.size)
