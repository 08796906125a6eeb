"""Container images: whether a node can run one, and the way into one that it has unpacked."""

from typing import NamedTuple, Optional, Sequence

from farm.agent.protocol.operation import Operation

CONFIG = "config.json"
"""In an image's installation, the image's own settings."""


class EntranceRequest(NamedTuple):
    """Asks for a way into the installation `image`, by the program `bwrap`."""

    store: str
    image: str
    bwrap: str
    requires: Sequence[str]
    """The installations that hold those two."""


class Entrance(NamedTuple):
    """A program that runs its arguments inside an image."""

    program: str
    python: str
    """The image's own, if it has one that can run the agent."""


class Hindrance(NamedTuple):
    """Why a node cannot run images."""

    cause: str
    remedy: str


FIND_HINDRANCE = Operation[None, Optional[Hindrance], None]("images.namespaces.find_hindrance")
MAKE_ENTRANCE = Operation[EntranceRequest, Entrance, None]("images.entrance.make")
