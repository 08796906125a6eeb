"""The image that this process runs in, if any."""

from typing import Dict, List, Mapping, NamedTuple, Sequence

from farm.agent.protocol.operation import load

FOLDER = "/.farm"
"""Inside an image, what farm has added to it."""
ABOUT = "image.json"
ENTRANCE = "FARM_IMAGE_ENTRANCE"
"""Set for a build in an image. A warm server inherits it, which shows `farm clean` what is in use."""


class Image(NamedTuple):
    """What the agent inside knows of its image."""

    entrance: str
    store: str
    path: Sequence[str]
    env: Mapping[str, str]


IMAGE = load(f"{FOLDER}/{ABOUT}", Image)


def image_env() -> Dict[str, str]:
    return {**IMAGE.env, ENTRANCE: IMAGE.entrance} if IMAGE else {}


def from_outside(argv: List[str]) -> List[str]:
    """How a process on the node itself would run this command here."""
    return [IMAGE.entrance, *argv] if IMAGE else argv
