"""From the bytes that any editor saves to the text that its user saw."""

import json
from pathlib import Path

from farm.documents.tree import Place
from farm.errors import BadInput
from farm.units import format_size

MAX_BYTES = 1024 * 1024

# Web pages bring no-break and zero-width spaces, which nobody can see in order to remove them.
_INVISIBLE = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\u2060\ufeff")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        cause = f"cannot read this file: {error.strerror}"
        raise BadInput(cause, place=str(path), remedy="Check the path and its permissions.") from error
    if len(data) > MAX_BYTES:
        cause = f"the file is larger than the limit of {format_size(MAX_BYTES)}"
        raise BadInput(cause, place=str(path), remedy="Check that this is the file that you meant.")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"this is not {encoding.removesuffix('-sig').upper()} text"
        raise Place(path, line).error(cause, "Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").translate(_INVISIBLE).rstrip("\x1a")
