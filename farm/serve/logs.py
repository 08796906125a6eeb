"""Reads a cell's log for a browser: in pieces, as text, and with secrets masked."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

PIECE = 256 << 10
_TERMINAL_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass(frozen=True, kw_only=True)
class LogPiece:
    """A piece of a log, and where the next one starts."""

    text: str = ""
    log: str = ""
    """It names the file. When it changes, another attempt has begun, and the text starts afresh."""
    offset: int = 0
    skipped: int = 0
    """Bytes before the text that were passed over, to reach the end of a long log."""


def read_piece(
    path: Path, log: str, offset: int, publish: Callable[[str], str], *, whole_lines: bool
) -> LogPiece:
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return LogPiece(log=log, offset=offset)
    with file:
        found = os.fstat(file.fileno())
        start = wanted = offset if log == str(found.st_ino) and offset <= found.st_size else 0
        file.seek(start)
        if found.st_size - start > PIECE:
            file.seek(found.st_size - PIECE)
            start = file.tell() + len(file.readline(PIECE // 2))
        data = _read_lines(file)
    if whole_lines:  # Half a secret is not found.
        data = data[: data.rfind(b"\n") + 1]
    text = _readable(data, publish)
    return LogPiece(text=text, log=str(found.st_ino), offset=start + len(data), skipped=start - wanted)


def read_whole(path: Path, publish: Callable[[str], str]) -> Iterator[bytes]:
    with path.open("rb") as file:
        while data := _read_lines(file):
            if text := _readable(data, publish):
                yield text.encode()


def _read_lines(file: IO[bytes]) -> bytes:
    return file.read(PIECE) + file.readline(PIECE)


def _readable(data: bytes, publish: Callable[[str], str]) -> str:
    # A terminal shows only what follows a line's last carriage return.
    lines = (line.rstrip(b"\r").rpartition(b"\r")[2] for line in _TERMINAL_CODE.sub(b"", data).split(b"\n"))
    return publish(b"\n".join(lines).decode(errors="replace"))
