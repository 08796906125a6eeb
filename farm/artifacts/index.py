"""The pages of a static package index, as PEP 503 has them: one for all wheels, and one for each variant."""

import html
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_name

from farm.artifacts.rewrite import metadata_entry
from farm.artifacts.wheels import opened

PAGE = """\
<!DOCTYPE html>
<html>
<head><meta name="pypi:repository-version" content="1.0"><title>{title}</title></head>
<body>
{links}
</body>
</html>
"""


@dataclass(frozen=True, kw_only=True)
class IndexedWheel:
    """A wheel as an index lists it."""

    path: str
    """From the folder that holds `simple`."""
    sha256: str
    variant: str = ""
    requires_python: str = ""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def project(self) -> str:
        return project_of(self.name)


def project_of(wheel_name: str) -> str:
    return canonicalize_name(wheel_name.partition("-")[0])


def requires_python(wheel: Path) -> str:
    with opened(wheel) as archive:
        fields = BytesHeaderParser().parsebytes(archive.read(metadata_entry(archive, wheel)))
    return "".join(str(fields.get("Requires-Python", "")).split())


def index_folder(variant: str) -> str:
    return f"variants/{variant}/simple/" if variant else "simple/"


def pages(wheels: Iterable[IndexedWheel]) -> dict[str, str]:
    """By the folder that each is the page of."""
    indexes: dict[str, dict[str, list[IndexedWheel]]] = defaultdict(lambda: defaultdict(list))
    for wheel in sorted(wheels, key=lambda wheel: (wheel.project, wheel.name)):
        for index in {index_folder(""), index_folder(wheel.variant)}:
            indexes[index][wheel.project].append(wheel)
    found = {}
    for index, projects in indexes.items():
        for project, listed in projects.items():
            folder = f"{index}{project}/"
            found[folder] = page(project, (_wheel_link(wheel, folder) for wheel in listed))
        found[index] = page("Packages", (f'<a href="{quote(it)}/">{html.escape(it)}</a>' for it in projects))
    return found


def page(title: str, links: Iterable[str] = ()) -> str:
    return PAGE.format(title=html.escape(title), links="\n".join(f"{link}<br>" for link in links))


def _wheel_link(wheel: IndexedWheel, folder: str) -> str:
    """The link is relative, so the index can be served from anywhere. S3 would read a bare `+` as a space."""
    target = quote(posixpath.relpath(f"/{wheel.path}", f"/{folder}"))
    python = f' data-requires-python="{html.escape(wheel.requires_python)}"' if wheel.requires_python else ""
    return f'<a href="{target}#sha256={wheel.sha256}"{python}>{html.escape(wheel.name)}</a>'
