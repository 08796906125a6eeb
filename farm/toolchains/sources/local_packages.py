"""Python packages that are files or folders on the controller, known by their content."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from farm.system import files

_LOCAL = re.compile(
    r"(?:(?:[\w.-]+(?:\[.*?\])?\s*@\s*)?file:(?://(?:localhost)?)?|(?=/))(/.*?)(?:\[[^/]*\])?\s*([;#].*)?"
)
EARLIEST_IN_A_ZIP = "315532800"


def content_of(requirement: str) -> str | None:
    """A hash of the files that a requirement names, if it names any."""
    if not (found := _LOCAL.fullmatch(requirement)):
        return None
    top = next(filter(os.path.exists, (requirement, found[1], unquote(found[1]))), found[1])
    return files.short_hash([(os.path.relpath(it, top), files.sha256(it)) for it in _files(top, ())])


def build_settings(scratch: str) -> dict[str, str]:
    """The variables with which pip builds equal files into an equal wheel, and leaves nothing among them.

    setuptools would keep copies in `build/`, and pack those again after the originals have changed or gone.
    """
    config = Path(scratch, "setuptools.cfg")
    escaped = scratch.replace("%", "%%")
    config.write_text(f"[build]\nbuild_base = {escaped}/build\n[egg_info]\negg_base = {escaped}\n")
    return {
        "DIST_EXTRA_CONFIG": str(config),
        "PYTHONDONTWRITEBYTECODE": "1",
        "SOURCE_DATE_EPOCH": EARLIEST_IN_A_ZIP,
    }


def _files(path: str, above: tuple[str, ...]) -> Iterator[str]:
    """Through links, as a build reads them. git changes its own folder whenever it is asked anything."""
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and (real := os.path.realpath(path)) not in above and "/execroot/" not in real:
        for name in sorted(set(os.listdir(path)) - {".git"}):
            yield from _files(os.path.join(path, name), (*above, real))
