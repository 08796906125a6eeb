"""An image on the controller's disk, in the OCI's layout: a folder, or a tar archive of one."""

import contextlib
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from farm.errors import BadInput
from farm.toolchains.images.manifests import MOST_BYTES, REBUILD, digest_of, parse_manifest

INDEX = "index.json"
EXPORT = (
    "`docker buildx build --output type=oci,dest=FILE` and `skopeo copy ... oci:FOLDER` write that layout."
)


class Layout:
    """Reads blobs by their digests. Nothing is unpacked here."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def digest(self) -> str:
        """With one image in it, that image's, as a registry would have it."""
        index = self._small(INDEX)
        entries = {entry.digest: entry.platform for entry in parse_manifest(index).manifests}
        platforms = [it for it in entries.values() if not it or it.os != "unknown"]
        if len(entries) > 1 and (None in platforms or len(set(platforms)) < len(platforms)):
            raise BadInput(f"it holds {len(entries)} images", remedy="Give each image a layout of its own.")
        return next(iter(entries)) if len(entries) == 1 else digest_of(index)

    def manifest(self, digest: str) -> bytes:
        index = self._small(INDEX)
        return index if digest_of(index) == digest else self._small(_blob(digest))

    def copy_blob(self, digest: str, target: IO[bytes]) -> None:
        with self._open(_blob(digest)) as source:
            shutil.copyfileobj(source, target)

    def _small(self, name: str) -> bytes:
        with self._open(name) as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise BadInput(f"its {name} is larger than the limit of {MOST_BYTES >> 20} MiB", remedy=REBUILD)
        return data

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[IO[bytes]]:
        if self._path.is_dir():
            if not (self._path / name).is_file():
                raise _lacking(name)
            with (self._path / name).open("rb") as file:
                yield file
            return
        if not self._path.is_file():
            raise BadInput(
                "there is no such folder or file", remedy="An image's path is relative to the matrix."
            )
        try:
            with tarfile.open(self._path) as tar:
                found = (it for it in tar if it.isfile() and it.name.removeprefix("./") == name)
                if not (content := next(map(tar.extractfile, found), None)):
                    raise _lacking(name)
                yield content
        except (tarfile.TarError, EOFError):
            raise BadInput("it is not a whole tar archive", remedy=EXPORT) from None


def _blob(digest: str) -> str:
    return f"blobs/{digest.replace(':', '/')}"


def _lacking(name: str) -> BadInput:
    if name == INDEX:
        return BadInput(f"it is not in the OCI's layout: it has no {INDEX}", remedy=EXPORT)
    return BadInput(
        f"it lacks {name}", remedy=f"{REBUILD} If it was meant to change, run `farm lock --refresh`."
    )
