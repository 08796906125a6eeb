"""The mirror folder. Every file in it counts, wherever it lies; `add` puts one at `SHA256/NAME`."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.config.fleet import Mirrors
from farm.errors import BadInput
from farm.system.files import link_or_copy, read_json, sha256, write_json

CHECKSUMS = "archive-checksums-v1.json"
UNFINISHED = (".crdownload", ".download", ".part", ".partial")

_scanning = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class MirroredArchive:
    """The mirror holds this content, under one name or several."""

    sha256: str
    size: int
    file: Path
    names: tuple[str, ...]
    """Of every file in the folder with this content."""


class Mirror:
    """The controller keeps archives in this folder for rules that cannot download them."""

    def __init__(self, mirrors: Mirrors, home: Path) -> None:
        self.folder = mirrors.archives or home / "archives"
        self._checksums = home / CHECKSUMS

    def archives(self) -> list[MirroredArchive]:
        """Reads only the files that changed since the last call, in this process or another."""
        copies: dict[str, list[Path]] = {}
        with _scanning:
            known = read_json(str(self._checksums), {})
            current = {}
            for file in self._files():
                stat = file.stat()
                stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {file}"
                current[stamp] = known.get(stamp) or sha256(str(file))
                copies.setdefault(current[stamp], []).append(file)
            if current and current != known:
                self._checksums.parent.mkdir(parents=True, exist_ok=True)
                write_json(str(self._checksums), current)
        return [_archive(checksum, files) for checksum, files in sorted(copies.items())]

    def add(
        self, source: Path, *, expected: str | None = None, aliases: Sequence[str] = ()
    ) -> MirroredArchive:
        """Stores nothing unless the content has the `expected` SHA-256."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".adding-", dir=self.folder) as scratch:
            copy = Path(scratch, "file")
            shutil.copyfile(source, copy)
            checksum = sha256(str(copy))
            if expected and checksum != expected:
                raise BadInput(
                    f"its SHA-256 is {checksum}, not {expected}",
                    place=str(source),
                    remedy="Fetch it again: it may be cut short, a login page, or another version.",
                )
            files = [self.folder / checksum / name for name in (source.name, *aliases)]
            files[0].parent.mkdir(exist_ok=True)
            for number, file in enumerate(files):
                link_or_copy(str(copy), f"{scratch}/{number}")
                os.replace(f"{scratch}/{number}", file)
        return _archive(checksum, files)

    def _files(self) -> Iterator[Path]:
        for parent, folders, names in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for file in (Path(parent, name) for name in sorted(names) if is_archive_name(name)):
                if file.is_file():
                    yield file


def is_archive_name(name: str) -> bool:
    """Hidden files and a browser's unfinished downloads are not archives."""
    return bool(name) and not name.startswith(".") and not name.endswith(UNFINISHED)


def _archive(checksum: str, files: Sequence[Path]) -> MirroredArchive:
    names = tuple(sorted({file.name for file in files}))
    return MirroredArchive(sha256=checksum, size=files[0].stat().st_size, file=files[0], names=names)
