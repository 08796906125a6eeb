"""Writes a wheel again under another version or platform, with metadata and a RECORD to match.

The same wheel and changes always give the same bytes.
"""

import base64
import csv
import hashlib
import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from farm.artifacts.contents import ELF, MAX_UNPACKED, Unreadable
from farm.artifacts.wheels import opened
from farm.units import format_size

_RECORDS = ("RECORD", "RECORD.jws", "RECORD.p7s")
"""A signature would no longer hold."""


@dataclass(frozen=True)
class WheelName:
    """A wheel's file name, in its parts."""

    project: str
    version: str
    tags: str
    """The Python and the ABI, after a build number if there is one."""
    platform: str

    @classmethod
    def of(cls, wheel: Path) -> "WheelName":
        try:
            parse_wheel_filename(wheel.name)
        except InvalidWheelFilename:
            raise Unreadable(
                "it is not named NAME-VERSION-PYTHON-ABI-PLATFORM.whl", place=wheel.name
            ) from None
        project, version, *tags, platform = wheel.stem.split("-")
        return cls(project, version, "-".join(tags), platform)

    def __str__(self) -> str:
        return f"{self.project}-{self.version}-{self.tags}-{self.platform}.whl"


@dataclass(frozen=True, kw_only=True)
class WheelChanges:
    """What is to differ in a wheel that is written again."""

    version: str | None = None
    platform: str | None = None
    requirement: Callable[[str], str] = str
    """Gives each `Requires-Dist` its new text."""
    binary: Callable[[str, Path], None] | None = None
    """Takes the name of each ELF file, and a copy to change in place."""
    compress: bool = True


def rewrite(wheel: Path, folder: Path, changes: WheelChanges) -> Path:
    """Returns the new wheel, which is in `folder`."""
    old = WheelName.of(wheel)
    new = replace(old, version=changes.version or old.version, platform=changes.platform or old.platform)
    method = zipfile.ZIP_DEFLATED if changes.compress else zipfile.ZIP_STORED
    with opened(wheel) as source, zipfile.ZipFile(folder / str(new), "w") as target:
        if sum(entry.file_size for entry in source.infolist()) > MAX_UNPACKED:
            raise Unreadable(f"it holds more than {format_size(MAX_UNPACKED)}", place=wheel.name)
        metadata = metadata_entry(source, wheel)
        stem = metadata.filename.removesuffix(".dist-info/METADATA")
        new_stem = f"{new.project}-{new.version}" if changes.version else stem
        dist_info, rows = f"{new_stem}.dist-info/", []
        for entry in source.infolist():
            name = re.sub(rf"^{re.escape(stem)}(?=\.(dist-info|data)/)", new_stem, entry.filename)
            own = name.removeprefix(dist_info) if name.startswith(dist_info) else ""
            if entry.is_dir() or own in _RECORDS:
                continue
            with _content(source, entry, own, changes, folder) as content:
                rows.append(_add(target, _like(entry, name, method), content))
        record, text = f"{dist_info}RECORD", io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([*rows, (record, "", "")])
        target.writestr(_like(metadata, record, method), text.getvalue())
    return folder / str(new)


def metadata_entry(archive: zipfile.ZipFile, wheel: Path) -> zipfile.ZipInfo:
    found = [it for it in archive.infolist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", it.filename)]
    if len(found) != 1:
        raise Unreadable("it needs exactly one NAME-VERSION.dist-info/METADATA", place=wheel.name)
    return found[0]


@contextmanager
def _content(
    source: zipfile.ZipFile, entry: zipfile.ZipInfo, own: str, changes: WheelChanges, scratch: Path
) -> Iterator[IO[bytes]]:
    """`own` is the file's name within the `.dist-info` folder, if it is there."""
    with source.open(entry) as file:
        is_elf = file.read(len(ELF)) == ELF
        file.seek(0)
        if own in ("METADATA", "WHEEL"):
            text = _with_new_fields(file.read().decode(errors="surrogateescape"), changes)
            yield io.BytesIO(text.encode(errors="surrogateescape"))
        elif is_elf and changes.binary:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                with (path := Path(folder, "binary")).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
                changes.binary(entry.filename, path)
                with path.open("rb") as changed:
                    yield changed
        else:
            yield file


def _with_new_fields(text: str, changes: WheelChanges) -> str:
    """All else stays as it is, such as a description that quotes a `Version:` line."""
    head, *rest = re.split(r"(\r?\n\r?\n)", text, maxsplit=1)
    new_value: dict[str, Callable[[str], str]] = {
        "version": lambda old: changes.version or old,
        "requires-dist": changes.requirement,
        "tag": lambda old: f"{old.rpartition('-')[0]}-{changes.platform}" if changes.platform else old,
    }
    field = r"(?im)^(version|requires-dist|tag):[ \t]*([^\r\n]*(?:\r?\n[ \t][^\r\n]*)*)"
    head = re.sub(field, lambda it: f"{it[1]}: {new_value[it[1].lower()](' '.join(it[2].split()))}", head)
    return "".join([head, *rest])


def _like(entry: zipfile.ZipInfo, name: str, method: int) -> zipfile.ZipInfo:
    copy = zipfile.ZipInfo(name, entry.date_time)
    copy.external_attr, copy.compress_type = entry.external_attr, method
    copy.file_size = entry.file_size  # It decides whether the entry is written as ZIP64.
    return copy


def _add(target: zipfile.ZipFile, entry: zipfile.ZipInfo, content: IO[bytes]) -> tuple[str, str, str]:
    """Returns its row of the RECORD."""
    digest = hashlib.sha256()
    with target.open(entry, "w") as file:
        while block := content.read(1 << 20):
            digest.update(block)
            file.write(block)
    encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    return entry.filename, f"sha256={encoded}", str(entry.file_size)
