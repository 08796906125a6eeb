"""The `image` key: a name in a registry, or the path of a layout."""

import re

from farm.config.tools import ImageSpec
from farm.documents.tree import Text

_PATH = re.compile(r"[./~].*|.*\.(tar|tar\.gz|tgz)", re.DOTALL)
_REFERENCE = re.compile(
    r"([A-Za-z0-9][A-Za-z0-9.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_FORMS = "Write it like registry.example.com/builder:v2, or like ./builder for an OCI layout."


def image_of(text: Text | None) -> ImageSpec | None:
    """`text` has its variables filled in."""
    typed = (text or "").strip()
    if not text or typed.lower() in ("", "none"):
        return None
    reference = re.sub(r"^(docker|https?)://", "", typed)
    if "@" in reference.partition("/")[0] and "/" in reference and not _PATH.fullmatch(typed):
        raise text.place.error(
            "`image` must not hold a login", "farm uses the one that `docker login` keeps."
        )
    if reference == typed and (_PATH.fullmatch(typed) or (text.place.path(typed) / "oci-layout").is_file()):
        return ImageSpec(reference=str(text.place.path(typed)))
    if len(reference) > 500 or not _REFERENCE.fullmatch(reference):
        raise text.place.error(f"`{reference[:100]}` is not the name of an image", _FORMS)
    return ImageSpec(reference=reference)
